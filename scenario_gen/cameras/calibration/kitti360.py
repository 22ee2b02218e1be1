"""The cameras of KITTI-360's vehicle."""

from pathlib import Path

import numpy as np

from scenario_gen.cameras.calibration.document import CalibrationNode
from scenario_gen.cameras.calibration.lenses import read_lens
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.transforms import orthonormalize_pose
from scenario_gen.io.files import read_text

# KITTI-360's pose frame has y right and z down. No file gives the ground or the centerline: plane fits to its lidar
# put the ground 0.94 m below that frame, and the two fisheyes put the centerline 0.30 m to its right.
EGO_FROM_POSE = np.array([[1.0, 0, 0, 0], [0, -1, 0, 0.30], [0, 0, -1, 0.94], [0, 0, 0, 1]])
EXTRINSICS_FILENAME = "calib_cam_to_pose.txt"
FISHEYE_CAMERA_NAMES = ("image_02", "image_03")


def _read_document(path: Path) -> CalibrationNode:
    return CalibrationNode.from_text(path, read_text(path))


def load_fisheye_cameras(directory: Path) -> tuple[Camera, ...]:
    """Returns the left and the right fisheye camera of the calibration `directory`."""
    extrinsics = _read_document(directory / EXTRINSICS_FILENAME)
    return tuple(
        Camera(name, read_lens(directory / f"{name}.yaml"), EGO_FROM_POSE @ extrinsics[name].get_rigid_transform())
        for name in FISHEYE_CAMERA_NAMES
    )


def load_front_camera(directory: Path) -> Camera:
    """Returns the rectified left front camera of the calibration `directory`."""
    intrinsics_path = directory / "perspective.txt"
    rectified_from_raw = np.eye(4)
    rectified_from_raw[:3, :3] = np.reshape(_read_document(intrinsics_path)["R_rect_00"].get_numbers(9), (3, 3))
    pose_from_raw = _read_document(directory / EXTRINSICS_FILENAME)["image_00"].get_rigid_transform()
    ego_from_camera = EGO_FROM_POSE @ pose_from_raw @ np.linalg.inv(rectified_from_raw)
    return Camera("image_00", read_lens(intrinsics_path, "image_00"), orthonormalize_pose(ego_from_camera))
