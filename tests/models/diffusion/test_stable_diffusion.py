"""The code paths for Stable Diffusion, on random weights. benchmarks/full_size.py runs them at the real size."""

import pytest
import torch
from diffusers import ControlNetModel
from safetensors.torch import load_file, save_file

from scenario_gen import InputError, check, generate, train
from scenario_gen.models.diffusion.cross_view import add_cross_view_attention
from scenario_gen.models.diffusion.denoiser import Denoiser, FeatureCache
from scenario_gen.models.diffusion.mpi_encoders import SyntheOccMpiEncoder
from testing import random_weights
from testing.helpers import make_single_camera_rig_yaml
from testing.tiny_training import make_stage_overrides

pytestmark = pytest.mark.integration


def count_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def get_shapes(state):
    return {name: tensor.shape for name, tensor in state.items()}


@pytest.fixture(scope="module")
def trained_checkpoint(tiny_recipes, tmp_path_factory):
    overrides = [*tiny_recipes.make_overrides("mivifi"), *make_stage_overrides("mivifi", "steps=2", "batch=2")]
    return train("mivifi", tmp_path_factory.mktemp("mivifi"), overrides)


def test_full_size_network_has_syntheocc_tensors():
    with torch.device("meta"):
        unet = random_weights.build_unet(random_weights.FULL_SIZE_CONFIG)
        expected = random_weights.build_syntheocc_tensors(unet)
        controlnet = ControlNetModel.from_unet(unet, load_weights_from_unet=False)
        assert count_parameters(unet) == 865_910_724
        controlnet.controlnet_cond_embedding = SyntheOccMpiEncoder(320, 8)
        add_cross_view_attention(unet)
    assert get_shapes(unet.state_dict()) == get_shapes(expected["unet"])
    assert get_shapes(controlnet.state_dict()) == get_shapes(expected["controlnet"])
    assert count_parameters(controlnet.controlnet_cond_embedding) == 185_280


def test_training_starts_from_syntheocc_weights(trained_checkpoint, tiny_recipes):
    name = "mid_block.attentions.0.transformer_blocks.0.connector.bias"
    initial = load_file(next(tiny_recipes.models_directory.glob("syntheocc/*/unet/*")))[name]
    trained = load_file(trained_checkpoint / "model.safetensors")[f"unet.{name}"]
    assert 0 < (trained - initial).abs().max() < 0.05


def test_checkpoint_omits_frozen_base_weights(trained_checkpoint):
    names = load_file(trained_checkpoint / "model.safetensors")
    assert [name for name in names if name.startswith(("codec", "text", "unet.conv_in"))] == []


def test_feature_cache_reproduces_full_pass(trained_checkpoint):
    model = Denoiser.from_checkpoint(trained_checkpoint).cpu()
    latents, text, mpi_features = torch.randn(2, 4, 9, 9), torch.randn(2, 77, 16), torch.randn(2, 16, 9, 9)
    inputs = (latents, torch.tensor(500), text, mpi_features, torch.tensor([[1, 1], [0, 0]]))
    cache = FeatureCache()
    expected = model(*inputs, cache)
    assert cache.deep_features is not None
    assert torch.allclose(model(*inputs, cache), expected, atol=1e-4)


def test_checkpoint_renders_any_prompt(trained_checkpoint, load_test_scenario, tmp_path):
    rig = make_single_camera_rig_yaml("{model: equidistant, fov_deg: 180, size_px: [96, 96]}")
    spec = f"samples: 1\n{rig}conditions: {{weather: snow, prompt: any words}}\n"
    spec += f"renderer: {{name: mivifi, checkpoint: {trained_checkpoint}, verify: false}}"
    dataset = generate(load_test_scenario(spec), tmp_path / "out", executor="local")
    assert check(dataset.root) == []
    assert dataset.image(next(iter(dataset)).pictures[0]).std() > 0


def test_mismatched_syntheocc_weights_are_rejected(tiny_recipes, tmp_path):
    random_weights.write_syntheocc(tmp_path / "other", random_weights.build_unet(random_weights.TINY_CONFIG))
    path = next(tmp_path.glob("other/*/controlnet/*"))
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    tensors["conv_in.kernel"] = tensors.pop("conv_in.weight")
    tensors["conv_in.bias"] = torch.zeros(3)
    save_file(tensors, path)
    overrides = [*tiny_recipes.make_overrides("syntheocc-fe"), f"syntheocc={tmp_path}/other"]
    message = r"3 tensors do not match the network: conv_in.weight is missing; .*conv_in.bias has shape \(3,\)"
    with pytest.raises(InputError, match=message):
        train("syntheocc-fe", tmp_path / "run", overrides)
