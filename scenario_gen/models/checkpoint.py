"""Checkpoints, each a directory with a configuration and fp16 weights, and tensor helpers that all models share."""

from pathlib import Path
from typing import Any, Generic, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import write_file_atomically
from scenario_gen.models.config import CONFIG_FILENAME, WEIGHTS_FILENAME, ConfigT, read_checkpoint_config
from scenario_gen.models.device import select_device


class CheckpointedModule(nn.Module, Generic[ConfigT]):
    """A network that is saved as a checkpoint.

    The attribute names of a subclass's submodules, parameters and buffers are the keys of its weights file, and their
    order is that of the training state and of LoRA adapters. Neither may change.
    """

    config_class: type[ConfigT]

    def __init__(self, config: ConfigT) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        """Returns the tensors that the checkpoint stores."""
        return self.state_dict()

    def save_checkpoint(self, directory: Path) -> None:
        state = self.get_checkpoint_state()
        weights = {name: tensor.detach().half().contiguous().cpu() for name, tensor in state.items()}
        write_file_atomically(directory / WEIGHTS_FILENAME, save(weights))
        write_file_atomically(directory / CONFIG_FILENAME, self.config.model_dump_json(indent=2) + "\n")

    @classmethod
    def from_checkpoint(cls, directory: Path, *args: Any) -> Self:
        """Loads the model, frozen and in evaluation mode, onto `select_device()`. `args` go to the constructor."""
        model = cls(read_checkpoint_config(directory, cls.config_class), *args)
        model.load_state_dict(read_weights(directory / WEIGHTS_FILENAME, model.get_checkpoint_state()), strict=False)
        model.to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        return model.eval().requires_grad_(False)


def read_weights(path: Path, expected: dict[str, Tensor]) -> dict[str, Tensor]:
    """Reads a safetensors file. Raises InputError unless its names and shapes are exactly those of `expected`."""
    try:
        weights = load_file(path)
    except (SafetensorError, OSError) as error:
        raise InputError(f"{path}: missing or corrupt: {error}") from None
    mismatches = [f"{name} is missing" for name in expected if name not in weights]
    for name, tensor in weights.items():
        if name not in expected:
            mismatches.append(f"{name} is unexpected")
        elif tensor.shape != expected[name].shape:
            mismatches.append(f"{name} has shape {tuple(tensor.shape)}, expected {tuple(expected[name].shape)}")
    if mismatches:
        raise InputError(f"{path}: {len(mismatches)} tensors do not match the network: {'; '.join(mismatches[:3])}.")
    return weights


def autocast_bfloat16(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Autocasts to bfloat16 if `device` supports it natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and is_native)


def normalize_images(images: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Converts (..., H, W, 3) uint8 `images` to a (..., 3, H, W) tensor in [-1, 1] on `device`."""
    return torch.as_tensor(images, device=device).movedim(-1, -3) / 127.5 - 1


def denormalize_images(images: Tensor) -> np.ndarray:
    """Inverts `normalize_images`, with rounding and clamping."""
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).byte().movedim(-3, -1).contiguous().cpu().numpy()
