"""Outpaints the unobserved pixels of a panorama with Dream360."""

from dataclasses import replace

import cv2
import numpy as np
import torch

from scenario_gen.immersive.hole_filling import fill_holes
from scenario_gen.immersive.stitch import Panorama
from scenario_gen.models.dream360.model import Dream360

# The observed fraction at which a downsampled pixel counts as observed, so that thin gaps are not outpainted.
_MIN_OBSERVED_FRACTION = 0.7
_FILTER_RADIUS_PX = 2


@torch.inference_mode()
def outpaint_panorama(panorama: Panorama, model: Dream360, seed: int) -> Panorama:
    """Returns `panorama` with its unobserved pixels sampled from `model` with `seed`. The others are unchanged."""
    if panorama.observed_mask.all():
        return panorama
    model_height = 2 * model.config.network.height_px
    model_size = (2 * model_height, model_height)
    rgba = np.dstack([panorama.image, panorama.observed_mask * np.uint8(255)])
    premultiplied = cv2.resize(rgba, model_size, interpolation=cv2.INTER_AREA)
    observed_mask = premultiplied[..., 3] >= 255 * _MIN_OBSERVED_FRACTION
    coverage = np.maximum(premultiplied[..., 3:], 1).astype(np.float32)
    observed = np.minimum(premultiplied[..., :3] / coverage, 1) * 2 - 1

    images = _to_batch(observed, model.device)
    masks = _to_batch(observed_mask[..., None], model.device)
    generated = model(images, masks, seed)[0].movedim(0, -1).cpu().numpy()

    # The model's error at the boundary of the observed region is interpolated into the holes, to remove the seam.
    boundary_error = observed - _fill_wrapped_holes(generated, ~observed_mask)
    inverse_range = cv2.resize(1 / panorama.range_m, model_size, interpolation=cv2.INTER_NEAREST)
    correction = _fill_wrapped_holes(boundary_error, _find_boundary_pixels(observed_mask, inverse_range))
    blended = np.where(observed_mask[..., None], observed, generated + correction)

    image = _resize_wrapped((127.5 * (blended + 1)).clip(0, 255).round().astype(np.uint8), panorama.observed_mask.shape)
    np.copyto(image, panorama.image, where=panorama.observed_mask[..., None])
    return replace(panorama, image=image)


def _to_batch(image: np.ndarray, device: torch.device) -> torch.Tensor:
    return torch.tensor(image, dtype=torch.float32, device=device).movedim(-1, 0)[None]


def _wrap_columns(image: np.ndarray, column_count: int) -> np.ndarray:
    return np.concatenate([image[:, -column_count:], image, image[:, :column_count]], axis=1)


def _fill_wrapped_holes(image: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
    padding = len(image)
    return fill_holes(_wrap_columns(image, padding), _wrap_columns(known_mask, padding))[:, padding:-padding]


def _find_boundary_pixels(observed_mask: np.ndarray, inverse_range: np.ndarray) -> np.ndarray:
    """Returns the observed pixels next to a hole, except on occluders, whose color must not bleed into the hole."""
    radius = _FILTER_RADIUS_PX
    hole_inverse_range = _wrap_columns(np.where(observed_mask, np.float32(-1), inverse_range), radius)
    dilated = cv2.dilate(hole_inverse_range, np.ones((2 * radius + 1, 2 * radius + 1), np.uint8))[:, radius:-radius]
    return observed_mask & (inverse_range < 1.15 * dilated + 0.01)


def _resize_wrapped(image: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resizes `image` to the height and width `shape`, interpolating across its left and right edges."""
    height, width = shape
    scale = len(image) / height
    offset = (scale - 1) / 2
    return cv2.warpAffine(
        _wrap_columns(image, _FILTER_RADIUS_PX),
        np.array([[scale, 0, offset + _FILTER_RADIUS_PX], [0, scale, offset]]),
        (width, height),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
