"""The description of the work that an executor runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from scenario_gen.core.gpu_assignment import assign_gpu


class BatchModel(Protocol):
    """A model that is loaded once per device, and then processes lists of values."""

    def load(self, thread_count: int | None) -> str:
        """Loads the weights, limits the CPU threads to `thread_count` if it is given, and returns the device's name."""

    def process_batch(self, values: Sequence[Any]) -> list[Any]:
        """Returns one result per element of `values`."""


@dataclass(frozen=True)
class TaskStage:
    """Applies `function` to each value on a CPU worker.

    On a node without the driver's file system, `files` are copied and `directories` are created empty beforehand.
    """

    function: Callable[[Any], Any]
    files: Sequence[Path] = ()
    directories: Sequence[Path] = ()


@dataclass(frozen=True)
class ModelStage:
    """Applies `model` to batches of values, on a GPU if one is assigned. `files` are as for TaskStage."""

    model: BatchModel
    files: Sequence[Path] = ()


Stage = TaskStage | ModelStage


@dataclass(frozen=True)
class Job:
    """A work item passes through `load_input` on the driver, and then through each of `stages`."""

    stages: Sequence[Stage]
    load_input: Callable[[Any], Any] = lambda item: item
    needs_driver_filesystem: bool = False

    def fuse_stages(self) -> tuple[TaskStage, ModelStage | None, TaskStage | None]:
        """Returns the stages before the first model, those up to the last model, and the rest, each fused into one.

        Fused stages run in one process, so the values between them are never serialized.
        """
        model_indices = [index for index, stage in enumerate(self.stages) if isinstance(stage, ModelStage)]
        if not model_indices:
            return _fuse_tasks(self.stages), None, None
        start, stop = model_indices[0], model_indices[-1] + 1
        model_stages = self.stages[start:stop]
        model_stage = ModelStage(_ModelChain(model_stages), _list_files(model_stages))
        return _fuse_tasks(self.stages[:start]), model_stage, _fuse_tasks(self.stages[stop:])


@dataclass(frozen=True)
class _FunctionChain:
    functions: Sequence[Callable[[Any], Any]]

    def __call__(self, value: Any) -> Any:
        with assign_gpu(False):
            for function in self.functions:
                value = function(value)
        return value


@dataclass(frozen=True)
class _ModelChain:
    stages: Sequence[Stage]

    def load(self, thread_count: int | None) -> str:
        device_names = [stage.model.load(thread_count) for stage in self.stages if isinstance(stage, ModelStage)]
        return device_names[0]

    def process_batch(self, values: Sequence[Any]) -> list[Any]:
        results = list(values)
        for stage in self.stages:
            if isinstance(stage, ModelStage):
                results = stage.model.process_batch(results)
            else:
                results = [stage.function(result) for result in results]
        return results


def _list_files(stages: Sequence[Stage]) -> list[Path]:
    return [path for stage in stages for path in stage.files]


def _fuse_tasks(stages: Sequence[Stage]) -> TaskStage:
    tasks = [stage for stage in stages if isinstance(stage, TaskStage)]
    directories = [path for task in tasks for path in task.directories]
    return TaskStage(_FunctionChain([task.function for task in tasks]), _list_files(tasks), directories)
