"""Matches images to their labels, masks and calibrations by file name."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from scenario_gen.core.errors import InputError

_Components = tuple[str, ...]


def list_visible_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Returns the sorted files under `directory` that have one of `suffixes` and no hidden path component."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and path.is_file()
    )


def match_names(root: Path, image_names: Iterable[str], entry_names: Sequence[str], source: Path) -> dict[str, int]:
    """Returns the index in `entry_names` for each of `image_names` that has an entry. They are relative to `root`.

    Two names match if one ends with all components of the other, and the longest match is used. Suffixes, letter case,
    Unicode normalization and the path separator are ignored. An ambiguous match is an error that names `source`.
    """
    entries = [_split_name(name) for name in entry_names]
    indices_by_tail: dict[_Components, list[int]] = defaultdict(list)
    for index, components in enumerate(entries):
        for start in range(len(components)):
            indices_by_tail[components[start:]].append(index)
    image_name_by_index: dict[int, str] = {}
    for image_name in image_names:
        components = _split_name(f"{root.as_posix()}/{image_name}")
        relative_length = len(_split_name(image_name))
        for length in range(len(components), 0, -1):
            candidates = indices_by_tail.get(components[-length:], [])
            indices = [index for index in candidates if len(entries[index]) == length]
            if not indices and length >= relative_length:
                indices = candidates
            if len(indices) > 1:
                first, second = (entry_names[index] for index in indices[:2])
                raise InputError(f"{source}: both '{first}' and '{second}' match the image '{image_name}'.")
            if indices:
                other_name = image_name_by_index.setdefault(indices[0], image_name)
                if other_name != image_name:
                    raise InputError(
                        f"{source}: '{entry_names[indices[0]]}' matches both '{other_name}' and '{image_name}'. "
                        "Include the subdirectory in its name."
                    )
                break
    return {image_name: index for index, image_name in image_name_by_index.items()}


def match_files(root: Path, image_names: Iterable[str], directory: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """Returns the file with one of `suffixes` under `directory` for each of `image_names` that has one."""
    paths = list_visible_files(directory, suffixes)
    entry_names = [path.relative_to(directory).as_posix() for path in paths]
    return {name: paths[index] for name, index in match_names(root, image_names, entry_names, directory).items()}


def _split_name(name: str) -> _Components:
    path = PurePosixPath(unicodedata.normalize("NFC", name).casefold().replace("\\", "/"))
    return (*(part for part in path.parent.parts if part != ".."), path.stem)
