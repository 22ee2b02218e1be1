"""Distances between (H, W, 3) uint8 images, and between sets of them."""

from collections.abc import Callable, Iterable
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor

from scenario_gen.models.checkpoint import normalize_images
from scenario_gen.models.device import select_device

INPUT_SIZE_PX = 448  # at least the input size of every feature network
_BATCH_SIZE = 16
_SSIM_WINDOW_SIZE = (11, 11)
_SSIM_SIGMA_PX = 1.5
_SSIM_C1 = 1e-4
_SSIM_C2 = 9e-4


def preprocess_image(image: np.ndarray) -> Tensor:
    """Returns `image` as a (1, 3, INPUT_SIZE_PX, INPUT_SIZE_PX) tensor in [-1, 1] on the selected device."""
    interpolation = cv2.INTER_AREA if len(image) > INPUT_SIZE_PX else cv2.INTER_CUBIC
    resized = cv2.resize(image, (INPUT_SIZE_PX, INPUT_SIZE_PX), interpolation=interpolation)
    return normalize_images(resized[None], select_device())


@torch.inference_mode()
def extract_features(network: Callable[[Tensor], Tensor], images: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the (N, D) float64 features that `network` computes for N `images`."""
    features = []
    inputs = map(preprocess_image, images)
    while batch := list(islice(inputs, _BATCH_SIZE)):
        features.append(network(torch.cat(batch)).double().cpu().numpy())
    return np.concatenate(features)


def _compute_covariance_factor(features: np.ndarray) -> np.ndarray:
    """Returns R such that the covariance of the (N, D) `features` is R^T R."""
    return np.linalg.qr(features - features.mean(0), mode="r") / np.sqrt(len(features) - 1)


def compute_frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the Fréchet distance between Gaussians fitted to the (N, D) features `first` and `second`."""
    first_factor = _compute_covariance_factor(first)
    second_factor = _compute_covariance_factor(second)
    # The trace of the square root of the covariances' product is the sum of these singular values.
    cross_trace = np.linalg.svd(first_factor @ second_factor.T, compute_uv=False).sum()
    mean_distance = np.square(first.mean(0) - second.mean(0)).sum()
    distance = mean_distance + np.square(first_factor).sum() + np.square(second_factor).sum() - 2 * cross_trace
    return float(max(distance, 0))


def _compute_local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(values, _SSIM_WINDOW_SIZE, _SSIM_SIGMA_PX)


def compute_ssim(first: np.ndarray, second: np.ndarray, valid_mask: np.ndarray) -> float:
    """Returns the mean SSIM of `first` and `second` over the Gaussian windows inside the (H, W) bool `valid_mask`."""
    x = first / np.float32(255)
    y = second / np.float32(255)
    mean_x = _compute_local_mean(x)
    mean_y = _compute_local_mean(y)
    mean_product = mean_x * mean_y
    mean_squares = mean_x**2 + mean_y**2
    covariance = _compute_local_mean(x * y) - mean_product
    variance_sum = _compute_local_mean(x * x + y * y) - mean_squares
    numerator = (2 * mean_product + _SSIM_C1) * (2 * covariance + _SSIM_C2)
    denominator = (mean_squares + _SSIM_C1) * (variance_sum + _SSIM_C2)
    window_mask = cv2.erode(valid_mask.view(np.uint8), np.ones(_SSIM_WINDOW_SIZE, np.uint8), borderValue=0)
    return float((numerator / denominator)[window_mask > 0].mean())
