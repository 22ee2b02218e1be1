"""Overrides that shrink each bundled recipe to a few steps of a tiny network, without downloads."""

from functools import cached_property
from pathlib import Path
from unittest.mock import patch

import scenario_gen
from testing.helpers import write_spec

FIXTURE_DATASET = Path(__file__).parents[1] / "tests/fixtures/format_v1/dataset"
STEP_COUNT = 3
STAGES_BY_RECIPE = {
    "checker-compact": ("checker",),
    "diffusion-compact": ("decoder", "denoiser", "distillation"),
    "dream360": ("target", "condition", "transformer", "refinement"),
    "dream360-compact": ("target", "condition", "transformer", "refinement"),
    "mivifi": ("denoiser", "distillation"),
    "mpi-jpeg": ("codec",),
    "mpi-jpeg-compact": ("codec",),
    "syntheocc-fe": ("denoiser", "distillation"),
}
_SAVE_INTERVAL = 2
_UNET = "{widths: [8, 8, 8], blocks: [1, 1, 1], patch_px: 2}"
_PINHOLE_SPEC = """
    samples: 1
    splits: {train: 1}
    rig: {preset: dashcam, width_px: 128}
    edits: [{add: {class: car, at: [8, 1]}}]
    outputs: [range, scene]
"""


def make_stage_overrides(recipe, *settings):
    """Returns overrides that apply the "KEY=VALUE" `settings` to every stage of the bundled `recipe`."""
    return [f"stages.{stage}.{setting}" for stage in STAGES_BY_RECIPE[recipe] for setting in settings]


class TinyRecipes:
    """Writes the inputs of the bundled recipes into `directory` when they are first needed."""

    def __init__(self, directory):
        self.directory = directory

    @cached_property
    def models_directory(self):
        from testing.random_weights import write_tiny_models

        return write_tiny_models(self.directory / "models")

    @cached_property
    def pinhole_dataset(self):
        spec_path = write_spec(self.directory, _PINHOLE_SPEC)
        return scenario_gen.generate(spec_path, self.directory / "pinhole", executor="local").root

    def make_overrides(self, recipe):
        """Returns the overrides for `recipe`. Every loss is active from the first step."""
        settings = [f"steps={STEP_COUNT}", f"save_every={_SAVE_INTERVAL}", "warmup_steps=1", "compile=false"]
        settings += ["batch=4", "crop_px=32", "critic_from=0", "critic_width=8"]
        overrides = [f"perceptual={self.models_directory}/resnet", *make_stage_overrides(recipe, *settings)]
        return overrides + self._make_model_overrides(recipe)

    def _make_model_overrides(self, recipe):
        if recipe == "checker-compact":
            return [f"dataset={FIXTURE_DATASET}", f"network={_UNET}"]
        if recipe == "diffusion-compact":
            network = "{canvas_px: 32, widths: [16, 16], steps: 4, distilled_steps: 2}"
            return [f"dataset={FIXTURE_DATASET}", f"network={network}"]
        if recipe.startswith("dream360"):
            panoramas = FIXTURE_DATASET / "panoramas"
            unets = ", ".join(f"{name}: {_UNET}" for name in ("target", "condition", "mapping", "refiner"))
            return [
                f"dataset=[{panoramas}/train, {panoramas}/val]",
                f"masks={next(panoramas.glob('train/*.mask.png'))}",
                f"network={{height_px: 32, layers: 1, width: 16, heads: 2, {unets}}}",
            ]
        if recipe.startswith("mpi-jpeg"):
            return [
                f"dataset={self.pinhole_dataset}",
                f"photographs={FIXTURE_DATASET}/images",
                f"network.embedding={_UNET}",
                f"network.restoration={_UNET}",
                "network.fusion_width=8",
            ]
        return [
            f"dataset={FIXTURE_DATASET}",
            f"syntheocc={self.models_directory}/syntheocc",
            f"network.base={self.models_directory}/base",
            "network.canvas_px=72",
            "network.steps=2",
            "network.distilled_steps=2",
            "stages.denoiser.accumulation=2",
            "stages.denoiser.learning_rate=0.01",
            # At 32 px a stride-2 convolution gets a 1x1 input, for which torch's CPU bfloat16 kernel is incorrect.
            *make_stage_overrides(recipe, "crop_px=40"),
        ]


class _SimulatedInterruption(Exception):
    pass


def train_with_interruptions(recipe, output_directory, overrides):
    """Trains `recipe`, interrupting each stage once in the step after its first save. Returns the resumed steps."""
    from scenario_gen.training.state import TrainingState

    apply_gradients = TrainingState.apply_gradients
    first_steps = {}  # by training state, of which each run of a stage creates one

    def apply_or_interrupt(state, progress):
        first_step = first_steps.setdefault(state, state.step)
        if first_step == 0 and state.step == state.config.save_every:
            raise _SimulatedInterruption
        apply_gradients(state, progress)

    with patch.object(TrainingState, "apply_gradients", apply_or_interrupt):
        for _ in range(len(STAGES_BY_RECIPE[recipe]) + 1):
            try:
                scenario_gen.train(recipe, output_directory, overrides, processes=1)
            except _SimulatedInterruption:
                continue
            return [step for step in first_steps.values() if step > 0]
    raise AssertionError(f"{recipe} did not finish after one interruption per stage.")
