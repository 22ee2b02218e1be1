import pytest

from scenario_gen import InputError
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.training.recipe import load_recipe
from testing.tiny_training import STAGES_BY_RECIPE


@pytest.mark.parametrize("name", get_bundled_paths("recipe"))
def test_bundled_recipe_loads(tmp_path, name):
    assert tuple(load_recipe(name, [f"dataset={tmp_path}", "shares="]).stages) == STAGES_BY_RECIPE[name]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stages.denoiser.batch=3", "must be even.*got 3"),
        ("stages.denoiser.crop_px=50", "must be a multiple of 32; got 50"),
        ("stages={denoisre: {steps: 1}}", "Did you mean 'denoiser'"),
        ("stages.decoder.losses={gan: 1}", "unknown loss"),
        ("model=[mivifi, checker]", "only syntheocc-fe and mivifi"),
        ("shares=[1, 2]", r"one entry per dataset \(1\); got 2"),
        ("syntheocc=someone/weights", "needs network.base"),
    ],
)
def test_invalid_recipe_is_rejected(tmp_path, override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("diffusion-compact", [f"dataset={tmp_path}", override])
