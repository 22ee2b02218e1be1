"""Every use of Ray's private API. Check these before raising the bound on Ray's version in pyproject.toml."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader, GcsClient  # type: ignore[attr-defined]


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Makes a Ray that is started within the block bind to loopback. Ray reads the public variable only at import."""
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


def clear_token_cache() -> None:
    """Makes this process forget the authentication token of an earlier Ray."""
    AuthenticationTokenLoader.instance().reset_cache()


def list_raylet_sockets(address: str, timeout_s: float) -> list[Path]:
    """Returns the socket path of each node of the cluster at `address`, without joining it."""
    nodes = GcsClient(address=address).get_all_node_info(timeout=timeout_s).values()
    return [Path(node.raylet_socket_name) for node in nodes]
