"""The networks that compute each image metric, with the titles that a report gives them."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image
from torch import Tensor

from scenario_gen.core.classes import CLASS_GROUPS, CLASS_ID
from scenario_gen.core.errors import RunError
from scenario_gen.core.extras import require_extra
from scenario_gen.models.checker import Checker
from scenario_gen.models.device import select_device
from scenario_gen.models.feature_extractor import FeatureExtractor
from scenario_gen.models.hub import (
    is_native_checkpoint,
    load_transformers_model,
    resolve_checkpoint_directory,
    resolve_model_directory,
)

logger = logging.getLogger(__name__)

MIOU_CLASS_GROUPS = {
    "road": ("road",),
    "pavement": ("sidewalk",),
    "building": ("building",),
    "vegetation": ("vegetation",),
    "sky": ("sky",),
    "vehicle": CLASS_GROUPS["vehicle"],
    "person": CLASS_GROUPS["person"],
}
_UNSCORED_INDEX = len(MIOU_CLASS_GROUPS)
_MIOU_INDEX_BY_NAME = {name: index for index, names in enumerate(MIOU_CLASS_GROUPS.values()) for name in names}
MIOU_INDEX_BY_CLASS_ID = np.full(256, _UNSCORED_INDEX, np.uint8)
MIOU_INDEX_BY_CLASS_ID[[CLASS_ID[name] for name in _MIOU_INDEX_BY_NAME]] = list(_MIOU_INDEX_BY_NAME.values())
_ADE20K_SYNONYMS = {"tree": "vegetation", "van": "car"}
_CHECKER_SIZE_PX = 440


class PerceptualMetrics(NamedTuple):
    """A feature extractor and a pairwise distance, both of which take (B, 3, H, W) images in [-1, 1]."""

    extract_features: Callable[[Tensor], Tensor]
    frechet_title: str
    compute_distances: Callable[[Tensor, Tensor], Tensor]
    diversity_title: str


def load_proxy_metrics(name: str) -> PerceptualMetrics:
    """Returns proxies for FID and LPIPS that use the feature network `name`, a hub id or a directory."""
    network = FeatureExtractor(name).to(select_device())
    return PerceptualMetrics(
        network,
        f"Fréchet distance ({name})",
        network.compute_perceptual_distances,
        f"Perceptual distance between seeds ({name})",
    )


def load_paper_metrics() -> PerceptualMetrics:
    """Returns FID and LPIPS with their standard networks, which are downloaded on first use."""
    require_extra("torch_fidelity", "eval")
    from torchmetrics.image.fid import NoTrainInceptionV3
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    logger.info("FID and LPIPS need Inception from github.com and AlexNet from pytorch.org, which are downloaded once.")
    device = select_device()
    try:
        inception = NoTrainInceptionV3("inception-v3-compat", ["2048"]).to(device)
        lpips = LearnedPerceptualImagePatchSimilarity("alex").net.to(device)
    except OSError as error:
        raise RunError(
            f"Inception or AlexNet cannot be downloaded: {error}. Without paper_networks, DINOv2 is used as a proxy."
        ) from None
    return PerceptualMetrics(
        lambda images: inception(((images + 1) * 127.5).round().byte()),
        "FID (Inception v3)",
        lambda first, second: lpips(first, second).flatten(),
        "LPIPS between seeds (AlexNet)",
    )


class Segmenter:
    """The semantic segmentation model `name`, a hub id or a directory. The default is the bundled segmenter."""

    def __init__(self, name: str | None = None) -> None:
        directory = resolve_model_directory(name) if name else resolve_checkpoint_directory(None, "segmenter")
        self.display_name = name or "the bundled segmenter, trained only on ray-traced images"
        self.checker = Checker.from_checkpoint(directory) if is_native_checkpoint(directory) else None
        self.pipeline = None if self.checker else load_transformers_model(directory, "image-segmentation", extra="eval")

    def __call__(self, image: np.ndarray) -> np.ndarray:
        """Returns the (H, W) uint8 index in MIOU_CLASS_GROUPS of each pixel of `image`, or its length if unscored."""
        height, width = image.shape[:2]
        if self.checker:
            scale = min(_CHECKER_SIZE_PX / np.sqrt(height * width), 1)
            resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            lookup_table = MIOU_INDEX_BY_CLASS_ID[[CLASS_ID[name] for name in self.checker.config.classes]]
            group_indices = lookup_table[self.checker.predict_class_indices(resized)]
            return cv2.resize(group_indices, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        assert self.pipeline
        group_indices = np.full((height, width), _UNSCORED_INDEX, np.uint8)
        for segment in self.pipeline(Image.fromarray(image), subtask="semantic"):
            label = segment["label"].strip().lower()
            class_name = _ADE20K_SYNONYMS.get(label, label)
            group_indices[np.array(segment["mask"]) > 0] = _MIOU_INDEX_BY_NAME.get(class_name, _UNSCORED_INDEX)
        return group_indices


class MeanIoU:
    """Accumulates the intersection over union of each of MIOU_CLASS_GROUPS over several images."""

    def __init__(self) -> None:
        self.confusion_matrix = np.zeros((_UNSCORED_INDEX + 1, _UNSCORED_INDEX + 1))

    def add_prediction(self, predicted: np.ndarray, expected: np.ndarray, valid_mask: np.ndarray) -> None:
        """Counts the (H, W) group indices `predicted` against `expected` where the bool `valid_mask` is set."""
        flat_indices = expected[valid_mask].astype(int) * len(self.confusion_matrix) + predicted[valid_mask]
        counts = np.bincount(flat_indices, minlength=self.confusion_matrix.size)
        self.confusion_matrix += counts.reshape(self.confusion_matrix.shape)

    def compute_metrics(self) -> dict[str, float]:
        """Returns the IoU of each group that has expected pixels, and their mean as `miou`."""
        intersections = self.confusion_matrix.diagonal()
        expected_counts = self.confusion_matrix.sum(1)
        unions = expected_counts + self.confusion_matrix.sum(0) - intersections
        ious = {
            name: round(float(intersections[index] / unions[index]), 3)
            for index, name in enumerate(MIOU_CLASS_GROUPS)
            if expected_counts[index]
        }
        if not ious:
            return {}
        return {"miou": round(float(np.mean(list(ious.values()))), 3), **ious}
