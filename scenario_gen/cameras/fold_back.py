"""Detection of lenses whose model stops being invertible inside the image, which leaves pixels without a ray."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from scenario_gen.cameras.lens import Lens

# Beyond this off-axis angle, a fold is outside the image circle of a real fisheye, where its images are black too.
_MAX_IMAGE_CIRCLE_ANGLE_DEG = 110
_MIN_REPORTED_FRACTION = 0.001
_GRID_SIZE = 128


@lru_cache(maxsize=64)
def describe_fold_back(lens: Lens) -> str | None:
    """Returns a warning if `lens` folds back inside its image and its `max_angle_deg`, and otherwise None."""
    fold_angle_deg = np.degrees(lens.max_invertible_angle_rad)
    if fold_angle_deg >= min(lens.max_angle_deg, _MAX_IMAGE_CIRCLE_ANGLE_DEG):
        return None
    grid_lens = replace(lens, max_angle_deg=180).with_resolution(_GRID_SIZE, _GRID_SIZE)
    _, is_valid = grid_lens.unproject(np.indices(grid_lens.size_px).reshape(2, -1).T)
    black_fraction = 1 - is_valid.mean()
    if black_fraction < _MIN_REPORTED_FRACTION:
        return None
    return (
        f"the {lens.model} model folds back at {fold_angle_deg:.1f}° off-axis, so {black_fraction:.1%} of the image "
        "has no ray and is rendered black, without labels. If the real camera sees there, calibrate it again with "
        "targets in the corners, or with a model that has more coefficients. If the image circle ends there, "
        f"set the lens's max_angle_deg to {int(fold_angle_deg)}."
    )
