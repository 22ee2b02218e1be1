from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import yaml
from PIL import Image

from scenario_gen import InputError, check, generate, merge, open_dataset
from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.core.labels import IgnoreReason
from scenario_gen.dataset.records import HallucinatedObject, Sample, Verification
from scenario_gen.exporters.export import write_exports
from scenario_gen.exporters.yolo_example import FILL_GRAY_LEVEL
from testing.datasets import TRAIN_SAMPLE_ID, copy_fixture_dataset
from testing.helpers import write_spec

LEFT_IMAGE_PATH = f"images/train/{TRAIN_SAMPLE_ID}-left.jpg"
LEFT_LABEL_PATH = f"labels/train/{TRAIN_SAMPLE_ID}-left.txt"
FOG_SPEC = """
samples: 1
splits: {train: 1}
rig: {preset: dashcam, width_px: 160}
conditions: {weather: fog, visibility_m: 10}
edits: [{add: {class: truck, asset: box_truck, at: [24, 0], yaw_deg: 90}}]
"""


@pytest.fixture
def dataset(tmp_path):
    return open_dataset(copy_fixture_dataset(tmp_path / "dataset"))


@pytest.fixture
def car_label(dataset):
    """The scored label of the large car in the left camera of the train sample."""
    return next(label for label in dataset[TRAIN_SAMPLE_ID].pictures[1].labels if label.class_name == "car")


def export_left_image(dataset, **changes):
    record = dataset[TRAIN_SAMPLE_ID]
    image_records = list(record.pictures)
    image_records[1] = replace(image_records[1], **changes)
    dataset.commit_sample(Sample(replace(record, pictures=tuple(image_records)), {}))
    dataset.update_manifest(counts=write_exports(dataset))


def list_train_images(dataset):
    return [line.removeprefix("./") for line in dataset.read_file("train.txt").decode().splitlines()]


def compute_fill_error(image, label):
    """Returns the median distance of the pixels of `label` in `image` from the fill color."""
    return np.median(np.abs(np.asarray(image, int)[label.mask.to_array()] - FILL_GRAY_LEVEL).max(axis=1))


def load_with_ultralytics(dataset):
    """Returns the images, as RGB, and the class indices that Ultralytics' data loader yields, by file name."""
    pytest.importorskip("evaluation.yolo", exc_type=InputError)  # Configures Ultralytics to stay offline.
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_dataloader, build_yolo_dataset

    config = yaml.safe_load(dataset.read_file("data.yaml"))
    width, height = dataset[0].pictures[0].size_px
    list_path = str(dataset.resolve_path(config["train"]))
    yolo_dataset = build_yolo_dataset(get_cfg(overrides={"imgsz": width}), list_path, 1, config, mode="val")
    top = (width - height) // 2
    examples = {}
    for batch in build_dataloader(yolo_dataset, batch=1, workers=0, shuffle=False):
        image = batch["img"][0].permute(1, 2, 0).numpy()[top : top + height]
        examples[Path(batch["im_file"][0]).name] = image, sorted(batch["cls"].flatten().int().tolist())
    return examples


@pytest.mark.parametrize("reason", get_args(IgnoreReason))
def test_ignored_object_has_no_box_and_is_erased(dataset, car_label, reason):
    export_left_image(dataset, labels=(replace(car_label, ignore=reason),))
    assert list_train_images(dataset)[1] == f"masked/{LEFT_IMAGE_PATH}"
    assert dataset.read_file(LEFT_LABEL_PATH) == b""
    assert dataset.read_file(f"masked/{LEFT_LABEL_PATH}") == b""
    assert compute_fill_error(Image.open(dataset.resolve_path(f"masked/{LEFT_IMAGE_PATH}")), car_label) < 5


