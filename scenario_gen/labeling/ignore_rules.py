"""The rules that turn a label into an ignore region, from its geometry and from the final image."""

from dataclasses import dataclass, replace

import numpy as np

from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.labels import IgnoreReason, Label, Verdict
from scenario_gen.sensor.simulation import SensorOutput
from scenario_gen.spec.schema import LabelRules

# Each legibility factor is 1 at or above its threshold.
_FULL_BRIGHTNESS_LEVEL = 48  # 8-bit levels above black
_FULL_HEADROOM_LEVELS = 24  # 8-bit levels below white
_FULL_SIZE_IN_BLUR_SIGMAS = 6
_FULL_ATMOSPHERIC_TRANSMITTANCE = 0.4

_MIN_CONDITIONED_FRACTION = 0.3
_EXPOSURE_MARGIN_PX = 2


@dataclass(frozen=True)
class ConditioningCoverage:
    """The conditioning that a diffusion model received for one image."""

    first_hit_class: np.ndarray  # (H, W) uint8 class id at each pixel of the camera
    supported_classes: tuple[str, ...]  # the classes that the model can generate
    canvas_scale: float  # canvas pixels per image pixel


def get_geometric_ignore_reason(
    label: Label, rules: LabelRules, coverage: ConditioningCoverage | None
) -> IgnoreReason | None:
    """Returns the reason to ignore `label` that does not depend on the image's pixel values, or None.

    `coverage` is None unless a diffusion model generates the image.
    """
    size_px = max(label.bbox[2:])
    if coverage is not None:
        if not _is_in_conditioning(label, coverage):
            return "untold"
        # Upsampling a canvas adds no detail, so the size is measured at the lower of the two resolutions.
        size_px *= min(coverage.canvas_scale, 1)
    if size_px < rules.min_size_px:
        return "small"
    assert label.visible_fraction is not None and label.truncation is not None, "the label must come from a scene"
    if label.visible_fraction * (1 - label.truncation) < rules.min_visible_fraction:
        return "hidden"
    return label.ignore


def finalize_label(
    label: Label, sensor_output: SensorOutput, extinction_per_m: float, verdict: Verdict | None, min_legibility: float
) -> Label:
    """Returns `label` with its legibility, its `verdict` and its final ignore reason.

    An ignore reason that `label` already has, from `get_geometric_ignore_reason`, takes precedence.
    """
    image = sensor_output.image if sensor_output.noiseless_image is None else sensor_output.noiseless_image
    legibility = round(
        _compute_exposure_factor(label, image)
        * _compute_atmosphere_factor(label, extinction_per_m)
        * _compute_lens_factor(label, sensor_output.transmittance)
        * _compute_sharpness_factor(label, sensor_output.blur_px),
        3,
    )
    ignore_reason = label.ignore
    if ignore_reason is None and verdict == "missing":
        ignore_reason = "missing"
    if ignore_reason is None and legibility < min_legibility:
        ignore_reason = "faint"
    return replace(label, legibility=legibility, ignore=ignore_reason, verdict=verdict)


def _compute_exposure_factor(label: Label, image: np.ndarray) -> float:
    """Returns less than 1 if the 90th percentile in and around the box is dark, or the 10th is saturated.

    The margin around the box makes a dark object in front of a bright background legible.
    """
    window = tuple(
        slice(max(axis_slice.start - _EXPOSURE_MARGIN_PX, 0), axis_slice.stop + _EXPOSURE_MARGIN_PX)
        for axis_slice in label.bbox_slices
    )
    stride = 1 + int(max(label.bbox[2:])) // 64
    pixels = image[window][::stride, ::stride].reshape(-1, 3)
    dark_level = np.sort(pixels.min(axis=1))[len(pixels) // 10]
    bright_level = np.sort(pixels.max(axis=1))[-1 - len(pixels) // 10]
    return float(min(bright_level / _FULL_BRIGHTNESS_LEVEL, (255 - dark_level) / _FULL_HEADROOM_LEVELS, 1))


def _compute_atmosphere_factor(label: Label, extinction_per_m: float) -> float:
    assert label.range_m is not None, "the label must come from a scene"
    transmittance = float(np.exp(-extinction_per_m * label.range_m))
    return min(transmittance / _FULL_ATMOSPHERIC_TRANSMITTANCE, 1.0)


def _compute_lens_factor(label: Label, transmittance: np.ndarray | None) -> float:
    """Returns the mean of the lens's (H, W) `transmittance` over the mask of `label`."""
    if transmittance is None or transmittance[label.bbox_slices].min() == 1:
        return 1.0
    return float(transmittance[label.bbox_slices][label.crop_mask()].mean())


def _compute_sharpness_factor(label: Label, blur_px: float) -> float:
    return min(max(label.bbox[2:]) / (_FULL_SIZE_IN_BLUR_SIGMAS * blur_px + 1e-9), 1) ** 2


def _is_in_conditioning(label: Label, coverage: ConditioningCoverage) -> bool:
    """Returns whether the model supports the label's class, and enough of its mask is conditioned on that class."""
    if label.class_name not in coverage.supported_classes:
        return False
    class_ids = coverage.first_hit_class[label.bbox_slices][label.crop_mask()]
    return bool((class_ids == CLASS_ID[label.class_name]).mean() >= _MIN_CONDITIONED_FRACTION)
