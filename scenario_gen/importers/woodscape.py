"""Imports WoodScape's images with their calibrations and instance polygons."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from scenario_gen.cameras.calibration.rigs import load_cameras
from scenario_gen.core.classes import CLASS_GROUPS
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import IgnoreReason, Label, Mask
from scenario_gen.dataset.records import Sample
from scenario_gen.detection.json_files import decode_json
from scenario_gen.importers.common import (
    SOURCE_FINGERPRINT_KEY,
    ImportPlan,
    SkipCounter,
    SkippedFrameError,
    SkipReason,
    parse_frame_filter,
    require_directory,
)
from scenario_gen.importers.images.frames import Frame, FrameImage, convert_frame, resolve_split, validate_split
from scenario_gen.importers.images.names import list_visible_files
from scenario_gen.importers.images.regions import clip_box, rasterize_polygons
from scenario_gen.io.images import IMAGE_SUFFIXES
from scenario_gen.spec.schema import LabelRules

_SOURCE_NAME = "WoodScape"
_LABEL_SOURCE = "WoodScape's instance polygons, labelled by Valeo"
_STEM_PATTERN = re.compile(r"(\d+)_(FV|RV|MVL|MVR)")
# WoodScape does not publish which recording an image is from, so a scene is a block of consecutive numbers.
_SCENE_LENGTH = 100
_CLASS_BY_TAG = {"van": "car"} | {
    name: name for name in ("person", "rider", "bicycle", "motorcycle", "car", "truck", "bus")
}
# An ignore region covers only its own class, so these tags get one for each class that they can be taken for.
_IGNORED_TAGS: dict[str, tuple[IgnoreReason, tuple[str, ...]]] = {
    "grouped_vehicles": ("crowd", CLASS_GROUPS["vehicle"] + CLASS_GROUPS["bicycle"]),
    "grouped_pedestrian_and_animals": ("crowd", CLASS_GROUPS["person"]),
    "grouped_animals": ("crowd", ("dog",)),
    "animal": ("unsure", ("dog",)),
    "other_wheeled_transport": ("unsure", (*CLASS_GROUPS["bicycle"], "scooter", "pram", "wheelchair", "trolley")),
    **dict.fromkeys(("trailer", "caravan", "train/tram"), ("unsure", CLASS_GROUPS["vehicle"])),
}


class _Polygon(msgspec.Struct):
    tags: list[str]
    segmentation: list[tuple[float, float]]
    z_order: float = 0
    group_id: str | int | None = None
    states: dict[str, Any] | None = None

    @property
    def tag(self) -> str:
        return self.tags[0] if self.tags else ""

    @property
    def is_indirect(self) -> bool:
        """Whether it is a depiction or is behind glass. WoodScape's own boxes omit such objects."""
        return any(
            re.search("depiction|glass", key) and isinstance(state, dict) and str(state.get("id")).endswith("-yes")
            for key, state in (self.states or {}).items()
        )


class _AnnotationFile(msgspec.Struct):
    image_width: int
    image_height: int
    annotation: list[_Polygon]


@dataclass(frozen=True)
class _InstanceAnnotations:
    """Implements `ImageAnnotations` for the polygons of one image."""

    size_px: tuple[int, int]
    polygons: list[_Polygon]
    is_complete = True

    @cached_property
    def _object_polygons(self) -> list[_Polygon]:
        polygons = [entry for entry in self.polygons if entry.tag in _CLASS_BY_TAG or entry.tag in _IGNORED_TAGS]
        return sorted((entry for entry in polygons if len(entry.segmentation) >= 3), key=lambda entry: entry.z_order)

    @cached_property
    def _polygon_indices(self) -> np.ndarray:
        """The (H, W) index of the topmost object polygon at each pixel, or -1."""
        indices = np.full(self.size_px[::-1], -1, np.int16, order="F")
        for index, polygon in enumerate(self._object_polygons):
            if mask := rasterize_polygons([polygon.segmentation], self.size_px):
                indices[mask.to_array()] = index
        return indices

    def build_ego_mask(self) -> Mask | None:
        """Returns the pixels of the `ego_vehicle` polygons that no object covers."""
        mask = rasterize_polygons(
            (entry.segmentation for entry in self.polygons if entry.tag == "ego_vehicle"), self.size_px
        )
        return mask and Mask.from_array(mask.to_array() & (self._polygon_indices < 0))

    def build_labels(self, size_px: tuple[int, int]) -> list[Label]:
        # Polygons with one group id are the parts of an occluded object, or a rider and a vehicle.
        indices_by_group: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index, polygon in enumerate(self._object_polygons):
            indices_by_group[polygon.group_id or (index,)][polygon.tag].append(index)
        labels: list[Label] = []
        for indices_by_tag in indices_by_group.values():
            group = len(labels) + 1 if len(indices_by_tag) > 1 else None
            has_cabin = any(_CLASS_BY_TAG.get(tag) in CLASS_GROUPS["vehicle"] for tag in indices_by_tag)
            for tag, indices in indices_by_tag.items():
                is_occupant = has_cabin and tag in CLASS_GROUPS["person"]
                labels += [replace(label, group=group) for label in self._label_object(tag, indices, is_occupant)]
        return labels

    def _label_object(self, tag: str, indices: list[int], is_occupant: bool) -> list[Label]:
        polygons = [self._object_polygons[index] for index in indices]
        points = np.concatenate([polygon.segmentation for polygon in polygons])
        bbox = clip_box([*points.min(axis=0), *np.ptp(points, axis=0)], self.size_px)
        pixels = np.logical_or.reduce([self._polygon_indices == index for index in indices])
        if bbox is None or not pixels.any():
            return []
        ignore: IgnoreReason | None = None
        if tag in _IGNORED_TAGS:
            ignore, class_names = _IGNORED_TAGS[tag]
        else:
            class_names = (_CLASS_BY_TAG[tag],)
            if is_occupant or any(polygon.is_indirect for polygon in polygons):
                ignore = "unsure"
            elif max(bbox[2:]) < LabelRules().min_size_px:
                ignore = "small"
        mask = Mask.from_array(pixels)
        return [Label.from_2d(name, bbox, pixels.sum(), mask=mask, ignore=ignore) for name in class_names]


