"""Writes SurroundOcc grids from points in the frame of nuScenes' lidar."""

import json

import numpy as np

from scenario_gen.core.transforms import transform_points

CAR_ID = 4
ROAD_ID = 11
MANMADE_ID = 15


def write_surroundocc_grid(path, lidar_points_m, nuscenes_ids):
    """Writes the voxels of the (N, 3) `lidar_points_m` with the (N,) `nuscenes_ids` to `path`, and returns it."""
    indices = np.floor((lidar_points_m - (-50, -50, -5)) / 0.5).astype(int)
    is_inside = ((indices >= 0) & (indices < (200, 200, 16))).all(axis=1)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, np.column_stack([indices, nuscenes_ids])[is_inside])
    return path


def write_real_scan_grid(real_data_directory, directory):
    """Writes the real keyframe's lidar scan as a grid in `directory`. Points near the ego's z = 0 are road.

    Returns the grid's path, the (N, 3) points in the ego frame, and mmdetection3d's (4, 4) `ego_from_lidar`.
    """
    export = json.loads(next(real_data_directory.glob("nuscenes/extras/*.derived.json")).read_text())
    ego_from_lidar = np.array(export["data_list"][0]["lidar_points"]["lidar2ego"])
    scan_path = next(real_data_directory.glob("nuscenes/samples/LIDAR_TOP/*.pcd.bin"))
    lidar_points_m = np.fromfile(scan_path, np.float32).reshape(-1, 5)[:, :3].astype(float)
    ego_points_m = transform_points(ego_from_lidar, lidar_points_m)
    nuscenes_ids = np.where(abs(ego_points_m[:, 2]) < 0.3, ROAD_ID, MANMADE_ID)
    path = write_surroundocc_grid(directory / f"{scan_path.name}.npy", lidar_points_m, nuscenes_ids)
    return path, ego_points_m, ego_from_lidar
