"""Stages and a renderer without any geometry or weights, importable by an executor's worker processes."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenario_gen import InputError, RenderedView, Renderer, RendererSpec, RenderOutput
from scenario_gen.core.gpu_assignment import is_gpu_allowed


def square_value(value):
    if value < 0:
        raise InputError(f"value must not be negative; got {value}.")
    return value * value


def kill_worker_at(fatal_value, marker_path, value):
    """Kills its process on `fatal_value`: always, or with a `marker_path` only the first time."""
    if value == fatal_value and not (marker_path and marker_path.exists()):
        if marker_path:
            marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return value


def report_gpu_assignment(value):
    return [*value, is_gpu_allowed()]


@dataclass
class GpuReportingModel:
    def load(self, thread_count):
        return "cpu"

    def process_batch(self, values):
        return [report_gpu_assignment(value) for value in values]


@dataclass
class NegatingModel:
    """Runs out of memory on more than `max_batch_size` values, and dies once on `fatal_value`."""

    log_directory: Path
    max_batch_size: int = 99
    fatal_value: int | None = None

    def load(self, thread_count):
        with (self.log_directory / "loads").open("a") as log:
            print(os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES") or "-", os.environ["HOME"], file=log)
        return "cuda" if is_gpu_allowed() else "cpu"

    def process_batch(self, values):
        if len(values) > self.max_batch_size:
            raise MemoryError
        return [-kill_worker_at(self.fatal_value, self.log_directory / "died", value) for value in values]


class SilhouetteSpec(RendererSpec):
    level: float = 0.5


class SilhouetteRenderer(Renderer):
    """Renders every object in one gray level on black."""

    def __init__(self, scenario):
        self.level = scenario.base_spec.renderer.level

    def render_batch(self, inputs):
        return [RenderOutput(tuple(map(self.render_view, request.views))) for request in inputs]

    def render_view(self, view):
        is_object = view.render_instance_pass() > 0
        return RenderedView.from_srgb(np.repeat(is_object[..., None], 3, axis=2) * np.uint8(255 * self.level))
