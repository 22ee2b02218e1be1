"""Reads the labels of imported images from a user's COCO file."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Label, Mask
from scenario_gen.detection.ground_truth import CocoBbox, CocoCategory, CocoId, CocoImage, validate_boxes
from scenario_gen.detection.json_files import decode_json
from scenario_gen.importers.images.classes import BACKGROUND, ClassResolver
from scenario_gen.importers.images.frames import FrameImage
from scenario_gen.importers.images.names import match_names
from scenario_gen.importers.images.regions import clip_box, rasterize_polygons
from scenario_gen.io.paths import resolve_portable_path


class _RunLengthMask(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(msgspec.Struct, gc=False):
    image_id: CocoId
    category_id: CocoId
    bbox: CocoBbox
    area: float | None = None
    iscrowd: bool | int | None = 0
    segmentation: _RunLengthMask | list[Any] | None = None


class _CocoFile(msgspec.Struct):
    images: list[CocoImage]
    annotations: list[_Annotation]
    categories: list[CocoCategory]


@dataclass(frozen=True)
class CocoAnnotations:
    """Implements `ImageAnnotations` for one image of a COCO file."""

    file_name: str
    size_px: tuple[int, int] | None
    is_complete: bool
    scene: str | None
    objects: tuple[tuple[str, _Annotation], ...]  # each with its class name

    def build_labels(self, size_px: tuple[int, int]) -> list[Label]:
        labels: list[Label] = []
        for class_name, annotation in self.objects:
            bbox = clip_box(annotation.bbox, size_px)
            if bbox is None:
                continue
            try:
                mask = _convert_segmentation(annotation.segmentation, size_px)
            except (ValueError, TypeError) as error:
                raise InputError(f"labels: a segmentation of '{self.file_name}' is invalid: {error}") from None
            area = annotation.area or (coco_mask.area(mask.to_coco()) if mask else bbox[2] * bbox[3])
            labels.append(Label.from_2d(class_name, bbox, area, mask, "crowd" if annotation.iscrowd else None))
        return labels


def read_coco_annotations(
    path: Path, root: Path, images: Sequence[FrameImage], class_resolver: ClassResolver, is_complete: bool
) -> dict[str, CocoAnnotations]:
    """Returns the annotations in the COCO file `path` by image name, for those of `images` under `root` that it lists.

    `is_complete` is False if the file omits some objects.
    """
    content: _CocoFile = decode_json(path, _CocoFile, "a COCO file")
    validate_boxes(np.array([entry.bbox for entry in content.annotations], float).reshape(-1, 4), path)
    image_ids = {str(entry.id) for entry in content.images}
    categories = {str(category.id): category for category in content.categories}
    if len(image_ids) < len(content.images) or len(categories) < len(content.categories):
        raise InputError(f"{path}: two images or two categories have the same id.")
    class_names = _resolve_categories(content.annotations, categories, class_resolver, path)
    objects_by_image: dict[str, list[tuple[str, _Annotation]]] = defaultdict(list)
    for annotation in content.annotations:
        if str(annotation.image_id) not in image_ids:
            raise InputError(f"{path}: an annotation refers to the unlisted image {annotation.image_id!r}.")
        class_name = class_names[str(annotation.category_id)]
        if class_name != BACKGROUND:
            objects_by_image[str(annotation.image_id)].append((class_name, annotation))

    indices = match_names(root, [image.name for image in images], [entry.file_name for entry in content.images], path)
    annotations = {}
    for image in images:
        entry = content.images[indices[image.name]] if image.name in indices else None
        if entry and not _names_other_image(entry, image, path.parent):
            annotations[image.name] = CocoAnnotations(
                entry.file_name,
                entry.size_px,
                is_complete and entry.has_complete_labels,
                entry.scene,
                tuple(objects_by_image[str(entry.id)]),
            )
    if not annotations:
        example = f"'{content.images[0].file_name}'" if content.images else "none"
        raise InputError(f"{path}: lists none of the images, such as '{images[0].name}'. Its first is {example}.")
    return annotations


def _names_other_image(entry: CocoImage, image: FrameImage, directory: Path) -> bool:
    """Detects an entry such as drive1/0001.jpg, whose file name also matches drive2/0001.jpg."""
    if image.video_frame_index is not None or image.path.match(entry.file_name.replace("\\", "/").lstrip("./")):
        return False
    listed_path = resolve_portable_path(directory, entry.file_name)
    return listed_path.is_file() and not filecmp.cmp(listed_path, image.path, shallow=False)


def _resolve_categories(
    annotations: Sequence[_Annotation], categories: dict[str, CocoCategory], class_resolver: ClassResolver, path: Path
) -> dict[str, str]:
    """Returns the class name by category id. An unknown name is an error, since its objects would become background."""
    class_names = {}
    unknown_counts: Counter[str] = Counter()
    for category_id, count in Counter(str(annotation.category_id) for annotation in annotations).items():
        if category_id not in categories:
            raise InputError(f"{path}: an annotation refers to the unlisted category {category_id}.")
        name = categories[category_id].name
        if class_name := class_resolver.resolve_class(name, category_id):
            class_names[category_id] = class_name
        else:
            unknown_counts[name] += count
    if unknown_counts:
        counts = ", ".join(f"'{name}' ({count} labels)" for name, count in unknown_counts.most_common())
        example = next(iter(unknown_counts))
        raise InputError(
            f"{path}: has unknown categories: {counts}. Map each with classes, as in '{example}=car' or "
            f"'{example}={BACKGROUND}'. Classes: {', '.join(OBJECT_CLASSES)}."
        )
    return class_names


def _convert_segmentation(segmentation: _RunLengthMask | list[Any] | None, size_px: tuple[int, int]) -> Mask | None:
    if not segmentation:
        return None
    if isinstance(segmentation, list):
        return rasterize_polygons(segmentation if isinstance(segmentation[0], list) else [segmentation], size_px)
    width, height = size_px
    if segmentation.size != (height, width):
        raise ValueError(f"its size must be [{height}, {width}]; got {list(segmentation.size)}.")
    if isinstance(segmentation.counts, str):
        pixels = Mask(segmentation.size, segmentation.counts).to_array()
    elif sum(segmentation.counts) != width * height:
        raise ValueError(f"its counts must add up to {width * height}; got {sum(segmentation.counts)}.")
    else:
        pixels = np.repeat(np.arange(len(segmentation.counts)) % 2 == 1, segmentation.counts).reshape(width, height).T
    return Mask.from_array(pixels) if pixels.any() else None
