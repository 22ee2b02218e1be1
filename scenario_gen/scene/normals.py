"""Vertex normals for smooth shading."""

from dataclasses import replace

import numpy as np

from scenario_gen.core.jit import jit
from scenario_gen.scene.mesh import Mesh

# The length of an int8 normal. It is below 127, so that rotating and rounding cannot overflow.
NORMAL_LENGTH = 124
_WELD_DISTANCE_M = 5e-4


def compute_smooth_normals(mesh: Mesh, crease_deg: float = 50) -> Mesh:
    """Returns `mesh` with normals averaged over the faces that meet at a vertex at less than `crease_deg`.

    Degenerate faces are removed.
    """
    face_normals = np.cross(mesh.triangles[:, 1] - mesh.triangles[:, 0], mesh.triangles[:, 2] - mesh.triangles[:, 0])
    normal_lengths = np.linalg.norm(face_normals, axis=1)
    has_area = normal_lengths > 1e-9
    mesh = mesh[has_area].with_lights(mesh.lights)
    unit_normals = face_normals[has_area] / normal_lengths[has_area, None]
    quantized_vertices = np.rint(mesh.triangles.reshape(-1, 3) / _WELD_DISTANCE_M).astype(np.int64)
    vertex_keys = quantized_vertices @ np.array([1, 1 << 21, 1 << 42])
    normals = _average_normals(unit_normals, vertex_keys, vertex_keys.argsort(), np.cos(np.radians(crease_deg)))
    return replace(mesh, normals=normals.reshape(-1, 3, 3))


@jit()
def _average_normals(
    face_normals: np.ndarray, vertex_keys: np.ndarray, order: np.ndarray, min_cosine: float
) -> np.ndarray:
    """Returns (3F, 3) int8 normals. `order` sorts the (3F,) `vertex_keys`, which are equal for welded vertices."""
    normals = np.empty((len(order), 3), np.int8)
    start = 0
    for end in range(1, len(order) + 1):
        if end < len(order) and vertex_keys[order[end]] == vertex_keys[order[start]]:
            continue
        for i in range(start, end):
            face = order[i] // 3
            x = y = z = 0.0
            for j in range(start, end):
                neighbor = order[j] // 3
                nx, ny, nz = face_normals[neighbor, 0], face_normals[neighbor, 1], face_normals[neighbor, 2]
                if nx * face_normals[face, 0] + ny * face_normals[face, 1] + nz * face_normals[face, 2] > min_cosine:
                    x += nx
                    y += ny
                    z += nz
            scale = NORMAL_LENGTH / np.sqrt(x * x + y * y + z * z + 1e-12)
            for axis, value in enumerate((x, y, z)):
                normals[order[i], axis] = round(value * scale)
        start = end
    return normals
