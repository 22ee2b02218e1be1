"""`scenario-eval quality`: the similarity of a dataset's images to real ones, inside the valid lens area."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import torch

from evaluation.quality.distances import compute_frechet_distance, compute_ssim, extract_features, preprocess_image
from evaluation.quality.images import ImageEntry, list_images, pair_images
from evaluation.quality.networks import (
    MIOU_INDEX_BY_CLASS_ID,
    MeanIoU,
    PerceptualMetrics,
    Segmenter,
    load_paper_metrics,
    load_proxy_metrics,
)
from evaluation.report.ownership import validate_output_files, write_output_files
from scenario_gen.core.errors import InputError
from scenario_gen.core.logging import track_progress
from scenario_gen.dataset.dataset import open_dataset
from scenario_gen.exporters.local_copy import local_copy
from scenario_gen.models import DINOV2

QUALITY_REPORT_FILENAME = "quality.json"
_UNPAIRED_REASON = "no image has a real one of the same scene and camera"


def image_quality(
    data: str | Path,
    real: str | Path,
    output: str | Path,
    *,
    other_seeds: Sequence[str | Path] = (),
    paper_networks: bool = False,
    features: str = DINOV2,
    segmenter: str | None = None,
) -> dict[str, Any]:
    """Compares the dataset `data` with `real`, a dataset or a COCO file, and writes `quality.json` into `output`.

    `other_seeds` are `data` generated again with other noise seeds. `paper_networks` selects FID and LPIPS instead of
    their proxies, which use the network `features`. `features` and `segmenter` are hub ids or directories.
    Returns the content of `quality.json`.
    """
    validate_output_files(Path(output), [QUALITY_REPORT_FILENAME])
    data_directory = local_copy(data)
    open_dataset(data_directory)  # rejects a COCO file, which has no calibration
    generated_images = list_images(data_directory)
    real_images = list_images(local_copy(real))
    reseeded_images = [list_images(local_copy(path)) for path in other_seeds]
    for path, images in ((data, generated_images), (real, real_images)):
        if len(images) < 2:
            raise InputError(f"{path}: needs at least 2 images that can be compared; got {len(images)}.")
    metrics = load_paper_metrics() if paper_networks else load_proxy_metrics(features)
    segmentation_model = Segmenter(segmenter)
    pairs = pair_images(generated_images, real_images)

    distance = _compute_set_distance(metrics, generated_images, real_images)
    similarities = [
        compute_ssim(entry.load_image(), real_entry.load_image(entry), entry.compute_valid_mask())
        for entry, real_entry in pairs
    ]
    diversities = list(_iter_seed_distances(metrics, [generated_images, *reseeded_images]))
    distance_key, diversity_key = ("fid", "lpips") if paper_networks else ("frechet_distance", "variety")
    report = {
        "images": len(generated_images),
        "real_images": len(real_images),
        "pairs": len(pairs),
        "figures": {
            distance_key: {"title": metrics.frechet_title, "value": distance},
            "ssim": _summarize_metric("SSIM", similarities, _UNPAIRED_REASON),
            diversity_key: _summarize_metric(
                metrics.diversity_title, diversities, "needs other_seeds, with the same scenes"
            ),
            "miou": _compute_miou(segmentation_model, generated_images, pairs),
        },
    }
    write_output_files(Path(output), {QUALITY_REPORT_FILENAME: json.dumps(report, indent=1, ensure_ascii=False) + "\n"})
    return report


def _summarize_metric(title: str, values: list[float], reason_if_empty: str) -> dict[str, Any]:
    if not values:
        return {"title": title, "value": None, "reason": reason_if_empty}
    return {"title": title, "value": float(np.mean(values))}


def _iter_loaded_images(entries: list[ImageEntry], advance: Callable[[], None]) -> Iterator[np.ndarray]:
    for entry in entries:
        yield entry.load_image()
        advance()


def _compute_set_distance(metrics: PerceptualMetrics, generated: list[ImageEntry], real: list[ImageEntry]) -> float:
    with track_progress("images", len(generated) + len(real)) as advance:
        generated_features = extract_features(metrics.extract_features, _iter_loaded_images(generated, advance))
        real_features = extract_features(metrics.extract_features, _iter_loaded_images(real, advance))
    return compute_frechet_distance(generated_features, real_features)


def _compute_miou(
    segmenter: Segmenter, generated: list[ImageEntry], pairs: list[tuple[ImageEntry, ImageEntry]]
) -> dict[str, Any]:
    """Compares with the segmentation of the real images in `pairs`, or without pairs with the semantic layers."""
    mean_iou = MeanIoU()
    description = segmenter.display_name
    if pairs:
        description += ", against its segmentation of the real image of the same scene"
        for entry, real_entry in pairs:
            expected = segmenter(real_entry.load_image(entry))
            mean_iou.add_prediction(segmenter(entry.load_image()), expected, entry.compute_valid_mask())
    else:
        for entry in generated:
            class_ids = entry.read_semantic_layer()
            if class_ids is not None:
                description = f"{segmenter.display_name}, against the semantic layer"
                expected = MIOU_INDEX_BY_CLASS_ID[class_ids]
                mean_iou.add_prediction(segmenter(entry.load_image()), expected, entry.compute_valid_mask())
    ious = mean_iou.compute_metrics()
    values = [ious.pop("miou")] if ious else []
    reason = f"{_UNPAIRED_REASON}, and there is no semantic layer"
    return _summarize_metric(f"mIoU ({description})", values, reason) | {"classes": ious}


@torch.inference_mode()
def _iter_seed_distances(metrics: PerceptualMetrics, images_by_seed: list[list[ImageEntry]]) -> Iterator[float]:
    for first_entries, second_entries in combinations(images_by_seed, 2):
        second_by_key = {entry.view_key: entry for entry in second_entries}
        for entry in first_entries:
            if entry.view_key in second_by_key:
                first = preprocess_image(entry.load_image())
                second = preprocess_image(second_by_key[entry.view_key].load_image(entry))
                yield metrics.compute_distances(first, second).item()
