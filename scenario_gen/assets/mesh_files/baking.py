"""Converts surfaces to a `Mesh`: textures become face colors, and transparent regions are removed."""

from dataclasses import replace

import numpy as np

from scenario_gen.assets.mesh_files.surface import Surface
from scenario_gen.core.errors import InputError
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.normals import compute_smooth_normals

_TARGET_FACE_COUNT = 60_000  # for a mesh that is textured everywhere
_CUTOUT_BISECTION_COUNT = 4  # further bisections of the faces on the edge of a hole
_MAX_CUTOUT_GROWTH = 2  # the factor by which those may multiply the face count, above `_MIN_CUTOUT_BUDGET`
_MIN_CUTOUT_BUDGET = 30_000
_MAX_VERTEX_COLOR_RANGE = 0.02  # within a face that needs no subdivision
_CREASE_DEG = 40
# `compute_smooth_normals` has tolerances in meters, and a file's units are arbitrary.
_NORMALIZED_SIZE = 10.0
# The columns of a (F, 3, D) array of vertex attributes. The u and v of each texture layer follow them.
_POSITION = slice(0, 3)
_NORMAL = slice(3, 6)
_COLOR = slice(6, 10)
_FIRST_UV_COLUMN = 10
# Barycentric coordinates: the centroid, and one point toward each vertex.
_COLOR_SAMPLE_POINTS = np.vstack([np.full(3, 1 / 3), np.eye(3) / 2 + 1 / 6])
_CUTOUT_SAMPLE_POINTS = np.vstack([np.full(3, 1 / 3), np.eye(3) * 0.97 + 0.01, 0.495 - np.eye(3) * 0.485])


def bake_surfaces(surfaces: list[Surface]) -> Mesh:
    """Returns the visible parts of `surfaces` as one smooth-shaded mesh, translated and uniformly scaled.

    Raises InputError if a value is not finite, or if nothing is visible.
    """
    for surface in surfaces:
        arrays = [surface.triangles, surface.vertex_colors, *(layer.uvs for layer in surface.layers)]
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("has a position, color or texture coordinate that is NaN or infinite.")
    surfaces = [surface for surface in surfaces if _compute_areas(surface.triangles).any()]
    if not surfaces:
        raise InputError("has no triangles with an area.")
    surfaces = [surface for surface in surfaces if surface.vertex_colors[..., 3].max() >= surface.alpha_cutoff]
    meshes = []
    if surfaces:
        vertex_arrays = _build_vertex_arrays(surfaces)
        max_face_area = 2 * sum(_compute_areas(vertices).sum() for vertices in vertex_arrays) / _TARGET_FACE_COUNT
        meshes = [_bake_surface(*pair, max_face_area) for pair in zip(surfaces, vertex_arrays, strict=True)]
    if not any(len(mesh) for mesh in meshes):
        raise InputError("has only transparent faces. Check the alpha of its materials (alphaMode, d, Tr or map_d).")
    return Mesh.concatenate(meshes)


def _build_vertex_arrays(surfaces: list[Surface]) -> list[np.ndarray]:
    """Returns the (F, 3, D) vertex attributes of each surface, without degenerate faces."""
    triangles = np.concatenate([surface.triangles for surface in surfaces])
    min_corner = triangles.min(axis=(0, 1))
    triangles = (triangles - min_corner) * (_NORMALIZED_SIZE / (triangles.max(axis=(0, 1)) - min_corner).max())
    # Normals are computed before subdivision, or they would be smooth only next to the original edges.
    # Each face's color holds its index, which identifies the faces that remain.
    smoothed = compute_smooth_normals(Mesh.from_triangles(triangles, np.arange(len(triangles))[:, None]), _CREASE_DEG)
    face_indices = smoothed.colors[:, 0].astype(int)
    vertex_arrays = []
    start = 0
    for surface in surfaces:
        face_count = len(surface.triangles)
        faces = slice(*np.searchsorted(face_indices, (start, start + face_count)))
        source_indices = face_indices[faces] - start
        colors = np.broadcast_to(surface.vertex_colors, (face_count, 3, 4))[source_indices]
        uvs = [layer.uvs[source_indices] for layer in surface.layers]
        attributes = [smoothed.triangles[faces], smoothed.normals[faces], colors, *uvs]
        vertex_arrays.append(np.concatenate(attributes, axis=2, dtype=np.float32))
        start += face_count
    return vertex_arrays


