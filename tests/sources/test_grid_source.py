from collections import Counter

import numpy as np
import pytest
from scipy.spatial import KDTree

from scenario_gen import InputError
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.transforms import transform_points
from scenario_gen.sources.grid_files import parse_grid
from scenario_gen.sources.grid_scene import build_scene_from_grid


@pytest.fixture(scope="module")
def real_scene(real_data_directory):
    path = next(real_data_directory.glob("nuscenes/gts/*/*/labels.npz"))
    return build_scene_from_grid(parse_grid(path.read_bytes(), path, "occ3d"))


@pytest.fixture(scope="module")
def walls(real_scene):
    mesh = real_scene.world[1].mesh
    return mesh[mesh.class_ids == CLASS_ID["building"]]


def test_real_grid_has_expected_actors(real_scene):
    counts = Counter(actor.actor_type for actor in real_scene.actors)
    assert (counts["car"], counts["bus"], counts["person"]) == (6, 1, 0)


def test_ground_under_ego_is_at_zero(real_scene):
    assert real_scene.project_to_ground((0, 0))[2] == 0


def test_cars_become_textured_assets_of_plausible_size(real_scene):
    for car in (actor for actor in real_scene.actors if actor.actor_type == "car"):
        length_m, width_m, _ = np.ptp(car.bounds, axis=0)
        assert 3 < length_m < 6.1
        assert 1.3 < width_m < 2.2
        assert car.mesh.texture_ids.any()


def test_walls_are_smoothed_and_textured(walls):
    edges = walls.triangles[:, 1:] - walls.triangles[:, :1]
    normals = np.abs(np.cross(edges[:, 0], edges[:, 1]))
    assert (normals.max(axis=1) < 0.99 * np.linalg.norm(normals, axis=1)).mean() > 0.3
    assert walls.texture_ids.any()


def test_smoothed_walls_stay_within_their_voxels(real_scene, walls):
    voxels = real_scene.world[1].voxels
    indices = np.argwhere(voxels.class_ids == CLASS_ID["building"])
    centers_m = transform_points(voxels.frame_from_grid, (indices + 0.5) * voxels.voxel_m)
    assert KDTree(centers_m).query(walls.triangles.mean(axis=1))[0].max() < 0.45


def test_openocc_grid_is_rejected(load_test_scenario, real_data_directory):
    path = next(real_data_directory.glob("nuscenes/extras/occ*/*.npz"))
    with pytest.raises(InputError, match="OpenOcc"):
        load_test_scenario(f"scene: {{source: occupancy, format: occ3d, path: {path}}}")


@pytest.mark.parametrize(
    ("name", "message"), [("meters.npy", "not meters"), ("pickled.npy", "pickled"), ("truncated.npz", "truncated")]
)
def test_invalid_grid_is_rejected(load_test_scenario, tmp_path, name, message):
    np.save(tmp_path / "meters.npy", np.array([[-3.5, 2.25, 0.1, 4]]))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    np.savez(tmp_path / "valid.npz", semantics=np.zeros((200, 200, 16), np.uint8))
    (tmp_path / "truncated.npz").write_bytes((tmp_path / "valid.npz").read_bytes()[:999])
    with pytest.raises(InputError, match=f"spec.yaml:1: .*{name}: .*{message}"):
        load_test_scenario(f"scene: {{source: occupancy, format: surroundocc, path: {name}}}")
