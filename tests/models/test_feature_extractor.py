import pytest
import torch

from scenario_gen import InputError
from scenario_gen.models.feature_extractor import FeatureExtractor

pytestmark = pytest.mark.integration


def test_spatial_weights_scale_perceptual_distance(tiny_recipes):
    extractor = FeatureExtractor(str(tiny_recipes.models_directory / "resnet"))
    clean = torch.zeros(1, 3, 128, 128)
    corrupted = clean.clone()
    corrupted[..., :32, :32] = 1
    weights = torch.ones(1, 1, 8, 8)
    weights[..., :2, :2] = 10
    weighted = extractor.compute_perceptual_distances(corrupted, clean, weights)
    unweighted = extractor.compute_perceptual_distances(corrupted, clean, weights.flip(2, 3))
    assert weighted > 2 * unweighted


def test_directory_without_model_is_rejected(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded as a transformers feature-extraction model"):
        FeatureExtractor(str(tmp_path))
