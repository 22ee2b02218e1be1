"""The interface of a dataset's storage, and the table from URL scheme to implementation."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Protocol, TypeVar

from scenario_gen.io.stores.local import LocalStore
from scenario_gen.io.urls import parse_url

Item = TypeVar("Item")
Result = TypeVar("Result")


class Store(Protocol):
    """A tree of files that are addressed by relative POSIX paths. `str(store)` is its path or URL.

    Every method raises InputError for a `relative_path` that leads outside the tree.
    """

    def read_file(self, relative_path: str) -> bytes:
        """Returns the content of `relative_path`, or raises FileNotFoundError."""

    def compute_checksum(self, relative_path: str) -> str:
        """Returns the SHA-256 of `relative_path` without loading the file into memory."""

    def write_file(self, relative_path: str, content: bytes | IO[bytes], durable: bool = False) -> None:
        """Writes `content` to `relative_path` atomically. A `durable` write also survives a power failure."""

    def remove_file(self, relative_path: str) -> None:
        """Removes `relative_path` if it exists."""

    def list_directory(self, relative_path: str) -> list[str]:
        """Returns the names of the non-hidden entries of `relative_path`, or none if it is not a directory."""

    def map_items(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Applies `function`, which accesses this store, to `items` in order, concurrently if that hides latency."""

    def acquire_lock(self, marker: str) -> AbstractContextManager[None]:
        """Locks the store for one writer. It must be empty or contain the file named `marker`."""


def _open_local_store(uri: str) -> Store:
    return LocalStore(Path(uri.removeprefix("file://")).resolve())


def _open_fsspec_store(uri: str) -> Store:
    # Imported here so that commands on local datasets do not load fsspec.
    from scenario_gen.io.stores.fsspec import FsspecStore

    return FsspecStore(uri)


# By URL scheme. fsspec handles every scheme that is not listed.
_STORE_FACTORIES: dict[str, Callable[[str], Store]] = {"file": _open_local_store}


def open_store(uri: str | Path) -> Store:
    """Returns the store for `uri`, a local path or a URL."""
    url = parse_url(uri)
    if url is None:
        return _open_local_store(str(uri))
    scheme = url.partition(":")[0]
    return _STORE_FACTORIES.get(scheme, _open_fsspec_store)(url)
