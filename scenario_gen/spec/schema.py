"""The keys of one sample's spec, after every distribution has been sampled. docs/scenarios.md describes them."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from scenario_gen.core.errors import format_suggestion
from scenario_gen.spec.actors import Edit
from scenario_gen.spec.fields import CoordinateMeters, Size3D, SpeedKmh, reject_fields
from scenario_gen.spec.renderer_schema import AnyRendererSpec, RaytraceSpec
from scenario_gen.spec.rig_schema import RigSpec
from scenario_gen.spec.validation import (
    Fraction,
    Integer,
    Name,
    PathOrUrl,
    SpecError,
    StrictModel,
    make_enum_metadata,
)

MAX_SAMPLES = 10_000_000
RENDER_PASS_OUTPUTS = ("range", "semantic", "instance")
IMMERSIVE_OUTPUTS = ("panorama", "mpi-jpeg")
LAYOUTS = ("residential", "urban", "intersection", "parking_lot", "garage", "empty")
TIMES_OF_DAY = ("day", "dusk", "night")
WEATHER_TYPES = ("clear", "overcast", "rain", "fog", "snow")


def _validate_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"takes the lower bound first; got {list(bounds)}.")
    return bounds


SplitName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
_SOURCE_KEYS = {
    "procedural": {"layout", "traffic", "junction_m"},
    "occupancy": {"format", "path"},
    "dataset": {"path", "split"},
}


class SceneSpec(StrictModel):
    source: Annotated[str, *make_enum_metadata(tuple(_SOURCE_KEYS))] = "procedural"
    layout: Annotated[str, *make_enum_metadata(LAYOUTS)] = "residential"
    traffic: Annotated[float, Field(ge=0, le=3)] = 1
    junction_m: Annotated[float, Field(ge=-60, le=60)] | None = None
    format: Annotated[str, *make_enum_metadata(("occ3d", "surroundocc"))] | None = None
    path: PathOrUrl | None = None
    split: SplitName | None = None

    @model_validator(mode="after")
    def _validate_source_keys(self) -> Self:
        for source, keys in _SOURCE_KEYS.items():
            reject_fields(self, keys - _SOURCE_KEYS[self.source], f"belongs to 'source: {source}'.")
        if self.layout != "intersection":
            reject_fields(self, {"junction_m"}, "belongs to 'layout: intersection'.")
        if self.source == "occupancy" and (self.format is None or self.path is None):
            raise ValueError("'source: occupancy' needs 'path' and 'format' (occ3d or surroundocc).")
        if self.source == "occupancy" and isinstance(self.path, str):
            raise SpecError(("path",), "an occupancy grid must be a local path. Only a dataset can be at a URL.")
        if self.source == "dataset" and self.path is None:
            raise ValueError("'source: dataset' needs 'path'.")
        return self


class EgoSpec(StrictModel):
    size_m: Size3D | None = None
    speed_kmh: SpeedKmh = 0
    turn_radius_m: CoordinateMeters | None = None
    lights: bool = True

    @model_validator(mode="after")
    def _validate_turn_radius(self) -> Self:
        if self.turn_radius_m is not None and abs(self.turn_radius_m) < 1:
            raise SpecError(
                ("turn_radius_m",),
                f"must be at least 1, or at most -1 to turn right; got {self.turn_radius_m:g}. Omit it to go straight.",
            )
        return self


class Conditions(StrictModel):
    time: Annotated[str, *make_enum_metadata(TIMES_OF_DAY)] = "day"
    weather: Annotated[str, *make_enum_metadata(WEATHER_TYPES)] = "clear"
    sun_azimuth_deg: float | None = None
    sun_elevation_deg: Annotated[float, Field(ge=0, le=90)] | None = None
    cloud_cover: Fraction | None = None
    visibility_m: Annotated[float, Field(ge=5)] | None = None
    prompt: Annotated[str, Field(max_length=1000)] | None = None


class SensorSpec(StrictModel):
    """The defaults leave an image unchanged."""

    exposure_ev: Annotated[float, Field(ge=-8, le=8)] = 0
    white_balance_k: Annotated[float, Field(ge=2000, le=15000)] = 6500
    tint: Annotated[float, Field(ge=-1, le=1)] = 0
    saturation: Annotated[float, Field(ge=0, le=3)] = 1
    contrast: Annotated[float, Field(ge=0.25, le=3)] = 1
    noise: Fraction = 0
    blur_px: Annotated[float, Field(ge=0, le=20)] = 0
    sharpening: Fraction = 0
    vignetting: Fraction = 0
    fringe_px: Annotated[float, Field(ge=0, le=10)] = 0
    glare: Fraction = 0
    mud: Fraction = 0
    droplets: Fraction = 0
    jpeg_quality: Annotated[Integer, Field(ge=1, le=100)] = 92

    @property
    def soiling(self) -> str:
        """The enabled lens artifacts, as one label by which results can be sliced."""
        return "+".join(name for name in ("mud", "droplets", "glare") if getattr(self, name)) or "clean"


class Requirement(StrictModel):
    actor: Name
    camera: Name | None = None
    visible_fraction: Annotated[tuple[Fraction, Fraction], AfterValidator(_validate_bounds)] | None = None
    truncation: Annotated[tuple[Fraction, Fraction], AfterValidator(_validate_bounds)] | None = None
    range_m: Annotated[tuple[float, float], AfterValidator(_validate_bounds)] | None = None
    off_axis_deg: Annotated[tuple[float, float], AfterValidator(_validate_bounds)] | None = None

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """The lower and upper bound of each constrained label attribute, by name."""
        return self.model_dump(exclude={"actor", "camera"}, exclude_none=True)

    @model_validator(mode="after")
    def _require_bounds(self) -> Self:
        if not self.bounds:
            raise ValueError("needs visible_fraction, truncation, range_m or off_axis_deg.")
        return self


class LabelRules(StrictModel):
    """An object below any of these thresholds is an ignore region."""

    min_size_px: Annotated[float, Field(ge=0)] = 8
    min_visible_fraction: Fraction = 0.1
    min_legibility: Fraction = 0.2


class Spec(StrictModel):
    name: Name = "scenario"
    seed: Annotated[Integer, Field(ge=0)] = 0
    samples: Annotated[Integer, Field(ge=1, le=MAX_SAMPLES)] = 10
    splits: dict[SplitName, Fraction] = {"train": 0.8, "val": 0.2}
    scene: SceneSpec
    rig: RigSpec
    ego: EgoSpec = EgoSpec()
    edits: Annotated[tuple[Edit, ...], Field(max_length=1000)] = ()
    conditions: Conditions = Conditions()
    sensor: SensorSpec = SensorSpec()
    time_s: Annotated[float, Field(ge=-60, le=60)] = 0
    require: Annotated[tuple[Requirement, ...], Field(max_length=100)] = ()
    renderer: AnyRendererSpec = RaytraceSpec()
    labels: LabelRules = LabelRules()
    outputs: tuple[Annotated[str, *make_enum_metadata((*RENDER_PASS_OUTPUTS, "scene", *IMMERSIVE_OUTPUTS))], ...] = ()

    @model_validator(mode="after")
    def _validate_splits(self) -> Self:
        if abs(sum(self.splits.values()) - 1) > 1e-6:
            raise SpecError(("splits",), f"must add up to 1, not {sum(self.splits.values()):g}.")
        if self.scene.source == "dataset":
            reject_fields(self, {"splits"}, "cannot be set: a sample keeps the split of its source scene.")
        return self

    @model_validator(mode="after")
    def _validate_actor_names(self) -> Self:
        names: list[str] = []

        def check_reference(name: str | None, *key_path: str | int) -> None:
            # A stored scene has actor names that are unknown until it is loaded.
            if name is not None and name not in names and self.scene.source != "dataset":
                raise SpecError(key_path, f"no earlier edit names an actor '{name}'. {format_suggestion(name, names)}")

        for index, edit in enumerate(self.edits):
            check_reference(edit.selected_name, "edits", index, edit.operation, "name")
            check_reference(edit.add.relative_to if edit.add else None, "edits", index, "add", "relative_to")
            if edit.selected_name and edit.selected_name in names and (edit.remove or edit.created_name):
                names.remove(edit.selected_name)
            if edit.created_name in names:
                raise SpecError(("edits", index, edit.operation), f"the name '{edit.created_name}' is already taken.")
            if edit.created_name:
                names.append(edit.created_name)
        for index, requirement in enumerate(self.require):
            check_reference(requirement.actor, "require", index, "actor")
        return self


# The keys that apply to an entire run, and so cannot be distributions.
RUN_LEVEL_KEYS = ("name", "seed", "samples", "splits", "renderer", "labels", "outputs")
# The keys whose values are files or directories.
PATH_KEYS = ("path", "calibration", "file", "mesh", "ego_mask", "ego_masks")
# The keys whose values are a renderer's checkpoints.
MODEL_KEYS = ("checkpoint", "segmentation", "depth", "checker")
