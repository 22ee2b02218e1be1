"""Runs any object detection model of the transformers library."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from scenario_gen.detection.base import MIN_REPORTED_SCORE, Detection
from scenario_gen.detection.batching import detect_in_equal_size_batches
from scenario_gen.models.hub import load_transformers_model


class HuggingFaceDetector:
    """The detector in the directory or hub repository `name`."""

    def __init__(self, name: str | Path) -> None:
        pipeline = load_transformers_model(name, "object-detection")
        self.model = pipeline.model
        self.processor = pipeline.image_processor
        self.device_name = str(self.model.device)

    def detect_objects(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        """Returns the detections in each of the (H, W, 3) uint8 RGB `images`."""
        return detect_in_equal_size_batches(self._detect_batch, images)

    @torch.inference_mode()
    def _detect_batch(self, images: list[np.ndarray]) -> list[list[Detection]]:
        # The pipeline's own call would round boxes to whole pixels, which lowers the AP of small objects.
        inputs = self.processor([Image.fromarray(image) for image in images], return_tensors="pt")
        outputs = self.model(**inputs.to(self.model.device, self.model.dtype))
        sizes = [image.shape[:2] for image in images]
        results = self.processor.post_process_object_detection(outputs, MIN_REPORTED_SCORE, sizes)
        class_names = self.model.config.id2label
        return [
            [
                Detection((left, top, right - left, bottom - top), score, class_names[class_id], class_id)
                for (left, top, right, bottom), score, class_id in zip(
                    result["boxes"].tolist(), result["scores"].tolist(), result["labels"].tolist(), strict=True
                )
            ]
            for result in results
        ]
