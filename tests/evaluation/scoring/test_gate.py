import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from evaluation import score
from evaluation.scoring.baseline import parse_baseline
from evaluation.scoring.gate import evaluate_gate, parse_limits
from evaluation.scoring.metrics import build_report, score_slices
from evaluation.scoring.scorer import Scorer
from evaluation.scoring.slices import Slicer
from scenario_gen import InputError
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.results import Detections
from testing.detection_data import CATEGORY_IDS, make_street_labels, score_results
from testing.helpers import make_perfect_detections, write_json

VERSION_1_FIXTURES = Path(__file__).parents[2] / "fixtures/format_v1"
LABELS = make_street_labels()
PERFECT_RESULTS = make_perfect_detections(LABELS)


def is_child_at_night(image, annotation):
    return annotation["attributes"].get("actor") == "child" and image["conditions"]["time"] == "night"


def is_first_child_at_night(image, annotation):
    return is_child_at_night(image, annotation) and image["scene"] == "scene 0"


def is_truck(image, annotation):
    return annotation["category_id"] == CATEGORY_IDS["truck"]


def get_statuses(report):
    return {(check["slice"], check["check"]): check["status"] for check in report["gate"]["verdicts"]}


def set_scores(results, value):
    return [result | {"score": value} for result in results]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    directory = tmp_path_factory.mktemp("baseline")
    score_results(directory, LABELS, PERFECT_RESULTS)
    return directory / "report"


@pytest.fixture
def run_gate(tmp_path, baseline):
    return lambda results, **options: score_results(tmp_path, LABELS, results, baseline=baseline, **options)


def test_unchanged_results_pass(run_gate):
    assert run_gate(PERFECT_RESULTS)["gate"]["status"] == "passed"


def test_losing_named_actor_in_one_scene_fails(run_gate):
    statuses = get_statuses(run_gate(make_perfect_detections(LABELS, is_first_child_at_night)))
    assert statuses["actor=child,time=night", "recall"] == "failed"
    assert statuses["actor=child,time=day", "recall"] == "passed"


def test_losing_two_of_three_children_at_night_fails(tmp_path):
    labels = make_street_labels(3)
    score_results(tmp_path, labels, make_perfect_detections(labels, is_first_child_at_night), output="before")
    results = make_perfect_detections(labels, is_child_at_night)
    assert not score_results(tmp_path, labels, results, baseline=tmp_path / "before")["gate"]["passed"]


def test_regression_within_tolerance_passes(run_gate):
    results = make_perfect_detections(LABELS, is_first_child_at_night)
    assert run_gate(results, tolerance=0.1)["gate"]["status"] == "passed"


def test_regression_in_small_unnamed_slice_is_inconclusive(run_gate):
    report = run_gate(make_perfect_detections(LABELS, is_truck))
    assert get_statuses(report)["class=truck", "recall"] == "inconclusive"
    assert report["gate"]["status"] == "inconclusive"
    assert report["gate"]["passed"]


@pytest.mark.parametrize("options", [{"slices": ["class=truck"]}, {"floors": ["class=truck:map=0"]}])
def test_regression_in_named_slice_fails(run_gate, options):
    report = run_gate(make_perfect_detections(LABELS, is_truck), **options)
    assert get_statuses(report)["class=truck", "recall"] == "failed"


def test_slice_named_in_baseline_stays_named(tmp_path):
    score_results(tmp_path, LABELS, PERFECT_RESULTS, output="before", slices=["class=truck"])
    report = score_results(tmp_path, LABELS, make_perfect_detections(LABELS, is_truck), baseline=tmp_path / "before")
    assert get_statuses(report)["class=truck", "recall"] == "failed"


@pytest.mark.parametrize(("scene_count", "expected"), [(5, "inconclusive"), (6, "failed")])
def test_paired_test_needs_six_regressed_scenes(run_gate, scene_count, expected):
    def is_lost(image, annotation):
        return annotation["attributes"]["range_m"] == 12 and image["id"] <= 2 * scene_count

    statuses = get_statuses(run_gate(make_perfect_detections(LABELS, is_lost)))
    assert {statuses["class=car", metric] for metric in ("map", "map50", "ar100", "recall")} == {expected}


@pytest.mark.parametrize("metric", ["precision", "fppi"])
def test_false_positives_in_every_scene_fail(run_gate, metric):
    # Their score is below that of the true positives, so mAP stays at 1.
    false_positives = [
        {"image_id": image["id"], "category_id": 5, "bbox": [0, 0, 50, 50], "score": 0.5} for image in LABELS["images"]
    ]
    assert get_statuses(run_gate(PERFECT_RESULTS + false_positives))["all", metric] == "failed"


