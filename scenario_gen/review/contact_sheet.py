"""Renders a dataset's contact sheet: a grid of labeled images of a few samples."""

import numpy as np

from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.io.images import encode_image
from scenario_gen.review.overlays import draw_labels

_MAX_ROW_COUNT = 8
_SHEET_WIDTH_PX = 1920
_MAX_TILE_WIDTH_PX = 720


def format_sample_title(record: Record) -> str:
    """Returns one line with the id, split, renderer, conditions, swept values and cameras of `record`."""
    swept_values = [f"{key}={value}" for key, value in record.sweep.items() if not key.startswith("conditions.")]
    cameras = ", ".join(
        f"{image_record.camera} (failed verification)" if image_record.failed_verification else image_record.camera
        for image_record in record.pictures
    )
    if not all(image_record.labels_complete for image_record in record.pictures):
        cameras += " (labels incomplete)"
    return " | ".join([record.id, record.split, record.renderer, *record.conditions.values(), *swept_values, cameras])


def compute_tile_width(tile_count: int) -> int:
    """Returns the width in pixels of each of `tile_count` tiles in a row."""
    return min(_SHEET_WIDTH_PX // tile_count, _MAX_TILE_WIDTH_PX)


def render_contact_sheet(dataset: Dataset) -> bytes:
    """Returns a JPEG with one row for each of a few evenly spaced samples of `dataset`."""
    sample_ids = dataset.list_sample_ids()
    rows = []
    for index in np.linspace(0, len(sample_ids) - 1, min(_MAX_ROW_COUNT, len(sample_ids))).round().astype(int):
        record = dataset.read_record(sample_ids[index])
        width_px = compute_tile_width(len(record.pictures))
        tiles = [
            draw_labels(dataset.image(image_record), image_record.labels, width_px) for image_record in record.pictures
        ]
        rows.append((format_sample_title(record), tiles))
    return encode_image(np.asarray(make_image_grid(rows)), "JPEG", quality=88, subsampling=0)
