"""The semantic multiplane image (MPI) of SyntheOcc-FE: the class at each of 256 ranges along every ray.

Its layers are spheres around the camera and not planes, so that it covers any field of view.
"""

from dataclasses import dataclass

import numpy as np

from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.jit import jit
from scenario_gen.core.transforms import transform_points
from scenario_gen.models.diffusion.conditioning import MPI_LAYER_COUNT
from scenario_gen.raycast.intersector import RayIntersector
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.occupancy import Occupancy
from scenario_gen.scene.scene import Scene
from scenario_gen.scene.voxels import VoxelGrid

MPI_LAYER_SPACING_M = 0.2  # layer k is at the range (k + 1) * MPI_LAYER_SPACING_M


@dataclass(frozen=True)
class SemanticMpi:
    """All arrays are uint8. Class id 0 is empty space."""

    classes: np.ndarray  # (..., MPI_LAYER_COUNT), near to far, including what the first hit occludes
    first_hit_class: np.ndarray  # (...)
    first_hit_layer: np.ndarray  # (...), 0 if there is no hit


def compute_semantic_mpi(occupancy: Occupancy, origin_m: np.ndarray, rays: np.ndarray) -> SemanticMpi:
    """Returns the MPI of `occupancy` along the (N, 3) float32 unit `rays` from `origin_m`, in the world frame.

    A world grid is sampled once per layer, as in the paper. An actor can be thinner than the layer spacing, so its
    grid is sampled over the full interval from the previous layer.
    """
    classes = np.zeros((len(rays), MPI_LAYER_COUNT), np.uint8)
    first_hit_layer = np.full(len(rays), MPI_LAYER_COUNT, np.int32)
    for grid in occupancy.world_grids:
        _rasterize_grid(classes, first_hit_layer, grid, origin_m, rays, samples_per_layer=1)
    for grid in occupancy.actor_grids:
        samples_per_layer = int(np.ceil(1.5 * MPI_LAYER_SPACING_M / grid.voxel_m))
        _rasterize_grid(classes, first_hit_layer, grid, origin_m, rays, samples_per_layer)
    first_hit_layer[first_hit_layer == MPI_LAYER_COUNT] = 0
    return SemanticMpi(classes, classes[np.arange(len(rays)), first_hit_layer], first_hit_layer.astype(np.uint8))


