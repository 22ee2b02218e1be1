"""camodocal's camera files, which VINS and KITTI-360's fisheyes also use."""

from typing import Any

from scenario_gen.cameras.calibration.camera import (
    FISHEYE_MODEL,
    PINHOLE_MODEL,
    CalibratedCamera,
    convert_affine_parameters,
    convert_opencv_distortion,
)
from scenario_gen.cameras.calibration.document import CalibrationNode

_DISTORTION_KEYS = ("k1", "k2", "p1", "p2")
_RATIONAL_KEYS = (*_DISTORTION_KEYS, "k3", "k4", "k5", "k6")


def parse_camera(root: CalibrationNode) -> CalibratedCamera:
    """Returns the camera of the file whose root node is `root`."""
    parameters = _parse_lens(root) | {"size_px": root.find_scalars("image_width", "image_height")}
    return CalibratedCamera(root.get_camera_name(), parameters)


def _parse_lens(root: CalibrationNode) -> dict[str, Any]:
    model_type = root["model_type"].get_lowercase_text()
    if model_type == "mei":
        projection = root["projection_parameters"]
        return {
            "model": "mei",
            "focal_px": projection.get_scalars("gamma1", "gamma2"),
            "center_px": projection.get_scalars("u0", "v0"),
            "xi": root["mirror_parameters"].get_scalar("xi"),
            **convert_opencv_distortion(root["distortion_parameters"].get_scalars(*_DISTORTION_KEYS)),
        }
    if model_type == "kannala_brandt":
        projection = root["projection_parameters"]
        return {
            "model": FISHEYE_MODEL,
            "focal_px": projection.get_scalars("mu", "mv"),
            "center_px": projection.get_scalars("u0", "v0"),
            "k": projection.get_scalars("k2", "k3", "k4", "k5"),
        }
    if model_type in ("pinhole", "pinhole_full"):
        projection = root["projection_parameters"]
        distortion_keys = _RATIONAL_KEYS if model_type == "pinhole_full" else _DISTORTION_KEYS
        return {
            "model": PINHOLE_MODEL,
            "focal_px": projection.get_scalars("fx", "fy"),
            "center_px": projection.get_scalars("cx", "cy"),
            **convert_opencv_distortion(root["distortion_parameters"].get_scalars(*distortion_keys)),
        }
    if model_type == "scaramuzza":
        affine = root["affine_parameters"]
        return {
            "model": "scaramuzza",
            "k": root["poly_parameters"].get_scalars("p0", "p1", "p2", "p3", "p4"),
            "center_px": affine.get_scalars("cx", "cy"),
            **convert_affine_parameters(*affine.get_scalars("ac", "ad", "ae")),
        }
    raise root["model_type"].make_option_error(("MEI", "KANNALA_BRANDT", "PINHOLE", "PINHOLE_FULL", "SCARAMUZZA"))
