"""Image warps between two lenses with the same pose, and between two cameras with different poses."""

from functools import lru_cache

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.pixel_rays import PixelRays, get_pixel_rays
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.transforms import transform_points

_MAX_RANGE_M = 1e4  # substitutes for an infinite range


def _build_pixel_map(source: Lens, points: np.ndarray, target_rays: PixelRays) -> tuple[np.ndarray, np.ndarray]:
    """Projects one of the (N, 3) `points` per target ray through `source`, and returns the map and its valid mask."""
    pixels, is_valid = source.project(points)
    pixel_map = target_rays.to_image(np.where(is_valid[:, None], pixels, 0).astype(np.float32))
    return pixel_map, target_rays.to_image(is_valid)


@lru_cache(maxsize=16)
def _get_warp_map(source: Lens, target: Lens) -> tuple[np.ndarray, np.ndarray]:
    target_rays = get_pixel_rays(target)
    return _build_pixel_map(source, target_rays.rays, target_rays)


def warp_image(image: np.ndarray, source: Lens, target: Lens, nearest: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Warps `image` from the lens `source` to the lens `target`, with bicubic or `nearest`-neighbor interpolation.

    Returns the warped image, and the (H, W) bool mask of its pixels that `source` covers. The other pixels are 0.
    """
    pixel_map, valid_mask = _get_warp_map(source, target)
    interpolation = cv2.INTER_NEAREST if nearest else cv2.INTER_CUBIC
    # The border is replicated only for the half pixel by which the filter extends past the edge.
    warped = cv2.remap(image, pixel_map, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
    warped[~valid_mask] = 0
    return warped, valid_mask


def compute_reprojection_map(
    source: Camera, target: Camera, range_m: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Projects into `source` the point at the (H, W) `range_m` along each ray of `target`, or at infinity if None.

    Returns the (H, W, 2) float32 map for `cv2.remap`, and the (H, W) bool mask of the points that `source` covers.
    """
    target_rays = get_pixel_rays(target.lens)
    source_from_target = np.linalg.inv(source.ego_from_camera) @ target.ego_from_camera
    ray_range_m: np.ndarray | float = _MAX_RANGE_M
    if range_m is not None:
        ray_range_m = np.fmin(range_m.ravel()[target_rays.pixel_indices, None], _MAX_RANGE_M)
    points = transform_points(source_from_target.astype(np.float32), target_rays.rays * ray_range_m)
    return _build_pixel_map(source.lens, points, target_rays)
