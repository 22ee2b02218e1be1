"""RGBA planes: (B, PLANE_COUNT, 4, H, W) in [0, 1] with straight alpha, ordered from the farthest.

A level is an inverse depth in units of planes: a fractional plane index.
"""

import torch
from torch import Tensor
from torch.nn import functional

from scenario_gen.models.mpi_jpeg.constants import FAR_PLANE_M, NEAR_PLANE_M, PLANE_COUNT

_SURFACE_THICKNESS = 2  # in planes; a thinner slanted surface would have gaps in a novel view


def _make_plane_indices(reference: Tensor) -> Tensor:
    return torch.arange(PLANE_COUNT, device=reference.device, dtype=reference.dtype).view(1, PLANE_COUNT, 1, 1, 1)


def build_opaque_planes(colors: Tensor, levels: Tensor) -> Tensor:
    """Returns planes of (B, 3, H, W) `colors` that are opaque at and behind the (B, 1, H, W) `levels`."""
    alpha = (levels[:, None] - _make_plane_indices(levels) + 1).clamp(0, 1)
    return torch.cat([colors[:, None].expand(-1, PLANE_COUNT, -1, -1, -1), alpha], dim=2)


def add_surface_to_planes(planes: Tensor, colors: Tensor, levels: Tensor, opacity: Tensor | float = 1.0) -> Tensor:
    """Returns `planes` with a thin surface of (B, 3, H, W) `colors` at (B, 1, H, W) `levels` composited over them."""
    distance = levels[:, None] - _make_plane_indices(levels)
    surface_alpha = (distance + 1).clamp(0, 1) * (_SURFACE_THICKNESS - distance).clamp(0, 1) * opacity
    alpha = surface_alpha + planes[:, :, 3:] * (1 - surface_alpha)
    blended_colors = torch.lerp(planes[:, :, :3], colors[:, None], surface_alpha / alpha.clamp(min=1e-3))
    return torch.cat([blended_colors, alpha], dim=2)


def compute_compositing_weights(alpha: Tensor) -> Tensor:
    """Returns each plane's weight in the composite, shaped like `alpha`. The farthest plane is treated as opaque."""
    transmittance = (1 - 0.99999 * alpha[:, 1:]).log().flip(1).cumsum(1).flip(1).exp()
    return torch.cat([transmittance[:, :1], alpha[:, 1:-1] * transmittance[:, 1:], alpha[:, -1:]], dim=1)


def composite_planes(planes: Tensor) -> Tensor:
    """Returns the (B, 4, H, W) composited color and expected level of `planes`."""
    weights = compute_compositing_weights(planes[:, :, 3:])
    return torch.cat([(weights * planes[:, :, :3]).sum(1), (weights * _make_plane_indices(planes)).sum(1)], dim=1)


def composite_occluded_planes(planes: Tensor, levels: Tensor) -> Tensor:
    """Returns `composite_planes` of the content of `planes` that is behind the surface at `levels`."""
    keep_mask = (levels[:, None] - _make_plane_indices(levels) - _SURFACE_THICKNESS).clamp(0, 1)
    return composite_planes(torch.cat([planes[:, :, :3], planes[:, :, 3:] * keep_mask], dim=2))


def render_novel_views(
    planes: Tensor, translations_m: Tensor, focal_px: tuple[float, float], rotations: Tensor | None = None
) -> Tensor:
    """Returns (B, 3, H, W) views from cameras with (B, 3) `translations_m` (right, down, forward) and `rotations`."""
    batch_size, _, _, height, width = planes.shape
    device = planes.device
    x = (torch.arange(width, device=device) - (width - 1) / 2) / focal_px[0]
    y = (torch.arange(height, device=device) - (height - 1) / 2) / focal_px[1]
    rays = torch.stack(torch.broadcast_tensors(x, y[:, None], torch.ones((), device=device)), dim=-1)[None]
    if rotations is not None:
        rays = (rays[..., None, :] * rotations[:, None, None]).sum(-1)
    inverse_depths = torch.linspace(1 / FAR_PLANE_M, 1 / NEAR_PLANE_M, PLANE_COUNT, device=device)
    inverse_depths = inverse_depths.view(1, PLANE_COUNT, 1, 1, 1)
    origins = translations_m.view(batch_size, 1, 1, 1, 3)
    slopes = (rays[..., :2] / rays[..., 2:])[:, None]
    hits = slopes * (1 - origins[..., 2:] * inverse_depths) + origins[..., :2] * inverse_depths
    grid = torch.stack([hits[..., 0] * (2 * focal_px[0] / width), hits[..., 1] * (2 * focal_px[1] / height)], dim=-1)
    warped = functional.grid_sample(
        planes.flatten(0, 1), grid.flatten(0, 1), padding_mode="border", align_corners=False
    )
    return composite_planes(warped.unflatten(0, (batch_size, PLANE_COUNT)))[:, :3]
