"""Runs Ultralytics weights as a Detector."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from evaluation.yolo import TORCH_THREAD_COUNT
from evaluation.yolo.network import load_weights
from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.detection.base import MIN_REPORTED_SCORE, Detection
from scenario_gen.detection.batching import detect_in_equal_size_batches
from scenario_gen.models.device import select_device

# Ultralytics' validation settings.
_PREDICT_OPTIONS = {"conf": MIN_REPORTED_SCORE, "iou": 0.7, "max_det": 300, "verbose": False}


class UltralyticsDetector:
    """The checkpoint or export at `path`, which runs at `image_px` or else at the size it was trained at."""

    def __init__(self, path: Path, image_px: int | None = None) -> None:
        self.path = path
        self.model = load_weights(path)
        device = select_device()
        self.device_name = str(device)
        self.options = _PREDICT_OPTIONS | {"device": device}
        if image_px:
            self.options["imgsz"] = image_px

    def detect_objects(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        """Returns the detections in each of the (H, W, 3) uint8 RGB `images`."""
        # An export's batch size is fixed, and 1 by default.
        if self.path.suffix.lower() != ".pt":
            return [self._detect_batch([image])[0] for image in images]
        return detect_in_equal_size_batches(self._detect_batch, images)

    def _detect_batch(self, images: list[np.ndarray]) -> list[list[Detection]]:
        try:
            # An exported model is loaded only by the first call. Arrays would be read as BGR.
            predictions = self.model.predict([Image.fromarray(image) for image in images], **self.options)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise InputError(f"{self.path}: Ultralytics cannot run it: {summarize_exception(error)}") from None
        torch.set_num_threads(TORCH_THREAD_COUNT)  # Ultralytics lowers it during setup
        return [
            [
                Detection((left, top, right - left, bottom - top), score, prediction.names[int(index)], int(index))
                for left, top, right, bottom, score, index in prediction.boxes.data.tolist()
            ]
            for prediction in predictions
        ]
