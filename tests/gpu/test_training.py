"""Each bundled recipe trains on CUDA, with mixed precision and data loader workers."""

import json

import pytest
import torch
from safetensors.torch import load_file
from torch._dynamo.utils import counters

from scenario_gen import train
from testing.tiny_training import STAGES_BY_RECIPE, STEP_COUNT, make_stage_overrides, train_with_interruptions

pytestmark = pytest.mark.gpu

COMPILED_STAGES = {
    "checker-compact": "checker",
    "diffusion-compact": "denoiser",
    "dream360-compact": "transformer",
    "mpi-jpeg-compact": "codec",
}


def has_finite_weights(checkpoint_directory):
    return all(tensor.isfinite().all() for tensor in load_file(checkpoint_directory / "model.safetensors").values())


@pytest.mark.parametrize("recipe", STAGES_BY_RECIPE)
def test_recipe_trains_and_resumes(tiny_recipes, device_type, tmp_path, recipe):
    resumed_steps = train_with_interruptions(recipe, tmp_path, tiny_recipes.make_overrides(recipe))
    assert len(resumed_steps) == len(STAGES_BY_RECIPE[recipe])
    for stage in STAGES_BY_RECIPE[recipe]:
        summary = json.loads((tmp_path / stage / "summary.json").read_text())
        assert summary["steps"] == STEP_COUNT
        assert summary["device"] == (torch.cuda.get_device_name() if device_type == "cuda" else "CPU")
    assert has_finite_weights(tmp_path)


@pytest.mark.parametrize(("recipe", "stage"), COMPILED_STAGES.items())
def test_compiled_stage_trains(tiny_recipes, tmp_path, recipe, stage):
    overrides = [*tiny_recipes.make_overrides(recipe), *make_stage_overrides(recipe, "steps=1")]
    overrides += [f"stages.{stage}.steps={STEP_COUNT}", f"stages.{stage}.compile=true"]
    graph_count = counters["stats"]["unique_graphs"]
    train(recipe, tmp_path, overrides, processes=1)
    assert counters["stats"]["unique_graphs"] > graph_count
    assert has_finite_weights(tmp_path)
