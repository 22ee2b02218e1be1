"""Finds the labeled image that a detector's result refers to: by file name, by stem or by id."""

from collections import defaultdict
from collections.abc import Sequence
from os.path import commonprefix
from pathlib import PurePosixPath
from unicodedata import normalize

from scenario_gen.detection.ground_truth import CocoId, CocoImage


def _parse_path(file_name: str) -> PurePosixPath:
    return PurePosixPath(normalize("NFC", file_name).strip().replace("\\", "/"))


def _strip_leading_zeros(stem: str) -> str:
    return stem.lstrip("0") or "0"


def is_stem_of(image_id: CocoId | None, file_name: str) -> bool:
    """Returns whether `image_id` is the stem of `file_name`. Ultralytics converts a numeric stem to an integer."""
    stem = _parse_path(file_name).stem
    return normalize("NFC", str(image_id)) in (stem, _strip_leading_zeros(stem))


class ImageLookup:
    """Indexes `images`. Each method returns the indices of all equally good matches, so none if there is no match."""

    def __init__(self, images: Sequence[CocoImage]) -> None:
        self._paths = [_parse_path(image.file_name) for image in images]
        self._index_by_id = {str(image.id): index for index, image in enumerate(images)}
        self._indices_by_stem: dict[str, list[int]] = defaultdict(list)
        self._indices_by_numeric_stem: dict[str, list[int]] = defaultdict(list)
        for index, path in enumerate(self._paths):
            stem = path.stem
            if stem:
                self._indices_by_stem[stem.casefold()].append(index)
            if stem.isdecimal():
                self._indices_by_numeric_stem[_strip_leading_zeros(stem)].append(index)

    @property
    def has_file_names(self) -> bool:
        return bool(self._indices_by_stem)

    def find_by_id(self, image_id: CocoId | None) -> list[int]:
        """Returns the index of the image whose COCO id is `image_id`."""
        index = self._index_by_id.get(str(image_id))
        return [] if index is None else [index]

    def find_by_name(self, name: CocoId) -> list[int]:
        """Returns the images whose path, file name or stem is `name`. An integer matches a numeric stem.

        Among images with the same stem, the best has the most trailing directories in common with `name`, and then
        the same suffix and letter case.
        """
        if isinstance(name, int):
            return self._indices_by_numeric_stem.get(str(name), [])
        path = _parse_path(name)
        # `name` may be a stem that contains a dot.
        indices = self._indices_by_stem.get(path.name.casefold()) or self._indices_by_stem.get(path.stem.casefold(), [])
        if len(indices) <= 1:
            return indices
        similarities = [_compute_similarity(path, self._paths[index]) for index in indices]
        max_similarity = max(similarities)
        return [index for index, similarity in zip(indices, similarities, strict=True) if similarity == max_similarity]


def _compute_similarity(first: PurePosixPath, second: PurePosixPath) -> tuple[int, bool, bool]:
    common_directories = commonprefix([first.parent.parts[::-1], second.parent.parts[::-1]])
    return len(common_directories), first.name.casefold() == second.name.casefold(), first.name == second.name
