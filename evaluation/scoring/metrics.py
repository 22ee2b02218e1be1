"""Scores the slices of a test set, and assembles the content of `report.json`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evaluation.scoring.folds import FOLD_TOTAL_DECIMALS, compute_jackknife_standard_error
from evaluation.scoring.scorer import COCO_METRICS, OPERATING_POINT_METRICS, Scorer, SliceMatches
from evaluation.scoring.slices import SIZE_AREA_RANGES, Slice, Slicer, SliceTerms
from scenario_gen.core.classes import CLASS_GROUPS
from scenario_gen.core.errors import InputError
from scenario_gen.detection.ground_truth import GroundTruth

REPORT_FORMAT = "scenario-gen report"
REPORT_FORMAT_VERSION = 2
GATED_METRICS = (*COCO_METRICS, *OPERATING_POINT_METRICS)


@dataclass(frozen=True)
class SliceScores:
    """The metrics of one slice, with the statistics that the gate needs."""

    terms: SliceTerms
    is_named: bool  # by the user
    has_only_named_actors: bool
    image_count: int
    object_count: int
    ignored_label_count: int
    metrics: dict[str, float]
    leave_one_out_metrics: dict[str, np.ndarray] | None  # (FOLD_COUNT,) each; None if the objects are in one fold
    fold_totals: dict[str, np.ndarray]  # (FOLD_COUNT,) each; see `Scorer.compute_fold_totals`
    precision_curve: np.ndarray  # (recall thresholds,) at IoU 0.5, of the slice's first class


def validate_slices(slicer: Slicer, required_slices: Iterable[SliceTerms]) -> None:
    """Raises InputError if the test set of `slicer`, or one of `required_slices`, has no object to score.

    An empty slice would pass every gate. This runs before inference or training, which can take hours.
    """
    test_set = slicer.test_set
    if test_set.annotations.is_crowd.all():
        raise InputError(f"{test_set.annotation_path}: has no object to score.")
    for subset in map(slicer.build_slice, required_slices):
        label_mask = subset.select_labels(test_set.annotations)
        if not (label_mask & ~test_set.annotations.is_crowd).any():
            raise InputError(
                f"{test_set.annotation_path}: has no object in the slice '{subset.name}', "
                f"which has {label_mask.sum()} ignored labels."
            )


def score_slices(
    scorer: Scorer, slicer: Slicer, named_slices: Sequence[SliceTerms] = (), other_slices: Sequence[SliceTerms] = ()
) -> dict[str, SliceScores]:
    """Returns the scores of the standard slices, the user's `named_slices` and `other_slices`, by slice name.

    A slice without objects is omitted.
    """
    user_names = {slicer.build_slice(terms).name for terms in named_slices}
    scores: dict[str, SliceScores] = {}
    for subset in map(slicer.build_slice, [*slicer.list_standard_slices(), *named_slices, *other_slices]):
        if subset.name in scores:
            continue
        matches = scorer.match_slice(subset)
        if matches.object_mask.any():
            scores[subset.name] = _score_slice(scorer, subset.terms, matches, is_named=subset.name in user_names)
    return scores


def _score_slice(scorer: Scorer, terms: SliceTerms, matches: SliceMatches, is_named: bool) -> SliceScores:
    curves = scorer.compute_curves(matches)
    coco_metrics = curves.compute_metrics()
    actors = scorer.test_set.annotations.actor[scorer.annotation_indices[matches.object_mask]]
    fold_totals = scorer.compute_fold_totals(matches)
    leave_one_out_metrics = {name: values[1:] for name, values in coco_metrics.items()}
    return SliceScores(
        terms=terms,
        is_named=is_named,
        has_only_named_actors=None not in actors,
        image_count=int(matches.image_mask.sum()),
        object_count=len(actors),
        ignored_label_count=matches.ignored_label_count,
        metrics={name: float(values[0]) for name, values in coco_metrics.items()}
        | scorer.compute_operating_point(matches),
        leave_one_out_metrics=leave_one_out_metrics if curves.fold_count > 1 else None,
        fold_totals={name: totals.round(FOLD_TOTAL_DECIMALS) for name, totals in fold_totals.items()},
        precision_curve=curves.precision[0, 0, 0],
    )


def build_report(scorer: Scorer, scores: dict[str, SliceScores], detector_name: str) -> dict[str, Any]:
    """Returns the content of `report.json`, except `gate`, from the `scores` that `scorer` gave `detector_name`."""
    test_set = scorer.test_set
    precision_curves = {
        row.terms["class"]: row.precision_curve.round(4).tolist()
        for row in scores.values()
        if list(row.terms) == ["class"]
    }
    detected_classes = {test_set.class_names[index] for index in np.unique(scorer.detections.class_index)}
    return {
        "format": REPORT_FORMAT,
        "format_version": REPORT_FORMAT_VERSION,
        "detector": detector_name,
        **{metric: scores["all"].metrics[metric] for metric in GATED_METRICS},
        "min_score": scorer.min_score,
        "labels": test_set.label_source,
        "test": _describe_test_set(test_set),
        "coco": _compute_coco_summary(scorer, scores),
        "groups": _compute_group_maps(scorer),
        "unmatched_classes": scorer.detections.unmatched_class_counts,
        "undetected_classes": [name for name in precision_curves if name not in detected_classes],
        "warnings": list(scorer.detections.warnings),
        "slices": {name: _format_slice_row(row, test_set.label_source) for name, row in scores.items()},
        "precision_at_recall": precision_curves,
    }


def _describe_test_set(test_set: GroundTruth) -> dict[str, Any]:
    annotations = test_set.annotations
    reasons = Counter(reason or "iscrowd" for reason in annotations.ignore_reason[annotations.is_crowd])
    actors = Counter(actor for actor in annotations.actor[annotations.is_crowd] if actor is not None)
    return {
        "name": test_set.annotation_path.name,
        "digest": test_set.content_hash,
        "images": len(test_set.images),
        "objects": int((~annotations.is_crowd).sum()),
        "ignored": reasons.total(),
        "ignored_because": dict(reasons.most_common()),
        "ignored_actors": dict(actors.most_common()),
        "excluded_images": len(test_set.excluded_images),
        "incomplete_images": sum(not image.has_complete_labels for image in test_set.images),
    }


def _format_slice_row(row: SliceScores, label_source: str) -> dict[str, Any]:
    standard_error = None
    if row.leave_one_out_metrics is not None:
        standard_error = compute_jackknife_standard_error(row.leave_one_out_metrics["map"])
    return {
        "terms": row.terms,
        "named": row.is_named,
        "images": row.image_count,
        "objects": row.object_count,
        "ignored": row.ignored_label_count,
        **row.metrics,
        "map_standard_error": standard_error,
        "labels": label_source,
        "fold_totals": {name: totals.tolist() for name, totals in row.fold_totals.items()},
    }


def _compute_coco_summary(scorer: Scorer, scores: dict[str, SliceScores]) -> dict[str, float | None]:
    """Returns COCOeval's twelve metrics in its order, with None for its -1."""
    overall = scores["all"].metrics
    by_size = {size: scores[f"size={size}"].metrics if f"size={size}" in scores else {} for size in SIZE_AREA_RANGES}
    matches = scorer.match_slice(Slice())
    return {
        "AP": overall["map"],
        "AP50": overall["map50"],
        "AP75": overall["map75"],
        **{f"AP_{size}": metrics.get("map") for size, metrics in by_size.items()},
        **{f"AR{limit}": float(scorer.compute_curves(matches, limit).recall[0].mean()) for limit in (1, 10)},
        "AR100": overall["ar100"],
        **{f"AR_{size}": metrics.get("ar100") for size, metrics in by_size.items()},
    }


def _compute_group_maps(scorer: Scorer) -> dict[str, float]:
    """Returns the mAP of each of CLASS_GROUPS that has objects, treating its classes as one."""
    group_indices = {name: index for index, names in enumerate(CLASS_GROUPS.values()) for name in names}
    test_set = scorer.test_set
    class_groups = np.array([group_indices.get(name, len(CLASS_GROUPS)) for name in test_set.class_names])
    annotations = replace(test_set.annotations, class_index=class_groups[test_set.annotations.class_index])
    detections = replace(scorer.detections, class_index=class_groups[scorer.detections.class_index])
    grouped_test_set = replace(test_set, class_names=[*CLASS_GROUPS, "other"], annotations=annotations)
    group_scorer = Scorer(grouped_test_set, detections, scorer.min_score)
    group_maps = {}
    for group_index, name in enumerate(CLASS_GROUPS):
        matches = group_scorer.match_slice(Slice(class_index=group_index))
        if matches.object_mask.any():
            group_maps[name] = float(group_scorer.compute_curves(matches).compute_metrics()["map"][0])
    return group_maps
