"""The Executor protocol, and the choice between its implementations."""

from collections.abc import Callable, Generator, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, get_args

from scenario_gen.core.errors import InputError
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.engine.stages import Job

ExecutorName = Literal["ray", "local"]


class Executor(Protocol):
    @property
    def remap_path(self) -> Callable[[Path], Path] | None:
        """Maps a path on the driver to the path of its copy on a worker. None if they share a file system."""

    def run_job(self, job: Job, items: Iterable[Any]) -> Generator[tuple[Any, Any], None, None]:
        """Yields each of `items` with the result of `job` for it, or with a Failure. The order is unspecified."""

    def get_report(self) -> dict[str, Any]:
        """Returns the manifest entries `workers` and `model_workers` for the job that has finished."""


@dataclass(frozen=True)
class ExecutorOptions:
    """`workers` and `gpus` are upper limits, and None selects the executor's default. `address` is a Ray cluster's."""

    name: ExecutorName = "ray"
    workers: int | None = None
    gpus: int | None = None
    address: str | None = None

    def __post_init__(self) -> None:
        if self.name not in get_args(ExecutorName):
            raise InputError(f"executor must be 'ray' or 'local'; got {self.name!r}.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"workers must be at least 1; got {self.workers}.")
        if self.gpus is not None and self.gpus < 0:
            raise InputError(f"gpus must be at least 0; got {self.gpus}.")
        if self.name == "local" and self.address:
            raise InputError("address names a Ray cluster, so executor must be 'ray'; got 'local'.")
        if self.name == "local" and (self.gpus or 0) > 1:
            raise InputError(f"gpus must be 0 or 1 with the local executor; got {self.gpus}.")

    def open_executor(self) -> AbstractContextManager[Executor]:
        """Returns a context manager that starts or joins the executor. Ray is imported only if it is selected."""
        if self.name == "local":
            return nullcontext(LocalExecutor(self.workers or 1, self.gpus))
        from scenario_gen.engine.ray.executor import open_ray_executor

        return open_ray_executor(self.address, self.workers, self.gpus)
