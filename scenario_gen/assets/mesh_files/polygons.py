"""Triangulation of the planar polygons of a mesh file, which may be concave."""

import numpy as np

from scenario_gen.core.errors import InputError

_MAX_CONCAVE_VERTEX_COUNT = 5000  # ear clipping takes quadratic time or more


def triangulate_polygons(polygons: np.ndarray) -> np.ndarray:
    """Triangulates the (P, K, 3) `polygons`. Returns (P, K - 2, 3) indices into each polygon's K vertices."""
    polygon_count, vertex_count, _ = polygons.shape
    fan = [(0, index, index + 1) for index in range(1, vertex_count - 1)]
    triangles = np.tile(fan, (polygon_count, 1, 1))
    if vertex_count == 3:
        return triangles
    offsets = polygons - polygons[:, :1]
    fan_normals = np.cross(offsets[:, 1:-1], offsets[:, 2:])
    normals = fan_normals.sum(axis=1)
    # A fan covers a polygon exactly unless one of its triangles is reversed.
    signed_areas = np.einsum("pki,pi->pk", fan_normals, normals)
    for index in np.flatnonzero(signed_areas.min(axis=1) < -1e-9 * signed_areas.max(axis=1)):
        if vertex_count > _MAX_CONCAVE_VERTEX_COUNT:
            raise InputError(
                f"has a concave face of {vertex_count} vertices; the maximum is {_MAX_CONCAVE_VERTEX_COUNT}. "
                "Triangulate the mesh when you export it."
            )
        axis = np.abs(normals[index]).argmax()
        plane_axes = [(axis + 1) % 3, (axis + 2) % 3]
        triangles[index] = _clip_ears(offsets[index][:, plane_axes if normals[index, axis] > 0 else plane_axes[::-1]])
    return triangles


def _clip_ears(points: np.ndarray) -> list[tuple[int, int, int]]:
    """Triangulates the counterclockwise polygon of the (K, 2) `points`."""
    remaining = list(range(len(points)))
    triangles = []
    cursor = 0
    failure_count = 0
    while len(remaining) > 2:
        cursor %= len(remaining)
        ear = (remaining[cursor - 1], remaining[cursor], remaining[(cursor + 1) % len(remaining)])
        # A polygon that intersects itself may have no ear, and then any vertex is clipped.
        if failure_count >= len(remaining) or _is_ear(points[list(ear)], points[remaining]):
            triangles.append(ear)
            del remaining[cursor]
            failure_count = 0
        else:
            cursor += 1
            failure_count += 1
    return triangles


def _is_ear(triangle: np.ndarray, points: np.ndarray) -> bool:
    """Returns whether the (3, 2) `triangle` is counterclockwise and contains none of the other (K, 2) `points`."""
    edges = np.roll(triangle, -1, axis=0) - triangle
    signed_area = edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0]
    if signed_area <= 0:
        return bool(signed_area == 0)
    offsets = points[:, None] - triangle
    is_inside = (edges[:, 0] * offsets[..., 1] - edges[:, 1] * offsets[..., 0] >= 0).all(axis=1)
    is_vertex = (offsets == 0).all(axis=2).any(axis=1)
    return not (is_inside & ~is_vertex).any()
