"""The lens models whose image radius depends only on the off-axis angle."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from scenario_gen.cameras.lens import Lens

# Linear interpolation of an inverse in a table of this size is accurate to about 1e-5 px.
INVERSE_TABLE_SIZE = 16384


def trim_to_increasing(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the longest prefix of the tabulated function (`x`, `y`) that strictly increases and so is invertible."""
    decreasing_indices = np.flatnonzero(~(np.diff(y) > 0))
    end = decreasing_indices[0] + 1 if len(decreasing_indices) else len(y)
    return x[:end], y[:end]


def rescale_points(points: np.ndarray, lengths: np.ndarray, new_lengths: np.ndarray) -> np.ndarray:
    """Returns the (N, 2) `points`, whose norms are the (N,) `lengths`, scaled to the norms `new_lengths`."""
    return points * (new_lengths / np.maximum(lengths, 1e-300))[:, None]


@dataclass(frozen=True, kw_only=True)
class RadialLens(Lens):
    @abstractmethod
    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        """Returns the radius on the normalized plane at each off-axis `angle_rad`."""

    @cached_property
    def _inverse_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Increasing off-axis angles in radians, and their increasing radii."""
        angle_rad = np.linspace(0, np.pi - 1e-6, INVERSE_TABLE_SIZE)
        return trim_to_increasing(angle_rad, self._compute_radius(angle_rad))

    @property
    def max_invertible_angle_rad(self) -> float:
        return float(self._inverse_table[0][-1])

    def _project_to_plane(self, rays: np.ndarray) -> np.ndarray:
        sine = np.hypot(rays[:, 0], rays[:, 1])
        return rescale_points(rays[:, :2], sine, self._compute_radius(np.arctan2(sine, rays[:, 2])))

    def _unproject_from_plane(self, points: np.ndarray) -> np.ndarray:
        table_angles_rad, table_radii = self._inverse_table
        radius = np.hypot(*points.T)
        angle_rad = np.interp(radius, table_radii, table_angles_rad, right=np.nan)
        return np.column_stack([rescale_points(points, radius, np.sin(angle_rad)), np.cos(angle_rad)])


@dataclass(frozen=True, kw_only=True)
class Equidistant(RadialLens):
    model = "equidistant"

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return angle_rad


@dataclass(frozen=True, kw_only=True)
class KannalaBrandt(RadialLens):
    """r = θ + k1 θ³ + k2 θ⁵ + k3 θ⁷ + k4 θ⁹, which is also OpenCV's fisheye model."""

    model = "kannala_brandt"
    k: tuple[float, float, float, float]

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return angle_rad * polyval(angle_rad**2, (1, *self.k))


@dataclass(frozen=True, kw_only=True)
class WoodScape(RadialLens):
    """r = k1 θ + k2 θ² + k3 θ³ + k4 θ⁴, in pixels at a focal length of 1."""

    model = "woodscape"
    k: tuple[float, float, float, float]

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return polyval(angle_rad, (0, *self.k))


@dataclass(frozen=True, kw_only=True)
class DoubleSphere(RadialLens):
    """The model of "The Double Sphere Camera Model"."""

    model = "double_sphere"
    xi: float
    alpha: float

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        sine = np.sin(angle_rad)
        shifted_z = np.cos(angle_rad) + self.xi
        return sine / (self.alpha * np.hypot(sine, shifted_z) + (1 - self.alpha) * shifted_z)


@dataclass(frozen=True, kw_only=True)
class ExtendedUnified(RadialLens):
    """The model of "An Enhanced Unified Camera Model"."""

    model = "extended_unified"
    alpha: float
    beta: float

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        sine = np.sin(angle_rad)
        cosine = np.cos(angle_rad)
        return sine / (self.alpha * np.sqrt(abs(self.beta) * sine**2 + cosine**2) + (1 - self.alpha) * cosine)


@dataclass(frozen=True, kw_only=True)
class Scaramuzza(RadialLens):
    """The ray of the pixel at radius r is (r, -k0 - k1 r - k2 r² - ...), as in OCamCalib."""

    model = "scaramuzza"
    k: tuple[float, ...]

    @cached_property
    def _inverse_table(self) -> tuple[np.ndarray, np.ndarray]:
        radius = np.sinh(np.linspace(0, 4, INVERSE_TABLE_SIZE)) * abs(self.k[0])
        radius, angle_rad = trim_to_increasing(radius, np.arctan2(radius, -polyval(radius, self.k)))
        return angle_rad, radius

    @property
    def max_invertible_angle_rad(self) -> float:
        # The ray of the principal point is forward only if k0 is negative.
        return super().max_invertible_angle_rad if self.k[0] < 0 else 0.0

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return np.interp(angle_rad, *self._inverse_table)


@dataclass(frozen=True, kw_only=True)
class FTheta(RadialLens):
    """θ = k1 r + k2 r² + ..., with r in pixels at a focal length of 1: NVIDIA's backward f-theta polynomial."""

    model = "ftheta"
    k: tuple[float, ...]

    @cached_property
    def _inverse_table(self) -> tuple[np.ndarray, np.ndarray]:
        # 1 / k1 is the paraxial focal length.
        radius = np.sinh(np.linspace(0, 4, INVERSE_TABLE_SIZE)) / (abs(self.k[0]) or 1)
        radius, angle_rad = trim_to_increasing(radius, polyval(radius, (0, *self.k)))
        return angle_rad[angle_rad < np.pi], radius[angle_rad < np.pi]

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return np.interp(angle_rad, *self._inverse_table)


@dataclass(frozen=True, kw_only=True)
class ForwardFTheta(RadialLens):
    """r = k1 θ + k2 θ² + ..., in pixels at a focal length of 1: NVIDIA's forward f-theta polynomial."""

    model = "ftheta_forward"
    k: tuple[float, ...]

    def _compute_radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return polyval(angle_rad, (0, *self.k))