def _bake_surface(surface: Surface, vertices: np.ndarray, max_face_area: float) -> Mesh:
    vertices = _subdivide_varying_faces(vertices, max_face_area)
    if surface.alpha_cutoff > 0:
        vertices = _remove_holes(surface, vertices)
    rgba = _sample_colors(surface, vertices, _COLOR_SAMPLE_POINTS)
    # The color inside a hole is arbitrary, so it must not bleed into the faces at its edge.
    is_solid = rgba[..., 3:] >= surface.alpha_cutoff
    colors = (rgba[..., :3] * is_solid).sum(axis=1) / np.maximum(is_solid.sum(axis=1), 1)
    # The renderer has no refraction. Like the built-in windows, translucent faces are glass over a dark interior.
    material = Material.GLASS if surface.opacity < 1 else Material.DIFFUSE
    triangles = np.ascontiguousarray(vertices[..., _POSITION])
    mesh = Mesh.from_triangles(triangles, np.clip(colors * surface.opacity, 0, 1), material)
    return replace(mesh, normals=np.rint(vertices[..., _NORMAL]).astype(np.int8))


def _subdivide_varying_faces(vertices: np.ndarray, max_face_area: float) -> np.ndarray:
    """Bisects faces until each has a constant color or an area of at most `max_face_area`."""
    finished = []
    while True:
        has_gradient = np.ptp(vertices[..., _COLOR], axis=1).max(axis=1) > _MAX_VERTEX_COLOR_RANGE
        has_texture = np.ptp(vertices[..., _FIRST_UV_COLUMN:], axis=1).any(axis=1)
        needs_split = (has_gradient | has_texture) & (_compute_areas(vertices) > max_face_area)
        finished.append(vertices[~needs_split])
        if not needs_split.any():
            return np.concatenate(finished)
        vertices = _bisect_faces(vertices[needs_split])


def _remove_holes(surface: Surface, vertices: np.ndarray) -> np.ndarray:
    """Removes the faces whose centroid is in a hole, after refining those on the edge of one."""
    remaining_face_budget = max((_MAX_CUTOUT_GROWTH - 1) * len(vertices), _MIN_CUTOUT_BUDGET)
    finished = []
    for _ in range(_CUTOUT_BISECTION_COUNT):
        is_solid = _sample_colors(surface, vertices, _CUTOUT_SAMPLE_POINTS)[..., 3] >= surface.alpha_cutoff
        is_on_edge = is_solid.any(axis=1) & ~is_solid.all(axis=1)
        remaining_face_budget -= int(is_on_edge.sum())
        if remaining_face_budget < 0:
            break
        finished.append(vertices[is_solid.all(axis=1)])
        vertices = _bisect_faces(vertices[is_on_edge])
    centroid_alphas = _sample_colors(surface, vertices, _CUTOUT_SAMPLE_POINTS[:1])[:, 0, 3]
    return np.concatenate([*finished, vertices[centroid_alphas >= surface.alpha_cutoff]])


def _sample_colors(surface: Surface, vertices: np.ndarray, barycentric_points: np.ndarray) -> np.ndarray:
    """Returns the (F, P, 4) linear RGBA of each face at the (P, 3) `barycentric_points`."""
    # Interpolating offsets from the first vertex keeps constant attributes exact.
    attributes = vertices[..., _COLOR.start :]
    attributes = attributes[:, :1] + barycentric_points @ (attributes - attributes[:, :1])
    rgba = attributes[..., :4]
    for layer_index, layer in enumerate(surface.layers):
        rgba = rgba * layer.sample(attributes[..., 4 + 2 * layer_index : 6 + 2 * layer_index])
    return rgba


def _bisect_faces(vertices: np.ndarray) -> np.ndarray:
    """Splits each face at the midpoint of its longest edge."""
    positions = vertices[..., _POSITION]
    longest_edges = np.square(np.roll(positions, -1, axis=1) - positions).sum(axis=2).argmax(axis=1)
    face_indices = np.arange(len(vertices))
    start, end, apex = (vertices[face_indices, (longest_edges + offset) % 3] for offset in range(3))
    midpoint = (start + end) / 2
    return np.concatenate([np.stack([start, midpoint, apex], axis=1), np.stack([midpoint, end, apex], axis=1)])


def _compute_areas(vertices: np.ndarray) -> np.ndarray:
    edges = vertices[:, 1:, _POSITION] - vertices[:, :1, _POSITION]
    return np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1) / 2