def test_hallucinated_object_is_erased(dataset, car_label):
    region = HallucinatedObject("car", car_label.mask, car_label.bbox, car_label.area)
    export_left_image(dataset, labels=(), verification=Verification(passed=True, attempts=1, invented=(region,)))
    assert compute_fill_error(Image.open(dataset.resolve_path(list_train_images(dataset)[1])), car_label) < 5


def test_image_that_failed_verification_is_not_listed(dataset):
    export_left_image(dataset, verification=Verification(passed=False, attempts=3, invented=()))
    assert [path for path in list_train_images(dataset) if "left" in path] == []


def test_image_without_ignore_regions_is_not_copied(dataset, car_label):
    export_left_image(dataset, labels=(car_label,))
    assert list_train_images(dataset)[1] == LEFT_IMAGE_PATH
    assert not dataset.resolve_path(f"masked/{LEFT_IMAGE_PATH}").exists()


def test_masked_copy_keeps_the_labeled_object(dataset, car_label):
    export_left_image(dataset)
    source, copy = (Image.open(dataset.resolve_path(prefix + LEFT_IMAGE_PATH)) for prefix in ("", "masked/"))
    assert np.abs(np.asarray(source, int) - np.asarray(copy))[car_label.mask.to_array()].mean() < 1


@pytest.mark.parametrize("corrupt", [lambda content: content[:-40] + content[-39:], lambda content: b""])
def test_corrupt_masked_copy_is_reported_and_repaired(dataset, corrupt):
    export_left_image(dataset)
    path = dataset.resolve_path(f"masked/{LEFT_IMAGE_PATH}")
    path.write_bytes(corrupt(path.read_bytes()))
    assert check(dataset.root) == [f"masked/{LEFT_IMAGE_PATH}: missing, or does not match the records."]
    write_exports(dataset)
    assert check(dataset.root) == []


def test_masked_copy_is_rebuilt_when_labels_change(dataset, car_label):
    export_left_image(dataset)
    export_left_image(dataset, labels=(replace(car_label, ignore="faint"),))
    assert compute_fill_error(Image.open(dataset.resolve_path(f"masked/{LEFT_IMAGE_PATH}")), car_label) < 5


def test_current_masked_copy_is_not_rewritten(dataset):
    export_left_image(dataset)
    path = dataset.resolve_path(f"masked/{LEFT_IMAGE_PATH}")
    inode = path.stat().st_ino
    write_exports(dataset)
    assert path.stat().st_ino == inode


def test_check_warns_of_the_version_1_export(dataset, caplog):
    check(dataset.root)
    assert "boxes on ignore regions" in caplog.text


@pytest.mark.integration
def test_ultralytics_loads_only_scored_objects_of_a_merged_version_1_dataset(dataset, car_label, tmp_path):
    record = dataset[TRAIN_SAMPLE_ID]
    hidden_car = replace(car_label, ignore="hidden")
    image_records = (record.pictures[0], replace(record.pictures[1], labels=(hidden_car,)), *record.pictures[2:])
    dataset.commit_sample(Sample(replace(record, pictures=image_records), {}))
    examples = load_with_ultralytics(merge([dataset.root], tmp_path / "merged"))
    expected_classes = {
        Path(image.file).name: sorted(
            OBJECT_CLASSES.index(label.class_name) for label in image.labels if not label.ignore
        )
        for image in image_records
    }
    assert {name: class_indices for name, (_, class_indices) in examples.items()} == expected_classes
    assert compute_fill_error(dataset.image(image_records[1]), car_label) > 20
    assert compute_fill_error(examples[Path(LEFT_IMAGE_PATH).name][0], car_label) < 5


@pytest.mark.integration
def test_ultralytics_loads_no_box_on_a_truck_hidden_by_fog(tmp_path):
    dataset = generate(write_spec(tmp_path, FOG_SPEC), tmp_path / "dataset", executor="local")
    assert [label.ignore for label in dataset[0].pictures[0].labels] == ["faint"]
    assert [class_indices for _, class_indices in load_with_ultralytics(dataset).values()] == [[]]
