import json

import pytest

from evaluation import score
from scenario_gen import InputError
from testing.detection_data import make_edge_case_detections, make_street_labels, run_cocoeval, score_results
from testing.helpers import make_perfect_detections, write_json


def get_coco_metrics(report):
    return [-1 if value is None else value for value in report["coco"].values()]


def assert_slice_equals_cocoeval(row, cocoeval_metrics):
    expected = [cocoeval_metrics[index] for index in (0, 1, 8)]
    assert [row["map"], row["map50"], row["ar100"]] == pytest.approx(expected, abs=1e-9)


@pytest.fixture(scope="module")
def edge_cases(tmp_path_factory):
    labels, results = make_edge_case_detections(0)
    report = score_results(tmp_path_factory.mktemp("edge_cases"), labels, results, slices=["Camera=C1, class=car"])
    return labels, results, report


@pytest.mark.parametrize("seed", range(4))
def test_coco_metrics_equal_cocoeval(tmp_path, seed):
    labels, results = make_edge_case_detections(seed)
    report = score_results(tmp_path, labels, results)
    assert get_coco_metrics(report) == pytest.approx(run_cocoeval(labels, results), abs=1e-9)


def test_class_and_camera_slice_equals_cocoeval(edge_cases):
    labels, results, report = edge_cases
    image_ids = [image["id"] for image in labels["images"] if image["camera"] == "c1"]
    expected = run_cocoeval(labels, results, catIds=[9], imgIds=image_ids)
    assert_slice_equals_cocoeval(report["slices"]["class=car,camera=c1"], expected)


def test_sweep_slice_equals_cocoeval(edge_cases):
    labels, results, report = edge_cases
    image_ids = [image["id"] for image in labels["images"] if image["sweep"]["time_s"] == 0.5]
    assert_slice_equals_cocoeval(report["slices"]["time_s=0.5"], run_cocoeval(labels, results, imgIds=image_ids))


def test_range_slice_ignores_other_objects_like_cocoeval(edge_cases):
    labels, results, report = edge_cases
    # COCOeval ignores an object whose area is out of range.
    annotations = [
        annotation | {"area": 1 if 5 <= annotation["attributes"]["range_m"] < 10 else -1}
        for annotation in labels["annotations"]
    ]
    image_ids = [entry["image_id"] for entry in annotations if entry["area"] > 0 and not entry["iscrowd"]]
    expected = run_cocoeval(labels | {"annotations": annotations}, results, imgIds=image_ids)
    assert_slice_equals_cocoeval(report["slices"]["range=5-10"], expected)
    assert report["slices"]["range=5-10"]["objects"] == len(image_ids)


def test_group_map_equals_cocoeval_on_merged_classes(edge_cases):
    labels, results, report = edge_cases

    def merge_vehicles(entries):
        return [entry | {"category_id": 9} for entry in entries if entry["category_id"] != 2]

    expected = run_cocoeval(labels | {"annotations": merge_vehicles(labels["annotations"])}, merge_vehicles(results))
    assert report["groups"]["vehicle"] == pytest.approx(expected[0], abs=1e-9)


def test_operating_point_counts_only_detections_at_min_score(tmp_path):
    labels = make_street_labels(2)  # 18 objects in 4 images
    results = make_perfect_detections(labels)
    for result in results[:3]:
        result["score"] = 0.4
    results[3]["score"] = 0.5
    results += [
        results[4] | {"score": 0.8},  # a duplicate
        {"image_id": 1, "category_id": 4, "bbox": [0, 0, 30, 30], "score": 0.6},  # a class that has no label
        {"image_id": 1, "category_id": 5, "bbox": [0, 0, 30, 30], "score": 0.4},  # below min_score
        {"image_id": 2, "category_id": 1, "bbox": [700, 100, 10, 25], "score": 0.9},  # on an ignore region
    ]
    report = score_results(tmp_path, labels, results, min_score=0.5)
    assert [report["recall"], report["precision"], report["fppi"]] == pytest.approx([15 / 18, 15 / 17, 2 / 4])


