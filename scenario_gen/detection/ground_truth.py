"""Reads the boxes of any COCO file, or of one split of a dataset, as columns."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import msgspec
import numpy as np

from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.core.labels import Mask
from scenario_gen.dataset.dataset import open_dataset
from scenario_gen.dataset.manifest import MANIFEST_FILENAME
from scenario_gen.detection.json_files import decode_json
from scenario_gen.exporters.coco import get_coco_path
from scenario_gen.exporters.local_copy import local_copy
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.images import read_image
from scenario_gen.io.paths import join_within_root, resolve_portable_path

logger = logging.getLogger(__name__)

CocoId = int | str
CocoBbox = tuple[float, float, float, float]


# Typed structs skip the masks while parsing, which would take most of a large file's time and memory.
class CocoImage(msgspec.Struct, gc=False):
    """An entry of a COCO file's `images`. Its fields are hashed, so adding one invalidates stored baselines."""

    id: CocoId
    file_name: str = ""
    # Other tools may use these keys with other types, which must not make their files unreadable.
    width: Any = None
    height: Any = None
    scene: Any = None
    scenario: Any = None
    camera: Any = None
    renderer: Any = None
    label_source: Any = None
    conditions: Any = None
    sweep: Any = None
    verified: Any = None
    labels_complete: Any = msgspec.UNSET  # not encoded if absent, so the hashes of other files are unchanged

    def __post_init__(self) -> None:
        if self.scene is not None:
            self.scene = str(self.scene)
        if self.label_source is not None:
            self.label_source = str(self.label_source)
        if not isinstance(self.conditions, dict):
            self.conditions = {}
        if not isinstance(self.sweep, dict):
            self.sweep = {}

    @property
    def size_px(self) -> tuple[int, int] | None:
        """The width and height, or None unless the file gives both."""
        if all(isinstance(length, int | float) and length > 0 for length in (self.width, self.height)):
            return self.width, self.height
        return None

    @property
    def has_complete_labels(self) -> bool:
        return self.labels_complete is not False

    @property
    def failed_verification(self) -> bool:
        return self.verified is False and bool(self.renderer)


class CocoCategory(msgspec.Struct):
    id: CocoId
    name: str


class _CocoAttributes(msgspec.Struct, gc=False):
    actor: CocoId | None = None
    visible_fraction: float | None = None
    range_m: float | None = None
    off_axis_deg: float | None = None
    ignore: Any = None


class _CocoAnnotation(msgspec.Struct, gc=False):
    image_id: CocoId
    category_id: CocoId
    bbox: CocoBbox
    area: float | None = None
    iscrowd: bool | int | None = 0
    attributes: _CocoAttributes | list | None = None


class _CocoFile(msgspec.Struct):
    images: list[CocoImage]
    annotations: list[_CocoAnnotation]
    categories: list[CocoCategory]
    info: Any = None


class _CocoMaskAnnotation(msgspec.Struct, gc=False):
    image_id: CocoId
    segmentation: Any = None


class _CocoMaskFile(msgspec.Struct):
    annotations: list[_CocoMaskAnnotation]


@dataclass(frozen=True, eq=False)
class Boxes:
    image_index: np.ndarray  # (N,) index into `GroundTruth.images`
    class_index: np.ndarray  # (N,) index into `GroundTruth.class_names`
    bbox: np.ndarray  # (N, 4) float64 x, y, width and height in pixels


