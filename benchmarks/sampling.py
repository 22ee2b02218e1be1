"""Compares the cached and the distilled sampler with diffusers' sampling loop, on one model.

python -m benchmarks.sampling quality             mIoU, Fréchet distance and diversity on held-out scenes
python -m benchmarks.sampling time [CHECKPOINT]   seconds and peak memory per sample
"""

import os
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

from scenario_gen.models.device import select_device
from scenario_gen.models.diffusion.conditioning import MPI_LAYER_COUNT, Conditioning
from scenario_gen.models.diffusion.sampler import DiffusionSampler, ViewBatch
from testing import held_out
from testing.baseline_sampler import BaselineSampler

SCENE_COUNT = 10
DIVERSITY_SCENE_COUNT = 4


def iterate_samplers(checkpoint=None):
    """Yields each sampler with its name."""
    model = held_out.load_sampler(checkpoint, steps=20).model
    # Guidance is enabled even if the checkpoint's default disables it.
    guidance = max(model.config.network.guidance, 1.5)
    yield "baseline-20", BaselineSampler(model, 20, guidance)
    yield "cached-20", DiffusionSampler(model, 20, guidance)
    yield "baseline-8", BaselineSampler(model, 8, guidance)
    yield "baseline-2", BaselineSampler(model, 2, guidance)
    # This one is last because it merges the adapters into the model.
    if model.config.distilled:
        yield "distilled", DiffusionSampler(model)


def measure_quality():
    inputs = held_out.prepare_render_inputs(held_out.build_plan("syntheocc-fe", SCENE_COUNT))
    references = held_out.get_reference_renders(inputs)
    frechet = held_out.FrechetDistance([reference.image for reference in references])
    for name, sampler in iterate_samplers():
        images = held_out.generate_images(sampler, inputs)
        other_seed_images = held_out.generate_images(sampler, inputs[:DIVERSITY_SCENE_COUNT], attempt=2)
        metrics = {
            "frechet": frechet.compute_distance(images),
            "diversity": frechet.compute_diversity(images, other_seed_images),
        }
        print(name, metrics | held_out.compute_ious(images, references), flush=True)


def make_random_views(network):
    """Returns two views for a full-size `network`, as in KITTI-360, and otherwise four."""
    view_count = 2 if network.base else 4
    latent_size = network.canvas_px // network.latent_stride_px
    channel_count = MPI_LAYER_COUNT // 8 if network.shells == "embedded" else MPI_LAYER_COUNT
    rng = np.random.default_rng(0)
    first_hit = rng.integers(18, size=(view_count, network.canvas_px, network.canvas_px), dtype=np.uint8)
    mpi_layers = rng.integers(18, size=(view_count, latent_size, latent_size, channel_count), dtype=np.uint8)
    return ViewBatch(
        Conditioning(mpi_layers, first_hit, first_hit, first_hit.astype(np.float16)),
        neighbor_indices=(np.arange(view_count)[:, None] + [-1, 1]) % view_count,
        captions=["street, day, clear"] * view_count,
        seeds=range(view_count),
    )


def measure_time(checkpoint=None):
    uses_cuda = select_device().type == "cuda"
    print(torch.cuda.get_device_name() if uses_cuda else f"{torch.get_num_threads()} CPU threads")
    for name, sampler in iterate_samplers(checkpoint):
        views = make_random_views(sampler.model.config.network)
        if uses_cuda:
            torch.cuda.reset_peak_memory_stats()
        else:
            Path("/proc/self/clear_refs").write_text("5")  # resets VmHWM
        durations_s = []
        for _ in range(int(os.environ.get("BENCHMARK_RUNS", 4))):
            start_time = time.perf_counter()
            sampler(views)
            durations_s.append(time.perf_counter() - start_time)
        peak_bytes = torch.cuda.max_memory_allocated() if uses_cuda else get_peak_memory_bytes()
        print(
            f"{name}: {statistics.median(durations_s[1:] or durations_s):.3f} s, {peak_bytes / 1e9:.2f} GB", flush=True
        )


def get_peak_memory_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    {"quality": measure_quality, "time": measure_time}[sys.argv[1]](*sys.argv[2:])
