"""Copies files to nodes that share no file system with the driver."""

import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import ray
from filelock import FileLock

from scenario_gen.io.files import atomic_write_path

_CHUNK_BYTES = 64 << 20
UploadedFiles = dict[Path, list[ray.ObjectRef]]  # the chunks of each file, by its path on a node


@dataclass(frozen=True)
class NodeFileCache:
    """A directory on each node, under which a file has the path that it has on the driver."""

    # Like Ray's own directory, it must have the same path on every node.
    root: Path = field(default_factory=lambda: Path(f"/tmp/scenario-gen-{secrets.token_hex(12)}"))

    def remap_path(self, driver_path: Path) -> Path:
        """Returns the path of `driver_path`'s copy on a node."""
        return self.root / driver_path.relative_to(driver_path.anchor)

    def upload_files(self, paths: Iterable[Path]) -> UploadedFiles:
        """Puts the files at `paths` on the driver into Ray's object store."""
        uploaded_files = {}
        for path in paths:
            with path.open("rb") as file:
                chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
                uploaded_files[self.remap_path(path)] = [ray.put(chunk) for chunk in chunks]
        return uploaded_files

    def download_files(self, uploaded_files: UploadedFiles, directories: Iterable[Path]) -> None:
        """Writes `uploaded_files` and creates the driver's `directories` on this node, unless another worker has."""
        self.root.mkdir(0o700, exist_ok=True)
        with FileLock(self.root / ".lock"):
            for path, chunks in uploaded_files.items():
                if not path.exists():
                    with atomic_write_path(path) as temporary_path, temporary_path.open("wb") as file:
                        file.writelines(ray.get(chunk) for chunk in chunks)
            for path in map(self.remap_path, directories):
                if not path.exists():
                    path.mkdir(parents=True)

    def remove_files(self) -> None:
        """Deletes the cache on this node."""
        shutil.rmtree(self.root, ignore_errors=True)
