"""Finds the images or videos of an import, assigns each its camera, and groups them into frames and recordings."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from scenario_gen.cameras.calibration.rigs import CALIBRATION_SUFFIXES
from scenario_gen.cameras.rig import Rig
from scenario_gen.core.errors import InputError
from scenario_gen.immersive.inputs import compile_camera_pattern, group_paths_by_camera, load_rig
from scenario_gen.importers.common import SkipCounter, SkippedFrameError, SkipReason
from scenario_gen.importers.images.frames import FrameImage
from scenario_gen.importers.images.names import list_visible_files, match_files
from scenario_gen.importers.images.video import VIDEO_SUFFIXES, count_video_frames
from scenario_gen.io.images import IMAGE_SUFFIXES, sort_paths_naturally

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    """The images of one frame."""

    recording: str  # equal for the frames of one recording
    images: tuple[FrameImage, ...]
    ego_size_m: tuple[float, float, float] | None


def find_captures(
    source: Path, calibration: str | Path, mask_directory: Path | None, skip_counter: SkipCounter
) -> list[Capture]:
    """Returns the frames of the file or directory `source` in recording order, without images in `mask_directory`."""
    root = get_source_root(source)
    paths = _list_source_files(source, mask_directory)
    if paths[0].suffix.lower() in VIDEO_SUFFIXES:
        rig = _load_rig(calibration)
        return [capture for group in _group_paths(paths, rig) for capture in _list_video_captures(root, group, rig)]
    names = {path.relative_to(root).as_posix(): path for path in paths}
    if Path(calibration).is_dir():
        calibration_paths = match_files(root, names, Path(calibration), CALIBRATION_SUFFIXES)
        if calibration_paths:
            return _list_per_image_captures(names, calibration_paths, skip_counter)
    rig = _load_rig(calibration)
    captures = []
    for group in _group_paths(paths, rig):
        images = [
            FrameImage(path.relative_to(root).as_posix(), path, camera)
            for path, camera in zip(group, rig.cameras, strict=True)
        ]
        captures.append(_build_image_capture(images, rig))
    if len(rig.cameras) > 1:
        _validate_synchronization(captures)
    return captures


def get_source_root(source: Path) -> Path:
    """Returns the directory to which the image names of `source` are relative."""
    return source if source.is_dir() else source.parent


def _list_source_files(source: Path, mask_directory: Path | None) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or directory.")
    for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES):
        if source.is_file() and source.suffix.lower() in suffixes:
            return [source]
        paths = list_visible_files(source, suffixes) if source.is_dir() else []
        paths = [path for path in paths if not (mask_directory and path.is_relative_to(mask_directory))]
        if paths:
            return sort_paths_naturally(paths)
    raise InputError(f"{source}: has no image or video. Known suffixes: {' '.join(IMAGE_SUFFIXES + VIDEO_SUFFIXES)}")


def _load_rig(calibration: str | Path) -> Rig:
    try:
        return load_rig(calibration)
    except InputError as error:
        if not re.search(r"(Add|List them under) '", str(error)):
            raise
        raise InputError(
            f"{error}\nTo set those keys, pass a rig file as the calibration: a YAML file such as "
            f"{{calibration: {Path(calibration).name}, mounting: {{position_m: [3.7, 0, 0.7], pitch_deg: -20}}}}."
        ) from None


def _group_paths(paths: Sequence[Path], rig: Rig) -> list[list[Path]]:
    groups = group_paths_by_camera(paths, rig)
    unassigned_paths = sorted(set(paths).difference(*groups))
    if unassigned_paths:
        logger.warning(
            "%d files have no camera's name in their path and are not imported, such as %s.",
            len(unassigned_paths),
            unassigned_paths[0],
        )
    return groups


def _get_visible_ego_size(rig: Rig) -> tuple[float, float, float] | None:
    is_camera_inside = any(rig.ego.contains_point(camera.ego_from_camera[:3, 3]) for camera in rig.cameras)
    return rig.ego.size_m if rig.is_ego_visible and not is_camera_inside else None


def _remove_camera_name(image: FrameImage) -> str:
    return compile_camera_pattern(image.camera.name).sub("", image.stem_path)


def _build_image_capture(images: Sequence[FrameImage], rig: Rig) -> Capture:
    """A recording is identified by its directory, and by the text before the first digit of its file names."""
    directory, _, stem = _remove_camera_name(images[0]).rpartition("/")
    prefix = re.match(r"\D*(?=\d)", stem)
    return Capture(f"{directory}/{prefix[0] if prefix else ''}", tuple(images), _get_visible_ego_size(rig))


def _validate_synchronization(captures: Sequence[Capture]) -> None:
    """Detects cameras that dropped different frames, which equal image counts do not reveal."""
    first_images: dict[str, tuple[int, FrameImage]] = {}
    for frame_index, capture in enumerate(captures):
        for image in capture.images:
            other_index, other_image = first_images.setdefault(_remove_camera_name(image), (frame_index, image))
            if other_index != frame_index:
                raise InputError(
                    f"'{other_image.name}' is image {other_index} of its camera, but '{image.name}' is image "
                    f"{frame_index}. The cameras must have the same frames."
                )


def _list_per_image_captures(
    paths: dict[str, Path], calibration_paths: dict[str, Path], skip_counter: SkipCounter
) -> list[Capture]:
    """Images form a frame if their names differ only in the camera's name, or if each camera has just one image."""
    entries = []
    for name, path in paths.items():
        if name not in calibration_paths:
            skip_counter.record_skip(SkippedFrameError(SkipReason.MISSING_CALIBRATION, path))
            continue
        rig = _load_rig(calibration_paths[name])
        if len(rig.cameras) != 1:
            raise InputError(f"{calibration_paths[name]}: must have 1 camera for '{name}'; got {len(rig.cameras)}.")
        camera = rig.cameras[0]
        # A file without a camera name is named after its stem, which here may be only a frame number.
        if camera.name == PurePosixPath(name).stem and re.search(r"\d{3}|^\d+$", camera.name):
            camera = replace(camera, name="camera")
        entries.append((FrameImage(name, path, camera), rig))
    is_single_frame = len({image.camera.name for image, _ in entries}) == len(entries)
    entries_by_frame: dict[str, list[tuple[FrameImage, Rig]]] = defaultdict(list)
    for image, rig in entries:
        entries_by_frame["" if is_single_frame else _remove_camera_name(image)].append((image, rig))
    return [_build_image_capture([image for image, _ in group], group[0][1]) for group in entries_by_frame.values()]


def _list_video_captures(root: Path, paths: Sequence[Path], rig: Rig) -> list[Capture]:
    """Returns the frames of the videos at `paths`, one per camera of `rig`."""
    frame_counts = [count_video_frames(path) for path in paths]
    if len(set(frame_counts)) > 1:
        counts = ", ".join(f"{count} in {path.name}" for path, count in zip(paths, frame_counts, strict=True))
        raise InputError(f"The videos of a rig must have the same number of frames; got {counts}.")
    stem_paths = [path.relative_to(root).with_suffix("").as_posix() for path in paths]
    ego_size_m = _get_visible_ego_size(rig)
    return [
        Capture(
            stem_paths[0],
            tuple(
                FrameImage(f"{stem_path}/frame_{frame_index:06d}.jpg", path, camera, frame_index)
                for stem_path, path, camera in zip(stem_paths, paths, rig.cameras, strict=True)
            ),
            ego_size_m,
        )
        for frame_index in range(frame_counts[0])
    ]
