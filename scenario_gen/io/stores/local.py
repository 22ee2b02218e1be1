"""The store for a local directory."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from scenario_gen.io.files import atomic_write_path
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.io.locks import lock_directory
from scenario_gen.io.paths import join_within_root

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class LocalStore:
    """Implements `Store` on the directory `root`, a resolved path."""

    root: Path

    def __str__(self) -> str:
        return str(self.root)

    def read_file(self, relative_path: str) -> bytes:
        return join_within_root(self.root, relative_path).read_bytes()

    def compute_checksum(self, relative_path: str) -> str:
        return compute_file_sha256(join_within_root(self.root, relative_path))

    def write_file(self, relative_path: str, content: bytes | IO[bytes], durable: bool = False) -> None:
        path = join_within_root(self.root, relative_path)
        with atomic_write_path(path) as temporary_path, temporary_path.open("wb") as target:
            if isinstance(content, bytes):
                target.write(content)
            else:
                shutil.copyfileobj(content, target)
            if durable:
                target.flush()
                os.fsync(target.fileno())

    def remove_file(self, relative_path: str) -> None:
        path = join_within_root(self.root, relative_path)
        path.unlink(missing_ok=True)
        with suppress(OSError):
            path.parent.rmdir()

    def list_directory(self, relative_path: str) -> list[str]:
        path = join_within_root(self.root, relative_path)
        if not path.is_dir():
            return []
        return [name for name in os.listdir(path) if not name.startswith(".")]

    def map_items(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(function, items)

    def acquire_lock(self, marker: str) -> AbstractContextManager[None]:
        return lock_directory(self.root, marker)
