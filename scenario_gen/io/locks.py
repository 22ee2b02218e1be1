"""Exclusive ownership of output directories."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import get_temporary_path, read_text, write_file_atomically
from scenario_gen.io.urls import reject_url

_LOCK_FILENAME = ".lock"


@contextmanager
def lock_directory(directory: Path, marker: str) -> Iterator[None]:
    """Locks `directory` for one writer.

    It must be new, be empty, or contain the file named `marker`, whose content the caller validates.
    """
    reject_url(directory)
    try:
        directory.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in directory.iterdir()}
    except OSError as error:
        raise InputError(f"{directory}: cannot be used as the output directory: {error.strerror}.") from None
    names -= {_LOCK_FILENAME, get_temporary_path(directory / marker).name}
    if names and marker not in names:
        raise InputError(
            f"{directory}: contains files that this command did not write. Choose a new or empty directory."
        )
    try:
        lock = FileLock(directory / _LOCK_FILENAME).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{directory}: another run is writing to it.") from None
    with lock:
        yield


@contextmanager
def lock_resumable_directory(directory: Path, marker: str, identity: dict[str, Any]) -> Iterator[None]:
    """Locks a new `directory`, or one whose `marker` file records a run with the same JSON `identity`."""
    marker_path = directory / marker
    if marker_path.exists():
        try:
            previous_identity = dict(json.loads(read_text(marker_path)))
        except (ValueError, TypeError):
            previous_identity = {}
        if changed_keys := [key for key in identity if previous_identity.get(key) != identity[key]]:
            raise InputError(
                f"{directory}: contains a run with other settings: {', '.join(changed_keys)}. Choose another directory."
            )
    with lock_directory(directory, marker):
        write_file_atomically(marker_path, json.dumps(identity, indent=2) + "\n")
        yield
