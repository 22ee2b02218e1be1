"""The files that release 0.1.0 wrote are read completely."""

import json

import numpy as np
import pytest
from PIL import Image

import evaluation
import scenario_gen
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.dataset.records import RECORD_ADAPTER
from testing.datasets import FORMAT_V1_DIRECTORY, TRAIN_SAMPLE_ID, VAL_SAMPLE_ID
from testing.helpers import write_json

DATASET_DIRECTORY = FORMAT_V1_DIRECTORY / "dataset"


@pytest.fixture(scope="module")
def dataset():
    return scenario_gen.open_dataset(DATASET_DIRECTORY)


@pytest.fixture(params=[TRAIN_SAMPLE_ID, VAL_SAMPLE_ID])
def record(dataset, request):
    return dataset[request.param]


def flatten_json(node, path=()):
    if not isinstance(node, dict | list):
        return {path: node}
    children = node.items() if isinstance(node, dict) else enumerate(node)
    return {leaf: value for key, child in children for leaf, value in flatten_json(child, (*path, key)).items()}


def test_check_finds_no_error():
    assert scenario_gen.check(DATASET_DIRECTORY) == []


def test_every_record_field_is_read(record):
    stored = json.loads((DATASET_DIRECTORY / f"records/{record.id}.json").read_text())
    parsed = json.loads(RECORD_ADAPTER.dump_json(record))
    assert flatten_json(stored).items() <= flatten_json(parsed).items()


def test_every_sample_file_is_read(dataset, record):
    stored_paths = {path.relative_to(dataset.root).as_posix() for path in dataset.root.glob(f"*/*/{record.id}*")}
    expected_paths = {path for path in stored_paths if not path.startswith("labels/")}
    assert dataset.read_sample(record).files.keys() == expected_paths


def test_images_and_layers_agree_with_labels(dataset, record):
    assert len(record.pictures) == 4
    for image_record in record.pictures:
        width, height = image_record.to_camera().lens.size_px
        assert dataset.image(image_record).shape == (height, width, 3)
        for label in image_record.labels:
            mask = label.mask.to_array()
            assert np.array_equal(dataset.read_layer(image_record, "instance") == label.instance, mask)
            assert (dataset.read_layer(image_record, "semantic")[mask] == CLASS_ID[label.class_name]).all()
            assert np.isfinite(dataset.read_layer(image_record, "range")[mask]).all()


def test_stored_scene_has_the_labeled_actors(dataset, record):
    labeled_actors = {(label.instance, label.actor) for image in record.pictures for label in image.labels}
    assert {(actor.instance_id, actor.name) for actor in dataset.scene(record).actors} == labeled_actors


@pytest.mark.integration
def test_stored_scene_renders_the_stored_masks(dataset, tmp_path):
    spec = {
        "samples": 1,
        "scene": {"source": "dataset", "path": str(DATASET_DIRECTORY), "split": "val"},
        "rig": {"preset": "surround4", "width_px": 96},
    }
    (record,) = scenario_gen.generate(scenario_gen.load_scenario(spec), tmp_path / "output", executor="local")
    masks = [[label.mask for label in image.labels] for image in record.pictures]
    assert masks == [[label.mask for label in image.labels] for image in dataset[VAL_SAMPLE_ID].pictures]


@pytest.mark.integration
def test_checkpoint_renders(tmp_path):
    spec = {
        "samples": 1,
        "scene": {"layout": "empty"},
        "rig": {"preset": "dashcam", "width_px": 64},
        "renderer": {"name": "syntheocc-fe", "checkpoint": str(FORMAT_V1_DIRECTORY / "checkpoint"), "verify": False},
    }
    dataset = scenario_gen.generate(scenario_gen.load_scenario(spec), tmp_path / "output", executor="local")
    assert dataset.manifest["checkpoint"]["name"] == "checkpoint"
    assert dataset.image(dataset[0].pictures[0]).std() > 1


@pytest.mark.parametrize(("keeps_people", "expected_passed"), [(True, True), (False, False)])
def test_report_serves_as_gate_baseline(tmp_path, keeps_people, expected_passed):
    detections = json.loads((FORMAT_V1_DIRECTORY / "results.json").read_text())
    if not keeps_people:
        detections = [detection for detection in detections if detection["category_id"] != CLASS_ID["person"]]
    report = evaluation.score(
        DATASET_DIRECTORY,
        tmp_path / "report",
        predictions=write_json(tmp_path / "results.json", detections),
        baseline=FORMAT_V1_DIRECTORY / "report.json",
    )
    assert report["gate"]["passed"] is expected_passed


@pytest.mark.integration
def test_mpi_jpeg_decodes_to_its_reference_image(dataset, tmp_path):
    path = dataset.resolve_path(dataset[0].assets["mpi-jpeg"])
    plane_paths = sorted(scenario_gen.decode_mpi_jpeg(path, tmp_path / "planes").glob("*.png"))
    assert len(plane_paths) == 32
    reference = Image.open(path).convert("RGBA")
    composite = Image.new("RGBA", reference.size, "black")
    for plane_path in plane_paths:
        composite.alpha_composite(Image.open(plane_path))
    assert np.abs(np.array(composite, float) - np.array(reference)).mean() < 8