def test_fppi_is_not_limited_to_100_detections(tmp_path):
    false_positives = [{"image_id": 1, "category_id": 5, "bbox": [x, 0, 9, 9], "score": 0.9} for x in range(150)]
    assert score_results(tmp_path, make_street_labels(1), false_positives)["fppi"] == 75


def test_actor_slice_counts_false_positives_of_its_class_only(tmp_path):
    labels = make_street_labels(1)
    false_positives = [{"image_id": 1, "category_id": key, "bbox": [0, 0, 9, 9], "score": 0.9} for key in (1, 5, 5)]
    report = score_results(tmp_path, labels, make_perfect_detections(labels) + false_positives)
    assert report["slices"]["actor=child"]["fppi"] == 0.5


def test_report_counts_ignored_labels_by_reason(tmp_path):
    labels = make_street_labels(3)
    labels["annotations"][0] |= {"iscrowd": 1, "attributes": {"actor": "child", "ignore": "small"}}
    labels["annotations"][1] |= {"iscrowd": 1}
    report = score_results(tmp_path, labels, [])
    assert report["test"]["ignored"] == 5
    assert report["test"]["ignored_because"] == {"faint": 3, "small": 1, "iscrowd": 1}
    assert report["test"]["ignored_actors"] == {"child": 1}
    assert report["slices"]["time=night"]["ignored"] == 3


@pytest.mark.parametrize("expected", [0, 1])
def test_real_labels_score_one_and_no_detections_zero(real_data_directory, tmp_path, expected):
    labels_path = real_data_directory / "detection_test.json"
    results = make_perfect_detections(json.loads(labels_path.read_text())) if expected else []
    report = score(labels_path, tmp_path, predictions=write_json(tmp_path / "results.json", results))
    assert {report[metric] for metric in ("map", "map50", "recall")} == {expected}
    assert report["labels"] == "as given in detection_test.json (BDD100K and KITTI object, test)"


@pytest.mark.integration
@pytest.mark.network
def test_detr_on_real_images_equals_cocoeval(real_data_directory, tmp_path):
    from testing.detr import run_detr

    labels = json.loads((real_data_directory / "detection_test.json").read_text())
    labels["images"] = labels["images"][::17]
    image_ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [entry for entry in labels["annotations"] if entry["image_id"] in image_ids]
    results = run_detr(labels["images"], real_data_directory)
    report = score_results(tmp_path, labels, results, classes="coco")
    category_ids = {1: 1, 2: 3, 3: 5, 4: 4, 6: 7, 8: 6}
    mapped_results = [
        result | {"category_id": category_ids[result["category_id"]]}
        for result in results
        if result["category_id"] in category_ids
    ]
    assert get_coco_metrics(report) == pytest.approx(run_cocoeval(labels, mapped_results), abs=1e-6)
    assert report["slices"]["class=car"]["map50"] > 0.3
    assert "traffic light" in report["unmatched_classes"]
    assert report["warnings"] == []
    with pytest.raises(InputError, match="COCO's 91 ids"):
        score_results(tmp_path, labels, results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slices": ["tim=night"]}, "Did you mean 'time'"),
        ({"slices": ["class=rider"]}, "no object in the slice"),
        ({"floors": ["range=20-40:map=0.5"]}, "no object in the slice 'range=20-40', which has 1 ignored"),
        ({"floors": ["map=50"]}, "from 0 to 1"),
        ({"floors": ["f1=0.5"]}, "got 'f1=0.5'"),
        ({"ceilings": ["map=0.5"]}, "Only fppi has a ceiling"),
        ({"tolerance": 2}, "tolerance .* got 2"),
        ({"min_score": float("nan")}, "min_score .* got nan"),
    ],
)
def test_invalid_option_is_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        score_results(tmp_path, make_street_labels(1), [], **options)
