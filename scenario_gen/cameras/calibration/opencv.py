"""A camera matrix and distortion coefficients, as OpenCV, Autoware and ROS's CameraInfo store them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scenario_gen.cameras.calibration.camera import (
    FISHEYE_MODEL,
    PINHOLE_MODEL,
    CalibratedCamera,
    convert_opencv_distortion,
)
from scenario_gen.cameras.calibration.document import CalibrationNode
from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.io.arrays import CORRUPT_ARRAY_ERRORS, load_arrays
from scenario_gen.spec.yaml_tree import MAX_BYTES

_MATRIX_KEYS = ("camera_matrix", "cameraMatrix", "CameraMat", "K", "mtx", "M")
_DISTORTION_KEYS = (
    "distortion_coefficients",
    "distortion_coeffs",
    "dist_coeffs",
    "distCoeffs",
    "dist_coeff",
    "DistCoeff",
    "camera_distortion",
    "distortion",
    "D",
    "dist",
)
_SIZE_KEYS = ("resolution", "image_size", "imageSize", "cameraResolution", "DIM")
_DIMENSION_KEYS = (("image_width", "image_height"), ("imageWidth", "imageHeight"), ("width", "height"))
# Stereo and multi-camera calibrations append an index or a side to each key, as in M1 and camera_matrix_2.
_SUFFIXED_MATRIX_KEY = re.compile(rf"(?:{'|'.join(_MATRIX_KEYS)})_?(\d+|left|right|l|r)", re.IGNORECASE)
_DISTORTION_MODELS = {
    **dict.fromkeys(("plumb_bob", "rational_polynomial", "radtan"), PINHOLE_MODEL),
    **dict.fromkeys(("equidistant", "fisheye", "kannala_brandt"), FISHEYE_MODEL),
}
_COEFFICIENT_COUNTS = (0, 4, 5, 8, 12, 14)
_BOOLEANS = {"0": False, "false": False, "1": True, "true": True}


def parse_npz(path: Path, content: bytes) -> CalibrationNode:
    """Returns the root node of the arrays in `content`, which `numpy.savez` wrote to `path`."""
    try:
        arrays = load_arrays(content, path, MAX_BYTES)
        if isinstance(arrays, np.ndarray):
            raise ValueError("it holds one unnamed array")
        return CalibrationNode(path, {name: np.asarray(arrays[name]).tolist() for name in arrays})
    except InputError:
        raise
    except CORRUPT_ARRAY_ERRORS as error:
        raise InputError(f"{path}: not a readable .npz file: {summarize_exception(error)}") from None


def parse_cameras(root: CalibrationNode, model: str | None) -> list[CalibratedCamera]:
    """Returns the cameras under `root`, or an empty list if it has no camera matrix.

    `model`, if it is the pinhole or the fisheye model, overrides the distortion model that the file names.
    """
    if root.find_child(*_MATRIX_KEYS):
        return [parse_camera(root, model, root.get_camera_name())]
    suffixes = [
        match[1].lower()
        for key in root.list_keys()
        # K1 is also the name of a scalar distortion coefficient.
        if (match := _SUFFIXED_MATRIX_KEY.fullmatch(str(key))) and root[key].list_keys()
    ]
    return [parse_camera(root, model, f"cam{suffix}" if suffix.isdecimal() else suffix, suffix) for suffix in suffixes]


def parse_camera(root: CalibrationNode, model: str | None, name: str, suffix: str = "") -> CalibratedCamera:
    """Returns the camera `name`, whose keys under `root` end with `suffix`. `model` is as in `parse_cameras`."""
    matrix = _find_entry(root, _MATRIX_KEYS, suffix) or root[_MATRIX_KEYS[0] + suffix]
    parameters = _parse_camera_matrix(matrix) | _parse_distortion(root, model, suffix)
    parameters["size_px"] = _parse_size(root, suffix)
    # In a CameraInfo, a binning of 0 means 1, and a region of all zeros means the full sensor.
    binning = [root.get_scalar(key, default=0) or 1 for key in ("binning_x", "binning_y")]
    roi = root.find_child("roi")
    roi_px = roi.get_scalars("x_offset", "y_offset", "width", "height") if roi and isinstance(roi.value, dict) else []
    if roi and not roi_px and ("binning_x" in root.list_keys() or root.find_child("distortion_model")):
        raise roi.make_error(f"must have x_offset, y_offset, width and height; got '{str(roi.value)[:80]}'.")
    return CalibratedCamera(name, parameters, roi_px=roi_px if any(roi_px) else None, binning=binning)


def _find_entry(root: CalibrationNode, keys: Sequence[str], suffix: str) -> CalibrationNode | None:
    return root.find_child(*(key + separator + suffix for key in keys for separator in ("", "_")))


def _parse_camera_matrix(node: CalibrationNode) -> dict[str, Any]:
    values = node.get_numbers(9)
    fx, skew, cx, lower_skew, fy, cy, *last_row = values
    if not any(values[:8]):
        raise node.make_error("is all zeros, which means that the camera is not calibrated.")
    if cx == cy == 0 and any(last_row[:2]):
        raise node.make_error(
            f"is transposed, as MATLAB stores it: its last row is {last_row}. Transpose it, and if it is from MATLAB, "
            "whose pixel coordinates start at 1, subtract 1 from cx and cy."
        )
    if not np.allclose([lower_skew, *last_row], [0, 0, 0, 1], atol=1e-6):
        raise node.make_error(f"must have the form [[fx, s, cx], [0, fy, cy], [0, 0, 1]]; got {values}.")
    return {"focal_px": (fx, fy), "center_px": (cx, cy), "shear": (skew / (fx or 1), 0)}


def _parse_distortion(root: CalibrationNode, model: str | None, suffix: str) -> dict[str, Any]:
    node = _find_entry(root, _DISTORTION_KEYS, suffix) or root[_DISTORTION_KEYS[0] + suffix]
    coefficients = node.get_numbers(*_COEFFICIENT_COUNTS)
    if model not in (FISHEYE_MODEL, PINHOLE_MODEL):
        model = _get_declared_model(root)
    xi = _find_entry(root, ["xi"], suffix)
    if model is None and xi is None and len(coefficients) == 4:
        raise root.make_error(
            f"does not say which model its four distortion coefficients belong to. Add 'model: {FISHEYE_MODEL}' if "
            f"they are from cv2.fisheye.calibrate, or 'model: {PINHOLE_MODEL}' if they are from cv2.calibrateCamera."
        )
    coefficients = coefficients or [0.0] * 4
    if (xi or model == FISHEYE_MODEL) and any(coefficients[4:]):
        raise node.make_error(f"needs 4 coefficients for the {'mei' if xi else model} model; got {coefficients}.")
    if xi:
        return {"model": "mei", "xi": xi.get_numbers(1)[0], **convert_opencv_distortion(coefficients[:4])}
    if model == FISHEYE_MODEL:
        return {"model": FISHEYE_MODEL, "k": coefficients[:4]}
    parameters = {"model": PINHOLE_MODEL, **convert_opencv_distortion(coefficients[:8])}
    if any(coefficients[8:]):
        parameters |= {"model": "thin_prism", "s": coefficients[8:12], "tilt_rad": coefficients[12:] or (0, 0)}
    return parameters


def _get_declared_model(root: CalibrationNode) -> str | None:
    """Returns the lens model that the file names, or None if it names none."""
    name = root.find_child("distortion_model", "DistModel")
    if name and name.get_text():
        if name.get_lowercase_text() not in _DISTORTION_MODELS:
            raise name.make_error(
                f"must be one of {', '.join(_DISTORTION_MODELS)}; got '{name.get_text()[:80]}'. If it is another name "
                f"for one of them, add 'model: {PINHOLE_MODEL}' or 'model: {FISHEYE_MODEL}'."
            )
        return _DISTORTION_MODELS[name.get_lowercase_text()]
    flag = root.find_child("fisheye_model")  # from OpenCV's calibration tutorial
    if flag is None:
        return None
    if flag.get_lowercase_text() not in _BOOLEANS:
        raise flag.make_option_error(_BOOLEANS)
    return FISHEYE_MODEL if _BOOLEANS[flag.get_lowercase_text()] else PINHOLE_MODEL


def _parse_size(root: CalibrationNode, suffix: str) -> list[float] | None:
    size = _find_entry(root, _SIZE_KEYS, suffix) or root.find_child(*_SIZE_KEYS)
    if size:
        return size.find_scalars("width", "height") or size.get_numbers(2)
    return next(filter(None, (root.find_scalars(*keys) for keys in _DIMENSION_KEYS)), None)
