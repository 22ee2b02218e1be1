"""The table of lens models, and `make_lens`, which builds a lens from the keys of a spec."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any

import numpy as np

from scenario_gen.cameras.distorted_models import Mei, Pinhole, ThinPrism
from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.radial_models import (
    DoubleSphere,
    Equidistant,
    ExtendedUnified,
    ForwardFTheta,
    FTheta,
    KannalaBrandt,
    Scaramuzza,
    WoodScape,
)
from scenario_gen.core.errors import InputError, format_suggestion


@dataclass(frozen=True, kw_only=True)
class Equirectangular(Lens):
    """Longitude increases to the right and latitude downward, about the vertical axis of the camera."""

    model = "equirectangular"

    def _project_to_plane(self, rays: np.ndarray) -> np.ndarray:
        x, y, z = rays.T
        return np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])

    def _unproject_from_plane(self, points: np.ndarray) -> np.ndarray:
        longitude, latitude = points.T
        is_on_sphere = (np.abs(longitude) <= np.pi + 1e-9) & (np.abs(latitude) <= np.pi / 2 + 1e-9)
        cos_latitude = np.where(is_on_sphere, np.cos(latitude), np.nan)
        return np.column_stack([cos_latitude * np.sin(longitude), np.sin(latitude), cos_latitude * np.cos(longitude)])


LENS_MODELS: dict[str, type[Lens]] = {
    lens_class.model: lens_class
    for lens_class in (
        Mei,
        KannalaBrandt,
        DoubleSphere,
        ExtendedUnified,
        Scaramuzza,
        WoodScape,
        FTheta,
        ForwardFTheta,
        Equidistant,
        Pinhole,
        ThinPrism,
        Equirectangular,
    )
}
# The names that calibration tools use.
_MODEL_ALIASES = {
    **dict.fromkeys(("fisheye", "opencv_fisheye", "kb4"), "kannala_brandt"),
    **dict.fromkeys(("radtan", "plumb_bob", "rational_polynomial"), "pinhole"),
    "ds": "double_sphere",
    "eucm": "extended_unified",
    "omni": "mei",
    "f_theta": "ftheta",
}
# The valid lengths of `k`.
_COEFFICIENT_COUNTS: dict[type[Lens], Sequence[int]] = {
    Mei: (0, 2),
    KannalaBrandt: (4,),
    WoodScape: (4,),
    Pinhole: (0, 2, 3, 6),
    ThinPrism: (0, 2, 3, 6),
    Scaramuzza: range(3, 13),
    FTheta: range(1, 9),
    ForwardFTheta: range(1, 9),
}
# Their coefficients are in pixels, so the focal length defaults to 1.
_PIXEL_UNIT_MODELS = (WoodScape, Scaramuzza, FTheta, ForwardFTheta)
_MIN_INVERTIBLE_ANGLE_RAD = 0.01


def normalize_model_name(name: str) -> str:
    """Returns the key in `LENS_MODELS` of the model or alias `name`, ignoring case."""
    name = name.strip().lower().replace("-", "_")
    model = _MODEL_ALIASES.get(name, name)
    if model not in LENS_MODELS:
        raise InputError(f"unknown lens model '{model}'. {format_suggestion(model, LENS_MODELS)}")
    return model


def make_lens(model: str, size_px: Sequence[int], fov_deg: float | None = None, **parameters: Any) -> Lens:
    """Returns a lens of `model` for images of `size_px` (width, height).

    `fov_deg` is the horizontal field of view, an alternative to `focal_px`. `parameters` are the other lens keys of
    docs/rigs.md, so `make_lens(**lens.to_dict())` equals `lens`.
    """
    lens_class = LENS_MODELS[normalize_model_name(model)]
    _validate_parameters(lens_class, fov_deg, parameters)
    width, height = size_px
    arguments: dict[str, Any] = {"focal_px": (1.0, 1.0), "center_px": ((width - 1) / 2, (height - 1) / 2)}
    arguments |= {name: tuple(map(float, value)) if np.ndim(value) else value for name, value in parameters.items()}
    lens = lens_class(size_px=(int(width), int(height)), **arguments)
    with np.errstate(all="ignore"):
        if not lens.max_invertible_angle_rad >= _MIN_INVERTIBLE_ANGLE_RAD:
            raise InputError(f"this {lens.model} lens folds back at its principal point; got {arguments}.")
    if fov_deg is None:
        return lens
    lens = _fit_focal_length(lens, fov_deg)
    if isinstance(lens, Pinhole | Equirectangular) or "max_angle_deg" in parameters:
        return lens
    return replace(lens, max_angle_deg=fov_deg / 2)


def _validate_parameters(lens_class: type[Lens], fov_deg: float | None, parameters: dict[str, Any]) -> None:
    model = lens_class.model
    if unknown_names := parameters.keys() - {field.name for field in fields(lens_class)}:
        raise InputError(f"the {model} model has no '{min(unknown_names)}'.")
    coefficient_count = len(parameters.get("k", ()))
    if coefficient_count not in _COEFFICIENT_COUNTS.get(lens_class, (0,)):
        valid_counts = " or ".join(str(count) for count in _COEFFICIENT_COUNTS[lens_class] if count)
        raise InputError(f"the {model} model needs 'k' with {valid_counts} numbers; got {coefficient_count}.")
    for field in fields(lens_class):
        if field.default is MISSING and not field.name.endswith("_px") and field.name not in parameters:
            raise InputError(f"the {model} model needs '{field.name}'.")
    if lens_class is Mei and parameters["xi"] < 0:
        raise InputError(f"the mei model's 'xi' cannot be negative; got {parameters['xi']:g}.")
    if fov_deg is not None and "focal_px" in parameters:
        raise InputError("give either 'fov_deg' or 'focal_px'; got both.")
    if fov_deg is None and "focal_px" not in parameters and lens_class not in _PIXEL_UNIT_MODELS:
        raise InputError("give either 'fov_deg' or 'focal_px'; got neither.")


def _fit_focal_length(lens: Lens, fov_deg: float) -> Lens:
    """Returns `lens` with the focal length at which `fov_deg` spans the width of the image."""
    half_fov_rad = np.radians(fov_deg / 2)
    if half_fov_rad > lens.max_invertible_angle_rad + 1e-7:
        max_fov_deg = 2 * np.degrees(lens.max_invertible_angle_rad)
        raise InputError(f"fov_deg is {fov_deg:g}, but this lens spans under {max_fov_deg:.0f}°.")
    edge_ray = np.array([[np.sin(half_fov_rad), 0, np.cos(half_fov_rad)]])
    focal_px = float(lens.size_px[0] / 2 / lens._project_to_plane(edge_ray)[0, 0])
    return replace(lens, focal_px=(focal_px, focal_px))
