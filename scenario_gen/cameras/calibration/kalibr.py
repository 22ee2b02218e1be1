"""Kalibr's camchain files, also as OpenVINS saves them."""

from typing import Any

import numpy as np

from scenario_gen.cameras.calibration.camera import (
    FISHEYE_MODEL,
    PINHOLE_MODEL,
    CalibratedCamera,
    convert_opencv_distortion,
)
from scenario_gen.cameras.calibration.document import CalibrationNode

# camera_model to the lens model, and the lens keys of the intrinsics that precede fu, fv, pu and pv.
_CAMERA_MODELS = {
    "pinhole": (PINHOLE_MODEL, ()),
    "omni": ("mei", ("xi",)),
    "ds": ("double_sphere", ("xi", "alpha")),
    "eucm": ("extended_unified", ("alpha", "beta")),
}


def parse_cameras(root: CalibrationNode) -> list[CalibratedCamera]:
    """Returns the cameras of the file whose root node is `root`, or an empty list if it is not a camchain."""
    nodes = {str(key): root[key] for key in root.list_keys() if root[key].find_child("intrinsics")}
    has_imu = all(node.find_child("T_cam_imu", "T_imu_cam") for node in nodes.values())
    cameras: list[CalibratedCamera] = []
    for name, node in nodes.items():
        pose: np.ndarray | None = None
        if has_imu and node.find_child("T_cam_imu"):
            pose = np.linalg.inv(node["T_cam_imu"].get_rigid_transform())
        elif has_imu:
            pose = node["T_imu_cam"].get_rigid_transform()
        elif not cameras:
            pose = np.eye(4)
        elif cameras[-1].pose is not None and node.find_child("T_cn_cnm1"):
            pose = cameras[-1].pose @ np.linalg.inv(node["T_cn_cnm1"].get_rigid_transform())
        cameras.append(CalibratedCamera(name, _parse_lens(node), pose, "imu" if has_imu else "file"))
    return cameras


def _parse_lens(camera: CalibrationNode) -> dict[str, Any]:
    camera_model = camera["camera_model"].get_lowercase_text()
    if camera_model not in _CAMERA_MODELS:
        raise camera["camera_model"].make_option_error(_CAMERA_MODELS)
    model, leading_keys = _CAMERA_MODELS[camera_model]
    *leading_values, fx, fy, cx, cy = camera["intrinsics"].get_numbers(len(leading_keys) + 4)
    resolution = camera.find_child("resolution")
    parameters = {
        "model": model,
        "size_px": resolution.get_numbers(2) if resolution else None,
        "focal_px": (fx, fy),
        "center_px": (cx, cy),
        **dict(zip(leading_keys, leading_values, strict=True)),
    }
    distortion_model = camera["distortion_model"].get_lowercase_text()
    if distortion_model == "none":
        return parameters
    if distortion_model == "radtan" and camera_model in ("pinhole", "omni"):
        return parameters | convert_opencv_distortion(camera["distortion_coeffs"].get_numbers(4))
    if distortion_model in ("equidistant", "equi") and camera_model == "pinhole":
        return parameters | {"model": FISHEYE_MODEL, "k": camera["distortion_coeffs"].get_numbers(4)}
    raise camera["distortion_model"].make_error(f"'{distortion_model}' is not supported for a {camera_model} camera.")
