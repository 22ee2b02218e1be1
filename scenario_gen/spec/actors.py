"""The keys of actors and of edits."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from scenario_gen.core.classes import (
    ACTOR_KINDS,
    ASSET_NAMES_BY_CLASS,
    BODY_POSE_NAMES,
    OBJECT_CLASSES,
    PAIRED_ACTOR_KINDS,
    SCENERY_CLASSES,
    SINGLE_ACTOR_KINDS,
)
from scenario_gen.core.errors import format_suggestion
from scenario_gen.spec.fields import (
    LengthMeters,
    Point2D,
    Point3D,
    Size3D,
    SpeedKmh,
    reject_fields,
    require_exactly_one,
)
from scenario_gen.spec.validation import (
    ExistingPath,
    Integer,
    Name,
    PositiveFloat,
    SpecError,
    StrictModel,
    make_enum_metadata,
)

DoorAngle = Annotated[float, Field(ge=0, le=90)]
Axis = Annotated[
    str,
    Field(pattern="^[+-]?[xyzXYZ]$"),
    AfterValidator(lambda axis: f"+{axis.lower()}"[-2:]),
    WithJsonSchema({"enum": [sign + axis for sign in ("", "+", "-") for axis in "xyz"]}),
]


class DoorAngles(StrictModel):
    front_left: DoorAngle = 0
    front_right: DoorAngle = 0
    rear_left: DoorAngle = 0
    rear_right: DoorAngle = 0


class ActorSpec(StrictModel):
    class_name: Annotated[str, *make_enum_metadata(ACTOR_KINDS), Field(alias="class")]
    name: Name | None = None
    asset: Annotated[
        str,
        *make_enum_metadata(("default", "box", *(name for names in ASSET_NAMES_BY_CLASS.values() for name in names))),
    ] = "default"
    mesh: ExistingPath | None = None
    mesh_front: Axis = "+z"
    mesh_up: Axis = "+y"
    size_m: Size3D | None = None
    height_m: LengthMeters | None = None
    speed_kmh: SpeedKmh | None = None
    pose: Annotated[str, *make_enum_metadata(BODY_POSE_NAMES)] | None = None
    age_years: Annotated[float, Field(ge=1, le=110)] | None = None
    doors_deg: DoorAngles | None = None
    lights: bool | None = None

    @property
    def is_upright(self) -> bool:
        """Whether the body pose is a standing one."""
        return self.pose in (None, "stand", "walk", "run")

    @property
    def open_door_angles_deg(self) -> dict[str, float]:
        """The angle of each open door, by name."""
        return {name: angle for name, angle in self.doors_deg or () if angle}

    @model_validator(mode="after")
    def _validate_class_keys(self) -> Self:
        if self.size_m:
            reject_fields(self, {"height_m"}, "is already the third number of size_m.")
        if self.class_name in PAIRED_ACTOR_KINDS and (self.mesh or self.asset == "box"):
            raise SpecError(
                ("mesh" if self.mesh else "asset",),
                f"a {self.class_name} is two objects, so it cannot be one box or mesh.",
            )
        asset_names = (
            "default",
            "box",
            *ASSET_NAMES_BY_CLASS.get(self.class_name.replace("motorcyclist", "motorcycle"), ()),
        )
        if self.asset not in asset_names:
            raise SpecError(
                ("asset",),
                f"a {self.class_name} cannot be a '{self.asset}'. {format_suggestion(self.asset, asset_names)}",
            )
        if self.class_name != "person":
            reject_fields(self, {"pose", "age_years"}, "belongs to 'class: person'.")
        if self.class_name != "car" or self.asset == "box":
            reject_fields(self, {"doors_deg"}, "only a car has doors that open.")
        if self.mesh is None:
            reject_fields(self, {"mesh_front", "mesh_up"}, "belongs to a 'mesh'.")
            return self
        reject_fields(self, {"asset", "pose", "age_years", "doors_deg", "lights"}, "cannot be given with a 'mesh'.")
        if not (self.size_m or self.height_m):
            raise SpecError(("mesh",), "needs size_m or height_m, since a file's units cannot be trusted.")
        if self.mesh_front[1] == self.mesh_up[1]:
            raise SpecError(
                ("mesh",), f"mesh_front ({self.mesh_front}) and mesh_up ({self.mesh_up}) must be different axes."
            )
        return self

    @classmethod
    def from_class_name(cls, class_name: str, **fields: object) -> "ActorSpec":
        """Returns the spec of an actor of `class_name` with the YAML keys in `fields`."""
        return cls.model_validate({"class": class_name, **fields})


class PlacingEdit(StrictModel):
    """The keys of every edit that places an actor."""

    allow_overlap: bool | None = None


class AddEdit(ActorSpec, PlacingEdit):
    at: Point2D
    yaw_deg: float = 0
    relative_to: Name | None = None


class ActorSelection(StrictModel):
    class_name: Annotated[str, *make_enum_metadata((*OBJECT_CLASSES, *PAIRED_ACTOR_KINDS))] | None = Field(
        None, alias="class"
    )
    name: Name | None = None
    within_m: PositiveFloat | None = None
    nearest: Annotated[Integer, Field(ge=1)] | None = None
    near: Point2D | None = None

    @model_validator(mode="after")
    def _validate_criteria(self) -> Self:
        if self.near and not (self.within_m or self.nearest):
            raise SpecError(("near",), "needs within_m or nearest.")
        if not (self.class_name or self.name or self.within_m or self.nearest):
            raise ValueError("needs class, name, within_m or nearest to select actors.")
        return self


class MoveEdit(ActorSelection, PlacingEdit):
    to: Point2D | None = None
    by_m: Point2D | None = None
    yaw_deg: float | None = None
    speed_kmh: SpeedKmh | None = None

    @model_validator(mode="after")
    def _validate_motion(self) -> Self:
        if self.to:
            reject_fields(self, {"by_m"}, "cannot be given with 'to'.")
        if not self.model_fields_set & {"to", "by_m", "yaw_deg", "speed_kmh"}:
            raise ValueError("needs to, by_m, yaw_deg or speed_kmh.")
        return self


class ReplaceEdit(ActorSelection, PlacingEdit):
    replacement: ActorSpec = Field(alias="with")


class ClearEdit(StrictModel):
    min_m: Point3D
    max_m: Point3D

    @model_validator(mode="after")
    def _validate_extent(self) -> Self:
        if any(high - low < 0.01 for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise SpecError(
                ("max_m",), f"must be above min_m {list(self.min_m)} on every axis; got {list(self.max_m)}."
            )
        return self


class FillEdit(ClearEdit, PlacingEdit):
    class_name: Annotated[str, *make_enum_metadata((*SCENERY_CLASSES, *SINGLE_ACTOR_KINDS)), Field(alias="class")]
    name: Name | None = None

    @model_validator(mode="after")
    def _validate_name(self) -> Self:
        if self.class_name in SCENERY_CLASSES:
            reject_fields(self, {"name"}, f"'{self.class_name}' is scenery, which has no labels to name.")
            reject_fields(self, {"allow_overlap"}, f"'{self.class_name}' is scenery; set it on the actor's edit.")
        return self


class Edit(StrictModel):
    add: AddEdit | None = None
    remove: ActorSelection | None = None
    move: MoveEdit | None = None
    replace: ReplaceEdit | None = None
    fill: FillEdit | None = None
    clear: ClearEdit | None = None

    @model_validator(mode="after")
    def _validate_operation(self) -> Self:
        require_exactly_one(self, *Edit.model_fields)
        return self

    @property
    def operation(self) -> str:
        """The key of this edit, such as `add`."""
        return str(next(iter(self.model_fields_set)))

    @property
    def created_actor(self) -> ActorSpec | None:
        """The spec of the actor that this edit creates."""
        return self.add or (self.replace.replacement if self.replace else None)

    @property
    def allows_overlap(self) -> bool:
        """Whether the actors of this edit are exempt from the placement check."""
        placing_edit = self.add or self.move or self.replace or self.fill
        return bool(placing_edit and placing_edit.allow_overlap)

    @property
    def created_name(self) -> str | None:
        """The name that this edit gives to an actor."""
        created = self.created_actor or self.fill
        return created.name if created else None

    @property
    def selected_name(self) -> str | None:
        """The name by which this edit selects an actor."""
        selection = self.remove or self.move or self.replace
        return selection.name if selection else None
