"""Whether the executor has assigned a GPU to the running stage.

This is a context variable and not CUDA_VISIBLE_DEVICES, since the local executor shares its process with the caller.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_gpu_allowed = ContextVar("is_gpu_allowed", default=True)


def is_gpu_allowed() -> bool:
    """Returns False inside a stage that has no GPU assigned, and True anywhere else."""
    return _is_gpu_allowed.get()


@contextmanager
def assign_gpu(is_allowed: bool) -> Iterator[None]:
    """Makes `is_gpu_allowed` return `is_allowed` within the block."""
    token = _is_gpu_allowed.set(is_allowed)
    try:
        yield
    finally:
        _is_gpu_allowed.reset(token)
