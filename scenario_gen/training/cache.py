"""The on-disk cache of preprocessed training samples."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from safetensors.numpy import load_file, save_file

from scenario_gen.io.files import atomic_write_path

ArrayDict = dict[str, np.ndarray]


@dataclass(frozen=True)
class ArrayCache:
    """Shared between processes, runs and versions, so the keys and the array names are a stored format."""

    directory: Path

    def load_arrays(self, key: str, index: int, compute_entries: Callable[[], list[ArrayDict]]) -> ArrayDict:
        """Returns element `index` of `compute_entries()`, which only the first process that requests `key` calls."""
        path = self.directory / f"{key}.{index}"
        if not path.exists():
            self.directory.mkdir(parents=True, exist_ok=True)
            with FileLock(self.directory / f"{key}.lock"):
                if not path.exists():
                    self._write_entries(key, compute_entries())
        return load_file(path)

    def _write_entries(self, key: str, entries: list[ArrayDict]) -> None:
        for index, arrays in enumerate(entries):
            with atomic_write_path(self.directory / f"{key}.{index}") as temporary_path:
                save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, temporary_path)
