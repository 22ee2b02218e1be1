"""Divides a test set into folds, and estimates sampling noise from them.

Images of one scene are correlated, so a scene stays in one fold unless there are too few scenes.
"""

import numpy as np

from scenario_gen.detection.ground_truth import GroundTruth

FOLD_COUNT = 20
FOLD_TOTAL_DECIMALS = 6  # as stored in a report
_MIN_JACKKNIFE_SCENE_COUNT = 5
_MIN_PAIRED_TEST_SCENE_COUNT = 10


def index_scenes(test_set: GroundTruth) -> np.ndarray:
    """Returns the (I,) scene index of each image of `test_set`. An image without a scene is a scene of its own."""
    keys = [f"image {image.id}" if image.scene is None else f"scene {image.scene}" for image in test_set.images]
    return np.unique(keys, return_inverse=True)[1]


def assign_jackknife_folds(scene_indices: np.ndarray) -> np.ndarray:
    """Returns the (I,) fold of each image, given its `scene_indices`. Version 1 reports depend on this assignment."""
    if scene_indices.max() + 1 >= _MIN_JACKKNIFE_SCENE_COUNT:
        return scene_indices % FOLD_COUNT
    return np.arange(len(scene_indices)) % FOLD_COUNT


def compute_jackknife_standard_error(leave_one_out_values: np.ndarray) -> float:
    """Returns a metric's standard error from its (F,) `leave_one_out_values`, of which NaN entries are skipped."""
    values = leave_one_out_values[np.isfinite(leave_one_out_values)]
    return float(np.sqrt((len(values) - 1) * values.var())) if len(values) else 0.0


def assign_paired_test_folds(
    scene_indices: np.ndarray, object_images: np.ndarray, image_mask: np.ndarray
) -> np.ndarray:
    """Returns the (I,) fold of each image for one slice, distributing its objects over as many folds as possible.

    `scene_indices` is each image's scene, `object_images` is the image index of each of the slice's objects, and
    `image_mask` selects its images. The result depends only on the labels, and stored baselines depend on it.
    """
    unit_indices = scene_indices
    if len(np.unique(scene_indices[object_images])) < _MIN_PAIRED_TEST_SCENE_COUNT:
        unit_indices = np.arange(len(scene_indices))
    priorities = np.full(unit_indices.max() + 1, 2)
    priorities[unit_indices[image_mask]] = 1
    priorities[unit_indices[object_images]] = 0
    unit_folds = np.empty(len(priorities), np.int64)
    unit_folds[np.argsort(priorities, kind="stable")] = np.arange(len(priorities)) % FOLD_COUNT
    return unit_folds[unit_indices]


def _compute_subset_sums(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(1, np.int64)
    for value in values:
        sums = np.concatenate([sums, sums + value])
    return sums


def compute_sign_flip_p_value(regressions: np.ndarray) -> float:
    """Returns the exact one-sided p-value of a paired permutation test that the (F,) `regressions` exceed 0 in total.

    For equally good detectors, each fold's regression is as likely to have the opposite sign. Flipping a subset of
    the signs reaches the observed total if and only if the subset's sum is at most 0, so the p-value is the fraction
    of such subsets. Increasing a regression can only increase subset sums, so a worse detector never gets a larger
    p-value. A t-test lacks that property, because a larger regression also increases its variance estimate.
    """
    # Integers make ties exact. Enumerating each half takes 2^(F/2) steps, instead of SciPy's 2^F.
    values = np.rint(regressions * 10**FOLD_TOTAL_DECIMALS).astype(np.int64)
    first_sums = _compute_subset_sums(values[::2])
    second_sums = np.sort(_compute_subset_sums(values[1::2]))
    return float(np.searchsorted(second_sums, -first_sums, side="right").sum() / 2 ** len(values))
