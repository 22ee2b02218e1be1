"""`scenario-eval score`: scores a detector by slices, and gates it."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from evaluation.inference import predict_detections
from evaluation.options import DEFAULT_TOLERANCE
from evaluation.report.ownership import PREDICTIONS_FILENAME, validate_output_files, write_output_files
from evaluation.report.writer import REPORT_FILENAME, REPORT_FILENAMES, write_report
from evaluation.scoring.baseline import Baseline, read_baseline
from evaluation.scoring.gate import evaluate_gate, parse_limits
from evaluation.scoring.metrics import build_report, score_slices, validate_slices
from evaluation.scoring.scorer import Scorer
from evaluation.scoring.slices import Slicer, SliceTerms, parse_slice_terms
from scenario_gen.core.errors import InputError
from scenario_gen.detection import MIN_SCORE
from scenario_gen.detection.class_map import ClassMap, read_class_map
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.loading import DetectorSource, get_detector_name, load_detector
from scenario_gen.detection.results import match_results, read_results


def score(
    test: str | Path,
    output: str | Path,
    *,
    predictions: str | Path | None = None,
    detector: DetectorSource | None = None,
    weights: str | Path | None = None,
    classes: ClassMap = None,
    box_format: str | None = None,
    test_split: str = "val",
    slices: Iterable[str] = (),
    baseline: str | Path | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    floors: Iterable[str] = (),
    ceilings: Iterable[str] = (),
    min_score: float | None = None,
    image_px: int | None = None,
) -> dict[str, Any]:
    """Scores a detector on `test`, a COCO file or the `test_split` of a dataset, and writes a report into `output`.

    Give either `predictions`, COCO results with boxes in `box_format`, or a `detector` to run: an Ultralytics file,
    which runs at `image_px`, a Hugging Face id or directory, `package.module:callable`, or a function. `weights` is
    another name for `detector`. `classes` maps its categories, and `slices` adds slices to the standard ones. The gate
    checks `floors`, `ceilings` and the report `baseline`, within `tolerance`. `min_score` is the operating point; it
    defaults to the baseline's, or else to MIN_SCORE.

    Returns the content of `report.json`. A failed gate is not an exception: see `report["gate"]`.
    """
    sources = [source for source in (predictions, detector, weights) if source is not None]
    if len(sources) != 1:
        raise InputError(f"Give exactly one of predictions, detector and weights; got {len(sources)}.")
    (source,) = sources
    if predictions is None and box_format is not None:
        raise InputError(f"box_format applies to predictions, not to a detector; got '{box_format}'.")
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance must be in [0, 1), where 0.02 is two points; got {tolerance:g}.")
    if min_score is not None and not math.isfinite(min_score):
        raise InputError(f"min_score must be finite; got {min_score}.")
    detector_name = get_detector_name(source)
    detector_path = Path(detector_name if callable(source) else source)
    output_directory = Path(output)
    baseline_path = Path(baseline) if baseline is not None else None
    if baseline_path and baseline_path.is_dir():
        baseline_path /= REPORT_FILENAME
    output_filenames = (*REPORT_FILENAMES, PREDICTIONS_FILENAME) if predictions is None else REPORT_FILENAMES
    input_paths = [Path(path) for path in (test, detector_path, baseline_path) if path]
    validate_output_files(output_directory, output_filenames, input_paths)

    test_set = read_ground_truth(test, test_split)
    slicer = Slicer(test_set)
    class_mapping = read_class_map(classes)
    limits = parse_limits(floors, ceilings)
    named_slices = [parse_slice_terms(text) for text in slices]
    baseline_report = None
    baseline_slices = []
    if baseline_path:
        baseline_report = _align_operating_point(read_baseline(baseline_path, slicer), min_score)
        _validate_baseline_slices(baseline_report, slicer, named_slices)
        named_slices += [row.terms for row in baseline_report.slices.values() if row.is_named]
        baseline_slices = [row.terms for row in baseline_report.slices.values()]
    named_slices += [limit.terms for limit in limits if limit.terms]
    if min_score is None:
        min_score = baseline_report.min_score if baseline_report else MIN_SCORE
    validate_slices(slicer, [*named_slices, *baseline_slices])

    if predictions is not None:
        detections = read_results(detector_path, test_set, class_mapping, box_format)
    else:
        results = predict_detections(load_detector(source, image_px), test_set, class_mapping)
        write_output_files(output_directory, {PREDICTIONS_FILENAME: msgspec.json.encode(results)})
        detections = match_results(results, test_set, None, detector_path, box_format="xywh")
    scorer = Scorer(test_set, detections, min_score)
    scores = score_slices(scorer, slicer, named_slices, baseline_slices)
    report = build_report(scorer, scores, detector_name)
    report["gate"] = evaluate_gate(scores, slicer, baseline_report, limits, tolerance)
    write_report(report, scorer, output_directory)
    return report


def _align_operating_point(baseline: Baseline, min_score: float | None) -> Baseline:
    """Returns `baseline` with only the metrics that are comparable at `min_score`."""
    if min_score is None or min_score == baseline.min_score:
        return baseline
    if baseline.format_version > 1:
        raise InputError(
            f"{baseline.path}: was scored at min_score {baseline.min_score:g}, so its recall, precision and fppi are "
            f"not comparable with those at {min_score:g}. Score the baseline's detector at the same min_score."
        )
    # In version 1, min_score was a display option that could differ from the baseline's.
    slices = {
        name: replace(row, metrics={metric: value for metric, value in row.metrics.items() if metric != "recall"})
        for name, row in baseline.slices.items()
    }
    return replace(baseline, slices=slices)


def _validate_baseline_slices(baseline: Baseline, slicer: Slicer, named_slices: list[SliceTerms]) -> None:
    for terms in named_slices:
        name = slicer.build_slice(terms).name
        if name not in baseline.slices:
            raise InputError(f"{baseline.path}: has no slice '{name}'. Score its detector again with that slice.")
