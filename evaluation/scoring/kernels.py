"""COCOeval's box matching and accumulation, compiled. A set of IoU thresholds is a bit mask; bit 0 is IoU 0.5."""

import numpy as np

from scenario_gen.core.jit import jit

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)


@jit()
def _compute_iou(detection: np.ndarray, ground_truth: np.ndarray, is_crowd: bool) -> float:
    """Returns the IoU of two (x, y, width, height) boxes. For a crowd, the union is the area of `detection`."""
    x, y, width, height = detection[0], detection[1], detection[2], detection[3]
    overlap_width = min(x + width, ground_truth[0] + ground_truth[2]) - max(x, ground_truth[0])
    overlap_height = min(y + height, ground_truth[1] + ground_truth[3]) - max(y, ground_truth[1])
    if overlap_width <= 0 or overlap_height <= 0:
        return 0.0
    intersection = overlap_width * overlap_height
    if is_crowd:
        return intersection / (width * height)
    return intersection / (width * height + ground_truth[2] * ground_truth[3] - intersection)


@jit()
def match_detections(
    spans: np.ndarray,
    ground_truth_boxes: np.ndarray,
    crowd_mask: np.ndarray,
    ignore_mask: np.ndarray,
    detection_boxes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Matches (D, 4) `detection_boxes` greedily to (N, 4) `ground_truth_boxes` at every IoU threshold.

    Each row of the (S, 4) `spans` is one class in one image: the start and end of its ground truth, then those of
    its detections, which are in descending order of score. `crowd_mask` and `ignore_mask` are (N,) bool.

    Returns the (D,) bit masks of the thresholds at which each detection is a true positive, the (D,) bit masks of
    those at which it matches an ignored object, and the (N,) index of each object's detection at IoU 0.5, or -1.
    """
    true_positives = np.zeros(len(detection_boxes), np.uint16)
    ignored_matches = np.zeros(len(detection_boxes), np.uint16)
    matched_thresholds = np.zeros(len(ground_truth_boxes), np.uint16)
    matched_detections = np.full(len(ground_truth_boxes), -1)
    ious = np.empty(len(ground_truth_boxes))
    for span in spans:
        for detection_index in range(span[2], span[3]):
            max_iou = 0.0
            for object_index in range(span[0], span[1]):
                ious[object_index] = _compute_iou(
                    detection_boxes[detection_index], ground_truth_boxes[object_index], crowd_mask[object_index]
                )
                max_iou = max(max_iou, ious[object_index])
            for threshold_index in range(len(IOU_THRESHOLDS)):
                if IOU_THRESHOLDS[threshold_index] > max_iou:
                    break
                bit = 1 << threshold_index
                # A scored object takes precedence over any ignored one.
                for is_ignored in (False, True):
                    best_index = -1
                    best_iou = IOU_THRESHOLDS[threshold_index]
                    for object_index in range(span[0], span[1]):
                        is_available = crowd_mask[object_index] or not matched_thresholds[object_index] & bit
                        if is_available and ignore_mask[object_index] == is_ignored and ious[object_index] >= best_iou:
                            best_index = object_index
                            best_iou = ious[object_index]
                    if best_index < 0:
                        continue
                    matched_thresholds[best_index] |= bit
                    if is_ignored:
                        ignored_matches[detection_index] |= bit
                    else:
                        true_positives[detection_index] |= bit
                    if threshold_index == 0:
                        matched_detections[best_index] = detection_index
                    break
    return true_positives, ignored_matches, matched_detections


@jit()
def accumulate_precision_recall(
    true_positives: np.ndarray, ignored_matches: np.ndarray, fold_indices: np.ndarray, fold_object_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Computes the precision-recall curves of one class, on all F folds and with each fold left out.

    `true_positives` and `ignored_matches` are the (D,) bit masks of `match_detections` in descending order of score,
    `fold_indices` is each detection's fold, and `fold_object_counts` is the (F,) number of objects per fold.

    Returns the interpolated precision, (1 + F, IoU thresholds, recall thresholds), and the maximum recall,
    (1 + F, IoU thresholds). Row 0 uses all folds and row 1 + f omits fold f. A row without objects is NaN.
    """
    row_count = len(fold_object_counts) + 1
    precision = np.zeros((row_count, len(IOU_THRESHOLDS), len(RECALL_THRESHOLDS)))
    recall = np.zeros((row_count, len(IOU_THRESHOLDS)))
    object_counts = fold_object_counts.sum() - np.concatenate((np.zeros(1, np.int64), fold_object_counts))
    for threshold_index in range(len(IOU_THRESHOLDS)):
        bit = 1 << threshold_index
        curves = precision[:, threshold_index]
        omitted_true_positives = np.zeros(row_count, np.int64)
        omitted_detections = np.zeros(row_count, np.int64)
        recall_indices = np.zeros(row_count, np.int64)
        total_true_positives = 0
        total_detections = 0
        for detection_index in range(len(true_positives)):
            if ignored_matches[detection_index] & bit:
                continue
            omitting_row = fold_indices[detection_index] + 1
            total_detections += 1
            omitted_detections[omitting_row] += 1
            if not true_positives[detection_index] & bit:
                continue
            total_true_positives += 1
            omitted_true_positives[omitting_row] += 1
            # Precision peaks only at a true positive. Each peak is stored at the highest recall threshold reached.
            for row in range(row_count):
                if row == omitting_row:
                    continue
                true_positive_count = total_true_positives - omitted_true_positives[row]
                while (
                    recall_indices[row] + 1 < len(RECALL_THRESHOLDS)
                    and RECALL_THRESHOLDS[recall_indices[row] + 1] <= true_positive_count / object_counts[row]
                ):
                    recall_indices[row] += 1
                peak = true_positive_count / (total_detections - omitted_detections[row])
                curves[row, recall_indices[row]] = max(curves[row, recall_indices[row]], peak)
        for row in range(row_count):
            if object_counts[row] == 0:
                curves[row] = np.nan
                recall[row, threshold_index] = np.nan
                continue
            for recall_index in range(len(RECALL_THRESHOLDS) - 2, -1, -1):
                curves[row, recall_index] = max(curves[row, recall_index], curves[row, recall_index + 1])
            recall[row, threshold_index] = (total_true_positives - omitted_true_positives[row]) / object_counts[row]
    return precision, recall