@dataclass(frozen=True, eq=False)
class Annotations(Boxes):
    area: np.ndarray  # (N,) float64, in square pixels
    is_crowd: np.ndarray  # (N,) bool: an ignore region
    ignore_reason: np.ndarray  # (N,) str, or None if the file gives no reason
    actor: np.ndarray  # (N,) str, or None unless it is a named actor
    # The following are (N,) float64, and NaN where the file has no value.
    visible_fraction: np.ndarray
    range_m: np.ndarray
    off_axis_deg: np.ndarray


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """The images and annotations of one COCO file."""

    annotation_path: Path
    image_root: Path  # the directory that the images' file names are relative to
    images: list[CocoImage]  # in order of id
    class_names: list[str]  # in lower case
    category_names: dict[str, str]  # by category id, as text
    annotations: Annotations
    label_source: str
    excluded_images: list[CocoImage]  # those that failed verification, and for training those with incomplete labels
    is_from_dataset: bool

    def get_image_path(self, image_index: int) -> Path:
        """Returns the path of `images[image_index]`."""
        path = resolve_portable_path(self.image_root, self.images[image_index].file_name)
        # Only a dataset is confined to its root: other tools' files often refer to ../images.
        return join_within_root(self.image_root, str(path)) if self.is_from_dataset else path

    def load_image(self, image_index: int) -> np.ndarray:
        """Returns `images[image_index]` as (H, W, 3) uint8 RGB, in the orientation that its boxes use."""
        return read_image(self.get_image_path(image_index), size_px=self.images[image_index].size_px)

    @cached_property
    def content_hash(self) -> str:
        """Identifies the images and labels, independently of the file's location and formatting."""
        columns = self.annotations
        arrays = (columns.image_index, columns.class_index, columns.bbox, columns.area, columns.is_crowd)
        metadata = msgspec.json.encode([self.images, self.class_names], order="sorted")
        return compute_sha256(metadata + b"".join(array.tobytes() for array in arrays))[:16]


def normalize_class_name(name: str) -> str:
    """Returns `name` in the form in which class names are compared: NFC, stripped and in lower case."""
    return normalize("NFC", name).strip().lower()


def validate_boxes(boxes: np.ndarray, path: Path) -> None:
    """Raises InputError naming `path` if the (N, 4) x, y, width, height `boxes` are non-finite or negative in size."""
    invalid_indices = np.flatnonzero((boxes[:, 2:] < 0).any(axis=1) | ~np.isfinite(boxes).all(axis=1))
    if len(invalid_indices):
        index = invalid_indices[0]
        raise InputError(
            f"{path}: the bbox of entry {index} must be finite, with a width and height of at least 0; "
            f"got x, y, width, height = {boxes[index].tolist()}."
        )


def group_indices_by_image(image_index: np.ndarray, image_count: int) -> list[np.ndarray]:
    """Returns, for each image index below `image_count`, the positions in the (N,) `image_index` that hold it."""
    order = np.argsort(image_index, kind="stable")
    return np.split(order, np.searchsorted(image_index[order], np.arange(1, image_count + 1)))[:image_count]


def read_ground_truth(data: str | Path, split: str, is_training: bool = False) -> GroundTruth:
    """Returns the labels of `data`: a COCO file, or a dataset's directory or URL, of which `split` is read.

    With `is_training`, images whose labels are incomplete are excluded.
    """
    path = _find_annotation_file(data, split)
    content: _CocoFile = decode_json(path, _CocoFile, "a COCO file")
    excluded_images = [image for image in content.images if image.failed_verification]
    if excluded_images:
        logger.warning("%s: %d images failed verification, and are excluded.", path, len(excluded_images))
        _remove_images(content, excluded_images)
        if not content.images:
            raise InputError(f"{path}: has no images that passed verification.")
    incomplete_images = [image for image in content.images if is_training and not image.has_complete_labels]
    if incomplete_images:
        logger.warning("%s: %d images have incomplete labels, and are excluded.", path, len(incomplete_images))
        _remove_images(content, incomplete_images)
        excluded_images += incomplete_images
        if not content.images:
            raise InputError(f"{path}: has no images with complete labels, which training needs.")
    if not content.images:
        raise InputError(f"{path}: has no images.")
    images = sorted(content.images, key=lambda image: (isinstance(image.id, str), image.id))
    image_indices = {str(image.id): index for index, image in enumerate(images)}
    category_names = {str(category.id): normalize_class_name(category.name) for category in content.categories}
    if len(image_indices) < len(images) or len(category_names) < len(content.categories):
        raise InputError(f"{path}: two images or two categories have the same id.")
    class_names = list(dict.fromkeys(category_names.values()))
    class_indices = {category_id: class_names.index(name) for category_id, name in category_names.items()}

    directory = path.absolute().parent
    is_from_dataset = directory.name == "annotations" and (directory.parent / MANIFEST_FILENAME).is_file()
    return GroundTruth(
        annotation_path=path,
        image_root=directory.parent.resolve() if is_from_dataset else directory,
        images=images,
        class_names=class_names,
        category_names=category_names,
        annotations=_build_annotations(content.annotations, image_indices, class_indices, path),
        label_source=_describe_label_source(content, path),
        excluded_images=excluded_images,
        is_from_dataset=is_from_dataset,
    )