def compute_camera_semantic_mpi(scene: Scene, occupancy: Occupancy, camera: Camera, stride_px: int = 1) -> SemanticMpi:
    """Returns the MPI of `occupancy` through `camera`, with the ego body of `scene`.

    The first-hit arrays are (H, W). `classes` is subsampled by `stride_px` along both image axes.
    """
    pixel_rays = get_pixel_rays(camera.lens)
    world_from_camera = scene.world_from_ego @ camera.ego_from_camera
    rays = pixel_rays.rays @ world_from_camera[:3, :3].T.astype(np.float32)
    mpi = compute_semantic_mpi(occupancy, world_from_camera[:3, 3], rays)
    if scene.ego_mesh:
        _add_ego_body(mpi, scene.ego_mesh, camera)
    ray_indices = pixel_rays.ray_index_map[stride_px // 2 :: stride_px, stride_px // 2 :: stride_px]
    return SemanticMpi(
        classes=mpi.classes[ray_indices] * (ray_indices >= 0)[..., None],
        first_hit_class=pixel_rays.to_image(mpi.first_hit_class, CLASS_ID["no_ray"]),
        first_hit_layer=pixel_rays.to_image(mpi.first_hit_layer),
    )


def _add_ego_body(mpi: SemanticMpi, ego_mesh: Mesh, camera: Camera) -> None:
    """Ray-casts `ego_mesh` into the per-ray `mpi`. It is too near to the camera to be voxelized."""
    rays = get_pixel_rays(camera.lens).rays @ camera.ego_from_camera[:3, :3].T.astype(np.float32)
    hits = RayIntersector(ego_mesh.triangles).intersect_rays(camera.ego_from_camera[:3, 3], rays)
    ego_layer = np.floor(hits.range_m / MPI_LAYER_SPACING_M)
    scene_layer = np.where(mpi.first_hit_class > 0, mpi.first_hit_layer, MPI_LAYER_COUNT - 1)
    ray_indices = np.flatnonzero(ego_layer <= scene_layer)
    mpi.first_hit_layer[ray_indices] = ego_layer[ray_indices]
    mpi.first_hit_class[ray_indices] = CLASS_ID["ego"]
    mpi.classes[ray_indices, mpi.first_hit_layer[ray_indices]] = CLASS_ID["ego"]


def _rasterize_grid(
    classes: np.ndarray,
    first_hit_layer: np.ndarray,
    grid: VoxelGrid,
    origin_m: np.ndarray,
    rays: np.ndarray,
    samples_per_layer: int,
) -> None:
    grid_from_world = np.linalg.inv(grid.frame_from_grid)
    origin = (transform_points(grid_from_world, origin_m) / grid.voxel_m).astype(np.float32)
    step_from_ray = (grid_from_world[:3, :3] * (MPI_LAYER_SPACING_M / samples_per_layer / grid.voxel_m)).astype(
        np.float32
    )
    class_ids = np.ascontiguousarray(grid.class_ids)
    _march_rays(classes, first_hit_layer, class_ids, origin, step_from_ray, rays, samples_per_layer)


@jit(error_model="numpy")
def _march_rays(
    classes: np.ndarray,
    first_hit_layer: np.ndarray,
    class_ids: np.ndarray,
    origin: np.ndarray,
    step_from_ray: np.ndarray,
    rays: np.ndarray,
    samples_per_layer: int,
) -> None:
    """`origin` is in voxels. The (3, 3) `step_from_ray` maps a unit ray to the step between samples, in voxels."""
    flat_class_ids = class_ids.reshape(-1)
    nx, ny, nz = np.float32(class_ids.shape[0]), np.float32(class_ids.shape[1]), np.float32(class_ids.shape[2])
    stride_x = np.int32(class_ids.shape[1] * class_ids.shape[2])
    stride_y = np.int32(class_ids.shape[2])
    ox, oy, oz = origin[0], origin[1], origin[2]
    cx, cy, cz = nx / 2 - ox, ny / 2 - oy, nz / 2 - oz
    # Most rays miss an actor's bounding sphere, and one dot product with its center rejects them.
    squared_tangent_length = cx * cx + cy * cy + cz * cz - (nx * nx + ny * ny + nz * nz) / 4
    step_length = np.sqrt(step_from_ray[0, 0] ** 2 + step_from_ray[0, 1] ** 2 + step_from_ray[0, 2] ** 2)
    min_dot_product = 0.999 * step_length * np.sqrt(squared_tangent_length) if squared_tangent_length > 0 else -np.inf
    sample_count = MPI_LAYER_COUNT * samples_per_layer
    step_counts = np.arange(1, sample_count + 1).astype(np.float32)
    voxel_indices = np.empty(sample_count, np.int32)
    for i in range(len(rays)):
        dx = step_from_ray[0, 0] * rays[i, 0] + step_from_ray[0, 1] * rays[i, 1] + step_from_ray[0, 2] * rays[i, 2]
        dy = step_from_ray[1, 0] * rays[i, 0] + step_from_ray[1, 1] * rays[i, 1] + step_from_ray[1, 2] * rays[i, 2]
        dz = step_from_ray[2, 0] * rays[i, 0] + step_from_ray[2, 1] * rays[i, 1] + step_from_ray[2, 2] * rays[i, 2]
        if dx * cx + dy * cy + dz * cz < min_dot_product:
            continue
        entry_step = 0.0
        exit_step = float(sample_count)
        for coordinate, delta, size in ((ox, dx, nx), (oy, dy, ny), (oz, dz, nz)):
            lower_step = (-0.01 - coordinate) / delta
            upper_step = (size + 0.01 - coordinate) / delta
            entry_step = max(entry_step, min(lower_step, upper_step))
            exit_step = min(exit_step, max(lower_step, upper_step))
        if entry_step > exit_step:
            continue
        # With unsigned indices, numba omits its checks for negative ones and the first loop is vectorized.
        start = np.uint64(max(entry_step - 1, 0))
        stop = np.uint64(exit_step)
        for k in range(start, stop):
            x, y, z = ox + dx * step_counts[k], oy + dy * step_counts[k], oz + dz * step_counts[k]
            is_inside = (x >= 0) & (x < nx) & (y >= 0) & (y < ny) & (z >= 0) & (z < nz)
            voxel_indices[k] = (
                np.int32(np.int32(x) * stride_x + np.int32(y) * stride_y + np.int32(z)) if is_inside else np.int32(-1)
            )
        for k in range(start, stop):
            class_id = flat_class_ids[np.uint32(voxel_indices[k])] if voxel_indices[k] >= 0 else np.uint8(0)
            if class_id:
                layer = np.int64(k) if samples_per_layer == 1 else np.int64(k) // samples_per_layer
                classes[i, layer] = class_id
                first_hit_layer[i] = min(first_hit_layer[i], layer)
