"""File reads that raise InputError, and atomic file writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.io.urls import reject_url


def read_bytes(path: Path) -> bytes:
    """Returns the content of `path`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Reads `path` as UTF-8, with or without a byte order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8.") from None


def get_temporary_path(path: Path) -> Path:
    """Returns the hidden sibling that holds the content of `path` during an atomic write."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic_write_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` if the block raises no exception."""
    reject_url(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = get_temporary_path(path)
    temporary_path.unlink(missing_ok=True)  # A symbolic link there would redirect the write.
    try:
        yield temporary_path
        temporary_path.replace(path)
    except BaseException:
        temporary_path.unlink(missing_ok=True)
        raise


def write_file_atomically(path: Path, content: bytes | str) -> None:
    """Writes `content` to `path`, as UTF-8 if it is text."""
    with atomic_write_path(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
