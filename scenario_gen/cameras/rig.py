"""Cameras on a vehicle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from scenario_gen.cameras.lens import Lens
from scenario_gen.core.labels import Mask

_SURFACE_TOLERANCE_M = 1e-3


@dataclass(frozen=True, eq=False)
class Camera:
    name: str
    lens: Lens
    ego_from_camera: np.ndarray  # (4, 4)
    ego_mask: Mask | None = None  # the pixels that show the ego vehicle

    def with_resolution(self, size_px: tuple[int, int]) -> "Camera":
        """Returns this camera with its lens and ego mask resized to `size_px` (width, height)."""
        ego_mask = None
        if self.ego_mask:
            ego_mask = Mask.from_array(np.array(Image.fromarray(self.ego_mask.to_array()).resize(size_px)))
        return Camera(self.name, self.lens.with_resolution(*size_px), self.ego_from_camera, ego_mask)


@dataclass(frozen=True)
class EgoBody:
    """The shape of the ego vehicle: convex side profiles, each extruded across its width."""

    size_m: tuple[float, float, float]

    @property
    def center_x_m(self) -> float:
        """The x of the body's center in the ego frame. A fifth of the length is behind the rear axle."""
        return 0.3 * self.size_m[0]

    def compute_prisms(self) -> list[tuple[np.ndarray, float]]:
        """Returns the lower body and the cabin as counterclockwise (K, 2) x-z corners and a half width, in meters."""
        length, width, height = self.size_m
        body_profile = [(-0.5, 0.2), (0.5, 0.2), (0.5, 0.5), (0.24, 0.62), (-0.5, 0.62)]
        cabin_profile = [(-0.46, 0.62), (0.24, 0.62), (0.06, 1.0), (-0.34, 1.0)]
        return [
            (np.multiply(profile, (length, height)) + (self.center_x_m, 0), width_ratio * width / 2)
            for profile, width_ratio in ((body_profile, 1.0), (cabin_profile, 0.88))
        ]

    def contains_point(self, point_m: np.ndarray) -> bool:
        """Returns whether the (3,) `point_m` is in the body or on its surface, where a camera sees only the body."""
        for corners, half_width_m in self.compute_prisms():
            edges = np.roll(corners, -1, axis=0) - corners
            offsets = point_m[[0, 2]] - corners
            depths_m = (edges[:, 0] * offsets[:, 1] - edges[:, 1] * offsets[:, 0]) / np.hypot(*edges.T)
            if abs(point_m[1]) < half_width_m + _SURFACE_TOLERANCE_M and (depths_m > -_SURFACE_TOLERANCE_M).all():
                return True
        return False


@dataclass(frozen=True)
class Rig:
    cameras: tuple[Camera, ...]
    ego: EgoBody
    is_ego_visible: bool


def find_ring_neighbors(cameras: Sequence[Camera]) -> np.ndarray:
    """Returns the (N, 2) indices of the previous and the next camera by heading, for each of the N `cameras`."""
    headings = [np.arctan2(camera.ego_from_camera[1, 2], camera.ego_from_camera[0, 2]) for camera in cameras]
    order = np.argsort(headings, kind="stable")
    neighbors = np.empty((len(order), 2), np.int64)
    neighbors[order] = np.column_stack([np.roll(order, 1), np.roll(order, -1)])
    return neighbors
