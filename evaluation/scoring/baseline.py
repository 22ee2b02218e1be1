"""Reads the report that a detector is gated against, in any format version."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from evaluation.scoring.folds import FOLD_COUNT
from evaluation.scoring.metrics import GATED_METRICS, REPORT_FORMAT, REPORT_FORMAT_VERSION
from evaluation.scoring.slices import Slicer, SliceTerms
from scenario_gen.core.errors import InputError
from scenario_gen.detection.json_files import decode_json

_DESCRIPTION = "a report.json of scenario-eval"
_ONE_PER_FOLD = msgspec.Meta(min_length=FOLD_COUNT, max_length=FOLD_COUNT)


@dataclass(frozen=True)
class BaselineSlice:
    terms: SliceTerms
    is_named: bool
    object_count: int
    metrics: dict[str, float]
    fold_totals: dict[str, np.ndarray] = field(default_factory=dict)  # from version 2
    leave_one_out_metrics: dict[str, np.ndarray] = field(default_factory=dict)  # in version 1


@dataclass(frozen=True)
class Baseline:
    path: Path
    format_version: int
    min_score: float
    slices: dict[str, BaselineSlice]


class _TestSetEntry(msgspec.Struct):
    name: str
    digest: str


class _Report(msgspec.Struct):
    format: str
    format_version: int
    min_score: float
    test: _TestSetEntry
    slices: Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)]


class _Version1Row(msgspec.Struct):
    terms: SliceTerms
    objects: int
    map: float
    map50: float
    recall: float  # COCO's AR100
    confident_recall: float  # the recall at the operating point
    left_out: dict[str, Annotated[list[float | None], _ONE_PER_FOLD]]


class _Row(msgspec.Struct):
    terms: SliceTerms
    named: bool
    objects: int
    map: float
    map50: float
    ar100: float
    recall: float
    precision: float
    fppi: float
    fold_totals: dict[str, Annotated[list[float], _ONE_PER_FOLD]]


def read_baseline(path: Path, slicer: Slicer) -> Baseline:
    """Reads the report `path`. Raises InputError unless it was made on the test set of `slicer`."""
    return parse_baseline(decode_json(path, dict, _DESCRIPTION), slicer, path)


def parse_baseline(content: dict[str, Any], slicer: Slicer, path: Path) -> Baseline:
    """Converts `content`, the decoded report `path`, after checking it against the test set of `slicer`."""
    version = content.get("format_version")
    if content.get("format") == REPORT_FORMAT and version not in range(1, REPORT_FORMAT_VERSION + 1):
        raise InputError(
            f"{path}: format_version must be at most {REPORT_FORMAT_VERSION}; got {version}. "
            "Score the baseline's detector again."
        )
    try:
        report = msgspec.convert(content, _Report)
        if report.format != REPORT_FORMAT:
            raise InputError(f"{path}: format must be '{REPORT_FORMAT}'; got '{report.format}'.")
        if version == 1:
            standard_slices = slicer.list_standard_slices()
            slices = {name: _convert_version_1_row(row, standard_slices) for name, row in report.slices.items()}
        else:
            slices = {name: _convert_row(row) for name, row in report.slices.items()}
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not {_DESCRIPTION}: {error}.") from None
    except KeyError as error:
        raise InputError(f"{path}: not {_DESCRIPTION}: a slice lacks the per-fold values of {error}.") from None
    test_set = slicer.test_set
    if report.test.digest != test_set.content_hash:
        raise InputError(
            f"{path}: was made on another test set ({report.test.name}, {report.test.digest}) than "
            f"{test_set.annotation_path} ({test_set.content_hash}). Score the baseline's detector on this one."
        )
    return Baseline(path, report.format_version, report.min_score, slices)


def _convert_row(content: dict[str, Any]) -> BaselineSlice:
    row = msgspec.convert(content, _Row)
    metrics = {metric: getattr(row, metric) for metric in GATED_METRICS}
    fold_totals = {metric: np.array(row.fold_totals[metric]) for metric in GATED_METRICS}
    return BaselineSlice(row.terms, row.named, row.objects, metrics, fold_totals=fold_totals)


def _convert_version_1_row(content: dict[str, Any], standard_slices: list[SliceTerms]) -> BaselineSlice:
    row = msgspec.convert(content, _Version1Row)
    metrics = {"map": row.map, "map50": row.map50, "ar100": row.recall, "recall": row.confident_recall}
    stored_keys = {"map": "map", "map50": "map50", "ar100": "recall"}
    leave_one_out_metrics = {metric: np.array(row.left_out[key], float) for metric, key in stored_keys.items()}
    is_named = row.terms not in standard_slices
    return BaselineSlice(row.terms, is_named, row.objects, metrics, leave_one_out_metrics=leave_one_out_metrics)
