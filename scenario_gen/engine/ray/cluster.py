"""Joins a Ray cluster or starts a private one, and checks its resources, since Ray waits forever for missing ones."""

import logging
import os
import secrets
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from scenario_gen.core.errors import InputError, RunError, summarize_exception
from scenario_gen.core.extras import require_extra
from scenario_gen.engine.local import validate_worker_count
from scenario_gen.engine.ray.private_api import clear_token_cache, list_raylet_sockets, restrict_to_loopback

_CONNECT_TIMEOUT_S = 10
_NO_USAGE_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}
_is_private_ray_running = threading.Event()


@dataclass(frozen=True)
class ResourceLimits:
    """None means all that the cluster has at any time."""

    workers: int | None
    gpus: int | None
    has_shared_filesystem: bool  # whether every worker can read the driver's files


@dataclass(frozen=True)
class Node:
    id: str
    cpu_count: int
    gpu_count: int


@contextmanager
def start_local_ray(cpus: int | None = None, gpus: int | None = None) -> Iterator[None]:
    """Runs a private Ray on loopback within the block. `cpus` and `gpus` default to the machine's counts."""
    with TemporaryDirectory(prefix="scenario-gen-") as home, restrict_to_loopback():
        # Without this file in HOME, Ray queries the cloud metadata address, even with usage statistics disabled.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        token_path = Path(home) / ".ray" / "auth_token"
        token_path.parent.mkdir(mode=0o700)
        token_path.touch(mode=0o600)
        token_path.write_text(secrets.token_hex(32))
        clear_token_cache()
        environment = _NO_USAGE_STATISTICS | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "HOME": home,
            "SCENARIO_GEN_HOME": str(Path.home()),
        }
        try:
            try:
                _initialize_ray("local", environment, num_cpus=cpus, num_gpus=gpus, include_dashboard=False)
            except Exception as error:
                raise RunError(
                    f"Ray did not start: {summarize_exception(error)} The local executor needs no Ray."
                ) from error
            _is_private_ray_running.set()
            yield
        finally:
            _is_private_ray_running.clear()
            ray.shutdown()
            clear_token_cache()


def restore_home() -> None:
    """Restores the user's HOME, which holds the model and compiler caches, in a worker of `start_local_ray`."""
    if home := os.environ.pop("SCENARIO_GEN_HOME", None):
        os.environ["HOME"] = home


@contextmanager
def connect_cluster(address: str | None, workers: int | None, gpus: int | None) -> Iterator[ResourceLimits]:
    """Joins the Ray at `address`, uses the one that this process has joined already, or starts a private one.

    Yields the limits of `workers` CPUs and `gpus` GPUs. Raises InputError if the cluster can never provide them.
    """
    with ExitStack() as stack:
        if address:
            stack.enter_context(_join_cluster(address))
        elif not ray.is_initialized():
            validate_worker_count(workers or 1)
            stack.enter_context(start_local_ray(workers))
        resources = ray.cluster_resources()
        cpu_count = int(resources.get("CPU", 0))
        gpu_count = int(resources.get("GPU", 0))
        # A cluster that is joined by address may still scale up.
        if (workers or 0) > cpu_count and not address:
            raise InputError(f"workers is {workers}, but Ray has {cpu_count} CPUs.")
        if (gpus or 0) > gpu_count and not (address and gpu_count):
            raise InputError(f"gpus is {gpus}, but Ray has {gpu_count} GPUs. Omit it to use those that exist.")
        try:
            yield ResourceLimits(workers, gpus, _is_private_ray_running.is_set())
        except RayError as error:
            raise RunError(f"Ray failed. Finished samples are kept, and the same command resumes. {error}") from error


def list_live_nodes() -> list[Node]:
    """Returns the nodes that are alive now."""
    return [
        Node(node["NodeID"], int(node["Resources"].get("CPU", 0)), int(node["Resources"].get("GPU", 0)))
        for node in ray.nodes()
        if node["Alive"]
    ]


def get_node_affinity_options(node_id: str | None) -> dict[str, Any]:
    """Returns the options that pin a task or actor to `node_id`, so that it fails if the node is lost."""
    return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)} if node_id else {}


def _initialize_ray(address: str, environment: Mapping[str, str], **options: Any) -> None:
    """Calls `ray.init` with `environment` set, which the processes that it starts inherit."""
    previous_values = {name: os.environ.get(name) for name in environment}
    previous_handler = signal.getsignal(signal.SIGTERM)
    os.environ.update(environment)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        for name, value in previous_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    # Ray's own handler can abort the process with a native stack trace.
    if previous_handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, previous_handler)


def _validate_address(address: str) -> None:
    """Checks that `address` can be joined, since Ray itself would retry for minutes or end this process."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        is_valid = url.scheme in ("", "ray") and url.hostname and url.port and not url.username
    except ValueError:
        is_valid = False
    if not is_valid:
        # The value is not quoted, since it may hold a password.
        raise InputError("address must be auto, HOST:PORT or ray://HOST:PORT.")
    try:
        socket.create_connection((url.hostname, url.port or 0), _CONNECT_TIMEOUT_S).close()
    except OSError as error:
        raise InputError(f"address {address}: cannot connect: {error.strerror or error}.") from None
    if url.scheme:
        require_extra("grpc", "cluster")
        return
    try:
        socket_paths = list_raylet_sockets(address, _CONNECT_TIMEOUT_S)
    except Exception as error:
        raise InputError(f"address {address}: cannot join: {summarize_exception(error)}") from None
    if not any(path.is_socket() for path in socket_paths):
        raise InputError(
            f"address {address}: this machine is not a node of the cluster. Use ray://{url.hostname}:10001, "
            f"or first run: ray start --address {address} --num-cpus 0"
        )


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    if ray.is_initialized():
        raise InputError("This process has joined a Ray cluster already. Omit address to use that one.")
    if address != "auto":
        _validate_address(address)
    try:
        try:
            _initialize_ray(address, _NO_USAGE_STATISTICS)
        except Exception as error:
            # Ray Client's messages hold the server's traceback, which ends with the cause.
            cause = str(error).strip().rpartition("\n")[2]
            raise InputError(f"address {address}: cannot join: {cause}") from None
        yield
    finally:
        ray.shutdown()
