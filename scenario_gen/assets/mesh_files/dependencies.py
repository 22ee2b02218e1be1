"""Finds, reads and records the files that a mesh file refers to."""

import io
import os
import posixpath
import warnings
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np
from PIL import Image

from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.io.files import read_bytes
from scenario_gen.io.images import MAX_IMAGE_PIXELS
from scenario_gen.io.paths import resolve_portable_path

MAX_FILE_BYTES = 500_000_000


class DependencyReader:
    """Reads files and lists them in `paths`, for the fingerprint and for the transfer to a cluster's nodes."""

    def __init__(self) -> None:
        self.paths: list[Path] = []

    def read_file(self, path: Path) -> bytes:
        byte_count = path.stat().st_size
        if byte_count > MAX_FILE_BYTES:
            raise InputError(f"{path.name} has {byte_count:,} bytes; the maximum is {MAX_FILE_BYTES:,}.")
        if path not in self.paths:
            self.paths.append(path)
        return read_bytes(path)


def find_dependency(directory: Path, name: str) -> Path | None:
    """Returns the regular file that a file in `directory` refers to as `name`, or None."""
    for base_directory, relative_name in _iter_candidates(directory, posixpath.normpath(name.replace("\\", "/"))):
        path = Path(os.path.normpath(resolve_portable_path(base_directory, relative_name)))
        if os.path.exists(path) and path.is_file():  # `is_file` alone raises for an overlong name
            return path
    return None


def require_dependency(directory: Path, name: str, description: str) -> Path:
    """Like `find_dependency`, but raises InputError. `description` says what the file is, such as `texture`."""
    path = find_dependency(directory, name)
    if path is None:
        raise InputError(f"{description} '{name}' is not a file in {directory}.")
    return path


def _iter_candidates(directory: Path, name: str) -> Iterator[tuple[Path, str]]:
    windows_path = PureWindowsPath(name)  # recognizes the roots of both Windows and POSIX
    if not windows_path.anchor:
        yield directory, name
        return
    components = windows_path.parts[1:]
    # On a cluster's node, the driver's root directory is one of the ancestors of `directory`.
    for ancestor in directory.absolute().parents:
        yield ancestor, "/".join(components)
    yield directory, name
    # Exporters write absolute paths of the author's machine, and the files are then distributed with the mesh.
    for start in range(len(components)):
        yield directory, "/".join(components[start:])


def decode_texture(content: bytes, name: str) -> np.ndarray:
    """Decodes the image file `content` to (H, W, 4) uint8 RGBA. `name` identifies it in errors."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_IMAGE_PIXELS:
                raise InputError(f"texture '{name}' has {image.size} px; the maximum is {MAX_IMAGE_PIXELS:,} in all.")
            if image.mode.startswith("I"):  # Pillow would clip 16-bit gray levels instead of scaling them
                return np.asarray(Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGBA"))
            return np.asarray(image.convert("RGBA"))
    except Image.UnidentifiedImageError:
        raise InputError(f"texture '{name}' is not in a supported image format. Convert it to PNG or JPEG.") from None
    except (OSError, SyntaxError, NotImplementedError, Image.DecompressionBombError) as error:
        raise InputError(f"texture '{name}' cannot be decoded: {summarize_exception(error)}") from None
