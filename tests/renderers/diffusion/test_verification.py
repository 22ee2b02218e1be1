"""Verification with the bundled diffusion model and checker, and with a pretrained detector."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO

from scenario_gen import check, load_scenario
from scenario_gen.cli.summary import iter_summary_lines
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.dataset.dataset import open_dataset_writer
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.io.images import read_image
from scenario_gen.models.hub import resolve_model_directory
from scenario_gen.pipeline.labeling import label_scene
from scenario_gen.pipeline.plan import Plan
from scenario_gen.pipeline.postprocessing import encode_sample, postprocess_sample
from scenario_gen.pipeline.run import finalize_dataset
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.renderers.diffusion.verification import GROUP_INDEX_BY_CLASS, ReferenceRender, verify_labels
from testing.helpers import make_single_camera_rig_yaml, run_cli, write_spec

pytestmark = pytest.mark.integration

# The horizon is out of view, since its clutter causes the false positives that benchmarks/verification.py counts.
RIG = make_single_camera_rig_yaml(
    "{model: equidistant, fov_deg: 80, size_px: [320, 320]}", "position_m: [0, 0, 2.4], pitch_deg: 42"
)
CAR = "{add: {class: car, name: car, at: [6, 1.2]}}"
PERSON = "{add: {class: person, name: person, at: [4, -1]}}"


def build_plan(directory, edits):
    text = f"splits: {{train: 1}}\n{RIG}renderer: syntheocc-fe\nedits: [{edits}]"
    return Plan.from_scenario(load_scenario(write_spec(directory, text)))


@pytest.fixture(scope="module")
def renderer(tmp_path_factory):
    renderer = build_plan(tmp_path_factory.mktemp("renderer"), CAR).renderer
    renderer.load_model(None)
    return renderer


@pytest.fixture(scope="module")
def prepared_scenes(tmp_path_factory):
    """The geometry and the renderer's input of one scene, with and without a person."""
    scenes = {}
    for name, edits in {"with_person": f"{CAR}, {PERSON}", "without_person": CAR}.items():
        plan = build_plan(tmp_path_factory.mktemp(name), edits)
        geometry, request = label_scene(plan, (0, 0), sample_scene(plan.scenario, 0, 0))
        scenes[name] = geometry, plan.renderer.prepare_input(request)
    return scenes


def generate_sample(renderer, geometry, render_input):
    (output,) = renderer.render_batch([render_input])
    return encode_sample(postprocess_sample(geometry, renderer.postprocess_output(output)))


@pytest.fixture(scope="module")
def samples(renderer, prepared_scenes):
    """A correct sample, and two whose conditioning disagrees with their labels about the person."""
    samples = {}
    for name, labeled_scene, conditioned_scene in [
        ("correct", "with_person", "with_person"),
        ("missing", "with_person", "without_person"),
        ("hallucinated", "without_person", "with_person"),
    ]:
        geometry, render_input = prepared_scenes[labeled_scene]
        conditioning = prepared_scenes[conditioned_scene][1].conditioning
        samples[name] = generate_sample(renderer, geometry, replace(render_input, conditioning=conditioning))
    return samples


@pytest.fixture(scope="module")
def dataset(samples, tmp_path_factory):
    with open_dataset_writer(tmp_path_factory.mktemp("dataset"), {}) as dataset:
        for index, sample in enumerate(samples.values()):
            record = sample.record.rename_sample(f"s{index}", "train")
            files = {record.pictures[0].file: sample.files[sample.record.pictures[0].file]}
            dataset.commit_sample(replace(sample, record=record, files=files))
        finalize_dataset(dataset)
    return dataset


def get_verdicts(sample):
    return {label.actor: (label.verdict, label.ignore) for label in sample.record.pictures[0].labels if label.actor}


def test_correct_image_is_confirmed(samples):
    assert get_verdicts(samples["correct"]) == {"car": ("confirmed", None), "person": ("confirmed", None)}
    assert samples["correct"].record.pictures[0].verification.passed


def test_missing_object_becomes_ignore_region(samples):
    assert get_verdicts(samples["missing"]) == {"car": ("confirmed", None), "person": ("missing", "missing")}


def test_hallucinated_object_is_located(samples):
    labels = samples["correct"].record.pictures[0].labels
    person_mask = next(label for label in labels if label.actor == "person").mask.to_array()
    hallucinations = samples["hallucinated"].record.pictures[0].verification.invented
    assert max(hallucination.mask.to_array()[person_mask].mean() for hallucination in hallucinations) > 1 / 3


@pytest.mark.parametrize("name", ["missing", "hallucinated"])
def test_failing_image_uses_all_attempts(samples, name):
    assert samples[name].record.pictures[0].verification.attempts == 3


def test_coco_export_flags_failed_images(dataset):
    coco = COCO(dataset.root / "annotations/instances_train.json")
    assert [image["verified"] for image in coco.imgs.values()] == [True, False, False]


