import numpy as np
import pytest
from scipy.linalg import sqrtm
from skimage.metrics import structural_similarity
from sklearn.metrics import jaccard_score

from evaluation.quality.distances import compute_frechet_distance, compute_ssim
from evaluation.quality.networks import MeanIoU

VALID_MASK = np.tile(np.arange(80) < 50, (60, 1))


@pytest.mark.parametrize("sample_count", [12, 200])
def test_frechet_distance_equals_closed_form(sample_count):
    rng = np.random.default_rng(0)
    first = rng.normal(size=(sample_count, 20))
    second = rng.normal(0.3, 2, (sample_count + 5, 20)) @ rng.normal(size=(20, 20))
    first_covariance = np.cov(first.T)
    second_covariance = np.cov(second.T)
    trace = np.trace(first_covariance + second_covariance - 2 * sqrtm(first_covariance @ second_covariance).real)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + trace
    assert compute_frechet_distance(first, second) == pytest.approx(expected, rel=1e-5)


def test_frechet_distance_of_identical_sets_is_zero():
    features = np.random.default_rng(0).normal(size=(12, 20))
    assert compute_frechet_distance(features, features) < 1e-9


def test_ssim_equals_scikit_image_in_valid_area():
    rng = np.random.default_rng(0)
    first = rng.integers(200, size=(60, 80, 3), dtype=np.uint8)
    second = first + rng.integers(55, size=first.shape, dtype=np.uint8)
    second[~VALID_MASK] = 0
    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    expected = structural_similarity(first[:, :50], second[:, :50], **options)
    assert compute_ssim(first, second, VALID_MASK) == pytest.approx(expected, abs=1e-4)


def test_miou_equals_scikit_learn_in_valid_area():
    predicted, labels = np.random.default_rng(0).integers(8, size=(2, 60, 80))
    mean_iou = MeanIoU()
    mean_iou.add_prediction(predicted, labels, VALID_MASK)
    expected = jaccard_score(labels[VALID_MASK], predicted[VALID_MASK], labels=range(7), average="macro")
    assert mean_iou.compute_metrics()["miou"] == pytest.approx(expected, abs=1e-3)
