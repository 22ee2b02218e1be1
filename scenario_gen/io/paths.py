"""Resolution and validation of paths that come from users' files."""

import os
import re
import unicodedata
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.io.hashing import compute_sha256

_MAX_SLUG_LENGTH = 60


def resolve_portable_path(directory: Path, name: str) -> Path:
    """Resolves `name`, which may have been written on Windows or macOS, relative to `directory`.

    Backslashes, letter case and Unicode normalization may differ from the path on disk.
    Returns `directory / name` if there is no unique match.
    """
    literal_path = directory / name
    if os.path.exists(literal_path):
        return literal_path
    for component in Path(name.replace("\\", "/")).parts:
        if not os.path.exists(directory / component):
            matches = [entry for entry in _list_entries(directory) if _fold_name(entry) == _fold_name(component)]
            if len(matches) != 1:
                return literal_path
            component = matches[0]
        directory /= component
    return directory


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _list_entries(directory: Path) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:
        return []


def join_within_root(root: Path, relative_path: str) -> Path:
    """Returns `root / relative_path`, or raises InputError if that resolves outside `root`, a resolved path."""
    path = root / relative_path
    if "\0" in relative_path or not f"{os.path.realpath(path)}{os.sep}".startswith(f"{root}{os.sep}"):
        raise InputError(f"{root}: the path '{relative_path}' leads outside the dataset.")
    return path


def make_slug(text: str) -> str:
    """Converts `text` to a non-empty ASCII string that is safe as part of a file name."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^A-Za-z0-9_]+", "-", ascii_text).strip("-")[:_MAX_SLUG_LENGTH]
    return slug or compute_sha256(text)[:8]
