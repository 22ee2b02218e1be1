"""Image crops of the worst false negatives and false positives, for the HTML report."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from evaluation.scoring.scorer import Scorer
from scenario_gen.core.errors import InputError
from scenario_gen.detection.ground_truth import GroundTruth

_CROP_COUNT = 12
_CROP_SIZE_PX = 224
_MIN_SOURCE_SIZE_PX = 96


@dataclass(frozen=True)
class ErrorCrop:
    jpeg_base64: str | None  # None if the image file cannot be read
    caption: str
    file_name: str


def iter_false_negative_crops(scorer: Scorer) -> Iterator[ErrorCrop]:
    """Yields a crop of each of the worst false negatives of `scorer`."""
    test_set = scorer.test_set
    annotations = test_set.annotations
    for index in scorer.find_worst_false_negatives(_CROP_COUNT):
        caption = test_set.class_names[annotations.class_index[index]]
        if annotations.actor[index]:
            caption += f", {annotations.actor[index]}"
        if np.isfinite(annotations.range_m[index]):
            caption += f", {annotations.range_m[index]:.1f} m"
        yield _render_crop(test_set, annotations.image_index[index], annotations.bbox[index], caption, "#ffd400")


def iter_false_positive_crops(scorer: Scorer) -> Iterator[ErrorCrop]:
    """Yields a crop of each of the highest-scoring false positives of `scorer`."""
    test_set = scorer.test_set
    detections = scorer.detections
    for index in scorer.find_worst_false_positives(_CROP_COUNT):
        caption = f"{test_set.class_names[detections.class_index[index]]}, score {detections.score[index]:.2f}"
        yield _render_crop(test_set, detections.image_index[index], detections.bbox[index], caption, "#ff3355")


def _render_crop(test_set: GroundTruth, image_index: int, bbox: np.ndarray, caption: str, color: str) -> ErrorCrop:
    file_name = test_set.images[image_index].file_name
    try:
        image = Image.fromarray(test_set.load_image(image_index))
    except InputError:
        return ErrorCrop(None, caption, file_name)
    source_size_px = max(1.5 * bbox[2:].max(), _MIN_SOURCE_SIZE_PX)
    origin = bbox[:2] + bbox[2:] / 2 - source_size_px / 2
    extent = (*origin, *(origin + source_size_px))
    crop = image.transform((_CROP_SIZE_PX, _CROP_SIZE_PX), Image.Transform.EXTENT, extent, Image.Resampling.BICUBIC)
    corners = (np.array([bbox[:2], bbox[:2] + bbox[2:]]) - origin) * _CROP_SIZE_PX / source_size_px
    ImageDraw.Draw(crop).rectangle(corners.ravel().tolist(), outline=color, width=2)
    buffer = io.BytesIO()
    crop.save(buffer, "JPEG", quality=85)
    return ErrorCrop(base64.b64encode(buffer.getvalue()).decode(), caption, file_name)
