"""Basalt's calibration JSON."""

from typing import Any

from scenario_gen.cameras.calibration.camera import (
    FISHEYE_MODEL,
    PINHOLE_MODEL,
    CalibratedCamera,
    convert_opencv_distortion,
)
from scenario_gen.cameras.calibration.document import CalibrationNode


def parse_cameras(calibration: CalibrationNode) -> list[CalibratedCamera]:
    """Returns the cameras under the node `calibration`, which is the file's `value0`."""
    cameras = []
    for index in calibration["intrinsics"].list_keys():
        camera = calibration["intrinsics"][index]
        parameters = {
            "size_px": calibration["resolution"][index].get_numbers(2),
            "focal_px": camera["intrinsics"].get_scalars("fx", "fy"),
            "center_px": camera["intrinsics"].get_scalars("cx", "cy"),
            **_parse_model(camera["camera_type"], camera["intrinsics"]),
        }
        extrinsics = calibration["T_imu_cam"][index]
        position_m = extrinsics.get_scalars("px", "py", "pz")
        pose = extrinsics.make_pose(position_m, extrinsics.get_scalars("qx", "qy", "qz", "qw"))
        cameras.append(CalibratedCamera(f"cam{index}", parameters, pose, "imu"))
    return cameras


def _parse_model(camera_type: CalibrationNode, intrinsics: CalibrationNode) -> dict[str, Any]:
    match camera_type.get_lowercase_text():
        case "ds":
            xi, alpha = intrinsics.get_scalars("xi", "alpha")
            return {"model": "double_sphere", "xi": xi, "alpha": alpha}
        case "eucm":
            alpha, beta = intrinsics.get_scalars("alpha", "beta")
            return {"model": "extended_unified", "alpha": alpha, "beta": beta}
        case "ucm":
            return {"model": "extended_unified", "alpha": intrinsics.get_scalar("alpha"), "beta": 1.0}
        case "kb4":
            return {"model": FISHEYE_MODEL, "k": intrinsics.get_scalars("k1", "k2", "k3", "k4")}
        case "pinhole-radtan8":
            coefficients = intrinsics.get_scalars("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
            return {"model": PINHOLE_MODEL, **convert_opencv_distortion(coefficients)}
        case "pinhole":
            return {"model": PINHOLE_MODEL}
    raise camera_type.make_option_error(("ds", "eucm", "ucm", "kb4", "pinhole", "pinhole-radtan8"))
