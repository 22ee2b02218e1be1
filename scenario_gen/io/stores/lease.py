"""Mutual exclusion for writers on a store that has no locks.

The holder rewrites the file of its generation as a heartbeat. A run that observes no heartbeat creates the file of the
next generation, which only one run can do. No clocks are compared.
"""

import logging
import secrets
import threading
import time
from contextlib import suppress
from typing import Protocol, Self

from scenario_gen.core.errors import InputError, RunError
from scenario_gen.io.stores.base import Store

logger = logging.getLogger(__name__)

HEARTBEAT_INTERVAL_S = 2
LEASE_TIMEOUT_S = 20
_LEASE_DIRECTORY = ".lease"


class LeasableStore(Store, Protocol):
    """A store with exclusive file creation."""

    is_unreachable: bool

    def create_file(self, relative_path: str, content: bytes) -> None:
        """Writes `content` to `relative_path`, or raises FileExistsError if that file exists."""


class Lease:
    """A context manager that holds `store` for one writer, or raises InputError if another writer is alive."""

    def __init__(self, store: LeasableStore) -> None:
        self.store = store
        self.generation = 0
        self.is_lost = False
        self.release_event = threading.Event()
        self.heartbeat_thread = threading.Thread(target=self._send_heartbeats, daemon=True)

    def __enter__(self) -> Self:
        previous_generation, previous_token = self._read_latest_lease()
        if previous_token is not None:
            self._wait_for_expiry(previous_generation, previous_token)
        self.generation = previous_generation + 1
        token = secrets.token_bytes(8)
        # If the response is lost, the retried request finds the file that the first one created.
        with suppress(FileExistsError):
            self.store.create_file(_get_lease_path(self.generation), token)
        if self._read_latest_lease() != (self.generation, token):
            raise self._make_conflict_error()
        self.heartbeat_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.release_event.set()
        self.heartbeat_thread.join(HEARTBEAT_INTERVAL_S)
        if self.is_lost or self.store.is_unreachable:
            return
        for generation in sorted(self._list_generations()):
            if generation <= self.generation:
                self.store.remove_file(_get_lease_path(generation))

    def _wait_for_expiry(self, generation: int, token: bytes) -> None:
        logger.info("%s: found an unreleased lease; waiting up to %d s for a heartbeat.", self.store, LEASE_TIMEOUT_S)
        for _ in range(LEASE_TIMEOUT_S):
            time.sleep(1)
            latest_generation, latest_token = self._read_latest_lease()
            if latest_token is None:
                return
            if (latest_generation, latest_token) != (generation, token):
                raise self._make_conflict_error()

    def _make_conflict_error(self) -> InputError:
        return InputError(f"{self.store}: another run is writing to it.")

    def _list_generations(self) -> list[int]:
        return [int(name) for name in self.store.list_directory(_LEASE_DIRECTORY) if name.isdecimal()]

    def _read_latest_lease(self) -> tuple[int, bytes | None]:
        """Returns the highest generation and its token, which is None if the lease is free."""
        generation = max(self._list_generations(), default=0)
        try:
            return generation, self.store.read_file(_get_lease_path(generation))
        except FileNotFoundError:
            return generation, None

    def _send_heartbeats(self) -> None:
        # The run's own writes hit the same error, and report it.
        with suppress(OSError, RunError):
            while not self.release_event.wait(HEARTBEAT_INTERVAL_S):
                self.is_lost = max(self._list_generations(), default=0) != self.generation
                self.store.write_file(_get_lease_path(self.generation), secrets.token_bytes(8))


def _get_lease_path(generation: int) -> str:
    return f"{_LEASE_DIRECTORY}/{generation}"
