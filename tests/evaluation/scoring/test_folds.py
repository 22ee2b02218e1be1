import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evaluation.scoring.folds import assign_paired_test_folds, compute_sign_flip_p_value
from testing.detection_data import make_edge_case_detections, run_cocoeval, score_results


@pytest.mark.parametrize("seed", range(3))
def test_p_value_equals_scipy_permutation_test(seed):
    regressions = np.random.default_rng(seed).integers(-3, 6, 10).astype(float)
    expected = stats.permutation_test((regressions,), np.sum, permutation_type="samples", alternative="greater")
    assert compute_sign_flip_p_value(regressions) == pytest.approx(expected.pvalue)


@given(st.lists(st.tuples(st.floats(-9, 9), st.floats(0, 9)), min_size=1, max_size=20))
def test_larger_regressions_never_increase_p_value(folds):
    regressions, increments = np.array(folds).T
    assert compute_sign_flip_p_value(regressions + increments) <= compute_sign_flip_p_value(regressions)


@pytest.mark.parametrize(("scene_count", "expected_fold_count"), [(9, 18), (10, 10)])
def test_folds_are_scenes_unless_slice_has_few(scene_count, expected_fold_count):
    scene_indices = np.repeat(np.arange(200), 2)
    object_images = np.flatnonzero(scene_indices % 20 == 0)[: 2 * scene_count]
    folds = assign_paired_test_folds(scene_indices, object_images, np.ones(400, bool))
    assert len(set(folds[object_images])) == expected_fold_count


def test_standard_error_is_jackknife_of_cocoeval(tmp_path):
    labels, results = make_edge_case_detections(0)
    for image in labels["images"]:
        image["scene"] = str(image["id"] % 5)
    report = score_results(tmp_path, labels, results)
    values = np.full(20, report["map"])  # leaving out one of the 15 empty folds changes nothing
    for scene in range(5):
        image_ids = [image["id"] for image in labels["images"] if image["id"] % 5 != scene]
        values[scene] = run_cocoeval(labels, results, imgIds=image_ids)[0]
    assert report["slices"]["all"]["map_standard_error"] == pytest.approx(np.sqrt(19 * values.var()))
