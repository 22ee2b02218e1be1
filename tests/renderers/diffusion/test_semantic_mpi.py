import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.assets.default_meshes import build_cuboid
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.transforms import make_pose
from scenario_gen.renderers.diffusion.semantic_mpi import compute_camera_semantic_mpi, compute_semantic_mpi
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.occupancy import Occupancy, build_occupancy
from scenario_gen.scene.voxelization import voxelize_mesh
from scenario_gen.scene.voxels import VoxelGrid
from testing.helpers import sample_first_view, write_spec


@pytest.fixture(scope="module", params=[(0.03, 0.01, 0.02), (-30.01, 2.02, 9.03)], ids=["inside", "outside"])
def random_grid_mpi(request):
    """The MPI of a random grid from an origin inside or outside it, and the classes that NumPy indexing gives."""
    origin_m = np.array(request.param)
    grid_corner_m = (-20, -16, -4)
    rng = np.random.default_rng(0)
    grid = (rng.integers(1, 9, (100, 80, 20)) * (rng.random((100, 80, 20)) < 0.03)).astype(np.uint8)
    rays = np.vstack([rng.normal(size=(3000, 3)), np.eye(3)])
    rays = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).astype(np.float32)
    mpi = compute_semantic_mpi(Occupancy((VoxelGrid(grid, 0.4, make_pose(grid_corner_m)),), ()), origin_m, rays)

    points_m = origin_m + rays[:, None].astype(float) * (0.2 * np.arange(1, 257))[:, None]
    voxel_indices = np.floor((points_m - grid_corner_m) / 0.4).astype(int)
    is_inside = ((voxel_indices >= 0) & (voxel_indices < grid.shape)).all(axis=2)
    expected_classes = grid[tuple(np.moveaxis(voxel_indices % grid.shape, 2, 0))] * is_inside
    assert np.count_nonzero(expected_classes) > 300
    return mpi, expected_classes


def test_layers_hold_voxel_at_each_range(random_grid_mpi):
    mpi, expected_classes = random_grid_mpi
    # In float32, a point on a voxel's face can round to either voxel.
    assert (mpi.classes != expected_classes).sum() <= 3


def test_first_hit_is_nearest_occupied_layer(random_grid_mpi):
    mpi, _ = random_grid_mpi
    assert np.array_equal(mpi.first_hit_layer, (mpi.classes > 0).argmax(axis=1))
    assert np.array_equal(mpi.first_hit_class, mpi.classes[np.arange(len(mpi.classes)), mpi.first_hit_layer])


def test_voxelizing_cubes_reproduces_their_grid():
    rng = np.random.default_rng(0)
    grid = np.pad((rng.integers(1, 4, (12, 11, 10)) * (rng.random((12, 11, 10)) < 0.2)).astype(np.uint8), 1)
    cubes = (
        build_cuboid("car", index / 4, (index + 1) / 4).with_class_id(grid[tuple(index)]) for index in np.argwhere(grid)
    )
    assert np.array_equal(voxelize_mesh(Mesh.concatenate(cubes), 0.25).class_ids, grid)


@pytest.fixture(scope="module")
def street_mpi(tmp_path_factory):
    """The MPI of a street with a person in front of a car, and the same camera's view."""
    text = """
        scene: {layout: residential}
        rig: {preset: surround4, width_px: 320}
        edits: [{add: {class: person, height_m: 1.1, at: [6, 0]}}, {add: {class: car, at: [10, 0]}}]
    """
    view = sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("street"), text)))
    scene = view.accelerated_scene.scene
    return compute_camera_semantic_mpi(scene, build_occupancy(scene), view.camera), view


@pytest.mark.parametrize(
    ("class_name", "min_recall"), [("person", 0.95), ("car", 0.95), ("road", 0.95), ("building", 0.85), ("ego", 0.999)]
)
def test_first_hit_class_matches_semantic_pass(street_mpi, class_name, min_recall):
    mpi, view = street_mpi
    mask = (view.render_range_pass() < 50) & (view.render_semantic_pass() == CLASS_ID[class_name])
    assert (mpi.first_hit_class[mask] == CLASS_ID[class_name]).mean() > min_recall


def test_first_hit_layer_matches_range_pass(street_mpi):
    mpi, view = street_mpi
    range_m = view.render_range_pass()
    assert np.median(np.abs(0.2 * (mpi.first_hit_layer + 1.0) - range_m)[range_m < 50]) < 0.2


def test_layers_keep_occluded_objects(street_mpi):
    mpi, _ = street_mpi
    assert (mpi.classes[mpi.first_hit_class == CLASS_ID["person"]] == CLASS_ID["car"]).any()
