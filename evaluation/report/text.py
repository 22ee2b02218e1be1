"""The sentences that the console, the Markdown summary and the HTML report have in common."""

from collections import Counter
from typing import Any


def _format_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count}" for name, count in counts.items())


def format_operating_point(report: dict[str, Any]) -> str:
    """Returns a sentence with the overall recall, precision and fppi of `report`."""
    return (
        f"At a score of {report['min_score']:g} and IoU 0.5: recall {report['recall']:.3f}, "
        f"precision {report['precision']:.3f}, {report['fppi']:.3f} false positives per image."
    )


def list_scope_notes(report: dict[str, Any]) -> list[str]:
    """Returns sentences that say what `report` scored, and what it did not score and why."""
    test = report["test"]
    notes = [f"Scored {test['objects']} objects in {test['images']} images. Labels: {report['labels']}."]
    if test["ignored"]:
        notes.append(f"Ignored {test['ignored']} labels, by reason: {_format_counts(test['ignored_because'])}.")
    else:
        notes.append("Ignored 0 labels.")
    if test["ignored_actors"]:
        notes.append(f"Ignored labels of named actors: {_format_counts(test['ignored_actors'])}.")
    if test["excluded_images"]:
        notes.append(f"Excluded {test['excluded_images']} images that failed verification.")
    if test.get("incomplete_images"):
        notes.append(
            f"{test['incomplete_images']} images have incomplete labels and count no false positives, "
            "so precision and mAP are upper bounds."
        )
    if report["unmatched_classes"]:
        notes.append(
            f"Detections not scored, as the labels lack their class: {_format_counts(report['unmatched_classes'])}."
        )
    return notes


def list_checks(report: dict[str, Any], status: str) -> list[dict[str, Any]]:
    """Returns the gate checks of `report` that have `status`."""
    return [check for check in report["gate"]["verdicts"] if check["status"] == status]


def format_gate_outcome(report: dict[str, Any]) -> str:
    """Returns a sentence with the status of the gate in `report`, which must have checks, and the count of each."""
    gate = report["gate"]
    counts = Counter(check["status"] for check in gate["verdicts"])
    if gate["status"] == "passed":
        return f"The gate passed {counts['passed']} checks."
    outcome = "failed" if gate["status"] == "failed" else "is inconclusive"
    return (
        f"The gate {outcome}. Checks: {counts['failed']} failed, {counts['inconclusive']} inconclusive, "
        f"{counts['passed']} passed."
    )
