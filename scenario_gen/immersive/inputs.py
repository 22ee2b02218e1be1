"""Loads frames from a dataset, a single image, or the images of a rig."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.cameras.lens import has_same_aspect_ratio
from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.rig import Camera, Rig
from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.core.transforms import make_camera_pose
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.immersive.frames import CameraImage, MultiViewFrame
from scenario_gen.io.files import read_text
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256
from scenario_gen.io.images import list_image_paths, read_image, sort_paths_naturally
from scenario_gen.io.paths import make_slug
from scenario_gen.spec.schema import RigSpec, SceneSpec, Spec
from scenario_gen.spec.validation import SpecError, validate_tree
from scenario_gen.spec.yaml_tree import read_yaml

logger = logging.getLogger(__name__)

DEFAULT_FOV_DEG = 70.0
_MIN_IMAGE_SIZE_PX = 16
_SINGLE_CAMERA_POSITION_M = (0, 0, 1.5)


@dataclass(frozen=True)
class FrameSource:
    """Frames that are loaded on demand."""

    loaders: dict[str, Callable[[], MultiViewFrame]]  # by the stem of the frame's output file
    fingerprint: str  # identifies the input, for resuming
    image_paths: Sequence[Path] = ()  # the input files, unless they are in a dataset

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> "FrameSource":
        """Returns one frame per sample of `dataset`."""

        def load_frame(sample_id: str) -> MultiViewFrame:
            return MultiViewFrame.from_dataset(dataset, dataset.read_record(sample_id))

        return cls({name: partial(load_frame, name) for name in dataset.list_sample_ids()}, dataset.manifest["id"])

    @classmethod
    def from_images(
        cls, inputs: Sequence[Path], rig: str | Path | None, fov_deg: float | None, yaw_deg: float, pitch_deg: float
    ) -> "FrameSource":
        """Returns the frames of `rig` in `inputs`, or without a `rig` that of a single image.

        `fov_deg`, `yaw_deg` and `pitch_deg` describe the single image's camera.
        """
        loaders: dict[str, Callable[[], MultiViewFrame]] = {}
        image_paths = []
        if rig is None:
            (path,) = inputs
            if fov_deg is None:
                logger.warning("fov_deg is not set, so the image is assumed to span %g° horizontally.", DEFAULT_FOV_DEG)
            image_fov_deg = DEFAULT_FOV_DEG if fov_deg is None else fov_deg
            loaders[path.stem] = partial(load_single_image_frame, path, image_fov_deg, yaw_deg, pitch_deg)
            image_paths.append(path)
        else:
            loaded_rig = load_rig(rig)
            for index, frame_paths in enumerate(group_paths_by_frame(inputs, loaded_rig)):
                name = f"{index:06d}-{make_slug(frame_paths[0].stem)}"
                loaders[name] = partial(load_rig_frame, frame_paths, loaded_rig)
                image_paths += frame_paths
        checksums = "".join(map(compute_file_sha256, image_paths))
        return cls(loaders, compute_sha256(repr((rig, fov_deg, yaw_deg, pitch_deg)) + checksums), image_paths)


def validate_range(name: str, value: float, minimum: float, maximum: float) -> None:
    """Raises InputError unless `value`, of the parameter `name`, is in [`minimum`, `maximum`]."""
    if not minimum <= value <= maximum:
        raise InputError(f"{name} must be in [{minimum}, {maximum}]; got {value:g}.")


def load_single_image_frame(path: Path, fov_deg: float, yaw_deg: float, pitch_deg: float) -> MultiViewFrame:
    """Returns the image at `path` as seen by a pinhole of horizontal `fov_deg`, at `yaw_deg` and `pitch_deg`."""
    validate_range("fov_deg", fov_deg, 5, 160)
    validate_range("yaw_deg", yaw_deg, -360, 360)
    validate_range("pitch_deg", pitch_deg, -90, 90)
    image = read_image(path)
    height, width = image.shape[:2]
    if min(width, height) < _MIN_IMAGE_SIZE_PX:
        raise InputError(f"{path}: width and height must be at least {_MIN_IMAGE_SIZE_PX} px; got {width} × {height}.")
    lens = make_lens("pinhole", (width, height), fov_deg)
    camera = Camera("image", lens, make_camera_pose(_SINGLE_CAMERA_POSITION_M, yaw_deg, pitch_deg))
    return MultiViewFrame((CameraImage(camera, image),))


def load_rig(rig: str | Path) -> Rig:
    """Returns `rig`, which is a bundled rig's name, a rig's YAML file, or a calibration file or directory."""
    spec = _load_rig_spec(rig)
    try:
        # The ego body is only a mask here, so a camera inside it is not an error.
        bodiless_rig = build_rig(Spec(scene=SceneSpec(), rig=spec.model_copy(update={"ego_body": False})))
    except SpecError as error:
        raise InputError(f"rig '{rig}': {error}") from None
    return replace(bodiless_rig, is_ego_visible=spec.ego_body)


def _load_rig_spec(rig: str | Path) -> RigSpec:
    path = Path(rig)
    if not path.exists():
        bundled_rigs = get_bundled_paths("rig")
        if str(rig).lower() not in bundled_rigs:
            suggestion = format_suggestion(str(rig), bundled_rigs)
            raise InputError(f"rig must be a file, a directory or a bundled rig; got '{rig}'. {suggestion}")
        return RigSpec(preset=str(rig))
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    if is_yaml and re.search(r"^\W*(preset|calibration|cameras)\W*:", read_text(path), re.MULTILINE):
        tree = read_yaml(path)
        return validate_tree(RigSpec, tree, path, key_path=("rig",) if "rig" in tree else ())
    return RigSpec(calibration=path)


def group_paths_by_frame(inputs: Sequence[Path], rig: Rig) -> list[list[Path]]:
    """Returns the images in `inputs`, files or directories, as one list per frame in the order of `rig`'s cameras."""
    return group_paths_by_camera([path for input_path in inputs for path in list_image_paths(input_path)], rig)