def test_detecting_nothing_fails_on_test_set_too_small_for_paired_test(tmp_path):
    labels = make_street_labels(1)
    labels["annotations"] = [annotation | {"attributes": {}} for annotation in labels["annotations"]]
    score_results(tmp_path, labels, make_perfect_detections(labels), output="before")
    assert not score_results(tmp_path, labels, [], baseline=tmp_path / "before")["gate"]["passed"]


def test_scores_below_operating_point_fail_baseline(run_gate):
    statuses = get_statuses(run_gate(set_scores(PERFECT_RESULTS, 0.001)))
    assert statuses["all", "ar100"] == "passed"
    assert statuses["all", "recall"] == "failed"


def test_scores_below_operating_point_fail_recall_floor(tmp_path):
    floors = ["actor=child:recall=0.5", "actor=child:ar100=0.5"]
    report = score_results(tmp_path, LABELS, set_scores(PERFECT_RESULTS, 0.001), floors=floors)
    assert get_statuses(report) == {("actor=child", "recall floor"): "failed", ("actor=child", "ar100 floor"): "passed"}


def test_floor_applies_to_its_slice(tmp_path):
    floors = ["map50=0.5", "time=day,actor=child:recall=1", "time=night,actor=child:recall=0.1"]
    report = score_results(tmp_path, LABELS, make_perfect_detections(LABELS, is_child_at_night), floors=floors)
    assert list(get_statuses(report).values()) == ["passed", "passed", "failed"]


@pytest.mark.parametrize("option", ["floors", "ceilings"])
@pytest.mark.parametrize(("limit", "expected"), [(1.5, "failed"), (2, "passed")])
def test_fppi_limit_is_ceiling(tmp_path, option, limit, expected):
    false_positives = [{"image_id": 1, "category_id": 5, "bbox": [x, 0, 9, 9], "score": 0.9} for x in range(4)]
    report = score_results(tmp_path, make_street_labels(1), false_positives, **{option: [f"fppi={limit}"]})
    assert get_statuses(report) == {("all", "fppi ceiling"): expected}


def test_operating_point_defaults_to_that_of_baseline(tmp_path):
    score_results(tmp_path, LABELS, PERFECT_RESULTS, output="before", min_score=0.8)
    report = score_results(tmp_path, LABELS, set_scores(PERFECT_RESULTS, 0.5), baseline=tmp_path / "before")
    assert get_statuses(report)["all", "recall"] == "failed"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_score": 0.001}, "was scored at min_score 0.25"),
        ({"slices": ["range=0-4.5"]}, "has no slice 'range=0-4.5'"),
    ],
)
def test_option_that_baseline_lacks_is_rejected(run_gate, options, message):
    with pytest.raises(InputError, match=message):
        run_gate(PERFECT_RESULTS, **options)


def test_baseline_of_other_test_set_is_rejected(baseline, tmp_path):
    with pytest.raises(InputError, match="another test set"):
        score_results(tmp_path, make_street_labels(2), [], baseline=baseline)


def test_baseline_with_other_slice_membership_is_rejected(baseline, tmp_path):
    labels = make_street_labels()
    del labels["annotations"][0]["attributes"]["actor"]
    with pytest.raises(InputError, match="24 objects in the slice 'actor=child'"):
        score_results(tmp_path, labels, [], baseline=baseline)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 3}, "got 3"), ({"slices": {}}, "not a report.json"), ({"format": "other"}, "got 'other'")],
)
def test_invalid_baseline_is_rejected(baseline, tmp_path, change, message):
    path = write_json(tmp_path / "baseline.json", json.loads((baseline / "report.json").read_text()) | change)
    with pytest.raises(InputError, match=message):
        score_results(tmp_path, LABELS, [], baseline=path)


@pytest.fixture
def run_version_1_gate(tmp_path):
    def run_gate(transform_results, **options):
        results = transform_results(json.loads((VERSION_1_FIXTURES / "results.json").read_text()))
        dataset = shutil.copytree(VERSION_1_FIXTURES / "dataset", tmp_path / "moved")
        results_path = write_json(tmp_path / "results.json", results)
        baseline_path = VERSION_1_FIXTURES / "report.json"
        return score(dataset, tmp_path / "report", predictions=results_path, baseline=baseline_path, **options)

    return run_gate


def test_version_1_baseline_passes_its_own_results(run_version_1_gate):
    assert run_version_1_gate(list)["gate"]["status"] == "passed"


