import json
from pathlib import Path

import pytest
from PIL import Image

import evaluation
from scenario_gen import InputError
from testing.helpers import run_cli, write_json

# Finds the one bright rectangle, and names it by its color.
DETECTOR_MODULE = """
import numpy as np

def detect(image):
    rows, columns = np.nonzero(image.max(axis=2) > 128)
    name = "pedestrian" if image[rows[0], columns[0], 0] > 128 else "car"
    bbox = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    return [{"bbox": bbox, "score": 0.9, "category_name": name}]
"""
CLASSES = "pedestrian=person"


@pytest.fixture
def labels_path(tmp_path):
    images, annotations = [], []
    for index, color in enumerate(["red", "blue", "red"], 1):
        image = Image.new("RGB", (60 + index, 50))
        image.paste(color, (index, 5, index + 20, 35))
        image.save(tmp_path / f"{index}.png")
        images.append({"id": index, "file_name": f"{index}.png", "width": image.width, "height": image.height})
        category_id = 1 if color == "red" else 2
        annotations.append({"id": index, "image_id": index, "category_id": category_id, "bbox": [index, 5, 20, 30]})
    categories = [{"id": 1, "name": "person"}, {"id": 2, "name": "car"}]
    return write_json(
        tmp_path / "labels.json", {"images": images, "annotations": annotations, "categories": categories}
    )


@pytest.fixture
def detect():
    namespace = {}
    exec(DETECTOR_MODULE, namespace)
    return namespace["detect"]


def test_perfect_function_scores_one_with_renamed_classes(labels_path, detect, tmp_path):
    assert evaluation.score(labels_path, tmp_path / "report", detector=detect, classes=CLASSES)["map"] == pytest.approx(
        1
    )


def test_written_predictions_reproduce_the_score(labels_path, detect, tmp_path):
    expected = evaluation.score(labels_path, tmp_path / "run", detector=detect)["map"]
    report = evaluation.score(labels_path, tmp_path / "replay", predictions=tmp_path / "run/predictions.json")
    assert report["map"] == expected == pytest.approx(0.5)


def test_detector_and_predictions_are_exclusive(labels_path, detect, tmp_path):
    with pytest.raises(InputError, match="exactly one of"):
        evaluation.score(labels_path, tmp_path / "report", detector=detect, predictions=labels_path)


@pytest.mark.integration
@pytest.mark.parametrize("option", ["--detector", "--weights"])
def test_command_imports_a_callable_from_the_current_directory(labels_path, tmp_path, option):
    (tmp_path / "my_model.py").write_text(DETECTOR_MODULE)
    arguments = ["--test", labels_path, option, "my_model:detect", "--classes", CLASSES, "-o", "report"]
    result = run_cli("score", *arguments, program="scenario-eval", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(Path(tmp_path, "report/report.json").read_text())["map"] == pytest.approx(1)
