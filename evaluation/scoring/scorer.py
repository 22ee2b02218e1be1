"""Matches detections to the objects of a slice, and computes its metrics."""

from dataclasses import dataclass

import numpy as np

from evaluation.scoring.folds import FOLD_COUNT, assign_jackknife_folds, assign_paired_test_folds, index_scenes
from evaluation.scoring.kernels import IOU_THRESHOLDS, RECALL_THRESHOLDS, accumulate_precision_recall, match_detections
from evaluation.scoring.slices import Slice
from scenario_gen.detection.ground_truth import GroundTruth
from scenario_gen.detection.results import Detections

MAX_DETECTIONS = 100  # per class and image, in COCO's metrics
COCO_METRICS = ("map", "map50", "ar100")
OPERATING_POINT_METRICS = ("recall", "precision", "fppi")
_ALL_THRESHOLDS = (1 << len(IOU_THRESHOLDS)) - 1
_IOU_50_BIT = 1
_IOU_75_INDEX = 5


@dataclass(frozen=True)
class SliceMatches:
    """The matching of one slice. Objects and detections are in the scorer's order."""

    image_mask: np.ndarray  # (I,) bool
    class_mask: np.ndarray  # (C,) bool: the classes whose false positives count
    object_mask: np.ndarray  # (N,) bool: the scored objects
    ignored_label_count: int  # ignore regions that the slice selects
    true_positives: np.ndarray  # (D,) bit masks of IoU thresholds
    ignored_matches: np.ndarray  # (D,) bit masks of IoU thresholds


@dataclass(frozen=True)
class PrecisionRecallCurves:
    """Row 0 is the entire slice, and row 1 + f omits jackknife fold f. A class without objects in a row is NaN."""

    precision: np.ndarray  # (1 + FOLD_COUNT, classes with objects, IoU thresholds, recall thresholds)
    recall: np.ndarray  # (1 + FOLD_COUNT, classes with objects, IoU thresholds)
    fold_count: int  # the folds that have an object

    def compute_metrics(self) -> dict[str, np.ndarray]:
        """Returns COCO's metrics, each as a (1 + FOLD_COUNT,) array."""
        return {
            name: _average_over_classes(values) for name, values in _reduce_curves(self.precision, self.recall).items()
        }


def _reduce_curves(precision: np.ndarray, recall: np.ndarray) -> dict[str, np.ndarray]:
    """Averages (..., IoU thresholds, recall thresholds) `precision` and (..., IoU thresholds) `recall`."""
    return {
        "map": precision.mean(axis=(-2, -1)),
        "map50": precision[..., 0, :].mean(axis=-1),
        "map75": precision[..., _IOU_75_INDEX, :].mean(axis=-1),
        "ar100": recall.mean(axis=-1),
    }


def _average_over_classes(values: np.ndarray) -> np.ndarray:
    class_counts = np.isfinite(values).sum(axis=1)
    return np.nansum(values, axis=1) / np.where(class_counts, class_counts, np.nan)