def _remove_images(content: _CocoFile, images: list[CocoImage]) -> None:
    removed_ids = {image.id for image in images}
    content.images = [image for image in content.images if image.id not in removed_ids]
    content.annotations = [entry for entry in content.annotations if entry.image_id not in removed_ids]


def _find_annotation_file(data: str | Path, split: str) -> Path:
    path = local_copy(data)
    if not path.is_dir():
        return path
    splits = open_dataset(path).manifest.get("counts", {}).get("splits")
    if splits is None:
        raise InputError(f"{data}: the run that writes it did not finish. Run it again.")
    if split not in splits:
        raise InputError(f"{data}: has no split '{split}'. {format_suggestion(split, splits)}")
    return path / get_coco_path(split)


def _describe_label_source(content: _CocoFile, path: Path) -> str:
    label_sources = sorted({image.label_source for image in content.images if image.label_source})
    if label_sources:
        return "; ".join(label_sources)
    if isinstance(content.info, dict) and content.info.get("description"):
        return f"as given in {path.name} ({content.info['description']})"
    return f"as given in {path.name}"


def _build_annotations(
    entries: list[_CocoAnnotation], image_indices: dict[str, int], class_indices: dict[str, int], path: Path
) -> Annotations:
    try:
        image_index = np.array([image_indices[str(entry.image_id)] for entry in entries], np.int64)
        class_index = np.array([class_indices[str(entry.category_id)] for entry in entries], np.int64)
    except KeyError as error:
        raise InputError(f"{path}: an annotation refers to the unlisted image or category {error}.") from None
    bbox = np.array([entry.bbox for entry in entries], float).reshape(-1, 4)
    validate_boxes(bbox, path)
    area = np.array([entry.area for entry in entries], float)
    rows = [
        entry.attributes if isinstance(entry.attributes, _CocoAttributes) else _CocoAttributes() for entry in entries
    ]
    return Annotations(
        image_index,
        class_index,
        bbox,
        area=np.where(np.isnan(area), bbox[:, 2] * bbox[:, 3], area),
        is_crowd=np.array([bool(entry.iscrowd) for entry in entries], bool),
        ignore_reason=np.array([row.ignore if isinstance(row.ignore, str) else None for row in rows], object),
        actor=np.array([None if row.actor is None else str(row.actor) for row in rows], object),
        visible_fraction=np.array([row.visible_fraction for row in rows], float),
        range_m=np.array([row.range_m for row in rows], float),
        off_axis_deg=np.array([row.off_axis_deg for row in rows], float),
    )


def read_masks(ground_truth: GroundTruth) -> list[Mask | None]:
    """Returns the mask of each annotation of `ground_truth`, or None unless its file has it as compressed RLE."""
    excluded_ids = {image.id for image in ground_truth.excluded_images}
    entries = decode_json(ground_truth.annotation_path, _CocoMaskFile, "a COCO file").annotations
    masks: list[Mask | None] = []
    for entry in entries:
        if entry.image_id in excluded_ids:
            continue
        try:
            masks.append(msgspec.convert(entry.segmentation, Mask))
        except msgspec.ValidationError:
            masks.append(None)
    return masks
