"""The Lens interface: pixels to rays and back."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

_ASPECT_RATIO_TOLERANCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Lens(ABC):
    """A lens model maps unit rays to a normalized plane, which the focal length and principal point map to pixels.

    Rays are in the camera frame (x right, y down, z forward). Integer pixel coordinates are pixel centers.
    """

    model: ClassVar[str]
    size_px: tuple[int, int]
    focal_px: tuple[float, float]
    center_px: tuple[float, float]
    max_angle_deg: float = 180.0  # the off-axis angle of the image circle, if that is below the model's limit
    shear: tuple[float, float] = (0.0, 0.0)  # the multiple of the plane's y that is added to its x, and of x to y

    @abstractmethod
    def _project_to_plane(self, rays: np.ndarray) -> np.ndarray:
        """Maps (N, 3) unit `rays` to (N, 2) points on the normalized plane."""

    @abstractmethod
    def _unproject_from_plane(self, points: np.ndarray) -> np.ndarray:
        """Maps (N, 2) `points` on the normalized plane to (N, 3) unit rays, which are NaN where none exists."""

    @property
    def max_invertible_angle_rad(self) -> float:
        """The off-axis angle beyond which the model maps two rays to one point."""
        return np.pi

    def project(self, rays: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Projects (N, 3) `rays` of any length.

        Returns (N, 2) float pixel coordinates, and an (N,) bool mask of the rays in the field of view and the image.
        """
        rays = _convert_to_rows(rays, "rays", column_count=3)
        with np.errstate(all="ignore"):
            rays = rays / np.sqrt(np.einsum("ij,ij->i", rays, rays))[:, None]
            points = self._project_to_plane(rays)
            if any(self.shear):
                points = points + points[:, ::-1] * self.shear
            pixels = points * self.focal_px + self.center_px
        return pixels, self._compute_valid_mask(rays, pixels)

    def unproject(self, pixels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Unprojects (N, 2) `pixels`.

        Returns (N, 3) float unit rays, and an (N,) bool mask of the pixels that are in the image and have a ray.
        """
        pixels = _convert_to_rows(pixels, "pixels", column_count=2)
        with np.errstate(all="ignore"):
            points = (pixels - self.center_px) / self.focal_px
            if any(self.shear):
                points = (points - points[:, ::-1] * self.shear) / (1 - self.shear[0] * self.shear[1])
            rays = self._unproject_from_plane(points)
        return rays, self._compute_valid_mask(rays, pixels)

    def _compute_valid_mask(self, rays: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        max_angle_rad = min(self.max_invertible_angle_rad, np.radians(self.max_angle_deg))
        width, height = self.size_px
        is_in_field = rays[:, 2] >= np.cos(max_angle_rad) - 1e-12
        u, v = pixels.T
        return is_in_field & (u >= -0.5) & (u <= width - 0.5) & (v >= -0.5) & (v <= height - 0.5)

    def with_resolution(self, width_px: int, height_px: int | None = None) -> Self:
        """Returns this lens resized to `width_px` by `height_px`, with the same rays at the edges of the image.

        The default `height_px` keeps the aspect ratio.
        """
        size_px = width_px, height_px or max(1, round(self.size_px[1] * width_px / self.size_px[0]))
        scale = np.divide(size_px, self.size_px)
        focal_px = scale * self.focal_px
        center_px = np.add(self.center_px, 0.5) * scale - 0.5
        return replace(self, size_px=size_px, focal_px=tuple(focal_px.tolist()), center_px=tuple(center_px.tolist()))

    def to_dict(self) -> dict[str, Any]:
        """Returns the keys of this lens in a spec, which are also the arguments of `make_lens`."""
        return {"model": self.model, **asdict(self)}


def has_same_aspect_ratio(size_px: tuple[int, int], other_size_px: tuple[int, int]) -> bool:
    """Returns whether `size_px` is a uniform scale of `other_size_px`, up to rounding. Both are (width, height)."""
    return abs(size_px[0] / size_px[1] * other_size_px[1] / other_size_px[0] - 1) <= _ASPECT_RATIO_TOLERANCE


def _convert_to_rows(values: ArrayLike, name: str, column_count: int) -> np.ndarray:
    array = np.asarray(values, dtype=float)
    if array.ndim != 2 or array.shape[1] != column_count:
        raise ValueError(f"{name} must have shape (N, {column_count}); got {array.shape}.")
    return array