class Scorer:
    """Scores `detections` on `test_set`, with the operating point at `min_score`.

    Objects and detections are stored in order of class and image, and detections then by descending score.
    """

    def __init__(self, test_set: GroundTruth, detections: Detections, min_score: float) -> None:
        self.test_set = test_set
        self.detections = detections
        self.min_score = min_score
        self.class_count = len(test_set.class_names)
        self.image_count = len(test_set.images)
        self.complete_image_mask = np.array([image.has_complete_labels for image in test_set.images], bool)
        self.scene_indices = index_scenes(test_set)
        self.jackknife_folds = assign_jackknife_folds(self.scene_indices)

        # A key identifies one class in one image.
        annotations = test_set.annotations
        object_keys = annotations.class_index * self.image_count + annotations.image_index
        self.annotation_indices = np.argsort(object_keys, kind="stable")
        object_keys = object_keys[self.annotation_indices]
        self.object_classes, self.object_images = np.divmod(object_keys, self.image_count)
        self.object_boxes = annotations.bbox[self.annotation_indices]
        self.crowd_mask = annotations.is_crowd[self.annotation_indices]

        detection_keys = detections.class_index * self.image_count + detections.image_index
        self.detection_indices = np.lexsort((-detections.score, detection_keys))
        detection_keys = detection_keys[self.detection_indices]
        self.detection_classes, self.detection_images = np.divmod(detection_keys, self.image_count)
        self.detection_ranks = np.arange(len(detection_keys)) - np.searchsorted(detection_keys, detection_keys)
        self.detection_boxes = detections.bbox[self.detection_indices]
        self.detection_scores = detections.score[self.detection_indices]
        score_order = np.lexsort((-self.detection_scores, self.detection_classes))
        class_starts = np.searchsorted(self.detection_classes, np.arange(1, self.class_count))
        self.ranked_detections_by_class = np.split(score_order, class_starts)

        common_keys = np.intersect1d(detection_keys, object_keys)
        self.span_images = common_keys % self.image_count
        self.spans = np.column_stack(
            [
                np.searchsorted(object_keys, common_keys, "left"),
                np.searchsorted(object_keys, common_keys, "right"),
                np.searchsorted(detection_keys, common_keys, "left"),
                np.searchsorted(detection_keys, common_keys, "right"),
            ]
        )
        self.true_positives, self.ignored_matches, self.matched_detections = match_detections(
            self.spans, self.object_boxes, self.crowd_mask, self.crowd_mask, self.detection_boxes
        )

    def match_slice(self, subset: Slice) -> SliceMatches:
        """Matches the detections to `subset`. Objects outside it are ignored, as COCOeval ignores other sizes."""
        image_mask = np.ones(self.image_count, bool) if subset.image_mask is None else subset.image_mask
        class_mask = np.ones(self.class_count, bool)
        if subset.class_index is not None:
            class_mask = np.arange(self.class_count) == subset.class_index
        label_mask = subset.select_labels(self.test_set.annotations)[self.annotation_indices]
        object_mask = label_mask & ~self.crowd_mask
        if subset.object_mask is not None:
            # A false positive has no range or name, so it counts in the images and classes of the slice's objects.
            image_mask = np.bincount(self.object_images[object_mask], minlength=self.image_count) > 0
            class_mask = np.bincount(self.object_classes[object_mask], minlength=self.class_count) > 0

        true_positives = self.true_positives
        ignored_matches = self.ignored_matches
        if subset.area_range or subset.object_mask is not None:
            spans = self.spans[image_mask[self.span_images]]
            true_positives, ignored_matches, _ = match_detections(
                spans, self.object_boxes, self.crowd_mask, ~object_mask, self.detection_boxes
            )
        if subset.area_range:
            areas = self.detection_boxes[:, 2] * self.detection_boxes[:, 3]
            is_other_size = (areas < subset.area_range[0]) | (areas > subset.area_range[1])
            ignored_matches = np.where(is_other_size, true_positives ^ _ALL_THRESHOLDS, ignored_matches)
        # In an image with incomplete labels, an unmatched detection may be a correct one.
        is_complete = self.complete_image_mask[self.detection_images]
        ignored_matches = np.where(is_complete, ignored_matches, true_positives ^ _ALL_THRESHOLDS)
        ignored_label_count = int((label_mask & self.crowd_mask).sum())
        return SliceMatches(image_mask, class_mask, object_mask, ignored_label_count, true_positives, ignored_matches)

    def _count_objects(self, matches: SliceMatches, image_folds: np.ndarray) -> np.ndarray:
        """Returns the (classes, FOLD_COUNT) number of scored objects."""
        object_folds = image_folds[self.object_images[matches.object_mask]]
        flat_indices = self.object_classes[matches.object_mask] * FOLD_COUNT + object_folds
        return np.bincount(flat_indices, minlength=self.class_count * FOLD_COUNT).reshape(-1, FOLD_COUNT)

    def _rank_detections(self, matches: SliceMatches, class_index: int, max_detections: int) -> np.ndarray:
        indices = self.ranked_detections_by_class[class_index]
        return indices[
            matches.image_mask[self.detection_images[indices]] & (self.detection_ranks[indices] < max_detections)
        ]

    def compute_curves(self, matches: SliceMatches, max_detections: int = MAX_DETECTIONS) -> PrecisionRecallCurves:
        """Returns COCOeval's curves for `matches`, using the best `max_detections` per class and image."""
        object_counts = self._count_objects(matches, self.jackknife_folds)
        class_indices = np.flatnonzero(object_counts.any(axis=1)).tolist()
        precision = np.empty((1 + FOLD_COUNT, len(class_indices), len(IOU_THRESHOLDS), len(RECALL_THRESHOLDS)))
        recall = np.empty(precision.shape[:3])
        for column, class_index in enumerate(class_indices):
            indices = self._rank_detections(matches, class_index, max_detections)
            precision[:, column], recall[:, column] = accumulate_precision_recall(
                matches.true_positives[indices],
                matches.ignored_matches[indices],
                self.jackknife_folds[self.detection_images[indices]],
                object_counts[class_index],
            )
        return PrecisionRecallCurves(precision, recall, int(object_counts.any(axis=0).sum()))

    def _select_outcomes(self, matches: SliceMatches) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (D,) bool masks of the true and the false positives at the operating point."""
        is_counted = self.detection_scores >= self.min_score
        is_counted &= matches.image_mask[self.detection_images] & matches.class_mask[self.detection_classes]
        is_true_positive = matches.true_positives & _IOU_50_BIT > 0
        is_ignored = matches.ignored_matches & _IOU_50_BIT > 0
        return is_counted & is_true_positive, is_counted & ~is_true_positive & ~is_ignored

    def compute_operating_point(self, matches: SliceMatches) -> dict[str, float]:
        """Returns OPERATING_POINT_METRICS for `matches`, which must have an object. No detections give precision 0."""
        true_positive_count, false_positive_count = (int(mask.sum()) for mask in self._select_outcomes(matches))
        return {
            "recall": true_positive_count / int(matches.object_mask.sum()),
            "precision": true_positive_count / max(true_positive_count + false_positive_count, 1),
            "fppi": false_positive_count / max(int((matches.image_mask & self.complete_image_mask).sum()), 1),
        }

    def compute_fold_totals(self, matches: SliceMatches) -> dict[str, np.ndarray]:
        """Returns each gated metric of `matches` on each fold alone, weighted by the fold's size, as (FOLD_COUNT,).

        These are the observations of the paired test. Each depends only on the detections in its fold, so folds are
        independent, and removing a true positive improves none of them.
        """
        image_folds = assign_paired_test_folds(
            self.scene_indices, self.object_images[matches.object_mask], matches.image_mask
        )
        object_counts = self._count_objects(matches, image_folds)
        totals = {metric: np.zeros(FOLD_COUNT) for metric in COCO_METRICS}
        for class_index in np.flatnonzero(object_counts.any(axis=1)).tolist():
            class_counts = object_counts[class_index]
            ranked_indices = self._rank_detections(matches, class_index, MAX_DETECTIONS)
            detection_folds = image_folds[self.detection_images[ranked_indices]]
            for fold in np.flatnonzero(class_counts):
                indices = ranked_indices[detection_folds == fold]
                precision, recall = accumulate_precision_recall(
                    matches.true_positives[indices],
                    matches.ignored_matches[indices],
                    np.zeros(len(indices), np.int64),
                    class_counts[fold : fold + 1],
                )
                values = _reduce_curves(precision[0], recall[0])
                for metric in COCO_METRICS:
                    totals[metric][fold] += values[metric] * class_counts[fold] / class_counts.sum()
        true_positive_counts, false_positive_counts = (
            np.bincount(image_folds[self.detection_images[mask]], minlength=FOLD_COUNT)
            for mask in self._select_outcomes(matches)
        )
        fold_precision = true_positive_counts / np.maximum(true_positive_counts + false_positive_counts, 1)
        return totals | {
            "recall": true_positive_counts,
            "precision": fold_precision * object_counts.sum(axis=0),
            "fppi": false_positive_counts,
        }

    def find_worst_false_negatives(self, count: int) -> np.ndarray:
        """Returns up to `count` annotation indices missed at the operating point: named actors, then the largest."""
        # Index -1, for an unmatched object, selects the appended score.
        matched_scores = np.append(self.detection_scores, -np.inf)[self.matched_detections]
        indices = self.annotation_indices[~self.crowd_mask & (matched_scores < self.min_score)]
        annotations = self.test_set.annotations
        return indices[np.lexsort((-annotations.area[indices], ~annotations.actor[indices].astype(bool)))][:count]

    def find_worst_false_positives(self, count: int) -> np.ndarray:
        """Returns up to `count` detection indices of false positives at the operating point, by descending score."""
        _, false_positive_mask = self._select_outcomes(self.match_slice(Slice()))
        order = np.argsort(-self.detection_scores[false_positive_mask], kind="stable")
        return self.detection_indices[false_positive_mask][order[:count]]
