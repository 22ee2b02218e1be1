"""Reads a detector's results in COCO's format, and matches them to the images and classes of the ground truth."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from scenario_gen.core.errors import InputError
from scenario_gen.detection.box_formats import NORMALIZED_BOX_FORMATS, convert_boxes, validate_box_format
from scenario_gen.detection.class_map import ClassMap, ClassMapping, read_class_map
from scenario_gen.detection.ground_truth import (
    Boxes,
    CocoBbox,
    CocoCategory,
    CocoId,
    CocoImage,
    GroundTruth,
    validate_boxes,
)
from scenario_gen.detection.image_lookup import ImageLookup, is_stem_of
from scenario_gen.detection.json_files import decode_json
from scenario_gen.detection.plausibility import Localizer, check_box_format, check_category_ids

logger = logging.getLogger(__name__)

_ImageReference = tuple[CocoId | None, str | None]  # image_id and file_name
_CategoryReference = tuple[CocoId | None, str | None]  # category_id and category_name


class CocoResult(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    """One detection. It needs `image_id` or `file_name`, and `category_id` or `category_name`."""

    image_id: CocoId | None = None
    category_id: CocoId | None = None
    bbox: CocoBbox
    score: float
    category_name: str | None = None
    file_name: str | None = None

    def __post_init__(self) -> None:
        if self.image_id is None and not self.file_name:
            raise ValueError("Object missing required field `image_id` or `file_name`")
        if self.category_id is None and self.category_name is None:
            raise ValueError("Object missing required field `category_id` or `category_name`")


class _CocoResultsFile(msgspec.Struct):
    """A complete COCO file whose annotations have scores."""

    annotations: list[CocoResult]
    images: list[CocoImage] = []
    categories: list[CocoCategory] = []


@dataclass(frozen=True, eq=False)
class Detections(Boxes):
    score: np.ndarray  # (N,) float64
    unmatched_class_counts: dict[str, int]  # the number of detections of each class that the labels lack
    warnings: tuple[str, ...] = ()  # signs that the results may have been misread


def read_results(
    path: Path, ground_truth: GroundTruth, classes: ClassMap = None, box_format: str | None = None
) -> Detections:
    """Reads `path`, a list of COCO results or a COCO file with scores. See `match_results` for the other parameters."""
    content = decode_json(path, list[CocoResult] | _CocoResultsFile, "a COCO results file")
    if isinstance(content, _CocoResultsFile):
        _validate_image_sizes(content, ground_truth, box_format, path)
        content = _flatten_coco_file(content, path)
    return match_results(content, ground_truth, classes, path, box_format)


def match_results(
    results: Sequence[CocoResult],
    ground_truth: GroundTruth,
    classes: ClassMap,
    path: Path,
    box_format: str | None = None,
) -> Detections:
    """Returns `results` as columns that index the images and classes of `ground_truth`. Messages name `path`.

    `classes` maps the detector's categories. `box_format` is one of BOX_FORMATS; None assumes `xywh`, and checks that.
    Raises InputError for an unknown image, and if the box format or the category ids are evidently misread.
    """
    validate_box_format(box_format)
    mapping = _adapt_to_ultralytics(read_class_map(classes), results)
    boxes = np.array([result.bbox for result in results], float).reshape(-1, 4)
    scores = np.array([result.score for result in results], float)
    if not np.isfinite(scores).all():
        index = np.flatnonzero(~np.isfinite(scores))[0]
        raise InputError(f"{path}: the score of entry {index} must be finite; got {scores[index]}.")
    validate_boxes(boxes, path)

    # An index past `ground_truth.images` refers to an excluded image.
    images = [*ground_truth.images, *ground_truth.excluded_images]
    sizes_px = np.array([image.size_px or (np.nan, np.nan) for image in images], float)

    def count_overlaps(candidate: np.ndarray) -> int:
        converted = convert_boxes(boxes, box_format or "xywh", sizes_px[candidate])
        return len(Localizer(ground_truth, candidate, scores).find_overlaps(converted))

    image_index, warnings = _match_images(results, images, count_overlaps, ground_truth, path)
    if box_format in NORMALIZED_BOX_FORMATS and np.isnan(sizes_px[image_index]).any():
        raise InputError(
            f"{ground_truth.annotation_path}: box_format '{box_format}' needs each image's width and height."
        )
    localizer = Localizer(ground_truth, image_index, scores)
    if box_format is not None:
        boxes = convert_boxes(boxes, box_format, sizes_px[image_index])
        validate_boxes(boxes, path)
    elif len(results):
        warnings += check_box_format(localizer, boxes, sizes_px[image_index], path)

    categories = [(result.category_id, result.category_name) for result in results]
    class_names = {category: mapping.resolve_class_name(*category, ground_truth) for category in set(categories)}
    overlaps = localizer.find_overlaps(boxes)
    warnings += _check_categories(categories, class_names, overlaps, mapping, ground_truth, path)
    if len(results) and not overlaps and not warnings:
        warnings.append(f"{path}: no detection overlaps a label at IoU 0.5. Boxes must be in the test images' pixels.")
    for warning in warnings:
        logger.warning("%s", warning)

    class_indices = {name: index for index, name in enumerate(ground_truth.class_names)}
    category_indices = {category: class_indices.get(name or "", -1) for category, name in class_names.items()}
    class_index = np.array([category_indices[category] for category in categories], np.int64)
    is_included = image_index < len(ground_truth.images)
    unmatched_categories = (categories[index] for index in np.flatnonzero(is_included & (class_index < 0)))
    unmatched_counts = Counter(class_names[category] or f"id {category[0]}" for category in unmatched_categories)
    keep_mask = is_included & (class_index >= 0)
    return Detections(
        image_index[keep_mask],
        class_index[keep_mask],
        boxes[keep_mask],
        scores[keep_mask],
        dict(unmatched_counts),
        tuple(warnings),
    )


def _flatten_coco_file(content: _CocoResultsFile, path: Path) -> list[CocoResult]:
    """Copies the file and class names into the annotations, since the file's ids need not be those of the labels."""
    file_names = {str(image.id): image.file_name for image in content.images}
    category_names = {str(category.id): category.name for category in content.categories}
    if len(file_names) < len(content.images) or len(category_names) < len(content.categories):
        raise InputError(f"{path}: two images or two categories have the same id.")
    try:
        for result in content.annotations:
            if file_names and not result.file_name:
                result.file_name = file_names[str(result.image_id)]
            if category_names and result.category_name is None:
                result.category_name = category_names[str(result.category_id)]
    except KeyError as error:
        raise InputError(f"{path}: an annotation refers to the unlisted image or category {error}.") from None
    return content.annotations


