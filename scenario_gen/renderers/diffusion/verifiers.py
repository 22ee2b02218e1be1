"""Verifiers, which predict class probabilities from an image: the bundled checker, or a pretrained detector."""

from pathlib import Path

import numpy as np
import torch

from scenario_gen.detection.base import Detector
from scenario_gen.detection.loading import load_detector
from scenario_gen.models.checker import Checker
from scenario_gen.models.checkpoint import autocast_bfloat16
from scenario_gen.models.hub import is_native_checkpoint
from scenario_gen.renderers.diffusion.verification import CLASS_GROUPS, GROUP_INDEX_BY_CLASS, ClassProbabilities

_MIN_DETECTION_SCORE = 0.05


class SegmentationVerifier:
    """Runs the checker in `checkpoint_directory` on an (H, W, 3) uint8 image, and sums its classes by group."""

    def __init__(self, checkpoint_directory: Path) -> None:
        self.model = Checker.from_checkpoint(checkpoint_directory)
        membership = [
            [GROUP_INDEX_BY_CLASS.get(class_name) == group_index for class_name in self.model.config.classes]
            for group_index in range(len(CLASS_GROUPS))
        ]
        self.group_membership = torch.tensor(membership, dtype=torch.float32, device=self.model.device)

    def __call__(self, image: np.ndarray) -> ClassProbabilities:
        with autocast_bfloat16(self.model.device):
            segmentation = self.model.predict_segmentation(image)
        return ClassProbabilities(
            torch.tensordot(self.group_membership, segmentation.class_probabilities, 1).cpu().numpy(),
            segmentation.edge_probabilities.cpu().numpy(),
        )


class DetectorVerifier:
    """Runs `detector` on an image, and fills each box with its score."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def __call__(self, image: np.ndarray) -> ClassProbabilities:
        probabilities = np.zeros((len(CLASS_GROUPS), *image.shape[:2]), np.float32)
        (detections,) = self.detector.detect_objects([image])
        for detection in detections:
            group_index = GROUP_INDEX_BY_CLASS.get(detection.class_name.lower())
            if group_index is None or detection.score <= _MIN_DETECTION_SCORE:
                continue
            x, y, width, height = detection.bbox
            left, top, right, bottom = (max(int(edge), 0) for edge in (x, y, x + width, y + height))
            window = probabilities[group_index, top : bottom + 1, left : right + 1]
            np.maximum(window, detection.score, out=window)
        return ClassProbabilities(probabilities, None)


def load_verifier(checkpoint_directory: Path) -> SegmentationVerifier | DetectorVerifier:
    """Returns the verifier for the type of model in `checkpoint_directory`."""
    if is_native_checkpoint(checkpoint_directory):
        return SegmentationVerifier(checkpoint_directory)
    return DetectorVerifier(load_detector(checkpoint_directory))
