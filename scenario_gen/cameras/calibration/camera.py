"""One camera of a calibration file, before its lens is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from scenario_gen.core.errors import InputError

FISHEYE_MODEL = "kannala_brandt"
PINHOLE_MODEL = "pinhole"


@dataclass(frozen=True)
class CalibratedCamera:
    name: str
    lens_parameters: dict[str, Any]  # the arguments of `make_lens`; `size_px` is None if the file has no size
    pose: np.ndarray | None = None  # (4, 4) from the camera to `frame`
    frame: Literal["ego", "imu", "file"] = "file"  # "file" is a frame that only the cameras of this file share
    roi_px: Sequence[float] | None = None  # x, y, width and height of the region of the sensor that is read out
    binning: Sequence[float] = (1, 1)  # sensor pixels per image pixel, in x and y
    # Why the lens is unsupported. It is raised only if this camera is used, so the file's other cameras still load.
    error: InputError | None = None


def convert_opencv_distortion(coefficients: Sequence[float]) -> dict[str, Any]:
    """Returns the lens keys `k` and `p` for `coefficients` in OpenCV's order: k1, k2, p1, p2, then up to k3 to k6."""
    return {"k": [*coefficients[:2], *coefficients[4:]], "p": coefficients[2:4]}


def convert_affine_parameters(c: float, d: float, e: float) -> dict[str, Any]:
    """Returns the lens keys `focal_px` and `shear` for the image-plane matrix [[`c`, `d`], [`e`, 1]]."""
    return {"focal_px": (c, 1), "shear": (d / (c or 1), e)}
