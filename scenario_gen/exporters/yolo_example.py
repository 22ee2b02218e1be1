"""Converts an image with ignore regions to a training example for YOLO, which has no ignore regions.

A box on an ignored object may enclose nothing recognizable, and omitting the box would make the object background.
So the object gets no box, and is also erased from the image.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.core.labels import BoundingBox, Mask
from scenario_gen.dataset.records import ImageRecord

FILL_GRAY_LEVEL = 114  # Ultralytics pads with this value, so every model learns it as background.
# Without a mask, an ignore region of at most this fraction of a labeled box's area is erased inside that box too.
_MAX_ERASED_FRACTION = 0.25


@dataclass(frozen=True)
class YoloObject:
    """A labeled object or an ignore region. `bbox` is x, y, width and height in pixels, and may exceed the image."""

    class_index: int
    bbox: BoundingBox
    is_ignored: bool
    mask: Mask | None = None  # the visible pixels, if they are known


def list_yolo_objects(image_record: ImageRecord) -> list[YoloObject]:
    """Returns the labels and the hallucinated objects of `image_record`, with indices into `OBJECT_CLASSES`."""
    objects = [
        YoloObject(OBJECT_CLASSES.index(label.class_name), label.bbox, label.ignore is not None, label.mask)
        for label in image_record.labels
    ]
    for region in image_record.hallucinated_objects:
        objects.append(YoloObject(OBJECT_CLASSES.index(region.class_name), region.bbox, is_ignored=True))
    return objects


def build_yolo_example(image: np.ndarray, objects: Sequence[YoloObject]) -> tuple[np.ndarray, str]:
    """Returns a copy of the (H, W, 3) uint8 `image` without the ignored `objects`, and the label text of the others.

    The entire box of an ignored object is filled, since a filled mask would be a recognizable silhouette.
    """
    height, width = image.shape[:2]
    ignore_boxes = [yolo_object.bbox for yolo_object in objects if yolo_object.is_ignored]
    erase_mask = _rasterize_boxes(ignore_boxes, (height, width))
    for yolo_object in objects:
        box_slices = _get_box_slices(yolo_object.bbox)
        if not yolo_object.is_ignored and erase_mask[box_slices].any():
            erase_mask[box_slices] &= ~_compute_object_mask(yolo_object, ignore_boxes, (height, width))[box_slices]
    erased_image = image.copy()
    for bbox in ignore_boxes:
        box_slices = _get_box_slices(bbox)
        erased_image[box_slices][erase_mask[box_slices]] = FILL_GRAY_LEVEL
    return erased_image, format_yolo_labels(objects, (width, height))


def format_yolo_labels(objects: Iterable[YoloObject], size_px: tuple[int, int]) -> str:
    """Returns a line for each of `objects` that is not ignored, clipped to an image of `size_px` (width, height)."""
    width, height = size_px
    lines = []
    for yolo_object in objects:
        x, y, w, h = yolo_object.bbox
        left, right = max(x, 0), min(x + w, width)
        top, bottom = max(y, 0), min(y + h, height)
        if not yolo_object.is_ignored and right > left and bottom > top:
            center = f"{(left + right) / 2 / width:.6f} {(top + bottom) / 2 / height:.6f}"
            size = f"{(right - left) / width:.6f} {(bottom - top) / height:.6f}"
            lines.append(f"{yolo_object.class_index} {center} {size}\n")
    return "".join(lines)


def _compute_object_mask(labeled: YoloObject, ignore_boxes: list[BoundingBox], shape: tuple[int, int]) -> np.ndarray:
    """Returns the (H, W) bool mask of the pixels that must not be erased within the box of `labeled`."""
    if labeled.mask is not None:
        return labeled.mask.to_array()
    max_area = _MAX_ERASED_FRACTION * labeled.bbox[2] * labeled.bbox[3]
    return ~_rasterize_boxes([bbox for bbox in ignore_boxes if bbox[2] * bbox[3] <= max_area], shape)


def _rasterize_boxes(boxes: Iterable[BoundingBox], shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for bbox in boxes:
        mask[_get_box_slices(bbox)] = True
    return mask


def _get_box_slices(bbox: BoundingBox) -> tuple[slice, slice]:
    """Returns the rows and columns that `bbox` overlaps."""
    x, y, width, height = bbox
    rows = slice(max(math.floor(y), 0), max(math.ceil(y + height), 0))
    columns = slice(max(math.floor(x), 0), max(math.ceil(x + width), 0))
    return rows, columns
