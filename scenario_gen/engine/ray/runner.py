"""Passes work items through CPU tasks and model actors, with retries and a bounded number in flight."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError

from scenario_gen.core.errors import Failure, RunError, call_capturing_errors
from scenario_gen.engine.ray.actor_pool import ModelActorPool, ModelReplica
from scenario_gen.engine.ray.cluster import ResourceLimits, get_node_affinity_options, list_live_nodes
from scenario_gen.engine.ray.file_transfer import NodeFileCache
from scenario_gen.engine.ray.worker import IncompatibleNodeError, RemoteObject, run_task
from scenario_gen.engine.stages import Job

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
_POLL_INTERVAL_S = 1


@dataclass(frozen=True)
class Attempt:
    item: Any
    count: int = 1

    @property
    def runs_isolated(self) -> bool:
        """Only one such attempt is in flight, so that an item which kills its worker exhausts no other's attempts."""
        return self.count > 2


class JobRunner:
    """Runs `job` within `limits`. Files reach the nodes through `file_cache`, if there is one."""

    def __init__(self, job: Job, limits: ResourceLimits, file_cache: NodeFileCache | None) -> None:
        self.job = job
        self.limits = limits
        self.file_cache = file_cache
        first_stage, model_stage, last_stage = job.fuse_stages()
        self.first_function = self._upload_stage(first_stage.function, first_stage.files, first_stage.directories)
        self.actor_pool: ModelActorPool | None = None
        if model_stage and last_stage:
            self.actor_pool = ModelActorPool(self._upload_stage(model_stage.model, model_stage.files), limits)
            self.last_function = self._upload_stage(last_stage.function, last_stage.files, last_stage.directories)
        self.pinned_node_id = ray.get_runtime_context().get_node_id() if job.needs_driver_filesystem else None
        # Ray's own retries are unbounded for a task that runs out of memory.
        task_options = get_node_affinity_options(self.pinned_node_id)
        self.task: Any = ray.remote(num_cpus=1, max_retries=0, **task_options)(run_task)
        self.in_flight: dict[ray.ObjectRef, tuple[Attempt, ModelReplica | None]] = {}
        self.queue: deque[Attempt] = deque()  # the retries, or else the next new item
        self.max_in_flight = 0
        self.peak_cpu_count = 0
        self.last_poll_time = 0.0
        self.is_waiting_for_node = False

    def iter_results(self, items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Yields each of `items` with its result or its Failure, in the order of completion."""
        new_attempts = map(Attempt, items)
        while True:
            if not self.queue:
                self.queue.extend(islice(new_attempts, 1))
            if not self.queue and not self.in_flight:
                return
            if time.monotonic() - self.last_poll_time >= _POLL_INTERVAL_S:
                self._refresh_resources()
            self._submit_attempts(new_attempts)
            if not self.in_flight:
                time.sleep(_POLL_INTERVAL_S)
            elif ray.wait(list(self.in_flight), timeout=_POLL_INTERVAL_S)[0]:
                completed, _ = ray.wait(list(self.in_flight), num_returns=len(self.in_flight), timeout=0)
                for reference in completed:
                    yield from self._handle_completed(reference)

    def get_report(self) -> dict[str, Any]:
        """Returns the manifest entries `workers` and `model_workers`."""
        reports = self.actor_pool.collect_reports() if self.actor_pool else []
        return {"workers": self.peak_cpu_count, "model_workers": reports}

    def close(self) -> None:
        """Stops the model actors."""
        if self.actor_pool:
            for replica in list(self.actor_pool.replicas.values()):
                self.actor_pool.stop_replica(replica)

    def _upload_stage(self, value: Any, files: Sequence[Path], directories: Sequence[Path] = ()) -> RemoteObject:
        download_files = None
        if self.file_cache:
            download_files = partial(self.file_cache.download_files, self.file_cache.upload_files(files), directories)
        return RemoteObject.from_value(value, download_files)

    def _refresh_resources(self) -> None:
        nodes = [node for node in list_live_nodes() if self.pinned_node_id in (None, node.id)]
        self.last_poll_time = time.monotonic()
        available_cpu_count = sum(node.cpu_count for node in nodes)
        cpu_count = min(self.limits.workers or available_cpu_count, available_cpu_count)
        self.peak_cpu_count = max(self.peak_cpu_count, cpu_count)
        # Queued tasks keep every worker busy, and signal demand to an autoscaler. On a cluster with more CPUs than
        # the limit, they would occupy those instead.
        tasks_per_cpu = 2 if cpu_count == available_cpu_count else 1
        self.max_in_flight = max(cpu_count * tasks_per_cpu, 1)
        missing_resource = None
        if self.actor_pool:
            self.actor_pool.rescale_replicas(nodes)
            self.max_in_flight += sum(2 * replica.batch_size for replica in self.actor_pool.replicas.values())
            if not self.actor_pool.replicas:
                missing_resource = "GPU"
        if not cpu_count:
            missing_resource = "CPU"
        if missing_resource and not self.is_waiting_for_node:
            logger.warning("The cluster has no %s at the moment. Waiting for a node to join.", missing_resource)
        self.is_waiting_for_node = missing_resource is not None

    def _submit_attempts(self, new_attempts: Iterator[Attempt]) -> None:
        while len(self.in_flight) < self.max_in_flight:
            replica = self.actor_pool.get_least_busy_replica() if self.actor_pool else None
            if self.actor_pool and not replica:
                return
            batch = self._take_batch(new_attempts, replica.batch_size if replica else 1)
            if not batch:
                return
            inputs = (call_capturing_errors(self.job.load_input, attempt.item) for attempt in batch)
            references = [self.task.remote(self.first_function, value) for value in inputs]
            if replica:
                replica.in_flight_count += len(batch)
                outputs = replica.actor.process_batch.options(num_returns=len(batch)).remote(*references)
                outputs = outputs if len(batch) > 1 else [outputs]
                references = [self.task.remote(self.last_function, output) for output in outputs]
            for reference, attempt in zip(references, batch, strict=True):
                self.in_flight[reference] = attempt, replica

    def _take_batch(self, new_attempts: Iterator[Attempt], batch_size: int) -> list[Attempt]:
        """Returns one retry, or up to `batch_size` first attempts."""
        has_isolated_attempt = any(attempt.runs_isolated for attempt, _ in self.in_flight.values())
        batch = []
        if self.queue and not (self.queue[0].runs_isolated and has_isolated_attempt):
            batch.append(self.queue.popleft())
        if batch and batch[0].count > 1:
            return batch
        return [*batch, *islice(new_attempts, batch_size - len(batch))]

    def _handle_completed(self, reference: ray.ObjectRef) -> Iterator[tuple[Any, Any]]:
        attempt, replica = self.in_flight.pop(reference)
        if replica:
            replica.in_flight_count -= 1
        try:
            result = ray.get(reference)
        except RayError as error:
            result = self._handle_ray_error(error, replica)
        if not isinstance(result, Failure):
            yield attempt.item, result
        elif result.category in ("memory", "unexpected") and attempt.count < MAX_ATTEMPTS:
            self.queue.append(Attempt(attempt.item, attempt.count + 1))
        elif self.file_cache:
            # The message should name the driver's paths.
            yield attempt.item, Failure(result.message.replace(str(self.file_cache.root), ""), result.category)
        else:
            yield attempt.item, result

    def _handle_ray_error(self, error: RayError, replica: ModelReplica | None) -> Failure:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, IncompatibleNodeError):
            raise RunError(str(cause)) from None
        if "No module named 'scenario_gen'" in str(error):
            raise RunError("A node of the cluster lacks scenario-gen. Install the same version on each.") from None
        if self.actor_pool:
            self._refresh_resources()
            if replica and isinstance(cause, RayActorError | ActorUnschedulableError):
                self.actor_pool.stop_replica(replica)
                self.last_poll_time = 0
        return Failure(f"The sample's worker died in the last of {MAX_ATTEMPTS} attempts: {error}")
