import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenario_gen import InputError
from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.sources.grid_files import parse_grid
from scenario_gen.sources.grid_scene import build_scene_from_grid
from testing.surroundocc import CAR_ID, MANMADE_ID, ROAD_ID, write_real_scan_grid, write_surroundocc_grid


def make_lidar_pose(pitch_deg, roll_deg=0):
    pose = make_pose((0.94, 0, 1.84), yaw_deg=-90)
    pose[:3, :3] = Rotation.from_euler("yx", [pitch_deg, roll_deg], degrees=True).as_matrix() @ pose[:3, :3]
    return pose


def make_box_points(min_m, max_m):
    axes = [np.arange(start, stop + 0.01, 0.2) for start, stop in zip(min_m, max_m, strict=True)]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)


def write_tilted_grid(directory, ego_from_lidar, *point_groups):
    """Each of `point_groups` is a nuScenes class id and its (N, 3) points in the ego frame."""
    points_m = transform_points(np.linalg.inv(ego_from_lidar), np.vstack([points for _, points in point_groups]))
    nuscenes_ids = np.concatenate([np.full(len(points), nuscenes_id) for nuscenes_id, points in point_groups])
    return write_surroundocc_grid(directory / "grid.npy", points_m, nuscenes_ids)


def compute_tilt_error_deg(path, ego_from_lidar):
    grid = parse_grid(path.read_bytes(), path, "surroundocc")
    return np.degrees(np.arccos(min(grid.frame_from_grid[2, :3] @ ego_from_lidar[2, :3], 1)))


STREET = (ROAD_ID, make_box_points((-48, -6, 0), (48, 6, 0)))


@pytest.mark.parametrize(("pitch_deg", "roll_deg"), [(0, 0), (1.4, 0.3), (2.7, 0), (-2, 1.5)])
def test_tilt_is_estimated_from_street(tmp_path, pitch_deg, roll_deg):
    ego_from_lidar = make_lidar_pose(pitch_deg, roll_deg)
    assert compute_tilt_error_deg(write_tilted_grid(tmp_path, ego_from_lidar, STREET), ego_from_lidar) < 0.3


def test_elevated_road_does_not_bias_tilt(tmp_path):
    ego_from_lidar = make_lidar_pose(1.4)
    overpass = (ROAD_ID, make_box_points((14, -14, 4), (18, 14, 4)))
    assert compute_tilt_error_deg(write_tilted_grid(tmp_path, ego_from_lidar, STREET, overpass), ego_from_lidar) < 0.3


def test_tilt_is_estimated_from_real_scan(real_data_directory, tmp_path):
    path, _, ego_from_lidar = write_real_scan_grid(real_data_directory, tmp_path)
    assert compute_tilt_error_deg(path, ego_from_lidar) < 0.4  # The calibrated tilt is 1.43°.


def test_tilt_is_estimated_from_resampled_occ3d_grid(occ3d_grid_path, tmp_path):
    semantics = np.load(occ3d_grid_path)["semantics"]
    groups = [(index, (np.argwhere(semantics == index) + 0.5) * 0.4 - (40, 40, 1)) for index in range(17)]
    ego_from_lidar = make_lidar_pose(2.7)
    assert compute_tilt_error_deg(write_tilted_grid(tmp_path, ego_from_lidar, *groups), ego_from_lidar) < 0.3


@pytest.mark.parametrize("nuscenes_id", [ROAD_ID, MANMADE_ID], ids=["line of road", "no ground"])
def test_grid_without_ground_plane_is_rejected(tmp_path, nuscenes_id):
    path = write_tilted_grid(tmp_path, make_lidar_pose(0), (nuscenes_id, make_box_points((-20, 0, 0), (20, 0, 0))))
    with pytest.raises(InputError, match="too little road, sidewalk or terrain to estimate the lidar's tilt"):
        parse_grid(path.read_bytes(), path, "surroundocc")


@pytest.mark.integration
def test_distant_cars_in_tilted_grid_stand_at_ego_level(tmp_path):
    cars = [(CAR_ID, make_box_points((x_m, -0.9, 0.5), (x_m + 4.2, 0.9, 1.5))) for x_m in (-32, 28)]
    path = write_tilted_grid(tmp_path, make_lidar_pose(2.7), STREET, *cars)
    scene = build_scene_from_grid(parse_grid(path.read_bytes(), path, "surroundocc"))
    assert [actor.actor_type for actor in scene.actors] == ["car", "car"]
    for actor in scene.actors:
        assert actor.position_m[2] == pytest.approx(0, abs=0.5)  # one voxel; the tilt alone would give 1.4 m
        assert 1.1 < np.ptp(actor.bounds, axis=0)[2] < 2
