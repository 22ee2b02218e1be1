"""Builds the cameras of a spec's `rig` and `ego` sections."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from scenario_gen.cameras.calibration.lenses import read_lens
from scenario_gen.cameras.calibration.rigs import IMU_FRAME, Anchor, load_cameras
from scenario_gen.cameras.ego_masks import read_ego_mask
from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.rig import Camera, EgoBody, Rig
from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.core.labels import Mask
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.core.transforms import is_rigid, make_camera_pose, orthonormalize_pose
from scenario_gen.io.paths import make_slug
from scenario_gen.spec.rig_schema import (
    MAX_IMAGE_SIZE_PX,
    MAX_RIG_PIXELS,
    CameraSpec,
    LensSpec,
    MountingSpec,
    PlacementSpec,
    RigSpec,
)
from scenario_gen.spec.schema import Spec
from scenario_gen.spec.validation import SpecError, validate_tree
from scenario_gen.spec.yaml_tree import KeyPath, read_yaml

DEFAULT_EGO_SIZE_M = (4.6, 1.85, 1.5)


def build_rig(spec: Spec) -> Rig:
    """Returns the rig of `spec`. Raises SpecError with the key path of an invalid value."""
    rig_spec = spec.rig
    source_spec = _load_preset(rig_spec.preset.lower()) if rig_spec.preset else rig_spec
    calibrated_size_m = rig_spec.ego_size_m or source_spec.ego_size_m or DEFAULT_EGO_SIZE_M
    ego = EgoBody(spec.ego.size_m or calibrated_size_m)
    follows_ego = source_spec.follows_ego if rig_spec.follows_ego is None else rig_spec.follows_ego
    cameras: list[Camera] = []
    for index, source_camera in enumerate(_build_cameras(source_spec)):
        key_path = ("rig", "cameras", index) if rig_spec.cameras else ("rig",)
        pose = source_camera.ego_from_camera.copy()
        if follows_ego:
            pose[:3, 3] *= np.divide(ego.size_m, calibrated_size_m)
        lens = source_camera.lens.with_resolution(rig_spec.width_px) if rig_spec.width_px else source_camera.lens
        camera = Camera(source_camera.name, lens, pose)
        _validate_camera(camera, ego if rig_spec.ego_body else None, key_path)
        if any(make_slug(camera.name).lower() == make_slug(other.name).lower() for other in cameras):
            raise SpecError(key_path, f"another camera has the name '{camera.name}', or the same name in a file name.")
        cameras.append(replace(camera, ego_mask=_load_ego_mask(rig_spec, camera, key_path)))
    pixel_count = sum(math.prod(camera.lens.size_px) for camera in cameras)
    if pixel_count > MAX_RIG_PIXELS:
        raise SpecError(("rig",), f"the total pixel count {pixel_count:,} exceeds the limit of {MAX_RIG_PIXELS:,}.")
    _validate_camera_references(spec, [camera.name for camera in cameras])
    return Rig(tuple(cameras), ego, rig_spec.ego_body)


def _validate_camera(camera: Camera, visible_ego: EgoBody | None, key_path: KeyPath) -> None:
    size_px = list(camera.lens.size_px)
    if max(size_px) > MAX_IMAGE_SIZE_PX:
        raise SpecError(
            key_path, f"the size {size_px} of camera '{camera.name}' exceeds the limit of {MAX_IMAGE_SIZE_PX} px."
        )
    _, (is_axis_visible,) = camera.lens.project([[0, 0, 1]])
    if not is_axis_visible:
        raise SpecError(
            key_path,
            f"the principal point {np.round(camera.lens.center_px, 1).tolist()} of camera '{camera.name}' is outside "
            f"its image of {size_px} px.",
        )
    position_m = camera.ego_from_camera[:3, 3]
    if position_m[2] <= 0:
        raise SpecError(key_path, f"camera '{camera.name}' must be above the ground at z = 0; got {position_m[2]:g}.")
    if visible_ego and visible_ego.contains_point(position_m):
        raise SpecError(
            key_path,
            f"camera '{camera.name}' at {position_m.round(2).tolist()} is inside the ego body of "
            f"{list(visible_ego.size_m)} m. Move it, change ego.size_m, or set rig.ego_body to false.",
        )


def _validate_camera_references(spec: Spec, camera_names: list[str]) -> None:
    references: dict[KeyPath, str | None] = {("rig", "ego_masks", name): name for name in spec.rig.ego_masks}
    references |= {("require", index, "camera"): requirement.camera for index, requirement in enumerate(spec.require)}
    for key_path, name in references.items():
        if name is not None and name not in camera_names:
            raise SpecError(key_path, f"the rig has no camera '{name}'. {format_suggestion(name, camera_names)}")


def _load_ego_mask(rig_spec: RigSpec, camera: Camera, camera_key_path: KeyPath) -> Mask | None:
    path = rig_spec.ego_mask_paths.get(camera.name)
    if path is None:
        return None
    try:
        return read_ego_mask(path, camera.lens)
    except InputError as error:
        key_path = ("rig", "ego_masks", camera.name) if camera.name in rig_spec.ego_masks else camera_key_path
        raise SpecError(key_path, str(error)) from None


@lru_cache
def _load_preset(name: str) -> RigSpec:
    preset_paths = get_bundled_paths("rig")
    if name not in preset_paths:
        raise SpecError(("rig", "preset"), f"unknown preset '{name}'. {format_suggestion(name, preset_paths)}")
    return validate_tree(RigSpec, read_yaml(preset_paths[name]), preset_paths[name])


def _build_cameras(rig_spec: RigSpec) -> tuple[Camera, ...]:
    if rig_spec.calibration is None:
        camera_specs = enumerate(rig_spec.cameras or ())
        return tuple(_build_camera(camera_spec, ("rig", "cameras", index)) for index, camera_spec in camera_specs)
    anchor = _build_anchor(rig_spec.mounting) if rig_spec.mounting else None
    try:
        return load_cameras(rig_spec.calibration, rig_spec.model, anchor, rig_spec.size_px)
    except InputError as error:
        raise SpecError(("rig", "calibration"), str(error)) from None


def _build_anchor(mounting: MountingSpec) -> Anchor:
    key_path = ("rig", "mounting")
    if mounting.imu_to_ego:
        return Anchor(IMU_FRAME, _build_rigid_transform(mounting.imu_to_ego, (*key_path, "imu_to_ego")))
    if mounting.of == IMU_FRAME:
        raise SpecError((*key_path, "of"), "an IMU does not have the axes of a camera, so give its pose as imu_to_ego.")
    return Anchor(mounting.of, _build_camera_pose(mounting, key_path))


def _build_rigid_transform(rows: ArrayLike, key_path: KeyPath) -> np.ndarray:
    matrix = np.array(rows)
    if not is_rigid(matrix):
        raise SpecError(key_path, f"must be a rigid 4 × 4 transform with last row [0, 0, 0, 1]; got {matrix.tolist()}.")
    return orthonormalize_pose(matrix)


def _build_camera_pose(placement: PlacementSpec, key_path: KeyPath) -> np.ndarray:
    if placement.position_m:
        return make_camera_pose(placement.position_m, placement.yaw_deg, placement.pitch_deg, placement.roll_deg)
    return _build_rigid_transform(np.array(placement.camera_to_ego), (*key_path, "camera_to_ego"))


def _build_camera(camera_spec: CameraSpec, key_path: KeyPath) -> Camera:
    pose = _build_camera_pose(camera_spec, key_path)
    try:
        return Camera(camera_spec.name, _build_lens(camera_spec.lens), pose)
    except InputError as error:
        raise SpecError((*key_path, "lens"), str(error)) from None


def _build_lens(lens_spec: LensSpec) -> Lens:
    if lens_spec.file is None:
        return make_lens(**lens_spec.model_dump(exclude_none=True))
    lens = read_lens(lens_spec.file, lens_spec.camera, lens_spec.model, lens_spec.size_px)
    return replace(lens, max_angle_deg=lens_spec.max_angle_deg or lens.max_angle_deg)
