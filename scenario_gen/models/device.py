"""Selection of the torch device."""

import logging
import os
import subprocess
from functools import cache
from pathlib import Path

import torch

from scenario_gen.core.gpu_assignment import is_gpu_allowed

logger = logging.getLogger(__name__)

_NVIDIA_SMI_TIMEOUT_S = 10


def select_device() -> torch.device:
    """Returns the current CUDA device if the executor allows a GPU here and torch can use a visible one, else the CPU.

    Logs one warning per process if a GPU is present and not hidden, but torch cannot use it.
    """
    if not is_gpu_allowed():
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if not _are_gpus_hidden():
        _warn_about_unusable_gpu()
    return torch.device("cpu")


def _are_gpus_hidden() -> bool:
    """Returns whether `CUDA_VISIBLE_DEVICES` selects no GPU. CUDA stops reading it at the first invalid entry."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices is None:
        return False
    first_entry = visible_devices.split(",")[0].strip()
    return not (first_entry.isdigit() or first_entry.startswith(("GPU-", "MIG-")))


def _is_gpu_present() -> bool:
    """Detects an NVIDIA GPU without CUDA: by its device file, or else by `nvidia-smi`, as on Windows and WSL."""
    if any(Path("/dev").glob("nvidia[0-9]*")):
        return True
    try:
        result = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, timeout=_NVIDIA_SMI_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return result.stdout.startswith(b"GPU ")


@cache
def _warn_about_unusable_gpu() -> None:
    if not _is_gpu_present():
        return
    if torch.version.cuda is None:
        advice = "it was built without CUDA. Install a CUDA build of torch"
    else:
        advice = f"CUDA {torch.version.cuda} failed to initialize. Update the NVIDIA driver if it is too old for that"
    logger.warning(
        "An NVIDIA GPU is present, but torch %s cannot use it: %s. Models run on the CPU.", torch.__version__, advice
    )
