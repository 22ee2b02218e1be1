"""The keys of a spec's `rig` section. docs/rigs.md describes them."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from scenario_gen.spec.fields import Point3D, Size3D, reject_fields, require_exactly_one
from scenario_gen.spec.validation import ExistingPath, Fraction, Integer, Name, PositiveFloat, StrictModel

MAX_IMAGE_SIZE_PX = 8192
MAX_RIG_PIXELS = 200_000_000

ImageDimension = Annotated[Integer, Field(ge=8, le=MAX_IMAGE_SIZE_PX)]
ShearFactor = Annotated[float, Field(ge=-0.5, le=0.5)]
TiltAngle = Annotated[float, Field(ge=-1, le=1)]
MatrixRow = tuple[float, float, float, float]
Matrix4x4 = tuple[MatrixRow, MatrixRow, MatrixRow, MatrixRow]


class LensSpec(StrictModel):
    model: Name | None = None
    file: ExistingPath | None = None
    camera: Name | None = None
    size_px: tuple[ImageDimension, ImageDimension] | None = None
    fov_deg: Annotated[float, Field(ge=1, le=360)] | None = None
    focal_px: tuple[PositiveFloat, PositiveFloat] | None = None
    center_px: tuple[float, float] | None = None
    max_angle_deg: Annotated[float, Field(ge=1, le=180)] | None = None
    shear: tuple[ShearFactor, ShearFactor] | None = None
    xi: float | None = None
    alpha: Fraction | None = None
    beta: PositiveFloat | None = None
    k: tuple[float, ...] | None = None
    p: tuple[float, float] | None = None
    s: tuple[float, float, float, float] | None = None
    tilt_rad: tuple[TiltAngle, TiltAngle] | None = None

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.file:
            parameter_names = set(LensSpec.model_fields) - {"file", "camera", "model", "size_px", "max_angle_deg"}
            reject_fields(self, parameter_names, "comes from the lens file, so it cannot be given too.")
        else:
            reject_fields(self, {"camera"}, "selects a camera from a lens 'file', and none is given.")
            if self.model is None or self.size_px is None:
                raise ValueError("needs 'file', or 'model' and 'size_px'.")
        return self


class PlacementSpec(StrictModel):
    position_m: Point3D | None = None
    yaw_deg: float = 0
    pitch_deg: float = 0
    roll_deg: float = 0
    camera_to_ego: Matrix4x4 | None = None

    @model_validator(mode="after")
    def _validate_pose_keys(self) -> Self:
        require_exactly_one(self, "position_m", "camera_to_ego")
        if self.camera_to_ego:
            reject_fields(self, {"yaw_deg", "pitch_deg", "roll_deg"}, "is already in camera_to_ego.")
        return self


class CameraSpec(PlacementSpec):
    name: Name
    lens: LensSpec
    ego_mask: ExistingPath | None = None


class MountingSpec(PlacementSpec):
    """The pose of one camera of a calibration file, or of its IMU."""

    of: Name | None = None
    imu_to_ego: Matrix4x4 | None = None

    @model_validator(mode="after")
    def _validate_pose_keys(self) -> Self:
        require_exactly_one(self, "position_m", "camera_to_ego", "imu_to_ego")
        if not self.position_m:
            reject_fields(self, {"yaw_deg", "pitch_deg", "roll_deg"}, "is already in the matrix.")
        if self.imu_to_ego:
            reject_fields(self, {"of"}, "cannot be given with imu_to_ego.")
        return self


class RigSpec(StrictModel):
    preset: Name | None = None
    calibration: ExistingPath | None = None
    model: Name | None = None
    size_px: tuple[ImageDimension, ImageDimension] | None = None
    mounting: MountingSpec | None = None
    ego_masks: dict[Name, ExistingPath] = {}
    cameras: Annotated[tuple[CameraSpec, ...], Field(min_length=1, max_length=32)] | None = None
    width_px: ImageDimension | None = None
    ego_body: bool = True
    ego_size_m: Size3D | None = None
    follows_ego: bool | None = None

    @property
    def ego_mask_paths(self) -> dict[str, Path]:
        """The ego mask file of each camera that has one, by camera name."""
        return {camera.name: camera.ego_mask for camera in self.cameras or () if camera.ego_mask} | self.ego_masks

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        require_exactly_one(self, "preset", "calibration", "cameras")
        if self.calibration is None:
            reject_fields(self, {"model", "size_px", "mounting"}, "belongs to 'calibration'.")
        return self
