"""The lens models that are a perspective projection followed by OpenCV's distortion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.radial_models import INVERSE_TABLE_SIZE, rescale_points, trim_to_increasing

_MAX_UNDISTORTION_ITERATIONS = 30
_UNDISTORTION_TOLERANCE_PX = 1e-4


@dataclass(frozen=True, kw_only=True)
class DistortedLens(Lens):
    """A pinhole at `_center_offset` behind the center of the unit sphere, with OpenCV's distortion."""

    k: tuple[float, ...] = ()  # k1 to k3 are the numerator of the radial factor, and k4 to k6 its denominator
    p: tuple[float, float] = (0.0, 0.0)

    @property
    def _center_offset(self) -> float:
        return 0.0

    def _compute_radial_factor(self, squared_radius: np.ndarray) -> np.ndarray:
        numerator = polyval(squared_radius, (1, *self.k[:3]))
        return numerator / polyval(squared_radius, (1, *self.k[3:])) if self.k[3:] else numerator

    @cached_property
    def _inverse_table(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Off-axis angles, undistorted radii and distorted radii, over the range in which all three increase."""
        angle_rad = np.linspace(0, np.arccos(-min(self._center_offset, 1)) - 1e-6, INVERSE_TABLE_SIZE)
        angle_rad, radius = trim_to_increasing(angle_rad, np.sin(angle_rad) / (np.cos(angle_rad) + self._center_offset))
        radius, distorted_radius = trim_to_increasing(radius, radius * self._compute_radial_factor(radius**2))
        return angle_rad[: len(radius)], radius, distorted_radius

    @property
    def max_invertible_angle_rad(self) -> float:
        return float(self._inverse_table[0][-1])

    def _compute_nonradial_offset(self, points: np.ndarray) -> np.ndarray:
        x, y = points.T
        p1, p2 = self.p
        xx, yy, xy = x * x, y * y, x * y
        return np.column_stack([2 * p1 * xy + p2 * (3 * xx + yy), p1 * (xx + 3 * yy) + 2 * p2 * xy])

    def _project_to_plane(self, rays: np.ndarray) -> np.ndarray:
        points = rays[:, :2] / (rays[:, 2:] + self._center_offset)
        radial_factor = self._compute_radial_factor(np.einsum("ij,ij->i", points, points))
        return points * radial_factor[:, None] + self._compute_nonradial_offset(points)

    def _unproject_from_plane(self, points: np.ndarray) -> np.ndarray:
        _, table_radii, table_distorted_radii = self._inverse_table
        offset = np.zeros_like(points)
        tolerance = _UNDISTORTION_TOLERANCE_PX / max(self.focal_px)
        # Fixed-point iteration: subtract the nonradial offset, which is small, and invert the radial factor.
        for _ in range(_MAX_UNDISTORTION_ITERATIONS):
            radial_points = points - offset
            distorted_radius = np.sqrt(np.einsum("ij,ij->i", radial_points, radial_points))
            radius = np.interp(distorted_radius, table_distorted_radii, table_radii)
            undistorted_points = rescale_points(radial_points, distorted_radius, radius)
            previous_offset = offset
            offset = self._compute_nonradial_offset(undistorted_points)
            change = np.abs(offset - previous_offset)
            is_unconverged = np.maximum(change[:, 0], change[:, 1]) > tolerance
            if not is_unconverged.any():
                break
        squared_radius = np.where(is_unconverged | (distorted_radius > table_distorted_radii[-1]), np.nan, radius**2)
        # Equations 1 and 2 of MIVIFI, with the positive root.
        xi = self._center_offset
        scale = (xi + np.sqrt(1 + (1 - xi**2) * squared_radius)) / (1 + squared_radius)
        return np.column_stack([undistorted_points * scale[:, None], scale - xi])


@dataclass(frozen=True, kw_only=True)
class Pinhole(DistortedLens):
    model = "pinhole"


@dataclass(frozen=True, kw_only=True)
class ThinPrism(Pinhole):
    """A pinhole with the thin-prism and tilted-sensor terms of OpenCV's 12 and 14 distortion coefficients."""

    model = "thin_prism"
    s: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)
    tilt_rad: tuple[float, float] = (0.0, 0.0)  # about x, and about y

    @cached_property
    def _tilt_homography(self) -> np.ndarray:
        cos_x, cos_y = np.cos(self.tilt_rad)
        sin_x, sin_y = np.sin(self.tilt_rad)
        return np.array([[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -cos_y * sin_x, cos_x * cos_y]])

    def _compute_nonradial_offset(self, points: np.ndarray) -> np.ndarray:
        squared_radius = np.einsum("ij,ij->i", points, points)[:, None]
        prism_offset = squared_radius * self.s[::2] + squared_radius**2 * self.s[1::2]
        return super()._compute_nonradial_offset(points) + prism_offset

    def _project_to_plane(self, rays: np.ndarray) -> np.ndarray:
        return _apply_homography(self._tilt_homography, super()._project_to_plane(rays))

    def _unproject_from_plane(self, points: np.ndarray) -> np.ndarray:
        return super()._unproject_from_plane(_apply_homography(np.linalg.inv(self._tilt_homography), points))


def _apply_homography(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    homogeneous = points @ homography[:, :2].T + homography[:, 2]
    return homogeneous[:, :2] / homogeneous[:, 2:]


@dataclass(frozen=True, kw_only=True)
class Mei(DistortedLens):
    """The unified model of Mei and Rives."""

    model = "mei"
    xi: float

    @property
    def _center_offset(self) -> float:
        return self.xi
