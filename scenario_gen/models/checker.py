"""The checker: a small network that predicts pixel classes, instance boundaries, the time of day and the weather."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.models.blocks import Decoder, Encoder, pad_to_multiple
from scenario_gen.models.checkpoint import CheckpointedModule, normalize_images
from scenario_gen.models.config import CheckerConfig
from scenario_gen.spec.schema import TIMES_OF_DAY, WEATHER_TYPES

# The training weight of a pixel by class, which raises the recall of small objects. Other classes have weight 1.
CLASS_LOSS_WEIGHTS = dict.fromkeys(OBJECT_CLASSES, 8.0) | dict.fromkeys(("car", "truck", "bus"), 2.5)


class SegmentationOutput(NamedTuple):
    class_probabilities: Tensor  # (C, H, W), in the order of the configuration's classes
    edge_probabilities: Tensor  # (H, W), of an instance boundary
    time_of_day: str
    weather: str


class Checker(CheckpointedModule[CheckerConfig]):
    config_class = CheckerConfig

    def __init__(self, config: CheckerConfig) -> None:
        super().__init__(config)
        self.down = Encoder(6, config.network)
        self.up = Decoder(len(config.classes) + 1, config.network)
        self.conditions = nn.Linear(config.network.widths[-1], len(TIMES_OF_DAY) + len(WEATHER_TYPES))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns (B, C + 1, H, W) class and boundary logits, time-of-day logits and weather logits."""
        # The logarithm gives an edge the same contrast at night as by day.
        feature_maps = self.down(torch.cat([images, (images + 1.06).log() + 0.5], dim=1))
        condition_logits = self.conditions(functional.silu(feature_maps[-1]).mean(dim=(2, 3))).float()
        time_count = len(TIMES_OF_DAY)
        return self.up(feature_maps), condition_logits[:, :time_count], condition_logits[:, time_count:]

    def predict_class_indices(self, image: np.ndarray) -> np.ndarray:
        """Returns (H, W) indices into the configuration's classes, for an (H, W, 3) uint8 `image`."""
        # `CLASS_LOSS_WEIGHTS` bias the probabilities, which would dilate objects.
        inverse_weights = [1 / CLASS_LOSS_WEIGHTS.get(name, 1) for name in self.config.classes]
        probabilities = self.predict_segmentation(image).class_probabilities
        scores = probabilities * torch.tensor(inverse_weights, device=self.device)[:, None, None]
        return scores.max(0).indices.cpu().numpy()

    @torch.inference_mode()
    def predict_segmentation(self, image: np.ndarray) -> SegmentationOutput:
        """Returns the mean prediction for an (H, W, 3) uint8 `image` and its horizontal flip."""
        height, width = image.shape[:2]
        images = pad_to_multiple(normalize_images(image[None], self.device), self.config.network.stride_px)
        logits, time_logits, weather_logits = self(torch.cat([images, images.flip(3)]))
        original, flipped = torch.cat([logits[:, :-1].softmax(1), logits[:, -1:].sigmoid()], dim=1)
        probabilities = ((original + flipped.flip(2)) / 2)[:, :height, :width]
        return SegmentationOutput(
            class_probabilities=probabilities[:-1],
            edge_probabilities=probabilities[-1],
            time_of_day=TIMES_OF_DAY[time_logits.sum(0).argmax()],
            weather=WEATHER_TYPES[weather_logits.sum(0).argmax()],
        )
