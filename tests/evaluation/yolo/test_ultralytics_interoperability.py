"""Ultralytics' own loader, trainer and validator on generated datasets, and scoring of the files that it writes."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import evaluation.yolo  # noqa: F401 (imports Ultralytics with its network access disabled)
from evaluation import score
from evaluation.yolo.network import build_model, load_weights, save_weights
from scenario_gen import check, generate
from scenario_gen.core.classes import OBJECT_CLASSES
from testing.helpers import read_val_coco

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module", autouse=True)
def disable_font_download():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("ultralytics.data.utils.check_font", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def moved_directory(street_dataset, tmp_path_factory):
    return shutil.copytree(street_dataset.root, tmp_path_factory.mktemp("copy") / "moved é")


def test_loader_reads_scored_labels_of_moved_dataset(street_dataset, moved_directory):
    from ultralytics.data import YOLODataset, utils

    data = utils.check_det_dataset(str(moved_directory / "data.yaml"), autodownload=False)
    entries = {
        Path(entry["im_file"]).name: entry for entry in YOLODataset(data["val"], data=data, augment=False).labels
    }
    coco = read_val_coco(street_dataset)
    assert tuple(data["names"].values()) == OBJECT_CLASSES
    assert len(entries) == len(coco["images"])
    for image in coco["images"]:
        entry = entries[Path(image["file_name"]).name]
        boxes = entry["bboxes"] * (image["width"], image["height"], image["width"], image["height"])
        boxes[:, :2] -= boxes[:, 2:] / 2
        rows = zip(entry["cls"][:, 0], boxes.round(2).tolist(), strict=True)
        assert {(int(class_index) + 1, *box) for class_index, box in rows} == {
            (annotation["category_id"], *annotation["bbox"])
            for annotation in coco["annotations"]
            if annotation["image_id"] == image["id"] and not annotation["iscrowd"]
        }


def test_trainer_accepts_dataset_without_val_split(load_test_scenario, tmp_path):
    from ultralytics import YOLO

    scenario = load_test_scenario("samples: 2\nsplits: {train: 1}\nedits: [{add: {class: car, at: [5, 0]}}]")
    dataset = generate(scenario, tmp_path / "dataset", executor="local")
    model = YOLO("yolo11n.yaml")
    options = {"epochs": 1, "imgsz": 64, "plots": False, "amp": False, "deterministic": False}
    model.train(data=dataset.root / "data.yaml", project=tmp_path, **options)
    assert len(model.trainer.train_loader.dataset) == 2
    assert model.metrics.box.map == 0
    assert model.trainer.last.is_file()
    assert check(dataset.root) == []


@pytest.fixture(scope="module")
def ultralytics_predictions(moved_directory, tmp_path_factory):
    """The `predictions.json` of Ultralytics' validator, for a perfect detector."""
    from ultralytics.models.yolo.detect import DetectionValidator

    class PerfectDetectorValidator(DetectionValidator):
        """Replaces the network's output with the labels. Rescaling and serialization remain those of Ultralytics."""

        def update_metrics(self, predictions, batch):
            labels = [self._prepare_batch(index, batch) for index in range(len(predictions))]
            predictions = [
                {"bboxes": entry["bboxes"], "cls": entry["cls"], "conf": torch.full_like(entry["cls"], 0.9)}
                for entry in labels
            ]
            super().update_metrics(predictions, batch)

    directory = tmp_path_factory.mktemp("validation")
    save_weights(build_model("scratch", None, list(OBJECT_CLASSES)), 96, directory / "weights.pt")
    options = {"save_json": True, "plots": False, "project": directory, "name": "val", "workers": 0}
    load_weights(directory / "weights.pt").val(PerfectDetectorValidator, data=moved_directory / "data.yaml", **options)
    return directory / "val/predictions.json"


@pytest.mark.parametrize("has_classes", [False, True])
def test_validator_predictions_score_one(moved_directory, ultralytics_predictions, tmp_path, has_classes):
    assert isinstance(json.loads(ultralytics_predictions.read_text())[0]["image_id"], str)
    classes = moved_directory / "data.yaml" if has_classes else None
    report = score(moved_directory, tmp_path, predictions=ultralytics_predictions, classes=classes)
    assert report["map50"] == 1
    assert report["map"] > 0.9
    assert report["warnings"] == []
