"""Surface voxelization of triangle meshes."""

import numpy as np

from scenario_gen.core.jit import jit
from scenario_gen.core.transforms import make_pose
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.voxels import VoxelGrid


def voxelize_mesh(mesh: Mesh, voxel_m: float, clip_bounds: np.ndarray | None = None) -> VoxelGrid:
    """Returns the voxels just under the surface of `mesh`, within the (2, 3) corners `clip_bounds` if given.

    Like a grid from lidar points, the result is hollow.
    """
    bounds = mesh.bounds if clip_bounds is None else np.clip(mesh.bounds, *clip_bounds)
    min_index = np.floor(bounds[0] / voxel_m) - 1
    max_index = np.ceil(bounds[1] / voxel_m) + 1
    grid = np.zeros((max_index - min_index).astype(int), np.uint8)
    _rasterize_triangles(mesh.triangles / np.float64(voxel_m) - min_index, mesh.class_ids, grid)
    return VoxelGrid(grid, voxel_m, make_pose(min_index * voxel_m))


@jit()
def _rasterize_triangles(triangles: np.ndarray, class_ids: np.ndarray, grid: np.ndarray) -> None:
    """Writes `class_ids` into `grid`; later faces overwrite earlier ones. `triangles`, in voxel units, is modified.

    Each triangle is rasterized conservatively in the axes u and v, where w is the dominant axis of its normal.
    """
    voxels = grid.reshape(-1)
    shape = grid.shape
    strides = (shape[1] * shape[2], shape[2], 1)
    normal = np.empty(3)
    for face in range(len(triangles)):
        t = triangles[face]
        w = 0
        squared_length = 0.0
        for axis in range(3):
            u, v = (axis + 1) % 3, (axis + 2) % 3
            normal[axis] = (t[1, u] - t[0, u]) * (t[2, v] - t[0, v]) - (t[1, v] - t[0, v]) * (t[2, u] - t[0, u])
            squared_length += normal[axis] ** 2
            if abs(normal[axis]) > abs(normal[w]):
                w = axis
        if squared_length < 1e-18:
            continue
        # After this inward offset, a face on a voxel boundary fills the voxel behind it and not the one in front.
        for vertex in range(3):
            for axis in range(3):
                t[vertex, axis] -= 0.1 * normal[axis] / np.sqrt(squared_length)
        u, v = (w + 1) % 3, (w + 2) % 3
        slope_u = -normal[u] / normal[w]
        slope_v = -normal[v] / normal[w]
        half_depth_range = (abs(slope_u) + abs(slope_v)) / 2
        min_u, max_u = min(t[0, u], t[1, u], t[2, u]) + 1e-3, max(t[0, u], t[1, u], t[2, u]) - 1e-3
        min_v, max_v = min(t[0, v], t[1, v], t[2, v]) + 1e-3, max(t[0, v], t[1, v], t[2, v]) - 1e-3
        min_w, max_w = min(t[0, w], t[1, w], t[2, w]), max(t[0, w], t[1, w], t[2, w])
        winding = 1.0 if normal[w] > 0 else -1.0
        for i in range(max(int(np.floor(min_u)), 0), min(int(np.floor(max_u)) + 1, shape[u])):
            for j in range(max(int(np.floor(min_v)), 0), min(int(np.floor(max_v)) + 1, shape[v])):
                overlaps_cell = True
                for vertex in range(3):
                    edge_u = t[(vertex + 1) % 3, u] - t[vertex, u]
                    edge_v = t[(vertex + 1) % 3, v] - t[vertex, v]
                    edge_function = winding * (edge_u * (j + 0.5 - t[vertex, v]) - edge_v * (i + 0.5 - t[vertex, u]))
                    overlaps_cell &= edge_function > -0.499 * (abs(edge_u) + abs(edge_v))
                if overlaps_cell:
                    depth = t[0, w] + slope_u * (i + 0.5 - t[0, u]) + slope_v * (j + 0.5 - t[0, v])
                    first_k = int(np.floor(max(depth - half_depth_range, min_w)))
                    last_k = int(np.floor(min(depth + half_depth_range, max_w)))
                    for k in range(max(first_k, 0), min(last_k + 1, shape[w])):
                        voxels[i * strides[u] + j * strides[v] + k * strides[w]] = class_ids[face]
