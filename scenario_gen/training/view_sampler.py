"""Class-balanced sampling of the views in a dataset's train split, and of square crops from them."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenario_gen.cameras.rig import find_ring_neighbors
from scenario_gen.core.errors import InputError
from scenario_gen.dataset.dataset import open_dataset
from scenario_gen.dataset.records import Record
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.training.cache import ArrayDict

logger = logging.getLogger(__name__)

_MAX_OBJECT_RANGE_M = 25  # a more distant object is too small to represent its class


@dataclass(frozen=True)
class ViewRecord:
    sample_id: str
    view_index: int
    cache_key: str  # a digest of the sample's files
    caption: str
    conditions: dict[str, str]
    neighbor_indices: tuple[int, int]  # into `ClassBalancedSampler.view_records`


class ClassBalancedSampler:
    def __init__(self, directory: Path, is_usable: Callable[[Record], bool], unusable_message: str) -> None:
        """Indexes the train samples that satisfy `is_usable`; `unusable_message` is the error if there are none."""
        self.dataset = open_dataset(directory)
        self.view_records: list[ViewRecord] = []
        self.indices_by_class: dict[str, list[int]] = defaultdict(list)
        skipped_count = 0
        for record in self.dataset:
            if record.split != "train":
                continue
            if is_usable(record) and not any(image.failed_verification for image in record.pictures):
                self._add_record(record)
            else:
                skipped_count += 1
        if not self.view_records:
            raise InputError(f"{directory}: {unusable_message if skipped_count else 'its train split is empty.'}")
        if skipped_count:
            logger.warning(
                "%s: skipping %d samples that failed verification or lack a required output.", directory, skipped_count
            )
        self.digest = compute_sha256("".join(view.cache_key + view.caption for view in self.view_records))

    def _add_record(self, record: Record) -> None:
        cache_key = compute_sha256("".join(record.digests.values()))[:24]
        neighbor_indices = find_ring_neighbors([image.to_camera() for image in record.pictures]) + len(
            self.view_records
        )
        for view_index, image in enumerate(record.pictures):
            class_names = {
                label.class_name
                for label in image.labels
                if not label.ignore and (label.range_m or 0) < _MAX_OBJECT_RANGE_M
            }
            for class_name in sorted(class_names) or [""]:
                self.indices_by_class[class_name].append(len(self.view_records))
            self.view_records.append(
                ViewRecord(
                    sample_id=record.id,
                    view_index=view_index,
                    cache_key=cache_key,
                    caption=record.get_image_caption(image),
                    conditions=record.conditions,
                    neighbor_indices=tuple(neighbor_indices[view_index].tolist()),
                )
            )

    def sample_view(self, rng: np.random.Generator, balance_probability: float) -> tuple[ViewRecord, str]:
        """Returns a view, and the class that it was sampled for or "".

        With `balance_probability`, a class (or "no objects") is sampled uniformly first, and then a view with it.
        """
        if rng.random() >= balance_probability:
            return self.view_records[rng.integers(len(self.view_records))], ""
        class_name = list(self.indices_by_class)[rng.integers(len(self.indices_by_class))]
        indices = self.indices_by_class[class_name]
        return self.view_records[indices[rng.integers(len(indices))]], class_name


def sample_crop_origin(target_mask: np.ndarray, size: int, rng: np.random.Generator) -> tuple[int, int]:
    """Returns (top, left) of a `size` square around a random element of `target_mask`, in bounds where it fits."""
    flat_indices = np.flatnonzero(target_mask)
    flat_index = flat_indices[rng.integers(len(flat_indices))] if len(flat_indices) else 0
    center = np.unravel_index(flat_index, target_mask.shape)
    origin = np.subtract(center, size * rng.uniform(0.2, 0.8, 2)).astype(int)
    return tuple(np.clip(origin, 0, np.maximum(np.subtract(target_mask.shape, size), 0)).tolist())


def crop_square(array: np.ndarray, top: int, left: int, size: int, fill_value: int = 0) -> np.ndarray:
    """Returns a (`size`, `size`, ...) crop of `array`, padded with `fill_value` beyond the array's bounds."""
    crop = array[top : top + size, left : left + size]
    if crop.shape[:2] == (size, size):
        return crop
    padded = np.full((size, size, *array.shape[2:]), fill_value, array.dtype)
    padded[: crop.shape[0], : crop.shape[1]] = crop
    return padded


def collate_arrays(items: list[ArrayDict]) -> ArrayDict:
    """Stacks the arrays of `items` by name along a new batch axis."""
    return {name: np.stack([item[name] for item in items]) for name in items[0]}