@dataclass(frozen=True)
class WoodScapeFrame:
    """One image. The cameras of WoodScape's release are not synchronized."""

    id: str
    scene_id: str
    split: str
    image_path: Path
    calibration_path: Path
    annotation_path: Path


def plan_import(root: Path, split: str, frames: str | None, every: int) -> ImportPlan:
    """Returns the plan for the images under `root` whose numbers `frames` selects and `every` divides."""
    validate_split(split)
    is_selected = parse_frame_filter(frames)
    image_paths = _index_files(root / "rgb_images", IMAGE_SUFFIXES, "WoodScape's images")
    calibration_paths = _index_files(root / "calibration_data", [".json"], "one calibration per image")
    annotation_paths = _index_files(root / "instance_annotations", [".json"], "one annotation file per image")
    skip_counter = SkipCounter()
    items = []
    for stem, image_path in image_paths.items():
        number = int(stem.partition("_")[0])
        if number % every or not is_selected(number):
            continue
        if stem not in calibration_paths:
            skip_counter.record_skip(SkippedFrameError(SkipReason.MISSING_CALIBRATION, image_path))
        elif stem not in annotation_paths:
            skip_counter.record_skip(SkippedFrameError(SkipReason.MISSING_ANNOTATIONS, image_path))
        else:
            scene_id = f"woodscape/{number // _SCENE_LENGTH * _SCENE_LENGTH:05d}"
            paths = (image_path, calibration_paths[stem], annotation_paths[stem])
            items.append(WoodScapeFrame(f"woodscape-{stem}", scene_id, resolve_split(split, scene_id), *paths))
    fingerprint = {SOURCE_FINGERPRINT_KEY: _SOURCE_NAME, "the split": split}
    return ImportPlan(fingerprint, items, _convert_frame, skip_counter, label_source=_LABEL_SOURCE)


def _index_files(directory: Path, suffixes: Sequence[str], expected_contents: str) -> dict[str, Path]:
    """Returns the files by stem at any depth, since the archives unpack into subdirectories, without the test set's."""
    require_directory(directory, expected_contents)
    paths = {
        path.stem: path
        for path in list_visible_files(directory, suffixes)
        if _STEM_PATTERN.fullmatch(path.stem) and "test" not in path.relative_to(directory).as_posix().lower()
    }
    if not paths:
        raise InputError(f"{directory}: has no file named like 00000_FV{suffixes[0]}. Unpack its archive there.")
    return paths


def _convert_frame(frame: WoodScapeFrame) -> Sample:
    try:
        (content,) = decode_json(frame.annotation_path, dict[str, _AnnotationFile], "a WoodScape annotation").values()
    except ValueError as error:
        raise SkippedFrameError(SkipReason.CORRUPT_ANNOTATIONS, f"{frame.annotation_path} ({error})") from None
    annotations = _InstanceAnnotations((content.image_width, content.image_height), content.annotation)
    (camera,) = load_cameras(frame.calibration_path)
    camera = replace(camera, ego_mask=annotations.build_ego_mask())
    image = FrameImage(frame.image_path.name, frame.image_path, camera, annotations=annotations)
    return convert_frame(_SOURCE_NAME, _LABEL_SOURCE, Frame(frame.id, frame.scene_id, frame.split, (image,)))
