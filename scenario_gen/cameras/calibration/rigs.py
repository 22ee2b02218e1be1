"""The cameras of a rig, from a calibration file or directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenario_gen.cameras.calibration import colmap, kitti360
from scenario_gen.cameras.calibration.camera import CalibratedCamera
from scenario_gen.cameras.calibration.lenses import build_calibrated_lens, read_calibrated_cameras
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.errors import InputError, format_suggestion

IMU_FRAME = "imu"
CALIBRATION_SUFFIXES = (".yaml", ".yml", ".json", ".txt", ".xml")
_MAX_FILE_COUNT = 32


class Anchor(NamedTuple):
    """The pose that locates a rig on the vehicle, where its calibration does not."""

    name: str | None  # of a camera, or IMU_FRAME; None selects the only camera
    ego_from_anchor: np.ndarray  # (4, 4)


def list_calibration_paths(path: Path) -> list[Path]:
    """Returns the files that `load_cameras` reads for the calibration file or directory `path`."""
    if path.is_file():
        return [path]
    if (path / kitti360.EXTRINSICS_FILENAME).is_file():
        return [path / kitti360.EXTRINSICS_FILENAME, *(path / f"{name}.yaml" for name in kitti360.FISHEYE_CAMERA_NAMES)]
    for filename in colmap.CAMERA_FILENAMES:
        if (path / filename).is_file() and (path / filename).with_stem("images").is_file():
            return [path / filename]
    file_paths = sorted(
        file_path for file_path in path.glob("[!.]*") if file_path.suffix.lower() in CALIBRATION_SUFFIXES
    )
    if not 0 < len(file_paths) <= _MAX_FILE_COUNT:
        raise InputError(
            f"{path}: must hold one calibration file per camera, at most {_MAX_FILE_COUNT}; got {len(file_paths)}."
        )
    return file_paths


def load_cameras(
    path: Path, model: str | None = None, anchor: Anchor | None = None, size_px: Sequence[int] | None = None
) -> tuple[Camera, ...]:
    """Returns the cameras of the calibration file or directory `path`, with their poses in the ego frame.

    `anchor` locates a rig whose files do not. `model` and `size_px` are as in `load_lens`.
    """
    file_paths = list_calibration_paths(path)
    if path.is_dir() and file_paths[0].name == kitti360.EXTRINSICS_FILENAME:
        if anchor:
            raise InputError(f"{path}: has the poses of its cameras, so 'mounting' cannot be given too.")
        return kitti360.load_fisheye_cameras(path)
    entries = [(file_path, camera) for file_path in file_paths for camera in read_calibrated_cameras(file_path, model)]
    cameras = [camera for _, camera in entries]
    lenses = [build_calibrated_lens(camera, file_path, size_px) for file_path, camera in entries]
    has_all_poses = all(camera.pose is not None for camera in cameras)
    is_in_ego_frame = has_all_poses and all(camera.frame == "ego" for camera in cameras)
    has_relative_poses = len(file_paths) == 1 and (has_all_poses or len(cameras) == 1)
    if not (is_in_ego_frame or has_relative_poses):
        raise InputError(
            f"{path}: does not say where its cameras are. List them under 'cameras', each with its "
            "'lens: {file: ...}' and its 'position_m' or 'camera_to_ego'."
        )
    if not is_in_ego_frame and anchor is None:
        imu_hint = ", or 'mounting: {imu_to_ego: ...}'" if cameras[0].frame == IMU_FRAME else ""
        raise InputError(
            f"{path}: does not say where on the vehicle its cameras are. Add 'mounting: {{of: {cameras[0].name}, "
            f"position_m: [x, y, z], yaw_deg: ...}}' to the rig{imu_hint}."
        )
    ego_from_frame = np.eye(4)
    if anchor:
        ego_from_frame = anchor.ego_from_anchor @ np.linalg.inv(_find_anchor_pose(path, cameras, anchor.name))
    return tuple(
        Camera(camera.name, lens, ego_from_frame @ _get_pose(camera))
        for camera, lens in zip(cameras, lenses, strict=True)
    )


def _get_pose(camera: CalibratedCamera) -> np.ndarray:
    return np.eye(4) if camera.pose is None else camera.pose


def _find_anchor_pose(path: Path, cameras: list[CalibratedCamera], name: str | None) -> np.ndarray:
    """Returns the pose of the camera or IMU `name` in the frame of the calibration."""
    poses = {camera.name: _get_pose(camera) for camera in cameras}
    if name is None and len(poses) == 1:
        return _get_pose(cameras[0])
    if cameras[0].frame == IMU_FRAME:
        poses[IMU_FRAME] = np.eye(4)
    if name not in poses:
        raise InputError(
            f"{path}: 'mounting' needs 'of' with the name of a camera; got {name!r}. "
            f"{format_suggestion(name or '', poses)}"
        )
    return poses[name]
