"""Checks a dataset's files, labels and exports against its records."""

import io
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Label
from scenario_gen.dataset.dataset import CONTACT_SHEET_FILENAME, Dataset, decode_array, open_dataset
from scenario_gen.dataset.manifest import MANIFEST_FILENAME, MISSING_FILE_ERRORS, Manifest
from scenario_gen.dataset.records import ImageRecord, Record
from scenario_gen.exporters.base import ExportedFile, LazyContent
from scenario_gen.exporters.export import (
    ExportPass,
    get_stored_exporters,
    has_unmasked_yolo_export,
    is_file_current,
    list_unregistered_exports,
)
from scenario_gen.io.hashing import compute_sha256

logger = logging.getLogger(__name__)


def check(folder: str | Path) -> list[str]:
    """Returns one message per error in the dataset at `folder`, a path or a URL. A valid dataset has none."""
    dataset = open_dataset(folder)
    store = dataset.store
    errors = _check_completion(dataset.manifest)
    split_by_scene: dict[str, str] = {}
    orphan_files = {
        f"images/{split}/{name}"
        for split in store.list_directory("images")
        for name in store.list_directory(f"images/{split}")
    }

    def iter_readable_records() -> Iterator[Record]:
        for record, sample_errors in store.map_items(partial(_check_sample, dataset), dataset.list_sample_ids()):
            errors.extend(sample_errors)
            if record is None:
                continue
            first_split = split_by_scene.setdefault(record.scene, record.split)
            if first_split != record.split:
                errors.append(f"{record.id}: its scene is in both {first_split} and {record.split}.")
            orphan_files.difference_update(record.digests)
            yield record

    if has_unmasked_yolo_export(dataset) and dataset.manifest["counts"].get("ignored"):
        logger.warning(
            "%s: its YOLO files have boxes on ignore regions. Merge it into a new dataset to get the current export.",
            store,
        )
    for name in list_unregistered_exports(dataset):
        logger.warning("%s: the exporter '%s' is not registered, so its files are not checked.", store, name)
    with ExportPass(dataset, get_stored_exporters(dataset)) as export:
        results = store.map_items(partial(_check_exported_file, dataset), export.iter_files(iter_readable_records()))
        export_errors = [error for error in results if error]
    errors += export_errors
    if export.statistics.get_counts() != dataset.manifest.get("counts"):
        errors.append(f"{MANIFEST_FILENAME}: its counts do not match the records.")
    expected_checksum = dataset.manifest.get("contact_sheet_sha256")
    if expected_checksum and _try_compute_checksum(dataset, CONTACT_SHEET_FILENAME) != expected_checksum:
        errors.append(f"{CONTACT_SHEET_FILENAME}: missing or corrupt.")
    errors += [f"{path}: has no record, and so no labels." for path in sorted(orphan_files) if path.endswith(".jpg")]
    return errors


def _check_completion(manifest: Manifest) -> list[str]:
    if failures := manifest.get("failures"):
        return [f"{sample_id}: failed: {message}" for sample_id, message in failures.items()]
    if not manifest.get("complete"):
        return [f"{MANIFEST_FILENAME}: the run did not finish. Run it again."]
    return []


def _try_compute_checksum(dataset: Dataset, relative_path: str) -> str | None:
    try:
        return dataset.store.compute_checksum(relative_path)
    except (*MISSING_FILE_ERRORS, InputError):
        return None


def _check_exported_file(dataset: Dataset, exported_file: ExportedFile) -> str | None:
    relative_path, content = exported_file
    if content is None:
        return None
    if isinstance(content, LazyContent):
        is_current = is_file_current(dataset, relative_path, content)
        return None if is_current else f"{relative_path}: missing, or does not match the records."
    checksum = _try_compute_checksum(dataset, relative_path)
    if checksum is None:
        return f"{relative_path}: missing."
    if checksum != compute_sha256(content):
        return f"{relative_path}: does not match the records."
    return None


def _check_sample(dataset: Dataset, sample_id: str) -> tuple[Record | None, list[str]]:
    """Returns the record of `sample_id`, or None if it is unreadable, and the sample's errors."""
    record = None
    try:
        record = dataset.read_record(sample_id)
        files = dataset.read_sample(record).files
    except InputError as error:
        return record, str(error).replace(f"{dataset.store}/", "").splitlines()
    errors = [
        f"{image_record.file}: {message}"
        for image_record in record.pictures
        for message in _check_image(image_record, files)
    ]
    return record, errors


def _check_image(image_record: ImageRecord, files: dict[str, bytes]) -> Iterator[str]:
    with Image.open(io.BytesIO(files[image_record.file])) as image:
        if image.size != image_record.size_px:
            yield f"is {image.size} px, but its lens is {image_record.size_px}."
            return
    layer_path = image_record.layers.get("instance")
    instances = decode_array(layer_path, files[layer_path]) if layer_path else None
    for label in image_record.labels:
        if label.box_3d is None or label.mask is None:
            yield from _check_2d_label(label, image_record.size_px)
            continue
        mask = label.mask.to_coco()
        if tuple(coco_mask.toBbox(mask)) != label.bbox or coco_mask.area(mask) != label.area:
            yield f"the box or area of instance {label.instance} does not match its mask."
        elif instances is not None and not np.array_equal(instances == label.instance, label.mask.to_array()):
            yield f"the mask of instance {label.instance} does not match the instance layer."
    if instances is not None:
        labeled_instances = {label.instance for label in image_record.labels}
        for instance in set(np.unique(instances).tolist()) - labeled_instances - {0}:
            yield f"instance {instance} is in the image but has no label."


def _check_2d_label(label: Label, size_px: tuple[int, int]) -> Iterator[str]:
    """The box of a label from a 2D source is the source's own, so it need not be that of its mask."""
    origin_px, box_size_px = np.reshape(label.bbox, (2, 2))
    if (origin_px < 0).any() or (box_size_px <= 0).any() or (origin_px + box_size_px > np.add(size_px, 1e-6)).any():
        yield f"the box {label.bbox} of instance {label.instance} is empty or outside the image."
    if label.mask and label.mask.size != size_px[::-1]:
        yield f"the mask of instance {label.instance} is not the size of the image."
