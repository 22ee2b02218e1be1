"""The frames of an image import, and their conversion to samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Protocol

from scenario_gen.cameras.rig import Camera
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Label
from scenario_gen.dataset.captions import build_template_caption
from scenario_gen.dataset.records import ImageRecord, Record, Sample, build_sample_path, get_split
from scenario_gen.importers.images.ground_masks import encode_ground_mask
from scenario_gen.importers.images.pixels import EncodedImage, encode_video_frame, load_image_file
from scenario_gen.importers.images.video import VideoFrame
from scenario_gen.io.paths import make_slug

AUTO_SPLIT = "auto"
GROUND_LAYER = "ground"
_SPLIT_FRACTIONS = {"train": 0.8, "val": 0.2}


class ImageAnnotations(Protocol):
    """The 2D labels that a source gives one image."""

    @property
    def size_px(self) -> tuple[int, int] | None:
        """The width and height that the labels assume, if the source gives them."""

    @property
    def is_complete(self) -> bool:
        """Whether every object in the image has a label."""

    def build_labels(self, size_px: tuple[int, int]) -> list[Label]:
        """Returns the labels for an image of `size_px` (width, height)."""


@dataclass(frozen=True)
class FrameImage:
    """One camera's image of a frame."""

    name: str  # the POSIX path relative to the imported directory
    path: Path  # of the image or the video
    camera: Camera
    video_frame_index: int | None = None
    video_frame: VideoFrame | None = None  # decoded on the driver, immediately before the conversion
    annotations: ImageAnnotations | None = None
    ground_mask_path: Path | None = None

    @property
    def stem_path(self) -> str:
        """The name without its suffix."""
        return PurePosixPath(self.name).with_suffix("").as_posix()


@dataclass(frozen=True)
class Frame:
    """The simultaneous images of one or more cameras."""

    id: str
    scene_id: str
    split: str
    images: tuple[FrameImage, ...]
    ego_size_m: tuple[float, float, float] | None = None
    source_checksum: str | None = None


def validate_split(split: str) -> None:
    """Raises InputError unless `split` is AUTO_SPLIT or can name a split."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", split):
        raise InputError(f"split must be '{AUTO_SPLIT}' or a lowercase name such as train or val; got '{split}'.")


def resolve_split(split: str, scene_id: str) -> str:
    """Returns `split`, or for AUTO_SPLIT the split that the hash of `scene_id` selects."""
    return get_split(scene_id, _SPLIT_FRACTIONS) if split == AUTO_SPLIT else split


def convert_frame(source_name: str, label_source: str, frame: Frame) -> Sample:
    """Returns the sample of `frame`, whose record has the scenario `source_name` and `label_source`."""
    files = {}
    image_records = []
    for image in frame.images:
        encoded = _load_image(image)
        annotations = image.annotations
        image_record = ImageRecord.from_camera(
            _resize_camera(image.camera, encoded.size_px),
            frame.split,
            frame.id,
            annotations.build_labels(encoded.size_px) if annotations else (),
            timestamp_us=image.video_frame.timestamp_us if image.video_frame else None,
            source_file_name=image.name,
            labels_complete=annotations is not None and annotations.is_complete,
        )
        files[image_record.file] = encoded.jpeg
        if image.ground_mask_path:
            layer_path = build_sample_path(GROUND_LAYER, frame.split, frame.id, f"-{make_slug(image.camera.name)}.png")
            files[layer_path] = encode_ground_mask(image.ground_mask_path, encoded.size_px)
            image_record = replace(image_record, layers={GROUND_LAYER: layer_path})
        image_records.append(image_record)
    record = Record(
        id=frame.id,
        scenario=source_name,
        scene=frame.scene_id,
        split=frame.split,
        renderer="camera",
        label_source=label_source,
        conditions={},
        caption="",
        time_s=(image_records[0].timestamp_us or 0) / 1e6,
        sweep={},
        unmatched_edits=(),
        pictures=(),
        scene_file=None,
        digests={},
        ego_size_m=frame.ego_size_m,
        source_checksum=frame.source_checksum,
    )
    return Sample.with_checksums(replace_image_records(record, image_records), files)


def replace_image_records(record: Record, image_records: Sequence[ImageRecord]) -> Record:
    """Returns `record` with `image_records` and the caption of their labels.

    Instances and groups are renumbered to be unique in the sample, since 2D labels do not link objects across cameras.
    """
    renumbered_records = []
    offset = 0
    for image_record in image_records:
        labels = tuple(
            replace(label, instance=offset + index, group=label.group and offset + label.group)
            for index, label in enumerate(image_record.labels, 1)
        )
        renumbered_records.append(replace(image_record, labels=labels))
        offset += len(labels)
    caption = build_template_caption(record.conditions, renumbered_records)
    return replace(record, pictures=tuple(renumbered_records), caption=caption)


def _load_image(image: FrameImage) -> EncodedImage:
    label_size_px = image.annotations.size_px if image.annotations else None
    if image.video_frame_index is None:
        return load_image_file(image.path, image.camera.lens.size_px, label_size_px)
    description = f"{image.path}, frame {image.video_frame_index}"
    return encode_video_frame(image.video_frame, description, image.camera.lens.size_px, label_size_px)


def _resize_camera(camera: Camera, size_px: tuple[int, int]) -> Camera:
    # Resizing by a factor of 1 would still round the principal point.
    return camera if camera.lens.size_px == size_px else camera.with_resolution(size_px)
