"""A lens from a calibration file."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scenario_gen.cameras.calibration.camera import FISHEYE_MODEL, PINHOLE_MODEL, CalibratedCamera
from scenario_gen.cameras.calibration.formats import read_calibration
from scenario_gen.cameras.fold_back import describe_fold_back
from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.lens_models import make_lens, normalize_model_name
from scenario_gen.core.errors import InputError, format_suggestion

logger = logging.getLogger(__name__)

_MAX_SIZE_PX = 100_000
# Offsets of the principal point from the image center, as fractions of the image size.
_MAX_CENTER_OFFSET = 0.35
_MAX_DIAGONAL_CENTER_OFFSET = 0.12  # in the same direction on both axes, as when the size is of another resolution
_MAX_SWAPPED_CENTER_OFFSET = 0.08  # if swapping the width and the height would remove most of it
# A request for the model on the right also accepts the variant on the left.
_MODEL_FAMILIES = {"thin_prism": PINHOLE_MODEL, "ftheta_forward": "ftheta"}


def load_lens(
    path: str | Path, camera: str | None = None, model: str | None = None, size_px: Sequence[int] | None = None
) -> Lens:
    """Returns the lens in the calibration file at `path`, which has any of the formats in docs/rigs.md.

    `camera` selects one of the file's cameras by name. `model` names the lens model where an OpenCV or ROS file omits
    or mislabels it. `size_px` is the (width, height) of the calibrated images, for a file that omits it.
    Logs a warning if the lens folds back inside its image.
    """
    lens = read_lens(Path(path), camera, model, size_px)
    if warning := describe_fold_back(lens):
        logger.warning("%s: %s", path, warning)
    return lens


def read_lens(
    path: Path, camera_name: str | None = None, model: str | None = None, size_px: Sequence[int] | None = None
) -> Lens:
    """Returns the same lens as `load_lens` for `path`, `camera_name`, `model` and `size_px`, and logs nothing."""
    cameras = {camera.name: camera for camera in read_calibrated_cameras(path, model)}
    if camera_name is None:
        if len(cameras) > 1:
            raise InputError(f"{path}: holds several cameras. Set 'camera' to one of {', '.join(cameras)}.")
        (camera_name,) = cameras
    camera_name = str(camera_name)  # COLMAP's names are integers
    if camera_name not in cameras:
        raise InputError(f"{path}: has no camera '{camera_name}'. {format_suggestion(camera_name, cameras)}")
    return build_calibrated_lens(cameras[camera_name], path, size_px)


def read_calibrated_cameras(path: Path, model: str | None) -> list[CalibratedCamera]:
    """Returns the cameras of the calibration file at `path`. If `model` is given, one of them must have that model."""
    if model:
        model = normalize_model_name(model)
    # Calibration tools call Kannala and Brandt's model equidistant.
    if model == "equidistant":
        model = FISHEYE_MODEL
    cameras = read_calibration(path, model)
    if not cameras:
        raise InputError(f"{path}: holds no camera.")
    ((name, count),) = Counter(camera.name for camera in cameras).most_common(1)
    if count > 1:
        raise InputError(f"{path}: holds {count} cameras with the name '{name}'.")
    file_models = [camera.lens_parameters["model"] for camera in cameras if camera.error is None]
    if model and file_models and model not in (*file_models, *map(_MODEL_FAMILIES.get, file_models)):
        raise InputError(f"{path}: holds a {file_models[0]} lens, not {model}.")
    return cameras


def build_calibrated_lens(camera: CalibratedCamera, path: Path, size_px: Sequence[int] | None = None) -> Lens:
    """Validates and returns the lens of `camera`, which was read from `path`. `size_px` supplies a missing size."""
    if camera.error:
        raise camera.error
    try:
        parameters = dict(camera.lens_parameters)
        parameters["size_px"] = _resolve_size(parameters["size_px"], size_px)
        if min(parameters["focal_px"]) <= 0:
            raise InputError(f"the focal lengths must be positive; got {list(parameters['focal_px'])}.")
        _validate_principal_point(parameters["center_px"], parameters["size_px"])
        return _apply_readout(make_lens(**parameters), camera.roi_px, camera.binning)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _format_size(size_px: Sequence[float]) -> str:
    return " × ".join(f"{length:g}" for length in size_px) + " px"


def _are_integers_in_range(values: Sequence[float], minimum: int) -> bool:
    return all(minimum <= value <= _MAX_SIZE_PX and value % 1 == 0 for value in values)


def _resolve_size(file_size_px: Sequence[float] | None, requested_size_px: Sequence[int] | None) -> Sequence[float]:
    # Some tools write a size of 0 × 0 where they know none.
    size_px = file_size_px if file_size_px is not None and any(file_size_px) else requested_size_px
    if size_px is None:
        raise InputError("has no image size. Add 'size_px: [width, height]' with the size of the calibrated images.")
    if len(size_px) != 2 or not _are_integers_in_range(size_px, minimum=1):
        raise InputError(f"the image size must be two integers in [1, {_MAX_SIZE_PX}]; got {_format_size(size_px)}.")
    if requested_size_px is not None and tuple(requested_size_px) != tuple(size_px):
        raise InputError(
            f"has the image size {_format_size(size_px)}, but size_px is {_format_size(requested_size_px)}. "
            "size_px only supplies a missing size. To resize the image, set the rig's width_px."
        )
    return size_px


def _validate_principal_point(center_px: Sequence[float], size_px: Sequence[float]) -> None:
    offset = np.add(center_px, 0.5) / size_px - 0.5
    swapped_offset = np.add(center_px, 0.5) / size_px[::-1] - 0.5
    max_offset = np.abs(offset).max()
    if max_offset > max(_MAX_SWAPPED_CENTER_OFFSET, 3 * np.abs(swapped_offset).max()):
        cause = f"It is near the center of {_format_size(size_px[::-1])}, so the width and the height are swapped."
    elif max_offset > _MAX_CENTER_OFFSET or max(offset.min(), -offset.max()) > _MAX_DIAGONAL_CENTER_OFFSET:
        cause = "The intrinsics are probably for another resolution, or not in pixels."
    else:
        return
    raise InputError(
        f"the principal point ({center_px[0]:g}, {center_px[1]:g}) is implausible for an image of "
        f"{_format_size(size_px)}. {cause} If the image really is an off-center crop, write the lens's parameters "
        "in the spec instead of naming the file."
    )


def _apply_readout(lens: Lens, roi_px: Sequence[float] | None, binning: Sequence[float]) -> Lens:
    """Crops `lens` to `roi_px` and then divides it by `binning`, as ROS's image_geometry does."""
    region_px = roi_px or (0, 0, *lens.size_px)
    offset_px, crop_size_px = region_px[:2], region_px[2:]
    if not _are_integers_in_range(region_px, minimum=0) or (np.add(offset_px, crop_size_px) > lens.size_px).any():
        raise InputError(
            f"'roi' must be a region of the {_format_size(lens.size_px)} sensor; got {_format_size(crop_size_px)} "
            f"at ({offset_px[0]:g}, {offset_px[1]:g})."
        )
    if not _are_integers_in_range(binning, minimum=1) or np.less(crop_size_px, binning).any():
        raise InputError(
            f"the binning must be integers from 1 to the size of the 'roi', {_format_size(crop_size_px)}; "
            f"got {list(binning)}."
        )
    return replace(
        lens,
        size_px=tuple(np.floor_divide(crop_size_px, binning).astype(int).tolist()),
        focal_px=tuple(np.divide(lens.focal_px, binning).tolist()),
        center_px=tuple((np.subtract(lens.center_px, offset_px) / binning).tolist()),
    )
