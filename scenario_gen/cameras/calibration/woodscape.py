"""The camera files of WoodScape and SynWoodScape."""

import numpy as np

from scenario_gen.cameras.calibration.camera import CalibratedCamera
from scenario_gen.cameras.calibration.document import CalibrationNode

_SYNWOODSCAPE_TRANSLATION_KEY = "translation used in CARLA (CARLA reference)"


def parse_camera(root: CalibrationNode) -> CalibratedCamera:
    """Returns the camera of the file whose root node is `root`."""
    intrinsic = root["intrinsic"]
    model = intrinsic.find_child("model")
    if model and model.get_lowercase_text() != "radial_poly":
        raise model.make_option_error(["radial_poly"])
    size_px = intrinsic.get_scalars("width", "height")
    parameters = {
        "model": "woodscape",
        "size_px": size_px,
        "focal_px": (1, intrinsic.get_scalar("aspect_ratio")),
        "center_px": np.divide(size_px, 2) - 0.5 + intrinsic.get_scalars("cx_offset", "cy_offset"),
        "k": intrinsic.get_scalars("k1", "k2", "k3", "k4"),
    }
    return CalibratedCamera(root.get_camera_name(), parameters, _parse_pose(root.find_child("extrinsic")), "ego")


def _parse_pose(extrinsic: CalibrationNode | None) -> np.ndarray | None:
    if extrinsic is None:
        return None
    # SynWoodScape's position is in CARLA's left-handed vehicle frame, and the file does not locate the rear axle in it.
    if extrinsic.find_child(_SYNWOODSCAPE_TRANSLATION_KEY) and not extrinsic.find_child("translation"):
        return None
    return extrinsic.make_pose(extrinsic["translation"].get_numbers(3), extrinsic["quaternion"].get_numbers(4))
