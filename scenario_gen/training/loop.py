"""The training loop of the generator's models. It runs one stage, in a single process or as one rank of several."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator
from torch import Tensor

from scenario_gen.core.errors import RunError
from scenario_gen.core.logging import track_progress
from scenario_gen.core.seeds import create_rng, derive_seed
from scenario_gen.io.files import write_file_atomically
from scenario_gen.models.checkpoint import autocast_bfloat16
from scenario_gen.training.base import AnyTrainingStage, TensorBatch
from scenario_gen.training.loader import iterate_batches
from scenario_gen.training.reports import TensorBoardLog, write_loss_history, write_sample_grid
from scenario_gen.training.state import TrainingState

logger = logging.getLogger(__name__)

SUMMARY_FILENAME = "summary.json"
_STATE_FILENAME = "state.pt"
_LOG_INTERVAL_STEPS = 10  # reading the losses synchronizes the CPU with the GPU


def train_stage(stage: AnyTrainingStage, checkpoint_directory: Path, accelerator: Accelerator) -> None:
    """Trains or resumes `stage`. Its state, logs and sample grids go into `checkpoint_directory / stage.name`."""
    _Trainer(stage, checkpoint_directory, accelerator).train()


class _Trainer:
    def __init__(self, stage: AnyTrainingStage, checkpoint_directory: Path, accelerator: Accelerator) -> None:
        self.stage = stage
        self.config = stage.config
        self.recipe = stage.data_module.recipe
        self.accelerator = accelerator
        self.device: torch.device = accelerator.device
        self.checkpoint_directory = checkpoint_directory
        self.stage_directory = checkpoint_directory / stage.name
        self.state_path = self.stage_directory / _STATE_FILENAME

        stage.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.state = TrainingState(stage)
        if self.state_path.exists():
            self.state.load(self.state_path)
            logger.info("Resuming the %s stage after step %d.", stage.name, self.state.step)
        if self.config.compile:
            for module in stage.get_compilable_modules():
                module.compile(dynamic=False)
        self.prepared_stage = accelerator.prepare(stage)

    def train(self) -> None:
        config, state, accelerator = self.config, self.state, self.accelerator
        is_main_process = accelerator.is_main_process
        batch_indices = range(state.step * config.accumulation, config.steps * config.accumulation)
        batches = iterate_batches(
            self.stage, batch_indices, self.device, accelerator.process_index, accelerator.num_processes
        )
        with ExitStack() as stack:
            stack.enter_context(closing(batches))
            stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = True  # input shapes are constant within a stage
            if is_main_process:
                tensorboard = stack.enter_context(closing(TensorBoardLog(self.stage_directory, state.loss_history)))
                advance = stack.enter_context(track_progress(f"{self.stage.name} steps", config.steps, state.step))
            progress = self._compute_progress()
            while progress < 1:
                start_time = time.monotonic()
                losses = self._train_step(batches, progress)
                if state.step % _LOG_INTERVAL_STEPS == 1:
                    row = {"step": state.step} | {name: loss.item() for name, loss in losses.items()}
                    state.loss_history.append(row)
                    if is_main_process:
                        tensorboard.add_losses(row)
                # The first step is not timed, because it waits for the data loader and the compiler.
                if state.step > 1:
                    state.elapsed_s += time.monotonic() - start_time
                progress = self._compute_progress()
                if is_main_process:
                    if state.step % config.save_every == 0 or progress >= 1:
                        self._save()
                    first_losses = list(state.loss_history[-1].items())[1:3]
                    advance(" ".join(f"{name} {value:.4f}" for name, value in first_losses))
        if is_main_process:
            self._finalize()
        accelerator.wait_for_everyone()

    def _compute_progress(self) -> float:
        """Returns the consumed fraction of `steps` or of `minutes`, whichever is larger."""
        step_fraction = self.state.step / self.config.steps
        if self.config.minutes is None:
            return step_fraction
        elapsed_s = self.state.elapsed_s
        if self.accelerator.num_processes > 1:
            # Every process must stop at the same step.
            elapsed_s = self.accelerator.reduce(torch.tensor(elapsed_s, device=self.device), "mean").item()
        return max(step_fraction, elapsed_s / 60 / self.config.minutes)

    def _train_step(self, batches: Iterator[TensorBatch], progress: float) -> dict[str, Tensor]:
        """Accumulates gradients over `accumulation` batches and applies them. Returns the last batch's losses."""
        stage, accelerator = self.stage, self.accelerator
        for accumulation_index in range(self.config.accumulation):
            batch = next(batches)
            torch.manual_seed(
                derive_seed(
                    self.recipe.seed, stage.name, accelerator.process_index, self.state.step, accumulation_index
                )
            )
            is_last_batch = accumulation_index == self.config.accumulation - 1
            with nullcontext() if is_last_batch else accelerator.no_sync(self.prepared_stage):
                with autocast_bfloat16(self.device, self.recipe.mixed_precision):
                    losses = self.prepared_stage(batch, progress)
                # Dividing by `accumulation` would not scale the normalized adversarial gradients with the other terms.
                # Both optimizers are invariant to the gradient's scale.
                accelerator.backward(sum(stage.loss_weights.get(name, 1) * loss for name, loss in losses.items()))
        self.state.apply_gradients(progress)
        return losses

    def _save(self) -> None:
        """Writes the training state, the loss history, the checkpoint with the EMA weights, and a sample grid."""
        state = self.state
        if not all(weight.isfinite().all() for weight in state.ema_weights):
            raise RunError(f"The weights are not finite at step {state.step}. Lower learning_rate.")
        state.save(self.state_path)
        write_loss_history(state.loss_history, self.stage_directory)
        with state.use_ema_weights(), torch.no_grad(), torch.compiler.set_stance("force_eager"):
            self.stage.model.save_checkpoint(self.checkpoint_directory)
            torch.manual_seed(0)
            arrays = self.stage.sample_batch(create_rng("sheet"))
            batch = {name: torch.tensor(array, device=self.device) for name, array in arrays.items()}
            with autocast_bfloat16(self.device, self.recipe.mixed_precision):
                rows = self.stage.render_sample_images(batch)
            write_sample_grid(rows, self.stage_directory / f"samples-{state.step:07d}.jpg")

    def _finalize(self) -> None:
        # A run that was interrupted after saving its last state has not yet written the checkpoint.
        with self.state.use_ema_weights():
            self.stage.model.save_checkpoint(self.checkpoint_directory)
        summary = {
            "steps": self.state.step,
            "seconds": round(self.state.elapsed_s),
            "device": torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "CPU",
            "processes": self.accelerator.num_processes,
        }
        write_file_atomically(self.stage_directory / SUMMARY_FILENAME, json.dumps(summary) + "\n")
        self.state_path.unlink()