def _validate_image_sizes(
    content: _CocoResultsFile, ground_truth: GroundTruth, box_format: str | None, path: Path
) -> None:
    if box_format in NORMALIZED_BOX_FORMATS:
        return
    lookup = ImageLookup(ground_truth.images)
    for image in content.images:
        labeled_sizes = [ground_truth.images[index].size_px for index in lookup.find_by_name(image.file_name)]
        if image.size_px and any(labeled_sizes) and image.size_px not in labeled_sizes:
            raise InputError(
                f"{path}: gives '{image.file_name}' the size {image.size_px}, but {ground_truth.annotation_path} gives "
                f"it {labeled_sizes[0]}. Scale the boxes to the labeled image."
            )


def _adapt_to_ultralytics(mapping: ClassMapping, results: Sequence[CocoResult]) -> ClassMapping:
    """Ultralytics' `save_json` numbers classes from 1, while its data.yaml numbers them from 0.

    Its entries are recognized by having a `file_name`, whose stem is the `image_id`.
    """
    if not mapping.is_ultralytics_table or any(str(result.category_id) == "0" for result in results):
        return mapping
    references = {(result.image_id, result.file_name) for result in results}
    if all(file_name and is_stem_of(image_id, file_name) for image_id, file_name in references):
        return mapping.shift_id_table(1)
    return mapping