def test_version_1_recall_is_read_as_ar100(run_version_1_gate):
    checks = run_version_1_gate(list)["gate"]["verdicts"]
    details = {check["check"]: check["detail"] for check in checks if check["slice"] == "all"}
    assert details["ar100"].startswith("0.667 to 0.667")
    assert details["recall"].startswith("0.750 to 0.750")


def test_version_1_baseline_fails_lost_class(run_version_1_gate):
    report = run_version_1_gate(lambda results: [result for result in results if result["category_id"] != 5])
    assert get_statuses(report)["class=car", "ar100"] == "failed"


def test_version_1_baseline_fails_low_scores(run_version_1_gate):
    assert not run_version_1_gate(lambda results: set_scores(results, 0.001))["gate"]["passed"]


def test_version_1_baseline_accepts_other_min_score(run_version_1_gate):
    assert run_version_1_gate(list, min_score=0.95)["gate"]["status"] == "passed"


@pytest.fixture(scope="module")
def slicers(tmp_path_factory):
    """Test sets whose paired tests use images and scenes. They have no named actors, which need no paired test."""
    directory = tmp_path_factory.mktemp("test_sets")
    slicers = []
    for scene_count in (4, 12):
        labels = make_street_labels(scene_count)
        for annotation in labels["annotations"]:
            annotation["attributes"] = {"range_m": 3 if annotation["bbox"][0] < 400 else 30}
        for image in labels["images"]:
            del image["conditions"]
        slicers.append(Slicer(read_ground_truth(write_json(directory / "labels.json", labels), "")))
    return slicers


def simulate_detections(test_set, rng, recall):
    """Returns exact boxes with the probability `recall`, and randomly displaced ones: duplicates or false positives."""
    annotations = test_set.annotations
    exact_indices = np.flatnonzero(rng.random(len(annotations.area)) < recall)
    displaced_indices = np.flatnonzero(rng.random(len(annotations.area)) < 0.2)
    indices = np.concatenate([exact_indices, displaced_indices])
    boxes = annotations.bbox[indices]
    boxes[len(exact_indices) :, :2] += rng.normal(0, 15, (len(displaced_indices), 2))
    scores = rng.uniform(0.1, 1, len(indices)).round(1)
    return Detections(annotations.image_index[indices], annotations.class_index[indices], boxes, scores, {})


def find_correct_detections(test_set, detections):
    """Returns the indices of the detections that coincide with an object which no other detection matches."""
    annotations = test_set.annotations
    ious = coco_mask.iou(detections.bbox, annotations.bbox, np.zeros(len(annotations.area)))
    ious *= detections.image_index[:, None] == annotations.image_index
    is_uncontested = ((ious >= 0.5).sum(axis=0) == 1) & ~annotations.is_crowd
    return np.flatnonzero((ious[:, is_uncontested] > 0.99).any(axis=1))


@settings(max_examples=25, deadline=None)
@given(
    slicer_index=st.integers(0, 1),
    seed=st.integers(0, 2**32),
    recall=st.floats(0.5, 0.9),
    tolerance=st.sampled_from([0, 0.02, 0.1]),
    is_version_1=st.booleans(),
)
def test_removing_correct_detection_never_improves_any_check(
    slicers, slicer_index, seed, recall, tolerance, is_version_1
):
    slicer = slicers[slicer_index]
    test_set = slicer.test_set
    rng = np.random.default_rng(seed)
    scorer = Scorer(test_set, simulate_detections(test_set, rng, 0.9), 0.25)
    baseline_scores = score_slices(scorer, slicer)
    baseline = parse_baseline(build_report(scorer, baseline_scores, "before"), slicer, Path("before"))
    if is_version_1:
        for name, row in baseline.slices.items():
            leave_one_out_metrics = baseline_scores[name].leave_one_out_metrics or {}
            baseline.slices[name] = replace(row, fold_totals={}, leave_one_out_metrics=leave_one_out_metrics)
    limits = parse_limits(["map=0.5", "precision=0.8", "class=car:recall=0.6"], ["fppi=0.4"])
    detections = simulate_detections(test_set, rng, recall)
    keep_mask = np.ones(len(detections.score), bool)

    def compute_severities():
        columns = (detections.image_index, detections.class_index, detections.bbox, detections.score)
        scorer = Scorer(test_set, Detections(*(column[keep_mask] for column in columns), {}), 0.25)
        gate = evaluate_gate(score_slices(scorer, slicer), slicer, baseline, limits, tolerance)
        return [("passed", "inconclusive", "failed").index(check["status"]) for check in gate["verdicts"]]

    severities = [compute_severities()]
    for index in rng.permutation(find_correct_detections(test_set, detections))[:4]:
        keep_mask[index] = False
        severities.append(compute_severities())
    assert (np.diff(severities, axis=0) >= 0).all()
