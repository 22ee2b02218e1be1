"""The geometric conditioning of a diffusion model: a semantic multiplane image (MPI) with spherical layers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MPI_LAYER_COUNT = 256


class Conditioning(NamedTuple):
    """The conditioning of V views on H × W canvases with h × w latents, as arrays or as tensors."""

    mpi_layers: Any  # (V, h, w, L) uint8: one occupancy bit per layer, or one class id per layer for `shells: numbers`
    first_hit_class: Any  # (V, H, W) uint8
    first_hit_layer: Any  # (V, H, W) uint8
    height_m: Any  # (V, H, W) float16: the height above the ego's ground of the first hit, or else of the last layer

    @classmethod
    def concatenate_views(cls, conditionings: Sequence["Conditioning"]) -> "Conditioning":
        """Concatenates the arrays of `conditionings` along the view axis."""
        return cls(*map(np.concatenate, zip(*conditionings, strict=True)))
