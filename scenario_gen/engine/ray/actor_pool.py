"""Keeps one replica of a model on each GPU, or else on each node, while nodes and processes start and die."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.exceptions import RayError

from scenario_gen.core.errors import RunError
from scenario_gen.engine.model_runner import GPU_BATCH_SIZE
from scenario_gen.engine.ray.cluster import Node, ResourceLimits, get_node_affinity_options
from scenario_gen.engine.ray.worker import ModelActor, RemoteObject

_MAX_STARTUP_FAILURES_PER_REPLICA = 3
_REPORT_TIMEOUT_S = 5
DeviceSlot = tuple[str, int | None]  # a node's id, and the index of one of its GPUs


@dataclass(eq=False)
class ModelReplica:
    actor: Any
    batch_size: int
    load_result: ray.ObjectRef | None  # None once the model is loaded
    in_flight_count: int = 0


class ModelActorPool:
    """Runs replicas of `model` within `limits`."""

    def __init__(self, model: RemoteObject, limits: ResourceLimits) -> None:
        self.model = model
        self.limits = limits
        self.replicas: dict[DeviceSlot, ModelReplica] = {}
        self.desired_slots: dict[DeviceSlot, Node] = {}
        self.uses_gpus = False
        self.startup_failure_count = 0

    def rescale_replicas(self, nodes: list[Node]) -> None:
        """Starts and stops replicas to match the live `nodes`. Raises if the model cannot be loaded."""
        self.desired_slots = self._select_slots(nodes)
        for slot, replica in list(self.replicas.items()):
            if slot not in self.desired_slots and not replica.in_flight_count:
                self.stop_replica(replica)
            elif replica.load_result and ray.wait([replica.load_result], timeout=0)[0]:
                self._check_startup(replica, replica.load_result)
        for slot, node in self.desired_slots.items():
            if slot not in self.replicas:
                self.replicas[slot] = self._start_replica(node)

    def get_least_busy_replica(self) -> ModelReplica | None:
        """Returns the replica with the fewest items in flight, or None if there is no replica."""
        replicas = (replica for slot, replica in self.replicas.items() if slot in self.desired_slots)
        return min(replicas, key=lambda replica: replica.in_flight_count, default=None)

    def stop_replica(self, replica: ModelReplica) -> None:
        """Kills `replica`. The next rescaling replaces it if its device still exists."""
        ray.kill(replica.actor)
        self.replicas = {slot: other for slot, other in self.replicas.items() if other is not replica}

    def collect_reports(self) -> list[dict[str, Any]]:
        """Returns the report of each replica that responds."""
        reports = []
        for replica in self.replicas.values():
            with suppress(RayError):
                reports.append(ray.get(replica.actor.get_report.remote(), timeout=_REPORT_TIMEOUT_S))
        return reports

    def _select_slots(self, nodes: list[Node]) -> dict[DeviceSlot, Node]:
        gpus = [(node, gpu_index) for node in nodes for gpu_index in range(node.gpu_count)][: self.limits.gpus]
        # Once there has been a GPU, the run waits for the next one: a CPU could take hours per sample.
        self.uses_gpus |= bool(gpus)
        if self.uses_gpus:
            return {(node.id, gpu_index): node for node, gpu_index in gpus}
        cpu_nodes = [node for node in nodes if node.cpu_count][: self.limits.workers]
        return {(node.id, None): node for node in cpu_nodes}

    def _start_replica(self, node: Node) -> ModelReplica:
        replicas_on_node = sum(other is node for other in self.desired_slots.values())
        thread_count = node.cpu_count // replicas_on_node
        if self.limits.workers:
            thread_count = min(thread_count, self.limits.workers // len(self.desired_slots))
        batch_size = GPU_BATCH_SIZE if self.uses_gpus else 1
        # The actor reserves no CPU: on a small machine that would leave none for the tasks that supply it.
        actor_class: Any = ray.remote(num_cpus=0, num_gpus=int(self.uses_gpus))(ModelActor)
        actor = actor_class.options(**get_node_affinity_options(node.id)).remote()
        return ModelReplica(actor, batch_size, actor.load_model.remote(self.model, max(thread_count, 1), batch_size))

    def _check_startup(self, replica: ModelReplica, load_result: ray.ObjectRef) -> None:
        replica.load_result = None
        try:
            failure = ray.get(load_result)
        except RayError as error:
            self.stop_replica(replica)
            self.startup_failure_count += 1
            if self.startup_failure_count > _MAX_STARTUP_FAILURES_PER_REPLICA * (len(self.replicas) + 1):
                raise RunError(f"The model's worker dies at startup. Is there enough memory? {error}") from None
        else:
            self.startup_failure_count = 0
            if failure:
                raise failure.to_exception()
