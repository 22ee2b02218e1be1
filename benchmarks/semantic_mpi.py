"""Times the 100 × 100 × 256 semantic MPI kernel against a vectorized torch gather with the same output.

python -m benchmarks.semantic_mpi
"""

import timeit
from functools import partial

import numpy as np
import torch

from scenario_gen import load_scenario
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.renderers.diffusion.semantic_mpi import MPI_LAYER_SPACING_M, compute_semantic_mpi
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.occupancy import Occupancy
from scenario_gen.scene.voxelization import voxelize_mesh

# Every one of the 100 × 100 pixels has a ray, so neither implementation can skip the corners.
RIG = """rig={ego_body: false, cameras: [{name: left, position_m: [0.7, 0.45, 2], yaw_deg: 90,
    lens: {model: equidistant, fov_deg: 180, max_angle_deg: 180, size_px: [100, 100]}}]}"""
# SyntheOcc's grid: 100 m by 100 m by 8 m.
EXTENT_M = np.array([[-49.8, -49.8, -2.8], [49.8, 49.8, 4.6]])


def gather_with_torch(grid, origin, steps):
    """Returns the MPI's classes and first-hit classes. `origin` and the (N, 3) `steps` are in voxels."""
    points = origin + steps[:, None] * torch.arange(1, 257, dtype=torch.float32)[:, None]
    is_inside = ((points >= 0) & (points < torch.tensor(grid.shape))).all(dim=2)
    x, y, z = points.int().unbind(2)
    classes = grid.ravel()[((x * grid.shape[1] + y) * grid.shape[2] + z) * is_inside] * is_inside
    return classes, classes.gather(1, (classes > 0).byte().argmax(dim=1, keepdim=True))[:, 0]


def measure_min_time_ms(function):
    return 1000 * min(timeit.repeat(function, number=1, repeat=30))


def compare_implementations(scene_index):
    view = sample_scene(load_scenario("quickstart", [RIG, "require=[]"]), scene_index).views[0]
    scene = view.accelerated_scene.scene
    mesh = Mesh.concatenate(scene_object.mesh for scene_object in (*scene.world, *scene.actors))
    grid = voxelize_mesh(mesh, MPI_LAYER_SPACING_M, EXTENT_M)
    origin = torch.tensor((view.origin_m - grid.frame_from_grid[:3, 3]) / grid.voxel_m, dtype=torch.float32)
    run_numba = partial(compute_semantic_mpi, Occupancy((grid,), ()), view.origin_m, view.rays)
    run_torch = partial(gather_with_torch, torch.tensor(grid.class_ids), origin, torch.tensor(view.rays))

    mpi = run_numba()
    classes, first_hit_class = run_torch()
    assert mpi.classes.shape == (10000, 256)
    assert np.array_equal(mpi.classes, classes)
    assert np.array_equal(mpi.first_hit_class, first_hit_class)
    numba_ms = measure_min_time_ms(run_numba)
    torch_ms = measure_min_time_ms(run_torch)
    print(
        f"scene {scene_index}: numba {numba_ms:.2f} ms on 1 thread, "
        f"torch {torch_ms:.1f} ms on {torch.get_num_threads()}: {torch_ms / numba_ms:.1f}x"
    )


if __name__ == "__main__":
    for index in range(3):
        compare_implementations(index)
