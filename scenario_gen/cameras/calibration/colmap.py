"""COLMAP's cameras.txt and cameras.bin."""

import io
import math
import re
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenario_gen.cameras.calibration.camera import (
    FISHEYE_MODEL,
    PINHOLE_MODEL,
    CalibratedCamera,
    convert_opencv_distortion,
)
from scenario_gen.core.errors import InputError

CAMERA_FILENAMES = ("cameras.bin", "cameras.txt")  # COLMAP also prefers the binary file
# In the order of COLMAP's model ids: the lens model if there is one, and the counts of focal lengths and parameters.
_CAMERA_MODELS: dict[str, tuple[str | None, int, int]] = {
    "SIMPLE_PINHOLE": (PINHOLE_MODEL, 1, 3),
    "PINHOLE": (PINHOLE_MODEL, 2, 4),
    "SIMPLE_RADIAL": (PINHOLE_MODEL, 1, 4),
    "RADIAL": (PINHOLE_MODEL, 1, 5),
    "OPENCV": (PINHOLE_MODEL, 2, 8),
    "OPENCV_FISHEYE": (FISHEYE_MODEL, 2, 8),
    "FULL_OPENCV": (PINHOLE_MODEL, 2, 12),
    "FOV": (None, 2, 5),
    "SIMPLE_RADIAL_FISHEYE": (FISHEYE_MODEL, 1, 4),
    "RADIAL_FISHEYE": (FISHEYE_MODEL, 1, 5),
    "THIN_PRISM_FISHEYE": (None, 2, 12),
    "RAD_TAN_THIN_PRISM_FISHEYE": (None, 2, 16),
    "SIMPLE_DIVISION": (None, 1, 4),
    "DIVISION": (None, 2, 5),
    "SIMPLE_FISHEYE": (FISHEYE_MODEL, 1, 3),
    "FISHEYE": (FISHEYE_MODEL, 2, 4),
    "EUCM": ("extended_unified", 2, 6),
    "EQUIRECTANGULAR": (None, 0, 2),
}


def is_camera_line(tokens: Sequence[str]) -> bool:
    """Returns whether the `tokens` of a line start with a camera id, a model name and a width."""
    return bool(re.match(r"\d+ [A-Za-z_]+ \d", " ".join(tokens[:3])))


def parse_text_cameras(path: Path, text: str) -> list[CalibratedCamera]:
    """Returns the cameras in `text`, which was read from `path`. Each is named by its id."""
    cameras = []
    for line_number, line in enumerate(text.splitlines(), start=1):
        tokens = line.partition("#")[0].split()
        if not tokens:
            continue
        label = f"{path}:{line_number}"
        try:
            camera_id, model_name, *number_tokens = tokens
            width, height, *values = map(float, number_tokens)
        except ValueError:
            raise InputError(f"{label}: expected CAMERA_ID MODEL WIDTH HEIGHT PARAMS; got '{line[:80]}'.") from None
        cameras.append(_convert_camera(label, camera_id, model_name.upper(), (width, height), values))
    return cameras


def parse_binary_cameras(path: Path, content: bytes) -> list[CalibratedCamera]:
    """Returns the cameras in `content`, which was read from `path`. Each is named by its id."""
    stream = io.BytesIO(content)
    model_names = dict(enumerate(_CAMERA_MODELS))

    def read_values(layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    cameras = []
    try:
        (camera_count,) = read_values("<Q")
        for _ in range(camera_count):
            camera_id, model_id, width, height = read_values("<IiQQ")
            if model_id not in model_names:
                raise InputError(f"{path}: not a COLMAP cameras.bin with known models; got the model id {model_id}.")
            model_name = model_names[model_id]
            _, _, parameter_count = _CAMERA_MODELS[model_name]
            values = read_values(f"<{parameter_count}d")
            cameras.append(_convert_camera(str(path), str(camera_id), model_name, (width, height), values))
    except struct.error:
        raise InputError(f"{path}: not a complete COLMAP cameras.bin; it ends after {len(cameras)} cameras.") from None
    return cameras


def _convert_camera(
    label: str, name: str, model_name: str, size_px: Sequence[float], values: Sequence[float]
) -> CalibratedCamera:
    model, focal_count, parameter_count = _CAMERA_MODELS.get(model_name, (None, 0, 0))
    if model is None:
        supported_names = ", ".join(key for key, (lens_model, _, _) in _CAMERA_MODELS.items() if lens_model)
        error = InputError(f"{label}: the model of camera {name} must be one of {supported_names}; got {model_name}.")
        return CalibratedCamera(name, {}, error=error)
    if len(values) != parameter_count or not all(map(math.isfinite, values)):
        raise InputError(f"{label}: {model_name} needs {parameter_count} finite parameters; got {list(values)}.")
    cx, cy, *coefficients = values[focal_count:]
    parameters: dict[str, Any] = {
        "model": model,
        "size_px": size_px,
        "focal_px": (values[0], values[focal_count - 1]),
        "center_px": (cx - 0.5, cy - 0.5),  # COLMAP's first pixel center is at (0.5, 0.5)
    }
    padded_coefficients = coefficients + [0.0] * (4 - len(coefficients))
    if model == PINHOLE_MODEL:
        parameters |= convert_opencv_distortion(padded_coefficients)
    elif model == FISHEYE_MODEL:
        parameters["k"] = padded_coefficients
    else:
        parameters["alpha"], parameters["beta"] = coefficients
    return CalibratedCamera(name, parameters)
