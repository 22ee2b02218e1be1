"""The decorator that compiles every numba kernel, with a disk cache wherever one can be written."""

import logging
import os
import stat
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

logger = logging.getLogger(__name__)


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Returns a decorator like `numba.njit(cache=True, **options)` that also works in a read-only installation.

    numba caches in NUMBA_CACHE_DIR, beside the source file or in the user's cache directory. If none is writable, the
    cache goes to a private temporary directory. Without that either, each process compiles the kernel again.
    """

    def decorate_kernel(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # numba's error for "no locator available"
            cache_directory = _create_private_cache_directory()
        if cache_directory is None:
            return numba.njit(**options)(function)
        # numba reads this setting when it decorates, so other libraries' kernels are not affected.
        configured_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(cache_directory)
        try:
            return numba.njit(cache=True, **options)(function)
        finally:
            numba.config.CACHE_DIR = configured_directory

    return decorate_kernel


@cache
def _create_private_cache_directory() -> Path | None:
    """Returns a writable temporary directory that only this user can access, or None."""
    # Windows has no user ids, and its temporary directory is already per user.
    user_id = os.getuid() if hasattr(os, "getuid") else None
    try:
        directory = Path(tempfile.gettempdir()) / f"scenario-gen-numba-{user_id or 0}"
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()
        # numba unpickles its cache, so a directory that another user controls could run code in this process.
        is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == user_id and not status.st_mode & 0o077
        if user_id is not None and not is_private:
            raise PermissionError(f"{directory} is not a private directory of user {user_id}")
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        logger.warning(
            "Compiled kernels cannot be cached, so each process compiles them again (%s). "
            "Set NUMBA_CACHE_DIR to a writable directory.",
            error,
        )
        return None
    return directory