def _match_images(
    results: Sequence[CocoResult],
    images: list[CocoImage],
    count_overlaps: Callable[[np.ndarray], int],
    ground_truth: GroundTruth,
    path: Path,
) -> tuple[np.ndarray, list[str]]:
    """Returns the (D,) index into `images` of each of `results`, and warnings.

    A `file_name` takes precedence. The other entries' `image_id` values are either all ids or all stems.
    """
    lookup = ImageLookup(images)
    references = [(result.image_id, result.file_name) for result in results]
    matches_as_ids: dict[_ImageReference, list[int]] = {}
    matches_as_stems: dict[_ImageReference, list[int]] = {}
    for reference in dict.fromkeys(references):
        image_id, file_name = reference
        matches_as_ids[reference] = lookup.find_by_id(image_id)
        if file_name and lookup.has_file_names:
            matches = lookup.find_by_name(file_name)
            # An id that merely repeats the stem cannot select among images with that stem.
            if len(matches) > 1 and not is_stem_of(image_id, file_name):
                matches = [index for index in matches if index in matches_as_ids[reference]] or matches
            matches_as_ids[reference] = matches
            matches_as_stems[reference] = matches
        else:
            matches_as_stems[reference] = [] if image_id is None else lookup.find_by_name(image_id)

    interpretations = (matches_as_ids, matches_as_stems)
    candidates = [
        np.array([matches[reference][0] for reference in references], np.int64)
        for matches in interpretations
        if all(len(indices) == 1 for indices in matches.values())
    ]
    if not candidates:
        closest = max(interpretations, key=lambda matches: sum(map(bool, matches.values())))
        (image_id, file_name), indices = next(item for item in closest.items() if len(item[1]) != 1)
        description = f"file_name '{file_name}'" if file_name else f"image_id '{image_id}'"
        if not indices:
            raise InputError(f"{path}: has results for {description}, which is not in {ground_truth.annotation_path}.")
        raise InputError(
            f"{path}: {description} matches both '{images[indices[0]].file_name}' and "
            f"'{images[indices[1]].file_name}' in {ground_truth.annotation_path}. "
            "Give each result a file_name that includes its directory."
        )
    if len(candidates) == 1 or np.array_equal(candidates[0], candidates[1]):
        return candidates[0], []
    id_overlap_count, stem_overlap_count = map(count_overlaps, candidates)
    if stem_overlap_count <= id_overlap_count:
        return candidates[0], []
    use_stems = stem_overlap_count > 2 * id_overlap_count
    warning = (
        f"{path}: each image_id is both an image's id and another image's stem. The boxes overlap {id_overlap_count} "
        f"labels by id and {stem_overlap_count} by stem, and are matched by {'stem' if use_stems else 'id'}. "
        "Give each result a file_name to remove the ambiguity."
    )
    return candidates[1] if use_stems else candidates[0], [warning]


def _check_categories(
    categories: list[_CategoryReference],
    class_names: dict[_CategoryReference, str | None],
    overlaps: list[tuple[int, int]],
    mapping: ClassMapping,
    ground_truth: GroundTruth,
    path: Path,
) -> list[str]:
    """Checks the numbering of the detections that have a numeric category id and no category name."""
    numeric_ids: dict[_CategoryReference, int] = {
        (category_id, name): int(str(category_id))
        for category_id, name in class_names
        if name is None and str(category_id).isdecimal()
    }
    confusion = Counter(
        (
            numeric_ids[categories[detection_index]],
            ground_truth.class_names[ground_truth.annotations.class_index[index]],
        )
        for index, detection_index in overlaps
        if categories[detection_index] in numeric_ids
    )
    declared_names = {category_id: class_names[category] for category, category_id in numeric_ids.items()}
    return check_category_ids(confusion, declared_names, mapping, ground_truth, path)