def group_paths_by_camera(paths: Sequence[Path], rig: Rig) -> list[list[Path]]:
    """Returns lists of one of `paths` per camera of `rig`. List i has the i-th path with each camera's name."""
    paths_by_camera: dict[str, list[Path]] = {camera.name: [] for camera in rig.cameras}
    for path in sort_paths_naturally(paths):
        camera_name = _find_camera_name(path, list(paths_by_camera))
        if camera_name:
            paths_by_camera[camera_name].append(path)
    image_counts = {len(paths) for paths in paths_by_camera.values()}
    if len(image_counts) > 1 or 0 in image_counts:
        counts = ", ".join(f"{len(paths)} for '{name}'" for name, paths in paths_by_camera.items())
        raise InputError(f"Every camera needs the same number of images, with its name in their paths; got {counts}.")
    return [list(frame_paths) for frame_paths in zip(*paths_by_camera.values(), strict=True)]


def compile_camera_pattern(camera_name: str) -> re.Pattern[str]:
    """Returns the pattern that matches `camera_name` as a whole word of a path, in any letter case."""
    return re.compile(rf"(?<![a-z\d]){re.escape(camera_name)}(?![a-z\d])", re.IGNORECASE)


def _find_camera_name(path: Path, camera_names: list[str]) -> str | None:
    """Returns the longest of `camera_names` in the name of `path`, or else in that of its parent or grandparent."""
    if len(camera_names) == 1:
        return camera_names[0]
    for component in reversed(path.parts[-3:]):
        for name in sorted(camera_names, key=len, reverse=True):
            if compile_camera_pattern(name).search(component):
                return name
    return None


def load_rig_frame(paths: Sequence[Path], rig: Rig) -> MultiViewFrame:
    """Returns the frame of the images at `paths`, one per camera of `rig`, at any uniform scale."""
    camera_images = []
    for path, camera in zip(paths, rig.cameras, strict=True):
        image = read_image(path)
        height, width = image.shape[:2]
        lens_width, lens_height = camera.lens.size_px
        if not has_same_aspect_ratio((width, height), camera.lens.size_px):
            raise InputError(
                f"{path}: expected the aspect ratio of camera '{camera.name}', {lens_width} × {lens_height} px; "
                f"got {width} × {height} px."
            )
        shows_ego = rig.is_ego_visible and not rig.ego.contains_point(camera.ego_from_camera[:3, 3])
        ego = rig.ego if shows_ego else None
        camera_images.append(CameraImage(camera.with_resolution((width, height)), image, ego=ego, is_real=True))
    return MultiViewFrame(tuple(camera_images))
