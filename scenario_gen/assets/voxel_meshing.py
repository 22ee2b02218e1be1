"""Converts the scenery of a voxel grid to a mesh with smoothed surfaces, facades and leaves."""

from dataclasses import replace

import numpy as np
import scipy  # its subpackages are imported on first use

from scenario_gen.assets import textures
from scenario_gen.assets.buildings import BAY_WIDTH_M, FLOOR_HEIGHT_M, sample_wall_material
from scenario_gen.assets.default_meshes import build_default_mesh
from scenario_gen.assets.plants import build_leaves
from scenario_gen.assets.textures.buildings import BAYS_PER_TEXTURE, FIRST_OFFICE_FACADE
from scenario_gen.core.classes import CLASS_ID, CLASS_NAME, GROUND_CLASS_IDS
from scenario_gen.core.seeds import create_rng
from scenario_gen.core.transforms import transform_points
from scenario_gen.scene.mesh import Mesh, quads_to_triangles
from scenario_gen.scene.normals import compute_smooth_normals
from scenario_gen.scene.scene import SceneObject
from scenario_gen.scene.voxels import VoxelGrid

_SMOOTHING_ITERATION_COUNT = 6
_MAX_VERTEX_OFFSET = 0.4  # in voxels; below 0.5, so that thin objects do not vanish
_MAX_LEAF_COUNT = 60_000


def build_textured_mesh(voxels: VoxelGrid) -> SceneObject:
    """Builds the surface of `voxels`. It stays within half a voxel of the grid, so the MPI agrees with the image."""
    quads, voxel_indices = _extract_boundary_quads(voxels.class_ids)
    quad_class_ids = voxels.class_ids[tuple(voxel_indices.T)]
    quads = _smooth_quads(quads, is_ground=np.isin(quad_class_ids, GROUND_CLASS_IDS))
    quads = transform_points(voxels.frame_from_grid, quads * voxels.voxel_m)
    meshes = []
    for class_id in np.unique(quad_class_ids):
        has_class = quad_class_ids == class_id
        mesh = build_default_mesh(quads_to_triangles(quads[has_class]), CLASS_NAME[class_id])
        if class_id == CLASS_ID["vegetation"]:
            mesh = compute_smooth_normals(mesh, crease_deg=80)
            meshes += [mesh, _scatter_leaves(mesh, voxels.voxel_m)]
            continue
        if class_id == CLASS_ID["building"]:
            building_id_map, _ = scipy.ndimage.label((voxels.class_ids == class_id).any(axis=2), np.ones((3, 3)))
            face_building_ids = building_id_map[tuple(voxel_indices[has_class, :2].T)].repeat(2)
            mesh = _apply_facades(compute_smooth_normals(mesh), face_building_ids)
        meshes.append(compute_smooth_normals(mesh))
    return SceneObject(Mesh.concatenate(meshes), voxels)


def _extract_boundary_quads(class_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (Q, 4, 3) quads between an occupied and an empty voxel, and the (Q, 3) index of the occupied one."""
    is_occupied = class_ids > 0
    padded = np.pad(is_occupied, 1)
    padded[:, :, 0] = True  # the underside of the grid is never visible
    quads = []
    voxel_indices = []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        square = np.array([0 * u, u, u + v, v])
        for step, corner_offsets in ((1, square + normal), (-1, square[::-1])):
            indices = np.argwhere(is_occupied & ~np.roll(padded, -step, axis)[1:-1, 1:-1, 1:-1])
            voxel_indices.append(indices)
            quads.append(indices[:, None] + corner_offsets)
    return np.concatenate(quads), np.concatenate(voxel_indices)


def _smooth_quads(quads: np.ndarray, is_ground: np.ndarray) -> np.ndarray:
    """Moves each vertex toward its neighbors, as in Gibson's surface nets. Ground vertices follow only the ground."""
    corners = quads.reshape(-1, 3)
    corner_keys = corners @ (1 << 40, 1 << 20, 1)
    _, first_corner_indices, quad_vertices = np.unique(corner_keys, return_index=True, return_inverse=True)
    quad_vertices = quad_vertices.reshape(-1, 4)
    initial_vertices = corners[first_corner_indices].astype(np.float32)
    vertex_count = len(initial_vertices)
    is_ground_vertex = np.zeros(vertex_count, bool)
    is_ground_vertex[quad_vertices[is_ground]] = True
    edge_starts = quad_vertices.ravel()
    edge_ends = np.roll(quad_vertices, 1, axis=1).ravel()
    is_active = ~is_ground_vertex[edge_starts] | is_ground.repeat(4)
    adjacency = scipy.sparse.csr_array(
        (np.ones(is_active.sum(), np.float32), (edge_starts[is_active], edge_ends[is_active])),
        shape=(vertex_count, vertex_count),
    )
    neighborhood_sizes = adjacency.sum(axis=1)[:, None] + 1
    vertices = initial_vertices
    for _ in range(_SMOOTHING_ITERATION_COUNT):
        means = (adjacency @ vertices + vertices) / neighborhood_sizes
        vertices = np.clip(means, initial_vertices - _MAX_VERTEX_OFFSET, initial_vertices + _MAX_VERTEX_OFFSET)
    return vertices[quad_vertices]


def _apply_facades(mesh: Mesh, face_building_ids: np.ndarray) -> Mesh:
    """Gives each building a wall material, and a facade texture on its vertical faces."""
    meshes = []
    for building_id in np.unique(face_building_ids):
        building = mesh[face_building_ids == building_id]
        rng = create_rng("block", int(building_id))
        points = building.triangles.reshape(-1, 3)
        # Projected on the sum of the building's principal axes, u advances at the true rate on the walls of both.
        _, principal_axes = np.linalg.eigh(np.cov(points[:, :2].T))
        u = building.triangles[..., :2] @ principal_axes.sum(axis=1) / BAY_WIDTH_M
        v = (building.triangles[..., 2] - points[:, 2].min()) / FLOOR_HEIGHT_M
        color, material = sample_wall_material(rng)
        walls = Mesh.from_triangles(
            building.triangles,
            color,
            material,
            CLASS_ID["building"],
            texture_id=textures.FACADE + rng.integers(FIRST_OFFICE_FACADE),
            uvs=np.dstack([u, v]) / BAYS_PER_TEXTURE,
        )
        is_vertical = np.abs(building.normals[..., 2]).mean(axis=1) < 80
        meshes.append(replace(walls, texture_ids=walls.texture_ids * is_vertical))
    return Mesh.concatenate(meshes)


def _scatter_leaves(mesh: Mesh, voxel_m: float) -> Mesh:
    """Builds leaves on the surface of `mesh`, most densely near the origin."""
    rng = create_rng("leaves")
    weights = 1 / np.square(np.maximum(np.linalg.norm(mesh.triangles[:, 0], axis=1), 8))
    leaf_count = min(_MAX_LEAF_COUNT, int(60 * voxel_m**2 * len(mesh)))
    face_indices = rng.choice(len(mesh), leaf_count, p=weights / weights.sum())
    centers = np.einsum("fc,fcx->fx", rng.dirichlet(np.ones(3), leaf_count), mesh.triangles[face_indices])
    return build_leaves(centers, mesh.normals[face_indices].mean(axis=1), voxel_m * 0.3, mesh.colors[0] * 1.3, rng)
