"""The Detector protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scenario_gen.core.labels import BoundingBox

# mAP needs the entire precision-recall curve. This is the threshold of Ultralytics' validation.
MIN_REPORTED_SCORE = 0.001


@dataclass(frozen=True)
class Detection:
    bbox: BoundingBox  # x, y, width and height in the image's pixels; it may exceed the image
    score: float
    class_name: str  # the detector's own
    class_id: int | None = None  # the detector's own, if it has ids


class Detector(Protocol):
    @property
    def device_name(self) -> str:
        """The torch device that it runs on, or "cpu" if that is unknown."""

    def detect_objects(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        """Returns the detections in each of the (H, W, 3) uint8 RGB `images`, which may differ in size.

        An image's detections do not depend on the other images.
        """
