"""Detects results that would be misread: another box format, or other category ids.

Each check compares the declared interpretation with alternatives, by how well they agree with the labels. A poor
detector agrees with the labels under no interpretation, so it is scored. Conclusive evidence for an alternative raises
InputError, and weaker evidence returns a warning. No alternative is applied, since it could mask a real regression.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask

from scenario_gen.core.errors import InputError
from scenario_gen.detection.box_formats import NORMALIZED_BOX_FORMATS, convert_boxes
from scenario_gen.detection.class_map import COCO_CLASS_NAMES, ClassMapping
from scenario_gen.detection.ground_truth import GroundTruth, group_indices_by_image

_MAX_SAMPLED_IMAGES = 1000
_MIN_IOU = 0.5
_MAX_NORMALIZED_COORDINATE = 1.5  # unclipped boxes can exceed 1
_MAX_OVERFLOW_FACTOR = 1.05  # of the image size, for the same reason
_MIN_CONCLUSIVE_OBJECT_COUNT = 3
_MIN_CONCLUSIVE_FRACTION = 0.2  # of the localized objects
_MIN_CONCLUSIVE_GAIN_RATIO = 10


class Localizer:
    """Finds the labels of `ground_truth` that detections overlap, regardless of class, in a sample of the images.

    `image_index` and `scores` are the detections' (D,) columns.
    """

    def __init__(self, ground_truth: GroundTruth, image_index: np.ndarray, scores: np.ndarray) -> None:
        self.ground_truth = ground_truth
        self.scores = scores
        annotations = ground_truth.annotations
        image_count = len(ground_truth.images)
        sampled_images = np.intersect1d(image_index, annotations.image_index[~annotations.is_crowd])
        sampled_images = sampled_images[:: len(sampled_images) // _MAX_SAMPLED_IMAGES + 1]
        objects_by_image = group_indices_by_image(annotations.image_index, image_count)
        detections_by_image = group_indices_by_image(image_index, image_count)
        self._groups = [(objects_by_image[index], detections_by_image[index]) for index in sampled_images]

    def find_overlaps(self, boxes: np.ndarray) -> list[tuple[int, int]]:
        """Returns (annotation index, index of its highest-scoring detection) for each label that `boxes` overlap."""
        annotations = self.ground_truth.annotations
        overlaps: list[tuple[int, int]] = []
        for object_indices, detection_indices in self._groups:
            object_indices = object_indices[~annotations.is_crowd[object_indices]]
            ious = coco_mask.iou(boxes[detection_indices], annotations.bbox[object_indices], [0] * len(object_indices))
            is_overlapping = ious >= _MIN_IOU
            best_rows = np.where(is_overlapping, self.scores[detection_indices, None], -np.inf).argmax(axis=0)
            is_localized = is_overlapping.any(axis=0)
            overlaps += zip(object_indices[is_localized], detection_indices[best_rows[is_localized]], strict=True)
        return overlaps


def check_box_format(localizer: Localizer, boxes: np.ndarray, image_sizes_px: np.ndarray, path: Path) -> list[str]:
    """Checks that the (D, 4) `boxes` of the results file `path` are x, y, width and height in pixels.

    `image_sizes_px` is (D, 2), and NaN where unknown. Returns warnings, or raises InputError.
    """

    def count_overlaps(box_format: str) -> int:
        return len(localizer.find_overlaps(convert_boxes(boxes, box_format, image_sizes_px)))

    if np.abs(boxes).max() <= _MAX_NORMALIZED_COORDINATE and (boxes % 1).any():
        box_format = max(NORMALIZED_BOX_FORMATS, key=count_overlaps)
        raise InputError(
            f"{path}: every bbox lies within a pixel of the origin, such as {boxes[0].tolist()}, so the coordinates "
            f"are normalized. Set box_format to the detector's format, probably '{box_format}'."
        )
    overlap_count = count_overlaps("xywh")
    if (boxes[:, 2:] >= boxes[:, :2]).all():
        corner_overlap_count = count_overlaps("xyxy")
        limits = image_sizes_px * _MAX_OVERFLOW_FACTOR
        overflows_only_as_sizes = (boxes[:, :2] + boxes[:, 2:] > limits).any() and not (boxes[:, 2:] > limits).any()
        gain = corner_overlap_count - overlap_count
        message = (
            f"{path}: the boxes appear to be corners (x0, y0, x1, y1): as corners they overlap "
            f"{corner_overlap_count} labels, and as x, y, width, height {overlap_count}"
            f"{', and extend outside the image' if overflows_only_as_sizes else ''}. "
            "Set box_format to 'xyxy', or to 'xywh' to confirm COCO's format."
        )
        if gain >= _MIN_CONCLUSIVE_OBJECT_COUNT or (gain > 0 and overflows_only_as_sizes):
            raise InputError(message)
        if gain > 0 or overflows_only_as_sizes or _fits_better_as_corners(localizer, boxes, image_sizes_px):
            return [message]
    center_overlap_count = count_overlaps("cxcywh")
    if center_overlap_count > 2 * overlap_count:
        return [
            f"{path}: the boxes overlap {center_overlap_count} labels if x and y are centers, and {overlap_count} if "
            "they are the top left corner. Set box_format to 'cxcywh', or to 'xywh' to confirm COCO's format."
        ]
    return []


def _fits_better_as_corners(localizer: Localizer, boxes: np.ndarray, image_sizes_px: np.ndarray) -> bool:
    """Compares the total IoU. Near the origin, a box overlaps its label in both formats."""
    label_boxes = localizer.ground_truth.annotations.bbox

    def compute_total_iou(candidates: np.ndarray) -> float:
        overlaps = localizer.find_overlaps(candidates)
        return sum(coco_mask.iou(candidates[[row]], label_boxes[[column]], [0]).item() for column, row in overlaps)

    return compute_total_iou(convert_boxes(boxes, "xyxy", image_sizes_px)) > compute_total_iou(boxes)


def _iter_alternative_numberings(
    mapping: ClassMapping, category_ids: list[int], ground_truth: GroundTruth
) -> Iterator[tuple[str, dict[int, str | None]]]:
    """Yields the description of each common numbering, with the class name that it gives each of `category_ids`."""

    def resolve_ids(alternative: ClassMapping, offset: int = 0) -> dict[int, str | None]:
        return {key: alternative.resolve_class_name(key + offset, None, ground_truth) for key in category_ids}

    yield "one lower than expected", resolve_ids(mapping, 1)
    yield "one higher than expected", resolve_ids(mapping, -1)
    renames = {key: name for key, name in mapping.pairs.items() if not key.strip().isdecimal()}
    yield "those of the labels", resolve_ids(ClassMapping(pairs=renames))
    yield "COCO's 91 ids", resolve_ids(ClassMapping(COCO_CLASS_NAMES, renames))
    for owner, names in (("COCO's 80", COCO_CLASS_NAMES.values()), ("the labels'", ground_truth.class_names)):
        for first_id in (0, 1):
            id_table = {str(index): name for index, name in enumerate(names, first_id)}
            yield f"{owner} classes numbered from {first_id}", resolve_ids(ClassMapping(id_table, renames))


def check_category_ids(
    confusion: Counter[tuple[int, str]],
    declared_names: Mapping[int, str | None],
    mapping: ClassMapping,
    ground_truth: GroundTruth,
    path: Path,
) -> list[str]:
    """Checks that `mapping` numbers the classes as the results file `path` does.

    `declared_names` is the class that `mapping` gives each category id of the file. `confusion` counts the labels by
    the category id of the detection that overlaps them and by their class. Returns warnings, or raises InputError.
    """
    errors = Counter({pair: count for pair, count in confusion.items() if declared_names[pair[0]] != pair[1]})

    def count_correct(names: Mapping[int, str | None], counts: Counter[tuple[int, str]]) -> int:
        return sum(count for (category_id, name), count in counts.items() if names[category_id] == name)

    alternatives = _iter_alternative_numberings(mapping, sorted(declared_names), ground_truth)
    description, names = max(alternatives, key=lambda alternative: count_correct(alternative[1], confusion))
    correct = confusion - errors
    gain = count_correct(names, errors)
    loss = correct.total() - count_correct(names, correct)
    is_widespread = gain >= _MIN_CONCLUSIVE_FRACTION * confusion.total()
    summary = f"{path}: {errors.total()} of {confusion.total()} labels that a detection overlaps get another class"
    if gain > 2 * loss and (is_widespread or gain >= _MIN_CONCLUSIVE_OBJECT_COUNT):
        pairs = ",".join(f"{key}={name}" for key, name in names.items() if name in ground_truth.class_names)
        message = (
            f"{summary}, and {gain} of them would get their own if the category ids were {description}. "
            f"If they are, set classes to '{pairs}'. If not, confirm the detector's ids by such pairs."
        )
        # One class that is confused with its neighbor is an ordinary detector error; several at once are not.
        corrected_ids = {category_id for category_id, name in errors if names[category_id] == name}
        has_unlisted_id = any(declared_names[key] is None and (key == 0 or mapping.id_table) for key in corrected_ids)
        is_systematic = len(corrected_ids) > 1 or has_unlisted_id
        if is_systematic and is_widespread and gain >= _MIN_CONCLUSIVE_GAIN_RATIO * loss and not mapping.has_id_pairs:
            raise InputError(message)
        return [message]
    if errors.total() > correct.total():
        return [f"{summary}. If the detector has its own category ids, map them with classes."]
    return []
