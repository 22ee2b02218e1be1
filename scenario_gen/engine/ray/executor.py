"""The Executor that runs jobs on Ray."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import ray

from scenario_gen.engine.ray.cluster import ResourceLimits, connect_cluster, get_node_affinity_options, list_live_nodes
from scenario_gen.engine.ray.file_transfer import NodeFileCache
from scenario_gen.engine.ray.runner import JobRunner
from scenario_gen.engine.stages import Job

_CLEANUP_TIMEOUT_S = 15


class RayExecutor:
    """Runs jobs on the Ray that this process has joined, within `limits`."""

    def __init__(self, limits: ResourceLimits) -> None:
        self.limits = limits
        self.file_cache = None if limits.has_shared_filesystem else NodeFileCache()
        self._report: dict[str, Any] = {}

    @property
    def remap_path(self) -> Callable[[Path], Path] | None:
        return self.file_cache.remap_path if self.file_cache else None

    def run_job(self, job: Job, items: Iterable[Any]) -> Generator[tuple[Any, Any], None, None]:
        """Yields each of `items` with the result of `job` for it, or with a Failure, in the order of completion."""
        file_cache = None if job.needs_driver_filesystem else self.file_cache
        try:
            with closing(JobRunner(job, self.limits, file_cache)) as runner:
                yield from runner.iter_results(items)
                self._report = runner.get_report()
        finally:
            if file_cache:
                _remove_from_all_nodes(file_cache)

    def get_report(self) -> dict[str, Any]:
        """Returns the manifest entries `workers` and `model_workers`."""
        return self._report


@contextmanager
def open_ray_executor(address: str | None, workers: int | None, gpus: int | None) -> Iterator[RayExecutor]:
    """Yields an executor on the cluster that `connect_cluster` selects for `address`, `workers` and `gpus`."""
    with connect_cluster(address, workers, gpus) as limits:
        yield RayExecutor(limits)


def _remove_from_all_nodes(file_cache: NodeFileCache) -> None:
    task: Any = ray.remote(num_cpus=0)(lambda: file_cache.remove_files())
    references = [task.options(**get_node_affinity_options(node.id)).remote() for node in list_live_nodes()]
    ray.wait(references, num_returns=len(references), timeout=_CLEANUP_TIMEOUT_S)
