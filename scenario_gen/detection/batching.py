"""Splits images into batches that need no padding."""

from collections.abc import Callable, Sequence
from itertools import groupby

import numpy as np

from scenario_gen.detection.base import Detection


def detect_in_equal_size_batches(
    detect_batch: Callable[[list[np.ndarray]], list[list[Detection]]], images: Sequence[np.ndarray]
) -> list[list[Detection]]:
    """Applies `detect_batch` to each run of `images` with one size, since padding would change the detections."""
    batches = (list(batch) for _, batch in groupby(images, key=lambda image: image.shape))
    return [detections for batch in batches for detections in detect_batch(batch)]
