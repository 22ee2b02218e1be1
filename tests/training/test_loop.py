import numpy as np
import pytest
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from scenario_gen import InputError, check, generate, train
from testing import held_out
from testing.tiny_training import FIXTURE_DATASET, train_with_interruptions

pytestmark = pytest.mark.integration

RECIPE = "diffusion-compact"
OVERRIDES = [
    "model=syntheocc-fe",
    f"dataset={FIXTURE_DATASET}",
    "network={canvas_px: 32, widths: [16, 16], steps: 4, distilled_steps: 2}",
    "stages.decoder={steps: 4, batch: 2, crop_px: 32, save_every: 2}",
    "stages.denoiser={steps: 22, batch: 4, accumulation: 2, crop_px: 32, learning_rate: 1e-2, warmup_steps: 2}",
    "stages.denoiser.save_every=12",
    "stages.distillation={steps: 4, batch: 4, crop_px: 32, save_every: 2}",
]


@pytest.fixture(scope="module")
def completed_run(tmp_path_factory):
    return train(RECIPE, tmp_path_factory.mktemp("completed"), OVERRIDES)


@pytest.fixture(scope="module")
def resumed_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("resumed")
    assert train_with_interruptions(RECIPE, directory, OVERRIDES) == [2, 12, 2]
    return directory


def read_denoising_losses(run_directory):
    """Returns rows of step and loss."""
    return np.loadtxt(run_directory / "denoiser/losses.csv", delimiter=",", skiprows=1)


def test_training_lowers_loss(completed_run):
    losses = read_denoising_losses(completed_run)[:, 1]
    assert losses[-2:].mean() < 0.6 * losses[0]


def test_each_save_writes_sample_grid(completed_run):
    names = sorted(path.name for path in completed_run.glob("denoiser/samples-*.jpg"))
    assert names == ["samples-0000012.jpg", "samples-0000022.jpg"]


def test_resumed_run_has_identical_weights(completed_run, resumed_run):
    assert (resumed_run / "model.safetensors").read_bytes() == (completed_run / "model.safetensors").read_bytes()


def test_tensorboard_log_of_resumed_run_has_each_step_once(completed_run, resumed_run):
    events = EventAccumulator(str(resumed_run / "denoiser")).Reload().Scalars("denoiser/denoising")
    np.testing.assert_allclose([(event.step, event.value) for event in events], read_denoising_losses(completed_run))


def test_changed_recipe_does_not_resume(completed_run):
    with pytest.raises(InputError, match="other settings: seed"):
        train(RECIPE, completed_run, [*OVERRIDES, "seed=1"])


def test_distillation_trains_adapters(completed_run):
    assert load_file(completed_run / "model.safetensors")["adapters.ups.0"].any()


def test_sampler_uses_student_unless_steps_are_given(completed_run):
    assert held_out.load_sampler(completed_run).steps == 2
    assert not held_out.load_sampler(completed_run, steps=2).distilled


def test_checkpoint_renders(completed_run, load_test_scenario, tmp_path):
    scenario = load_test_scenario(f"samples: 1\nrenderer: {{name: syntheocc-fe, checkpoint: {completed_run}}}")
    assert check(generate(scenario, tmp_path / "out", executor="local").root) == []


def test_checkpoint_is_fine_tuned_for_other_renderer(completed_run, load_test_scenario, tmp_path):
    overrides = [*OVERRIDES, "model=mivifi", f"init={completed_run}", "stages={denoiser: {steps: 2, crop_px: 32}}"]
    train(RECIPE, tmp_path / "tuned", overrides)
    scenario = load_test_scenario("samples: 1\nrenderer: {name: mivifi, checkpoint: tuned}")
    dataset = generate(scenario, tmp_path / "out", executor="local")
    assert dataset.manifest["checkpoint"]["name"] == "tuned"
    assert check(dataset.root) == []
