"""Features of a pretrained network, such as DINOv2 or a ResNet. Images are (B, 3, H, W) in [-1, 1]."""

from math import isqrt
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models import DINOV2
from scenario_gen.models.hub import load_transformers_model

_TRANSFORMER_INPUT_PX = 224
_FEATURE_MAP_COUNT = 4


class FeatureExtractor(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, name: str = DINOV2) -> None:
        super().__init__()
        self.network = load_transformers_model(name).requires_grad_(False)
        # ImageNet's statistics, rescaled to [-1, 1].
        self.register_buffer("mean", torch.tensor([-0.03, -0.088, -0.188]).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor([0.458, 0.448, 0.45]).view(3, 1, 1), persistent=False)

    def _run_network(self, images: Tensor) -> Any:
        # A transformer needs its training resolution, whereas a convolutional network accepts any.
        if hasattr(self.network.config, "patch_size"):
            size = (_TRANSFORMER_INPUT_PX, _TRANSFORMER_INPUT_PX)
            images = functional.interpolate(images, size, mode="bicubic", antialias=True)
        return self.network((images - self.mean) / self.std, output_hidden_states=True)

    def forward(self, images: Tensor) -> Tensor:
        """Returns (B, D) embeddings: a transformer's class token, or the mean of a convolutional network's output."""
        hidden_state = self._run_network(images).last_hidden_state
        return hidden_state[:, 0] if hidden_state.ndim == 3 else hidden_state.mean((2, 3))

    def _extract_feature_maps(self, images: Tensor) -> list[Tensor]:
        """Returns unit-length (B, D, h, w) feature maps at `_FEATURE_MAP_COUNT` evenly spaced depths."""
        hidden_states = self._run_network(images).hidden_states
        stride = max(len(hidden_states) // _FEATURE_MAP_COUNT, 1)
        feature_maps = []
        for features in hidden_states[stride::stride]:
            if features.ndim == 3:
                patch_tokens = features[:, 1:]
                features = patch_tokens.mT.unflatten(2, (isqrt(patch_tokens.shape[1]), -1))
            feature_maps.append(functional.normalize(features.float(), dim=1, eps=1e-3))
        return feature_maps

    def compute_perceptual_distances(self, first: Tensor, second: Tensor, weights: Tensor | None = None) -> Tensor:
        """Returns (B,) squared distances between unit features, as in LPIPS without its learned channel weights.

        `weights` is a (B, 1, h, w) spatial weight map of any resolution.
        """
        distances = []
        for a, b in zip(self._extract_feature_maps(first), self._extract_feature_maps(second), strict=True):
            errors = (a - b).square().sum(1, keepdim=True)
            if weights is not None:
                errors = errors * functional.adaptive_avg_pool2d(weights, (errors.shape[2], errors.shape[3]))
            distances.append(errors.mean((1, 2, 3)))
        return torch.stack(distances).mean(0)
