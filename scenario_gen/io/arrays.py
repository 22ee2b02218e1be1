"""Loads NumPy files that may be corrupt, or may decompress to an excessive size."""

import io
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from zipfile import BadZipFile

import numpy as np

from scenario_gen.core.errors import InputError

CORRUPT_ARRAY_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    RuntimeError,
    MemoryError,
)


def load_arrays(content: bytes, name: object, max_bytes: int) -> np.ndarray | Mapping[str, np.ndarray]:
    """Returns the array of the .npy `content`, or the lazily read arrays of the .npz `content`.

    Raises InputError, which cites `name`, if their size exceeds `max_bytes`, and one of `CORRUPT_ARRAY_ERRORS` if
    `content` is corrupt.
    """
    arrays = np.load(io.BytesIO(content))
    if isinstance(arrays, np.ndarray):
        byte_count = arrays.nbytes
    else:
        byte_count = sum(member.file_size for member in arrays.zip.infolist())
    if byte_count > max_bytes:
        raise InputError(
            f"{name}: the array size of {byte_count / 10**6:.0f} MB exceeds the maximum of {max_bytes // 10**6} MB."
        )
    return arrays
