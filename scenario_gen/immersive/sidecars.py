"""Keeps a panorama's mask and label files, whose paths the user does not name, from replacing other files."""

import json
import os
from pathlib import Path

from PIL import Image

from scenario_gen.core.errors import InputError
from scenario_gen.immersive.panorama_files import PANORAMA_SUFFIXES, format_xmp


def reject_foreign_sidecars(panorama_path: Path) -> None:
    """Raises InputError if a sidecar path of `panorama_path` has a file that `panorama` did not write."""
    mask_path, labels_path = (
        panorama_path.with_name(panorama_path.stem + PANORAMA_SUFFIXES[name])
        for name in ("invented", "panorama_labels")
    )
    if os.path.lexists(mask_path) and not _is_own_mask(mask_path, panorama_path):
        raise _make_error(mask_path, panorama_path)
    if os.path.lexists(labels_path) and not _is_own_label_file(labels_path):
        raise _make_error(labels_path, panorama_path)


def _make_error(sidecar_path: Path, panorama_path: Path) -> InputError:
    return InputError(
        f"{sidecar_path}: exists, and does not belong to an earlier panorama at {panorama_path}. "
        "Move it, or choose another output."
    )


def _is_own_mask(mask_path: Path, panorama_path: Path) -> bool:
    try:
        with Image.open(mask_path) as mask, Image.open(panorama_path) as panorama:
            is_own_panorama = panorama.info.get("xmp") == format_xmp(*panorama.size)
            return is_own_panorama and mask.mode == "L" and mask.size == panorama.size
    except (OSError, Image.DecompressionBombError):
        return False


def _is_own_label_file(path: Path) -> bool:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(document, dict) and document.keys() == {"position_m", "labels"}
