"""`scenario-eval train`: trains YOLO on one dataset, or on real, generated and mixed ones as in Table III of MIVIFI."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import stats

from evaluation.data_leakage import compute_image_digests, validate_no_leakage
from evaluation.inference import predict_detections
from evaluation.options import TrainingOptions
from evaluation.report.ownership import PREDICTIONS_FILENAME, validate_output_files, write_output_files
from evaluation.report.writer import REPORT_FILENAMES, write_report
from evaluation.scoring.gate import evaluate_gate
from evaluation.scoring.metrics import build_report, score_slices, validate_slices
from evaluation.scoring.scorer import Scorer
from evaluation.scoring.slices import Slicer, parse_slice_terms
from scenario_gen.core.errors import InputError
from scenario_gen.detection import MIN_SCORE
from scenario_gen.detection.class_map import ClassMap, read_class_map
from scenario_gen.detection.ground_truth import GroundTruth, read_ground_truth
from scenario_gen.detection.loading import load_detector
from scenario_gen.detection.results import read_results
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256
from scenario_gen.io.locks import lock_resumable_directory
from scenario_gen.io.paths import make_slug

logger = logging.getLogger(__name__)

_DEFAULT_COMPARISON_SEED_COUNT = 3
_MAX_NAME_LENGTH = 40


def train(
    train: str | Path | Sequence[str | Path],
    test: str | Path,
    output: str | Path,
    *,
    real: str | Path | None = None,
    seeds: int | None = None,
    init: str = TrainingOptions.init,
    steps: int = TrainingOptions.steps,
    batch: int = TrainingOptions.batch,
    image_px: int = TrainingOptions.image_px,
    crop_px: int | None = None,
    train_split: str = "train",
    test_split: str = "val",
    classes: ClassMap = None,
    slices: Iterable[str] = (),
) -> dict[str, Any]:
    """Trains YOLO on each dataset in `train` and scores it on `test`. A repeated call resumes the runs in `output`.

    With `real`, it also trains on that dataset alone and mixed with each. Every configuration runs `seeds` times, for
    `steps` steps of `batch` images of `image_px` (cropped to `crop_px`), starting from the weights `init`.
    `train_split` and `test_split` select from dataset directories; `classes` and `slices` are as in `score`.

    Returns the content of `report.json`: the report of the first run, and every configuration under `comparison`.
    """
    options = TrainingOptions(init, steps, batch, image_px, crop_px)
    output_directory = Path(output)
    class_mapping = read_class_map(classes)
    training_paths = [train] if isinstance(train, str | Path) else list(train)
    configurations = _read_training_configurations(training_paths, real, train_split)
    if seeds is None:
        seeds = _DEFAULT_COMPARISON_SEED_COUNT if len(configurations) > 1 else 1
    if seeds < 1:
        raise InputError(f"seeds must be at least 1; got {seeds}.")
    test_set = read_ground_truth(test, test_split)
    slicer = Slicer(test_set)
    named_slices = [parse_slice_terms(text) for text in slices]
    validate_slices(slicer, named_slices)
    validate_output_files(output_directory, REPORT_FILENAMES)
    training_sets = list(dict.fromkeys(data for datasets in configurations.values() for data in datasets))
    image_digests = {data: compute_image_digests(data) for data in (test_set, *training_sets)}
    for data in training_sets:
        validate_no_leakage(data, test_set, image_digests)

    from evaluation.yolo.network import fetch_initial_weights
    from evaluation.yolo.preprocessing import write_preprocessed_dataset
    from evaluation.yolo.training import train_model

    initial_weights = fetch_initial_weights(init)
    class_names = list(dict.fromkeys(name for data in training_sets for name in data.class_names))
    hashes = {
        data: compute_sha256(data.content_hash + "".join(digests))[:16] for data, digests in image_digests.items()
    }
    identity = asdict(options) | {
        "starting weights": initial_weights and compute_file_sha256(initial_weights),
        "training sets": {name: [hashes[data] for data in datasets] for name, datasets in configurations.items()},
        "test set": hashes[test_set],
        "classes": {**class_mapping.id_table, **class_mapping.pairs},
    }

    def run_training(name: str, seed: int) -> tuple[dict[str, Any], Scorer]:
        run_directory = output_directory / "runs" / f"{make_slug(name)}-seed{seed}"
        predictions_path = run_directory / PREDICTIONS_FILENAME
        if not predictions_path.exists():
            logger.info("Training on %s, seed %d.", name, seed)
            image_directories = [
                write_preprocessed_dataset(data, class_names, image_px, output_directory / "copies" / hashes[data])
                for data in configurations[name]
            ]
            weights = train_model(image_directories, class_names, initial_weights, options, seed, run_directory)
            results = predict_detections(load_detector(weights, image_px), test_set, class_mapping)
            write_output_files(run_directory, {PREDICTIONS_FILENAME: msgspec.json.encode(results)})
        scorer = Scorer(test_set, read_results(predictions_path, test_set, box_format="xywh"), MIN_SCORE)
        scores = score_slices(scorer, slicer, named_slices)
        run_report = build_report(scorer, scores, f"YOLO trained on {name}, seed {seed}")
        run_report["gate"] = evaluate_gate(scores, slicer)
        write_report(run_report, scorer, run_directory)
        return run_report, scorer

    runs = [(name, seed) for seed in range(seeds) for name in configurations]
    with lock_resumable_directory(output_directory, "comparison.json", identity):
        first_report, first_scorer = run_training(*runs[0])
        reports = {runs[0]: first_report} | {run: run_training(*run)[0] for run in runs[1:]}
        rows = [
            _summarize_configuration(name, datasets, [reports[name, seed] for seed in range(seeds)])
            for name, datasets in configurations.items()
        ]
        report = first_report | {"comparison": {"training": asdict(options), "seeds": seeds, "arms": rows}}
        write_report(report, first_scorer, output_directory)
    return report


def _read_training_configurations(
    paths: list[str | Path], real: str | Path | None, split: str
) -> dict[str, list[GroundTruth]]:
    """Returns the datasets of each training configuration, by a name that is also unique as a file name."""
    if not paths:
        raise InputError("train must list at least 1 dataset; got none.")
    configurations: dict[str, list[GroundTruth]] = {}
    for position, path in enumerate(paths, 1):
        name = Path(path).resolve().name.removesuffix(".json")[:_MAX_NAME_LENGTH]
        used_slugs = {"real", *(make_slug(other_name).lower() for other_name in configurations)}
        if make_slug(name).lower() in used_slugs:
            name = f"{name} {position}"
        configurations[name] = [read_ground_truth(path, split, is_training=True)]
    if real is None:
        return configurations
    real_set = read_ground_truth(real, split, is_training=True)
    mixtures = {f"real + {name}": [real_set, *datasets] for name, datasets in configurations.items()}
    return configurations | {"real": [real_set]} | mixtures


def compute_mean_and_interval(values: list[float]) -> dict[str, Any]:
    """Returns the mean of `values`, one per seed, and the half-width of its 95% interval, or None for one value."""
    interval = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "interval": interval, "values": values}


def _summarize_configuration(name: str, datasets: list[GroundTruth], reports: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        "name": name,
        "images": sum(len(data.images) for data in datasets),
        "training_labels": [data.label_source for data in datasets],
        **{metric: compute_mean_and_interval([report[metric] for report in reports]) for metric in ("map", "map50")},
        "groups": {
            group: compute_mean_and_interval([report["groups"][group] for report in reports])
            for group in reports[0]["groups"]
        },
        "classes": {
            class_name: compute_mean_and_interval(
                [report["slices"][f"class={class_name}"]["map"] for report in reports]
            )
            for class_name in reports[0]["precision_at_recall"]
        },
    }
