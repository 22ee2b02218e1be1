"""Decides whether a detector has regressed from a baseline, or violates an absolute limit.

Every condition for failure is monotonic: if it holds, it also holds when any metric, overall or in any fold, is worse.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from evaluation.scoring.baseline import Baseline, BaselineSlice
from evaluation.scoring.folds import compute_sign_flip_p_value
from evaluation.scoring.metrics import GATED_METRICS, SliceScores
from evaluation.scoring.slices import Slicer, SliceTerms, parse_slice_terms
from scenario_gen.core.errors import InputError

SIGNIFICANCE_LEVEL = 0.025  # one-sided; corresponds to two standard errors
_LOWER_IS_BETTER = ("fppi",)
_EPSILON = 1e-9
_LIMIT_PATTERN = re.compile(rf"(?:(.*):)?\s*({'|'.join(GATED_METRICS)})\s*=\s*(\d*\.?\d+)\s*", re.IGNORECASE)

CheckStatus = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class MetricLimit:
    """A floor on `metric` in the slice `terms`, or for `fppi` a ceiling."""

    terms: SliceTerms
    metric: str
    value: float

    @property
    def is_ceiling(self) -> bool:
        return self.metric in _LOWER_IS_BETTER


@dataclass(frozen=True)
class GateCheckResult:
    slice: str
    check: str
    status: CheckStatus
    detail: str
    value: float
    reference: float  # the baseline's value, or the limit


def parse_limits(floors: Iterable[str], ceilings: Iterable[str]) -> list[MetricLimit]:
    """Parses `floors` and `ceilings`, each `[SLICE:]METRIC=VALUE`. A limit on `fppi` is a ceiling in either."""
    limits = [_parse_limit(text, "floor") for text in floors]
    for text in ceilings:
        limit = _parse_limit(text, "ceiling")
        if not limit.is_ceiling:
            raise InputError(f"Only fppi has a ceiling, and {limit.metric} has a floor; got the ceiling '{text}'.")
        limits.append(limit)
    return limits


def _parse_limit(text: str, limit_type: str) -> MetricLimit:
    match = _LIMIT_PATTERN.fullmatch(text)
    if match is None:
        raise InputError(
            f"A {limit_type} is [SLICE:]METRIC=VALUE, as in actor=child:recall=0.8, where METRIC is one of "
            f"{', '.join(GATED_METRICS)}; got '{text}'."
        )
    limit = MetricLimit(parse_slice_terms(match[1] or ""), match[2].lower(), float(match[3]))
    if not limit.is_ceiling and limit.value > 1:
        raise InputError(f"{limit.metric} runs from 0 to 1; got the {limit_type} '{text}'.")
    return limit


def evaluate_gate(
    scores: dict[str, SliceScores],
    slicer: Slicer,
    baseline: Baseline | None = None,
    limits: Iterable[MetricLimit] = (),
    tolerance: float = 0.0,
) -> dict[str, Any]:
    """Checks the slice `scores` against `baseline`, within `tolerance`, and against `limits`.

    Returns the report's `gate` entry. Its `status` is the worst status of any check, or None without checks, and
    `passed` is whether no check failed.
    """
    results = list(_iter_baseline_checks(scores, baseline, tolerance)) if baseline else []
    results += [_check_limit(scores, slicer.build_slice(limit.terms).name, limit) for limit in limits]
    statuses = {result.status for result in results}
    return {
        "passed": "failed" not in statuses,
        "status": next((status for status in ("failed", "inconclusive", "passed") if status in statuses), None),
        "tolerance": tolerance,
        "verdicts": [asdict(result) for result in results],
    }


def _compute_regression(metric: str, before: Any, after: Any) -> Any:
    """Returns by how much `after` is worse than `before`, for scalars or arrays."""
    return after - before if metric in _LOWER_IS_BETTER else before - after


def _check_limit(scores: dict[str, SliceScores], slice_name: str, limit: MetricLimit) -> GateCheckResult:
    value = scores[slice_name].metrics[limit.metric]
    limit_type = "ceiling" if limit.is_ceiling else "floor"
    is_within_limit = _compute_regression(limit.metric, limit.value, value) <= _EPSILON
    detail = f"{value:.3f}, with a {limit_type} of {limit.value:g}"
    status: CheckStatus = "passed" if is_within_limit else "failed"
    return GateCheckResult(slice_name, f"{limit.metric} {limit_type}", status, detail, value, limit.value)


def _iter_baseline_checks(
    scores: dict[str, SliceScores], baseline: Baseline, tolerance: float
) -> Iterator[GateCheckResult]:
    for name, before in baseline.slices.items():
        # The test set's digest does not cover the attributes that select a slice's objects.
        object_count = scores[name].object_count if name in scores else 0
        if before.object_count != object_count:
            raise InputError(
                f"{baseline.path}: has {before.object_count} objects in the slice '{name}', but the test set has "
                f"{object_count}. Score the baseline's detector on this test set."
            )
        after = scores[name]
        for metric, before_value in before.metrics.items():
            after_value = after.metrics[metric]
            detail = f"{before_value:.3f} to {after_value:.3f} on {object_count} objects; tolerance {tolerance:g}"
            status: CheckStatus = "passed"
            if _compute_regression(metric, before_value, after_value) > tolerance + _EPSILON:
                status, reason = _classify_regression(metric, before, after, tolerance)
                detail += f"; {reason}"
            yield GateCheckResult(name, metric, status, detail, after_value, before_value)


def _classify_regression(
    metric: str, before: BaselineSlice, after: SliceScores, tolerance: float
) -> tuple[CheckStatus, str]:
    """Returns the status of a regression of `metric` that exceeds `tolerance`, and the reason."""
    if after.is_named:
        return "failed", "the slice was named"
    if after.has_only_named_actors:
        return "failed", "the slice consists of named actors"
    # No paired test can reject on a very small test set, even for a detector that detects nothing.
    if not after.terms and metric not in _LOWER_IS_BETTER and after.metrics[metric] < before.metrics[metric] / 2:
        return "failed", "the entire test set lost more than half"
    if metric in before.fold_totals:
        regressions = _compute_regression(metric, before.fold_totals[metric], after.fold_totals[metric])
        p_value = compute_sign_flip_p_value(regressions)
        if p_value <= SIGNIFICANCE_LEVEL:
            return "failed", f"significant in the paired test (p = {p_value:.2g})"
        return "inconclusive", f"not distinguishable from noise (p = {p_value:.2g})"
    # A version 1 report has only leave-one-out values. Their minimum is monotonic, unlike their variance.
    if metric in before.leave_one_out_metrics and after.leave_one_out_metrics is not None:
        regressions = before.leave_one_out_metrics[metric] - after.leave_one_out_metrics[metric]
        if np.nanmin(regressions) > tolerance:
            return "failed", "it persists with any one fold left out"
        return "inconclusive", "it depends on a single fold"
    return "inconclusive", "the version 1 baseline has too little data for a paired test"
