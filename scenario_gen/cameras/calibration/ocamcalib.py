"""OCamCalib's calib_results.txt."""

import re
from pathlib import Path

import numpy as np

from scenario_gen.cameras.calibration.camera import CalibratedCamera
from scenario_gen.core.errors import InputError


def is_numeric_line(tokens: list[str]) -> bool:
    """Returns whether all `tokens` of a line are numbers."""
    return all(re.fullmatch(r"[-+]?\.?\d[-+.\deE]*", token) for token in tokens)


def parse_camera(path: Path, lines: list[list[str]]) -> CalibratedCamera:
    """Returns the camera of the file at `path`, whose `lines` of tokens exclude comments.

    OCamCalib's x is the row and its y the column. Its inverse polynomial is only a fit, so it is not used.
    """
    error = InputError(
        f"{path}: not a complete OCamCalib file, whose five lines of numbers are the direct and the inverse "
        "polynomial, the center, the affine parameters and the image size."
    )
    try:
        rows = [[float(token) for token in line] for line in lines[:5]]
        (coefficient_count, *coefficients), _, (row, column), (c, d, e), (height, width) = rows
    except ValueError:
        raise error from None
    if coefficient_count != len(coefficients) or not np.isfinite(np.concatenate(rows)).all():
        raise error
    parameters = {
        "model": "scaramuzza",
        "size_px": (width, height),
        "focal_px": (1, c),
        "center_px": (column, row),
        "shear": (e, d / (c or 1)),
        "k": coefficients,
    }
    return CalibratedCamera(path.stem, parameters)
