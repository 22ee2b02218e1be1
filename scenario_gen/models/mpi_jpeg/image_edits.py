"""Differentiable edits that an image may undergo between two JPEG compressions. Images are in [0, 255]."""

import torch
from torch import Tensor
from torch.nn import functional

from scenario_gen.models.mpi_jpeg.differentiable_jpeg import from_ycbcr, to_ycbcr


def sample_color_edits(count: int, device: torch.device) -> Tensor:
    """Returns (`count`, 4) edits in the paper's ranges: brightness offset, contrast, saturation and hue in radians."""
    brightness, contrast, saturation, hue = (2 * torch.rand(count, 4, device=device) - 1).unbind(1)
    return torch.stack([51 * brightness**3, 1 + 0.2 * contrast, 1 + 0.5 * saturation, 0.1 * hue], dim=1)


def apply_color_edits(images: Tensor, edits: Tensor) -> Tensor:
    """Applies the (B, 4) `edits` of `sample_color_edits` to (B, 3, H, W) `images`."""
    brightness, contrast, saturation, hue = edits.T[..., None, None]
    y, u, v = to_ycbcr(images).unbind(1)
    cos = contrast * saturation * hue.cos()
    sin = contrast * saturation * hue.sin()
    ycbcr = torch.stack([(y - 100) * contrast + 100 + brightness, cos * u - sin * v, sin * u + cos * v], 1)
    return from_ycbcr(ycbcr).clamp(0, 255)


def resize_bicubic(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resizes `images` to `size` (height, width), like Pillow's bicubic filter."""
    return functional.interpolate(images, size, mode="bicubic", antialias=True)
