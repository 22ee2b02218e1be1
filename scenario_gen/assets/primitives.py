"""Geometric primitives, as (F, 3, 3) arrays of triangles that face outward."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from scenario_gen.core.transforms import Vector
from scenario_gen.scene.mesh import quads_to_triangles


def loft_rings(rings: np.ndarray, capped: bool = True) -> np.ndarray:
    """Connects S convex `rings` of K points, shape (S, K, 3), into a surface. `capped` closes both ends."""
    next_points = np.roll(rings, -1, axis=1)
    walls = quads_to_triangles(np.stack([rings[:-1], next_points[:-1], next_points[1:], rings[1:]], axis=2))
    fan = np.array([(0, index, index + 1) for index in range(1, rings.shape[1] - 1)])
    closed = np.concatenate([walls, rings[0][fan[:, ::-1]], rings[-1][fan]])
    triangles = closed if capped else walls
    faces_outward = np.linalg.det(closed - rings[0, 0]).sum() > 0  # the sign of the enclosed volume
    return triangles if faces_outward else triangles[:, ::-1]


def revolve_profile(
    profile: Sequence[tuple[float, float]] | np.ndarray, segment_count: int = 10, capped: bool = True
) -> np.ndarray:
    """Revolves the (radius, z) pairs of `profile` about the z axis, in `segment_count` steps."""
    radius, z = np.array(profile).T[:, :, None]
    angle = np.arange(segment_count) * (2 * np.pi / segment_count)
    rings = np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), z), axis=2)
    return loft_rings(rings, capped)


def build_prism(profile: np.ndarray | list[tuple[float, float]], min_y: float, max_y: float) -> np.ndarray:
    """Extrudes the convex polygon `profile`, of (x, z) pairs, from `min_y` to `max_y`."""
    return loft_rings(np.array([[(x, y, z) for x, z in profile] for y in (min_y, max_y)]))


@cache
def _build_unit_cube() -> np.ndarray:
    return build_prism([(0, 0), (1, 0), (1, 1), (0, 1)], 0, 1)


@cache
def _build_unit_cylinder(segment_count: int, taper: float) -> np.ndarray:
    return revolve_profile([(1, 0), (taper, 1)], segment_count, capped=segment_count > 4)


@cache
def _build_unit_sphere(segment_count: int) -> np.ndarray:
    angle = np.linspace(0.25, np.pi - 0.25, segment_count // 2 + 2)
    return revolve_profile(np.column_stack([np.sin(angle), -np.cos(angle) / np.cos(0.25)]), segment_count)


def build_box(corner: Vector, opposite_corner: Vector) -> np.ndarray:
    """Builds the axis-aligned box between `corner` and `opposite_corner`."""
    return np.minimum(corner, opposite_corner) + _build_unit_cube() * np.abs(np.subtract(opposite_corner, corner))


def build_ellipsoid(center: Vector, radii: Vector | float, segment_count: int = 8) -> np.ndarray:
    """Builds an axis-aligned ellipsoid with `segment_count` segments around its z axis."""
    return _build_unit_sphere(segment_count) * radii + center


def build_tube(start: Vector, end: Vector, radius: float, segment_count: int = 6, taper: float = 1.0) -> np.ndarray:
    """Builds a cylinder whose radius is `radius` at `start` and `radius * taper` at `end`.

    With a `segment_count` of 4 or less it represents a wire, and has no caps.
    """
    axis = [end_value - start_value for start_value, end_value in zip(start, end, strict=True)]
    x, y, z = axis
    yaw = math.atan2(y, x)
    pitch = math.atan2(z, math.hypot(x, y))
    left = (-math.sin(yaw) * radius, math.cos(yaw) * radius, 0.0)
    up_horizontal = -math.sin(pitch) * radius
    up = (up_horizontal * math.cos(yaw), up_horizontal * math.sin(yaw), math.cos(pitch) * radius)
    return _build_unit_cylinder(segment_count, taper) @ np.array([left, up, axis]) + start


def build_tube_path(points: Sequence[Vector] | np.ndarray, radius: float, segment_count: int = 4) -> np.ndarray:
    """Builds one tube between each pair of consecutive `points`."""
    pairs = zip(points[:-1], points[1:], strict=True)
    return np.concatenate([build_tube(start, end, radius, segment_count) for start, end in pairs])


def build_torus(center: Vector, radius: float, thickness: float, width: float | None = None) -> np.ndarray:
    """Builds a ring about the y axis. `radius` is the outer radius, `thickness` is radial and `width` is along y."""
    half_width = (width or thickness) / 2
    inner_radius = radius - thickness
    center_radius = inner_radius + thickness / 2
    section = [
        (inner_radius, 0),
        (center_radius, -half_width),
        (radius, 0),
        (center_radius, half_width),
        (inner_radius, 0),
    ]
    return revolve_profile(section, 16, capped=False)[..., [0, 2, 1]] * (1, -1, 1) + center


def triangulate_quads(corners: ArrayLike) -> np.ndarray:
    """Converts the planar quads `corners`, of shape (..., 4, D), to float64 triangles."""
    return quads_to_triangles(np.array(corners, float))


def add_mirror_copy(triangles: np.ndarray) -> np.ndarray:
    """Returns `triangles` followed by their reflection in the plane y = 0."""
    return np.concatenate([triangles, triangles[:, ::-1] * (1, -1, 1)])


def swap_x_and_y(triangles: np.ndarray) -> np.ndarray:
    """Reflects `triangles` in the plane x = y. They still face outward."""
    return triangles[:, ::-1][..., [1, 0, 2]]
