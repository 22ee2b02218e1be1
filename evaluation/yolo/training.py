"""Trains YOLO for an exact number of steps, with Ultralytics' model, loss and augmentations.

Ultralytics' trainer counts epochs, so datasets of different sizes would not get equal training. It also downloads
a font, and on a GPU a second model.
"""

import logging
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from ultralytics.cfg import get_cfg
from ultralytics.data import YOLODataset
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import ModelEMA

from evaluation.options import TrainingOptions
from evaluation.yolo import TORCH_THREAD_COUNT
from evaluation.yolo.network import build_model, save_weights
from evaluation.yolo.random_crop import apply_random_crop
from scenario_gen.core.errors import RunError
from scenario_gen.core.logging import track_progress
from scenario_gen.core.seeds import create_rng, derive_seed
from scenario_gen.io.files import atomic_write_path
from scenario_gen.models.device import select_device

logger = logging.getLogger(__name__)

WEIGHTS_FILENAME = "weights.pt"
_STATE_FILENAME = "training_state.pt"
_SAVE_INTERVAL_STEPS = 100
_LEARNING_RATE = 2e-3
_PRETRAINED_LEARNING_RATE_FACTOR = 0.25
_WEIGHT_DECAY = 0.05
_FINAL_FRACTION_WITHOUT_MOSAIC = 0.1  # as in Ultralytics' recipe
_MAX_LOADER_WORKERS = 8


class StepBatchDataset(Dataset):
    """Item n is the batch of step n. Each of the `image_directories` supplies an equal fraction of every batch."""

    def __init__(
        self, image_directories: list[Path], class_names: list[str], options: TrainingOptions, seed: int
    ) -> None:
        self.options = options
        self.seed = seed
        self.is_mosaic_enabled = True
        data = {"names": dict(enumerate(class_names))}
        self.datasets = [
            YOLODataset(str(directory), imgsz=options.image_px, batch_size=options.batch, hyp=get_cfg(), data=data)
            for directory in image_directories
        ]

    def __getitem__(self, step: int) -> dict:
        # Ultralytics' augmentations sample from the global generators.
        random.seed(derive_seed(self.seed, step))
        np.random.seed(derive_seed(self.seed, step) % 2**32)
        if self.is_mosaic_enabled and step >= self.options.steps * (1 - _FINAL_FRACTION_WITHOUT_MOSAIC):
            self.is_mosaic_enabled = False
            for dataset in self.datasets:
                dataset.close_mosaic(get_cfg())
        rng = create_rng(self.seed, "images", step)
        datasets = (self.datasets[(step + index) % len(self.datasets)] for index in range(self.options.batch))
        samples = [dataset[int(rng.integers(len(dataset)))] for dataset in datasets]
        if self.options.crop_px:
            samples = [apply_random_crop(sample, self.options.crop_px, rng) for sample in samples]
        return YOLODataset.collate_fn(samples)


def _iter_parameter_groups(model: DetectionModel, init: str) -> Iterator[dict]:
    pretrained_layer_count = {"scratch": 0, "imagenet": 1}.get(init, len(model.yaml["backbone"]))
    for layers, learning_rate in (
        (model.model[:pretrained_layer_count], _LEARNING_RATE * _PRETRAINED_LEARNING_RATE_FACTOR),
        (model.model[pretrained_layer_count:], _LEARNING_RATE),
    ):
        parameters = [parameter for parameter in layers.parameters() if parameter.requires_grad]
        matrices = [parameter for parameter in parameters if parameter.ndim > 1]
        vectors = [parameter for parameter in parameters if parameter.ndim <= 1]
        yield {"params": matrices, "weight_decay": _WEIGHT_DECAY, "peak": learning_rate}
        yield {"params": vectors, "weight_decay": 0.0, "peak": learning_rate}


def _compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Implements linear warm-up followed by linear decay."""
    warmup_steps = min(100, step_count / 10)
    return min((step + 1) / warmup_steps, 1 - step / step_count)


def _compute_loss(model: DetectionModel, batch: dict, device: torch.device) -> torch.Tensor:
    batch = {key: value.to(device) for key, value in batch.items() if torch.is_tensor(value)}
    batch["img"] = (batch["img"] / 255).contiguous(memory_format=torch.channels_last)
    use_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
        return model(batch)[0].sum()


def train_model(
    image_directories: list[Path],
    class_names: list[str],
    initial_weights: Path | None,
    options: TrainingOptions,
    seed: int,
    run_directory: Path,
) -> Path:
    """Trains a detector of `class_names` on `image_directories`, or resumes the run in `run_directory`.

    Returns the path of the last step's EMA weights. Selecting a better step would leak the test set.
    """
    weights_path = run_directory / WEIGHTS_FILENAME
    state_path = run_directory / _STATE_FILENAME
    if weights_path.exists():
        return weights_path
    torch.set_num_threads(TORCH_THREAD_COUNT)
    torch.manual_seed(seed)
    device = select_device()
    model = build_model(options.init, initial_weights, class_names)
    model = model.to(device, memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(list(_iter_parameter_groups(model, options.init)))
    ema = ModelEMA(model, decay=0.999, tau=max(options.steps, 2000))
    components = {"model": model, "average": ema.ema, "optimiser": optimizer}  # the keys of the state file
    start_step = 0
    if state_path.exists():
        state = torch.load(state_path, map_location=device, weights_only=True)
        for name, component in components.items():
            component.load_state_dict(state[name])
        start_step = state["steps"]
        ema.updates = start_step
        logger.info("Resuming after step %d.", start_step)

    # On a CPU the network needs every core, and loading takes a small fraction of a step.
    worker_count = min(TORCH_THREAD_COUNT, _MAX_LOADER_WORKERS) if device.type == "cuda" else 0
    batches = StepBatchDataset(image_directories, class_names, options, seed)
    loader = DataLoader(batches, batch_size=None, sampler=range(start_step, options.steps), num_workers=worker_count)
    with track_progress("steps", options.steps, start_step) as advance:
        for step, batch in enumerate(loader, start_step):
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * _compute_learning_rate_factor(step, options.steps)
            loss = _compute_loss(model, batch, device)
            if not loss.isfinite():
                raise RunError(f"The loss is not finite at step {step}.")
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimizer.step()
            ema.update(model)
            if (step + 1) % _SAVE_INTERVAL_STEPS == 0:
                state = {name: component.state_dict() for name, component in components.items()}
                with atomic_write_path(state_path) as temporary_path:
                    torch.save(state | {"steps": step + 1}, temporary_path)
            advance(f"(loss {loss.item() / options.batch:.2f})")
    save_weights(ema.ema, options.image_px, weights_path)
    state_path.unlink(missing_ok=True)
    return weights_path
