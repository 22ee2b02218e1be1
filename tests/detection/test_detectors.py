import sys

import numpy as np
import pytest
import torch
from PIL import Image

from scenario_gen import InputError
from scenario_gen.detection.base import Detection
from scenario_gen.detection.loading import load_detector

IMAGE = np.zeros((20, 30, 3), np.uint8)
RESULT = {"bbox": [1, 2, 3, 4], "score": 0.5, "category_name": "person"}
MODULE = """
threshold = 0.5

def detect(image):
    return [{"bbox": [0, 0, image.shape[1], image.shape[0]], "score": 0.9, "category_name": "car"}]
"""


@pytest.fixture
def user_project(tmp_path, monkeypatch):
    (tmp_path / "user_package").mkdir()
    (tmp_path / "user_package/model.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    for name in ("user_package", "user_package.model"):
        sys.modules.pop(name, None)


def test_callable_is_imported_from_the_current_directory(user_project):
    detections = load_detector("user_package.model:detect").detect_objects([IMAGE, IMAGE[:10]])
    assert detections == [[Detection((0, 0, 30, 20), 0.9, "car")], [Detection((0, 0, 30, 10), 0.9, "car")]]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("user_package.other:detect", "cannot be imported: No module named 'user_package.other'"),
        ("user_package.model:predict", "has no attribute 'predict'"),
        ("user_package.model:threshold", "must be callable; got a float"),
        ("runs/best.pt", "runs/best.pt: no such file"),
        ("best", "best: no such file"),
    ],
)
def test_name_that_is_no_detector_is_rejected(user_project, name, message):
    with pytest.raises(InputError, match=message):
        load_detector(name)


@pytest.mark.parametrize("convert", [np.float32, torch.tensor])
def test_callable_may_return_array_values(convert):
    result = RESULT | {"bbox": convert(RESULT["bbox"]), "score": convert(0.5)}
    assert load_detector(lambda image: [result]).detect_objects([IMAGE]) == [[Detection((1, 2, 3, 4), 0.5, "person")]]


@pytest.mark.parametrize(
    ("results", "message"),
    [
        (None, "result: Input should be a valid list"),
        ([RESULT | {"bbox": [5, 5, -1, 2]}], r"result\[0\]\['bbox'\]\[2\]: .*got -1"),
        ([RESULT, RESULT | {"score": float("nan")}], r"result\[1\]\['score'\]"),
        ([{"bbox": [1, 2, 3, 4], "score": 1, "label": "car"}], "category_name'\\]: Field required"),
    ],
)
def test_invalid_result_of_a_callable_is_located(results, message):
    with pytest.raises(InputError, match=message):
        load_detector(lambda image: results).detect_objects([IMAGE])


def test_callable_cannot_modify_the_callers_image():
    def fill_image(image):
        image[:] = 255
        return []

    load_detector(fill_image).detect_objects([IMAGE])
    assert not IMAGE.any()


def test_image_px_is_rejected_for_a_detector_that_would_ignore_it():
    with pytest.raises(InputError, match="image_px applies only to an Ultralytics file"):
        load_detector(lambda image: [], image_px=320)


@pytest.mark.integration
@pytest.mark.network
def test_huggingface_batches_equal_the_transformers_pipeline_on_single_images(real_data_directory):
    from transformers import pipeline

    paths = sorted(real_data_directory.glob("bdd100k/**/*.jpg"))[:2]
    images = [Image.open(path).convert("RGB") for path in paths]
    images.append(images[0].crop((200, 0, 800, 600)))
    reference = pipeline("object-detection", "facebook/detr-resnet-50", device="cpu")
    batches = load_detector("facebook/detr-resnet-50").detect_objects([np.array(image) for image in images])
    for image, detections in zip(images[1:], batches[1:], strict=True):
        expected = reference(image, threshold=0.9)
        actual = [detection for detection in detections if detection.score > 0.9]
        assert expected
        assert [detection.class_name for detection in actual] == [result["label"] for result in expected]
        corners = [(x, y, x + w, y + h) for x, y, w, h in (detection.bbox for detection in actual)]
        np.testing.assert_allclose(corners, [list(result["box"].values()) for result in expected], atol=1.1)
