"""SHA-256 checksums, as hexadecimal strings."""

import hashlib
from pathlib import Path
from typing import IO


def compute_sha256(content: bytes | str | IO[bytes]) -> str:
    """Hashes bytes, the UTF-8 encoding of a string, or a binary stream."""
    if isinstance(content, str):
        content = content.encode()
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    return hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]


def compute_file_sha256(path: Path) -> str:
    """Hashes the file at `path` in constant memory."""
    with path.open("rb") as file:
        return compute_sha256(file)
