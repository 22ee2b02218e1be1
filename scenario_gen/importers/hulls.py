"""Approximate meshes for real objects, which fit them more tightly than their 3D boxes."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.mesh import Mesh


class _CrossSection(NamedTuple):
    """A horizontal cross-section of an object, in fractions of its box's size."""

    z: float
    rear_x: float
    front_x: float
    half_width: float


_SLAB_HEIGHT_M = 0.4
_SLAB_OVERLAP_M = 0.08
_MAX_SLAB_COUNT = 4
_MIN_BOX_SIZE_M = 0.05
_HULL_ALBEDO = 0.3
_SUPPORT_DIRECTIONS = np.array(list(product((-3, -1, 0, 1, 3), (-3, -1, 0, 1, 3), (-1, -0.3, 0, 0.3, 1))))
_OCTAGON = np.array([(1, 0.55), (0.8, 1), (-0.8, 1), (-1, 0.55), (-1, -0.55), (-0.8, -1), (0.8, -1), (1, -0.55)])
# Each profile lists the fields of its cross-sections, from the ground up.
_DEFAULT_PROFILE = [(0, -0.48, 0.48, 0.47), (0.98, -0.48, 0.48, 0.47)]
_PROFILES = {
    "car": [(0, -0.38, 0.38, 0.45), (0.25, -0.49, 0.49, 0.46), (0.58, -0.48, 0.45, 0.46), (0.97, -0.36, 0.1, 0.35)],
    "person": [(0, -0.4, 0.4, 0.3), (0.5, -0.35, 0.35, 0.42), (0.82, -0.3, 0.3, 0.42), (0.98, -0.18, 0.18, 0.16)],
    "rider": [(0.2, -0.15, 0.1, 0.4), (0.62, -0.25, 0.25, 0.45), (0.82, -0.15, 0.15, 0.4), (0.98, -0.07, 0.1, 0.15)],
    "ridden_cycle": [(0, -0.35, 0.35, 0.1), (0.2, -0.49, 0.49, 0.25), (0.6, -0.3, 0.3, 0.4)],
    "cone": [(0, -0.45, 0.45, 0.45), (0.98, -0.12, 0.12, 0.12)],
}


def build_hull_from_points(points: np.ndarray, class_name: str) -> Mesh | None:
    """Returns a mesh of `class_name` around (N, 3) `points` in meters with z up, or None if they span no volume.

    Each horizontal slab has its own convex hull, so that a car's hood is not joined to its roof.
    """
    z = points[:, 2]
    slab_count = int(np.clip(np.ptp(z) / _SLAB_HEIGHT_M, 1, _MAX_SLAB_COUNT))
    point_groups = []
    for bottom, top in pairwise(np.linspace(z.min(), z.max(), slab_count + 1)):
        slab = points[(z >= bottom - _SLAB_OVERLAP_M) & (z <= top + _SLAB_OVERLAP_M)]
        if len(slab):
            # The support points in a few directions span nearly the same hull, with far fewer faces.
            directions = _SUPPORT_DIRECTIONS / (np.ptp(slab, axis=0) + 0.1)
            point_groups.append(slab[np.unique((directions @ slab.T).argmax(axis=1))])
    return _build_convex_hulls(point_groups, class_name)


def build_hull_from_box(size_m: np.ndarray, class_name: str, profile_name: str | None = None) -> Mesh:
    """Returns a mesh of `class_name` in a box of (3,) `size_m`, whose bottom center is the origin.

    Its shape is the typical one of `profile_name`, which defaults to the class.
    """
    profile = _PROFILES.get(profile_name or class_name, _DEFAULT_PROFILE)
    rings = [_build_ring(_CrossSection(*fields)) for fields in profile]
    size_m = np.maximum(size_m, _MIN_BOX_SIZE_M)
    mesh = _build_convex_hulls([np.vstack(ring_pair) * size_m for ring_pair in pairwise(rings)], class_name)
    assert mesh is not None
    return mesh


def _build_ring(section: _CrossSection) -> np.ndarray:
    x = (section.rear_x + section.front_x) / 2 + _OCTAGON[:, 0] * (section.front_x - section.rear_x) / 2
    return np.column_stack([x, _OCTAGON[:, 1] * section.half_width, np.full(len(_OCTAGON), section.z)])


def _build_convex_hulls(point_groups: list[np.ndarray], class_name: str) -> Mesh | None:
    """Returns one mesh with the convex hull of each of `point_groups` that has a volume, or None if none has."""
    hulls = []
    for points in point_groups:
        try:
            triangles = points[ConvexHull(points).simplices]
        except (QhullError, ValueError):
            continue
        # Voxelization requires outward normals.
        faces_inward = np.linalg.det(triangles - triangles.mean(axis=(0, 1))) < 0
        triangles[faces_inward] = triangles[faces_inward, ::-1]
        hulls.append(triangles)
    if not hulls:
        return None
    return Mesh.from_triangles(np.concatenate(hulls), _HULL_ALBEDO, class_id=CLASS_ID[class_name])
