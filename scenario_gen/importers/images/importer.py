"""Plans the import of a directory of images, or of videos."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.detection.class_map import ClassMap
from scenario_gen.detection.loading import DetectorSource, get_detector_name
from scenario_gen.engine.stages import ModelStage
from scenario_gen.importers.common import (
    SOURCE_FINGERPRINT_KEY,
    ImportPlan,
    SkipCounter,
    parse_frame_filter,
    require_directory,
)
from scenario_gen.importers.images.classes import ClassResolver
from scenario_gen.importers.images.coco_labels import CocoAnnotations, read_coco_annotations
from scenario_gen.importers.images.detector_labels import DetectorLabeler
from scenario_gen.importers.images.discovery import Capture, find_captures, get_source_root
from scenario_gen.importers.images.frames import (
    AUTO_SPLIT,
    Frame,
    FrameImage,
    convert_frame,
    resolve_split,
    validate_split,
)
from scenario_gen.importers.images.names import match_files
from scenario_gen.importers.images.video import VideoReader
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256
from scenario_gen.io.images import IMAGE_SUFFIXES
from scenario_gen.io.paths import make_slug

logger = logging.getLogger(__name__)

SOURCE_NAME = "images"


@dataclass(frozen=True)
class ImageImportOptions:
    """The arguments of `import_images`, which describes them."""

    calibration: str | Path
    labels: Path | None
    incomplete_labels: bool
    detector: DetectorSource | None
    min_score: float
    classes: ClassMap
    ground_masks: Path | None
    split: str
    scene_length: int | None
    frames: str | None
    every: int

    def __post_init__(self) -> None:
        if self.labels and self.detector:
            raise InputError(f"Give labels or detector, not both; got {self.labels} and {self.detector}.")
        if self.incomplete_labels and not self.labels:
            raise InputError("incomplete_labels describes a COCO file, so it needs labels.")
        if self.classes and not (self.labels or self.detector):
            raise InputError(f"classes needs labels or a detector; got only classes={self.classes}.")
        if not 0 < self.min_score <= 1:
            raise InputError(f"min_score must be in (0, 1]; got {self.min_score}.")
        if self.scene_length is not None and self.scene_length < 1:
            raise InputError(f"scene_length must be at least 1; got {self.scene_length}.")
        validate_split(self.split)
        if self.ground_masks:
            require_directory(self.ground_masks, "one ground mask per image")


def plan_import(source: Path, options: ImageImportOptions) -> ImportPlan:
    """Returns the plan for the absolute file or directory `source`."""
    is_selected = parse_frame_filter(options.frames)
    class_resolver = ClassResolver.from_option(options.classes)
    skip_counter = SkipCounter()
    captures = find_captures(source, options.calibration, options.ground_masks, skip_counter)
    captures = _attach_labels_and_masks(get_source_root(source), captures, options, class_resolver)
    hash_file = cache(compute_file_sha256)
    frames = []
    for recording_index, recording in enumerate(_group_recordings(captures)):
        # A checksum distinguishes the recordings of two imports, whose directories may have the same name.
        recording_id = _get_listed_scene(recording[0]) or f"recording-{hash_file(recording[0].images[0].path)[:12]}"
        for frame_index, capture in enumerate(recording):
            if frame_index % options.every or not is_selected(frame_index):
                continue
            scene_index = frame_index // options.scene_length if options.scene_length else 0
            scene_id = f"{recording_id}/{scene_index}" if options.scene_length else recording_id
            # Otherwise, a fifth of all imports of a single recording would have no training data.
            is_first_scene = options.split == AUTO_SPLIT and recording_index == scene_index == 0
            split = "train" if is_first_scene else resolve_split(options.split, scene_id)
            checksum = _hash_inputs(capture, scene_id, split, hash_file)
            frames.append(
                Frame(_build_sample_id(capture), scene_id, split, capture.images, capture.ego_size_m, checksum)
            )

    label_source = _describe_label_source(options)
    fingerprint = {SOURCE_FINGERPRINT_KEY: SOURCE_NAME}
    model_stage = None
    if options.detector:
        model_stage = ModelStage(DetectorLabeler(options.detector, class_resolver, options.min_score))
        settings = (label_source, _hash_detector_files(options.detector), options.min_score, class_resolver)
        fingerprint["the detector"] = compute_sha256(repr(settings))[:16]
    convert_item = partial(convert_frame, SOURCE_NAME, label_source)
    return ImportPlan(fingerprint, frames, convert_item, skip_counter, _VideoFrameLoader(), model_stage, label_source)


def _attach_labels_and_masks(
    root: Path, captures: list[Capture], options: ImageImportOptions, class_resolver: ClassResolver
) -> list[Capture]:
    images = [image for capture in captures for image in capture.images]
    annotations: dict[str, CocoAnnotations] = {}
    mask_paths: dict[str, Path] = {}
    if options.labels:
        annotations = read_coco_annotations(options.labels, root, images, class_resolver, not options.incomplete_labels)
        _warn_unmatched_images(images, annotations, f"are not in {options.labels}, so their labels are incomplete")
    if options.ground_masks:
        mask_paths = match_files(root, [image.name for image in images], options.ground_masks, IMAGE_SUFFIXES)
        if not mask_paths:
            raise InputError(f"{options.ground_masks}: has no image's mask, such as {images[0].stem_path}.png.")
        _warn_unmatched_images(images, mask_paths, f"have no ground mask in {options.ground_masks}")

    def attach_to_image(image: FrameImage) -> FrameImage:
        return replace(image, annotations=annotations.get(image.name), ground_mask_path=mask_paths.get(image.name))

    return [replace(capture, images=tuple(map(attach_to_image, capture.images))) for capture in captures]


def _warn_unmatched_images(images: Sequence[FrameImage], matches: dict, predicate: str) -> None:
    names = [image.name for image in images if image.name not in matches]
    if names:
        logger.warning("%d of %d images, such as %s, %s.", len(names), len(images), names[0], predicate)


def _get_listed_scene(capture: Capture) -> str | None:
    annotations = capture.images[0].annotations
    return annotations.scene if isinstance(annotations, CocoAnnotations) else None


def _group_recordings(captures: Sequence[Capture]) -> Iterator[list[Capture]]:
    recordings: dict[str, list[Capture]] = defaultdict(list)
    for capture in captures:
        recordings[_get_listed_scene(capture) or capture.recording].append(capture)
    return iter(recordings.values())


def _hash_inputs(capture: Capture, scene_id: str, split: str, hash_file: Callable[[Path], str]) -> str:
    inputs: list[object] = [scene_id, split, capture.ego_size_m]
    for image in capture.images:
        camera = image.camera
        inputs += [hash_file(image.path), image.ground_mask_path and hash_file(image.ground_mask_path)]
        inputs += [camera.name, camera.lens.to_dict(), camera.ego_from_camera.round(6).tolist(), camera.ego_mask]
        inputs.append(image.annotations)
    return compute_sha256(repr(inputs))[:16]


def _build_sample_id(capture: Capture) -> str:
    """The hash distinguishes names that have the same slug."""
    image = capture.images[0]
    return f"{make_slug(image.stem_path)}-{compute_sha256(image.name)[:8]}"


def _describe_label_source(options: ImageImportOptions) -> str:
    if options.detector:
        return f"model-labelled by {get_detector_name(options.detector)}"
    return f"imported from {options.labels.name}" if options.labels else "none"


def _hash_detector_files(detector: DetectorSource) -> list[str]:
    if callable(detector):
        return []
    path = Path(detector)
    return [compute_file_sha256(entry) for entry in (path, *sorted(path.glob("[!.]*"))) if entry.is_file()]


class _VideoFrameLoader:
    """Decodes the video images of each frame on the driver, which receives the frames in order."""

    def __init__(self) -> None:
        self._readers: dict[Path, VideoReader] = {}

    def __call__(self, frame: Frame) -> Frame:
        paths = [image.path for image in frame.images if image.video_frame_index is not None]
        self._readers = {path: self._readers.get(path) or VideoReader(path) for path in paths}
        return replace(frame, images=tuple(map(self._decode_image, frame.images)))

    def _decode_image(self, image: FrameImage) -> FrameImage:
        if image.video_frame_index is None:
            return image
        return replace(image, video_frame=self._readers[image.path].read_frame(image.video_frame_index))
