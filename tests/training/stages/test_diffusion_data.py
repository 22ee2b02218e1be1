import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from scenario_gen import generate
from scenario_gen.training.launch import build_data_module
from scenario_gen.training.recipe import load_recipe
from scenario_gen.training.stages.diffusion import DenoiserStage
from testing.helpers import write_spec
from testing.tiny_training import FIXTURE_DATASET

pytestmark = pytest.mark.integration

RAIN_SPEC = """
    samples: 1
    splits: {train: 1}
    conditions: {weather: rain}
    outputs: [scene]
    edits: {sweep: [[], [], [], [{add: {class: dog, at: [7, 0]}}]]}
    rig: {preset: dashcam, width_px: 320}
"""


@pytest.fixture(scope="module")
def data_module(tiny_recipes, tmp_path_factory):
    """The first dataset has fisheyes in clear weather, and the second has a pinhole camera in rain."""
    directory = tmp_path_factory.mktemp("domains")
    rain = generate(write_spec(directory, RAIN_SPEC), directory / "rain", executor="local")
    overrides = [f"dataset=[{FIXTURE_DATASET}, {rain.root}]", "model=mivifi", "prompt_dropout=0", "object_weight=1"]
    recipe = load_recipe("diffusion-compact", [*tiny_recipes.make_overrides("diffusion-compact"), *overrides])
    return build_data_module(recipe, directory / "cache")


@pytest.fixture(scope="module")
def stage(data_module):
    return DenoiserStage(data_module.build_model(), data_module, "denoiser")


@pytest.fixture(scope="module")
def batch(data_module):
    crops, _ = data_module.sample_crops(np.random.default_rng(0), 16, 32)
    return {name: torch.tensor(array) for name, array in crops.items()}


def test_batch_is_split_equally_between_datasets(data_module):
    _, captions = data_module.sample_crops(np.random.default_rng(0), 16, 32)
    assert ["rain" in caption for caption in captions] == [False] * 8 + [True] * 8


@pytest.mark.parametrize(("balance_probability", "expected"), [(0, 0.25), (1, 0.5)])
def test_class_balance_oversamples_rare_class(data_module, balance_probability, expected):
    rng = np.random.default_rng(0)
    views = [data_module.samplers[1].sample_view(rng, balance_probability)[0] for _ in range(600)]
    assert np.mean(["dog" in view.caption for view in views]) == pytest.approx(expected, abs=0.07)


def test_uncovered_latents_have_zero_weight(stage, batch):
    weights = stage.compute_loss_weights(batch, progress=0)
    assert (weights[8:, 0, 0] == 0).all()
    assert torch.equal(weights[:, 0] > 0, batch["valid_mask"])


def test_object_weight_grows_with_progress(stage, batch):
    initial, final = (stage.compute_loss_weights(batch, progress).max() for progress in (0, 1))
    assert 1 < initial < final <= 2.1 * 2.2


def test_perceptual_loss_penalizes_errors_only_in_covered_latents(stage, batch):
    weights = stage.compute_loss_weights(batch, progress=0)
    clean = stage.encode_latents(batch)
    noisy = (clean + torch.randn_like(clean)).requires_grad_()
    noisy_loss = stage.compute_latent_perceptual_loss(noisy, batch, weights)["perceptual"]
    assert stage.compute_latent_perceptual_loss(clean, batch, weights)["perceptual"] < noisy_loss
    # An untrained decoder computes each patch from one latent position.
    assert torch.equal(torch.autograd.grad(noisy_loss, noisy)[0].any(1), batch["valid_mask"])


def test_cache_files_keep_array_names_of_release_0_1(data_module, batch):
    path = next(data_module.cache.directory.glob("*-mivifi-*.0"))
    assert set(load_file(path)) == {"images", "known", "shells", "first_class", "first_shell", "height_m"}
