"""Runs a model on batches, with failures isolated per value."""

import os
from collections.abc import Sequence
from typing import Any

from scenario_gen.core.errors import Failure, call_capturing_errors
from scenario_gen.core.gpu_assignment import assign_gpu
from scenario_gen.engine.stages import BatchModel

GPU_BATCH_SIZE = 4  # on a CPU, a single value already occupies all cores


class ModelRunner:
    """Loads `model` with `thread_count` CPU threads, on a GPU if `is_gpu_allowed`."""

    def __init__(self, model: BatchModel, thread_count: int | None, is_gpu_allowed: bool, batch_size: int) -> None:
        self.model = model
        self.is_gpu_allowed = is_gpu_allowed
        self.batch_size = batch_size
        self.item_count = 0
        with assign_gpu(is_gpu_allowed):
            self.device_name = model.load(thread_count)

    def process_batch(self, values: Sequence[Any]) -> list[Any]:
        """Returns a result or a Failure per element of `values`. Running out of memory halves `batch_size`."""
        self.item_count += len(values)
        with assign_gpu(self.is_gpu_allowed):
            return self._process_or_bisect(values)

    def get_report(self) -> dict[str, Any]:
        """Returns this runner's entry in a manifest's `model_workers`."""
        return {"pid": os.getpid(), "device": self.device_name, "samples": self.item_count, "batch": self.batch_size}

    def _process_or_bisect(self, values: Sequence[Any]) -> list[Any]:
        half_count = len(values) // 2
        if len(values) <= self.batch_size:
            results = call_capturing_errors(lambda *batch: self.model.process_batch(batch), *values)
            if not isinstance(results, Failure):
                return results
            if len(values) == 1:
                return [results]
            if results.category == "memory":
                self.batch_size = half_count
        # One invalid value must not fail the others.
        return self._process_or_bisect(values[:half_count]) + self._process_or_bisect(values[half_count:])
