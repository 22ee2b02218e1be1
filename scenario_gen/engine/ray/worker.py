"""The code that runs in Ray's worker processes."""

import secrets
import socket
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray

from scenario_gen.core import VERSION
from scenario_gen.core.errors import Failure, call_capturing_errors
from scenario_gen.engine.model_runner import ModelRunner
from scenario_gen.engine.ray.cluster import restore_home

_loaded_objects: dict[str, Any] = {}


class IncompatibleNodeError(RuntimeError):
    """A node would fail or corrupt every item, so the run stops."""


@dataclass(frozen=True)
class RemoteObject:
    """A stage's function or model in the object store, which each worker loads once."""

    reference: ray.ObjectRef
    driver_version: str
    key: str

    @classmethod
    def from_value(cls, value: Any, download_files: Callable[[], None] | None) -> "RemoteObject":
        """Stores `value`. A worker calls `download_files` before it first uses it."""
        return cls(ray.put((value, download_files)), VERSION, secrets.token_hex(8))

    def load_value(self) -> Any:
        """Returns the value in a worker. Raises IncompatibleNodeError if this node cannot use it."""
        if self.key not in _loaded_objects:
            restore_home()
            host = socket.gethostname()
            if self.driver_version != VERSION:
                raise IncompatibleNodeError(f"{host} has scenario-gen {VERSION}; the driver has {self.driver_version}.")
            value, download_files = ray.get(self.reference)
            try:
                if download_files:
                    download_files()
            except OSError as error:
                raise IncompatibleNodeError(f"{host} cannot store the run's files: {error}") from None
            _loaded_objects[self.key] = value
        return _loaded_objects[self.key]


def run_task(function: RemoteObject, value: Any) -> Any:
    """Returns the result of `function` for `value`, or a Failure."""
    return call_capturing_errors(function.load_value(), value)


class ModelActor:
    """Holds a model on the device that Ray has assigned."""

    runner: ModelRunner | Failure

    def load_model(self, model: RemoteObject, thread_count: int, batch_size: int) -> Failure | None:
        """Loads `model` with `thread_count` CPU threads, and returns the Failure if that fails."""
        has_gpu = bool(_get_gpu_ids())
        self.runner = call_capturing_errors(ModelRunner, model.load_value(), thread_count, has_gpu, batch_size)
        return self.runner if isinstance(self.runner, Failure) else None

    def process_batch(self, *values: Any) -> Any:
        """Returns a result per element of `values`, unwrapped if there is one, as Ray's `num_returns` requires."""
        runner = self.runner
        results = [runner] * len(values) if isinstance(runner, Failure) else runner.process_batch(values)
        return results if len(values) > 1 else results[0]

    def get_report(self) -> dict[str, Any]:
        """Returns this actor's entry in a manifest's `model_workers`."""
        report = {} if isinstance(self.runner, Failure) else self.runner.get_report()
        return report | {"gpu_ids": _get_gpu_ids()}


def _get_gpu_ids() -> list[str]:
    return ray.get_runtime_context().get_accelerator_ids().get("GPU", [])
