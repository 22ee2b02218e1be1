"""The ray of every pixel of a lens, computed once."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.core.labels import Mask

RAYS_PER_BUNDLE = 256
_TILE_SIZE_PX = 16
_CHUNK_SIZE = 1 << 14  # keeps the temporary arrays of the lens in the CPU cache


@dataclass(frozen=True, eq=False)
class PixelRays:
    """The N pixels that have a ray, ordered by tile, so that each bundle of `RAYS_PER_BUNDLE` rays is a narrow cone."""

    shape: tuple[int, int]  # height, width
    pixel_indices: np.ndarray  # (N,) index into the flattened image
    rays: np.ndarray  # (N, 3) float32 unit vectors in the camera frame
    is_on_border: np.ndarray  # (N,) bool: at the edge of the image or of the field of view
    bundle_axes: np.ndarray  # (B, 3) float32
    bundle_half_angles_rad: np.ndarray  # (B,)

    @cached_property
    def ray_index_map(self) -> np.ndarray:
        """The (H, W) index of each pixel into `rays`, or -1 for a pixel without a ray."""
        index_map = np.full(self.shape, -1)
        index_map.ravel()[self.pixel_indices] = np.arange(len(self.pixel_indices))
        return index_map

    def to_image(self, values: np.ndarray, fill: float = 0) -> np.ndarray:
        """Returns the (N, ...) per-ray `values` as an (H, W, ...) image, with `fill` in the pixels without a ray."""
        return np.concatenate([values, np.full_like(values[:1], fill)]).take(self.ray_index_map, axis=0)

    @cached_property
    def max_off_axis_deg(self) -> float:
        """The largest angle between a ray and the optical axis."""
        return float(np.degrees(np.arccos(self.rays[:, 2].min())))

    def get_valid_mask(self) -> np.ndarray:
        """Returns the (H, W) bool mask of the pixels that have a ray."""
        return self.ray_index_map >= 0


@lru_cache(maxsize=16)
def get_pixel_rays(lens: Lens) -> PixelRays:
    """Returns the rays of all pixels of `lens`. The result is cached, so callers must not modify it."""
    width, height = lens.size_px
    rows, columns = np.divmod(np.arange(width * height), width)
    tile_order = np.argsort((rows // _TILE_SIZE_PX) * width + columns // _TILE_SIZE_PX, kind="stable")
    index_chunks = []
    ray_chunks = []
    for chunk in np.split(tile_order, range(_CHUNK_SIZE, len(tile_order), _CHUNK_SIZE)):
        chunk_rays, is_valid = lens.unproject(np.column_stack([columns[chunk], rows[chunk]]))
        index_chunks.append(chunk[is_valid])
        ray_chunks.append(chunk_rays[is_valid].astype(np.float32))
    pixel_indices = np.concatenate(index_chunks)
    rays = np.concatenate(ray_chunks)

    valid_mask = np.zeros((height, width), np.uint8)
    valid_mask.ravel()[pixel_indices] = 1
    interior_mask = cv2.erode(valid_mask, np.ones((3, 3), np.uint8), borderValue=0)
    is_on_border = interior_mask.ravel()[pixel_indices] == 0

    padded_rays = np.pad(rays, ((0, -len(rays) % RAYS_PER_BUNDLE), (0, 0)), mode="edge")
    bundles = padded_rays.reshape(-1, RAYS_PER_BUNDLE, 3)
    axes = np.ascontiguousarray(bundles[:, RAYS_PER_BUNDLE // 2 + _TILE_SIZE_PX // 2])
    half_angles_rad = np.arccos(np.clip((bundles @ axes[:, :, None]).min(axis=(1, 2)), -1, 1)) + 2e-3
    return PixelRays((height, width), pixel_indices, rays, is_on_border, axes, half_angles_rad)


@lru_cache(maxsize=16)
def get_ray_mask(lens: Lens, mask: Mask) -> np.ndarray:
    """Returns the (N,) bool value of the image `mask` at each ray of `lens`."""
    return mask.to_array().ravel()[get_pixel_rays(lens).pixel_indices]
