"""Converts the box formats that detectors write to COCO's x, y, width and height in pixels."""

import numpy as np

from scenario_gen.core.errors import InputError

PIXEL_BOX_FORMATS = ("xywh", "xyxy", "cxcywh")
NORMALIZED_BOX_FORMATS = tuple(f"{name}-normalized" for name in PIXEL_BOX_FORMATS)
BOX_FORMATS = (*PIXEL_BOX_FORMATS, *NORMALIZED_BOX_FORMATS)


def validate_box_format(box_format: str | None) -> None:
    """Raises InputError unless `box_format` is None or one of BOX_FORMATS."""
    if box_format is not None and box_format not in BOX_FORMATS:
        raise InputError(f"box_format must be one of {', '.join(BOX_FORMATS)}; got '{box_format}'.")


def convert_boxes(boxes: np.ndarray, box_format: str, image_sizes_px: np.ndarray) -> np.ndarray:
    """Returns the (N, 4) `boxes`, which are in `box_format`, as x, y, width and height in pixels.

    `image_sizes_px` is the (N, 2) width and height of each box's image, and is used only by normalized formats.
    """
    if box_format in NORMALIZED_BOX_FORMATS:
        boxes = boxes * np.tile(image_sizes_px, 2)
    if box_format.startswith("xyxy"):
        return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    if box_format.startswith("cxcywh"):
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])
    return boxes
