"""Runs the paper's recipe on random weights of the real configuration, and leaves a checkpoint to time.

python -m benchmarks.full_size DIRECTORY DATASET [KEY=VALUE]...
python -m benchmarks.sampling time DIRECTORY/run
python -m benchmarks.full_size DIRECTORY      times one full and one cached forward pass on the CPU
"""

import json
import sys
import time
from pathlib import Path

import torch

import scenario_gen
from benchmarks.sampling import get_peak_memory_bytes
from scenario_gen.models.config import DiffusionConfig, DiffusionNetworkConfig
from scenario_gen.models.device import select_device
from scenario_gen.models.diffusion.denoiser import Denoiser, FeatureCache
from testing.random_weights import FULL_SIZE_CONFIG, write_stable_diffusion, write_syntheocc


def time_forward_passes(base_directory):
    """Times one 800 px view, which is its own neighbor."""
    if not base_directory.exists():
        write_stable_diffusion(base_directory, FULL_SIZE_CONFIG)
    network = DiffusionNetworkConfig(base=str(base_directory), canvas_px=800, shells="numbers")
    model = Denoiser(DiffusionConfig(network=network, renderers=("syntheocc-fe",), vocabulary=(), classes=())).eval()
    latents = torch.randn(1, 4, 100, 100)
    text = torch.randn(1, 77, 1024)
    mpi_features = torch.randn(1, 320, 100, 100)
    cache = FeatureCache()
    for name in ("all levels", "first level"):
        start_time = time.perf_counter()
        with torch.inference_mode():
            model(latents, torch.tensor(500), text, mpi_features, torch.zeros(1, 2, dtype=torch.long), cache)
        print(f"{name}: {time.perf_counter() - start_time:.1f} s, {get_peak_memory_bytes() / 1e9:.1f} GB", flush=True)


def run_training_steps(directory, dataset_directory, overrides):
    device = select_device()
    if not (directory / "syntheocc").exists():
        with device:
            write_syntheocc(directory / "syntheocc", write_stable_diffusion(directory / "base", FULL_SIZE_CONFIG))
    defaults = [f"dataset={dataset_directory}", f"network.base={directory}/base", f"syntheocc={directory}/syntheocc"]
    defaults += ["stages.denoiser.steps=2", "stages.denoiser.accumulation=1", "stages.distillation.steps=1"]
    stage_directory = scenario_gen.train("syntheocc-fe", directory / "run", [*defaults, *overrides]) / "denoiser"
    print(json.loads((stage_directory / "summary.json").read_text()))
    print((stage_directory / "losses.csv").read_text())
    if device.type == "cuda":
        print(f"peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def main(directory, dataset_directory=None, *overrides):
    directory = Path(directory).resolve()
    if dataset_directory is None:
        time_forward_passes(directory / "base")
    else:
        run_training_steps(directory, Path(dataset_directory).resolve(), overrides)


if __name__ == "__main__":
    main(*sys.argv[1:])