def test_coco_export_ignores_hallucinated_object(dataset):
    annotations = COCO(dataset.root / "annotations/instances_train.json").imgToAnns[3]
    assert "invented" in [annotation["attributes"]["ignore"] for annotation in annotations if annotation["iscrowd"]]


def test_dataset_with_failed_images_passes_check(dataset):
    assert check(dataset.root) == []


def test_failed_images_are_excluded_from_training_list(dataset):
    assert (dataset.root / "train.txt").read_text().count("\n") == 1


def test_failed_images_are_excluded_from_ground_truth(dataset):
    assert len(read_ground_truth(dataset.root, "train").images) == 1


def test_manifest_counts_verdicts(dataset):
    counts = dataset.manifest["counts"]["verification"]
    assert counts["by_class"]["person"]["missing"] > 0
    assert counts["by_class"]["car"]["missing"] == 0
    assert counts["by_range"]
    assert counts["by_occlusion"]


def test_summary_warns_if_most_samples_fail(dataset):
    assert any(line.startswith("Most samples failed verification: 2 of 3") for line in iter_summary_lines(dataset))


def test_failed_image_is_retried_with_new_seed(renderer, prepared_scenes, monkeypatch):
    sampler = renderer.model.sampler
    seeds = []

    def sample_black_image_first(views):
        seeds.extend(views.seeds)
        images = sampler(views)
        return np.zeros_like(images) if len(seeds) == 1 else images

    monkeypatch.setattr(renderer.model, "sampler", sample_black_image_first)
    verification = generate_sample(renderer, *prepared_scenes["with_person"]).record.pictures[0].verification
    assert verification.passed
    assert len(set(seeds)) == verification.attempts > 1


def test_object_is_unchecked_if_verifier_misses_it_in_reference(renderer, prepared_scenes):
    (reference,) = prepared_scenes["with_person"][1].references
    black = renderer.model.verifier(np.zeros_like(reference.image))
    assert set(verify_labels(black, black, reference).verdicts.values()) == {"unchecked"}


def test_object_is_missing_if_verifier_finds_it_only_in_reference(renderer, prepared_scenes):
    (reference,) = prepared_scenes["with_person"][1].references
    black = renderer.model.verifier(np.zeros_like(reference.image))
    assert "missing" in verify_labels(black, renderer.model.verifier(reference.image), reference).verdicts.values()


@pytest.fixture(scope="module")
def detector_outputs(real_data_directory):
    """A real image as a reference with one car, and DETR's outputs with that car present and erased."""
    from scenario_gen.renderers.diffusion.verifiers import load_verifier

    coco = COCO(real_data_directory / "detection_test.json")
    cars = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds("car")))
    car = max((car for car in cars if car["bbox"][2] < 300), key=lambda car: car["area"])
    image = read_image(real_data_directory / coco.imgs[car["image_id"]]["file_name"])
    x, y, width, height = map(round, car["bbox"])
    instance_ids = np.zeros(image.shape[:2], np.uint16)
    instance_ids[y : y + height, x : x + width] = 1
    erased_image = image.copy()
    erased_image[max(y - 8, 0) : y + height + 8, max(x - 8, 0) : x + width + 8] = 110
    verifier = load_verifier(resolve_model_directory("facebook/detr-resnet-50"))
    reference = ReferenceRender(image, (CLASS_ID["car"] * instance_ids).astype(np.uint8), instance_ids, {1: "car"})
    return reference, verifier(image), verifier(erased_image)


@pytest.mark.network
def test_detector_confirms_real_car(detector_outputs):
    reference, present, _ = detector_outputs
    assert verify_labels(present, present, reference).error_count == 0


@pytest.mark.network
def test_detector_finds_missing_car(detector_outputs):
    reference, present, erased = detector_outputs
    assert verify_labels(erased, present, reference).verdicts == {1: "missing"}


@pytest.mark.network
def test_detector_finds_hallucinated_car(detector_outputs):
    reference, present, erased = detector_outputs
    empty_reference = ReferenceRender(reference.image, 0 * reference.class_ids, 0 * reference.instance_ids, {})
    overlaps = [
        mask[reference.instance_ids > 0].mean()
        for class_name, mask in verify_labels(present, erased, empty_reference).hallucinated_objects
        if GROUP_INDEX_BY_CLASS[class_name] == GROUP_INDEX_BY_CLASS["car"]
    ]
    assert max(overlaps) > 0.3


def test_cli_verifies_by_default(tmp_path):
    spec_path = write_spec(tmp_path, f"samples: 1\n{RIG}edits: [{CAR}]\nconditions: {{weather: rain}}")
    output_directory = tmp_path / "out"
    result = run_cli("generate", spec_path, "-o", output_directory, "--renderer", "mivifi", "--executor", "local")
    passed_count = (output_directory / "train.txt").read_text().count(".jpg")
    counts = json.loads((output_directory / "manifest.json").read_text())["counts"]["verification"]
    assert f"Verification: {passed_count} of 1 images passed" in result.stdout
    assert counts["by_class"]["car"]["confirmed"] == 1
