"""The counts and verification rates of a dataset's manifest."""

from bisect import bisect_right
from collections import Counter, defaultdict
from typing import Any

from scenario_gen.core.labels import Label
from scenario_gen.dataset.records import Record
from scenario_gen.exporters.base import DEFAULT_SPLITS

_SPLIT_COUNT_KEYS = ("samples", "images", "labels", "ignored")
_RANGE_EDGES_M = (5, 10, 20)
_RANGE_NAMES = ("under 5 m", "5 to 10 m", "10 to 20 m", "over 20 m")
_VISIBLE_FRACTION_EDGES = (0.5, 0.9)
_OCCLUSION_NAMES = ("mostly hidden", "partly hidden", "clear")


class DatasetStatistics:
    """Accumulates the manifest's `counts` over records."""

    def __init__(self) -> None:
        self.split_counts: dict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in DEFAULT_SPLITS})
        self.scene_count = 0
        self.incomplete_image_count = 0
        self.class_counts: Counter[str] = Counter()
        self.ignore_reason_counts: Counter[str] = Counter()
        self.unmatched_edit_counts: Counter[str] = Counter()
        self.unseen_actor_counts: Counter[str] = Counter()
        self.verification = VerificationStatistics()

    def add_record(self, record: Record) -> None:
        labels = [label for image_record in record.pictures for label in image_record.labels]
        ignore_reasons = [label.ignore for label in labels if label.ignore]
        hallucinated_count = sum(len(image_record.hallucinated_objects) for image_record in record.pictures)
        self.split_counts[record.split].update(
            samples=1,
            images=len(record.pictures),
            labels=len(labels) + hallucinated_count,
            ignored=len(ignore_reasons) + hallucinated_count,
        )
        if record.scene_file is not None:
            self.scene_count += 1
        self.incomplete_image_count += sum(not image_record.labels_complete for image_record in record.pictures)
        self.class_counts.update(label.class_name for label in labels)
        self.ignore_reason_counts.update(ignore_reasons)
        self.unmatched_edit_counts.update(f"{record.scenario}: edits.{index}" for index in record.unmatched_edits)
        self.unseen_actor_counts.update(f"{record.scenario}: '{name}'" for name in record.unseen_actors)
        self.verification.add_record(record)

    def get_counts(self) -> dict[str, Any]:
        """Returns the manifest's `counts` entry."""
        splits = {name: {key: counts[key] for key in _SPLIT_COUNT_KEYS} for name, counts in self.split_counts.items()}
        return {
            **{key: sum(counts[key] for counts in splits.values()) for key in _SPLIT_COUNT_KEYS},
            "scenes_stored": self.scene_count,
            "splits": splits,
            "classes": dict(self.class_counts.most_common()),
            "ignored_because": dict(self.ignore_reason_counts.most_common()),
            "unmatched_edits": dict(self.unmatched_edit_counts.most_common()),
            # Omitted if empty, so that the counts equal those of a manifest that predates this key.
            **({"unseen_actors": dict(self.unseen_actor_counts.most_common())} if self.unseen_actor_counts else {}),
            **({"incomplete_images": self.incomplete_image_count} if self.incomplete_image_count else {}),
            "verification": self.verification.compute_metrics(),
        }


class VerificationStatistics:
    """Accumulates the verification results of diffusion images over records."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self.verdict_counts: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))

    def add_record(self, record: Record) -> None:
        results = [image_record.verification for image_record in record.pictures if image_record.verification]
        if not results:
            return
        self.totals.update(samples=1, samples_with_a_failure=int(not all(result.passed for result in results)))
        for result in results:
            self.totals.update(
                images=1, failed=int(not result.passed), redrawn=int(result.attempts > 1), invented=len(result.invented)
            )
        for image_record in record.pictures:
            for label in image_record.labels:
                if label.verdict:
                    for table, row in _get_table_rows(label).items():
                        self.verdict_counts[table][row][label.verdict] += 1

    def compute_metrics(self) -> dict[str, Any] | None:
        """Returns the totals and the verdict rates of each image's final attempt, or None if nothing was verified."""
        if not self.totals:
            return None
        tables = {
            table: {row: _compute_verdict_rates(rows[row]) for row in sorted(rows)}
            for table, rows in self.verdict_counts.items()
        }
        return {**self.totals, **tables}


def _get_table_rows(label: Label) -> dict[str, str]:
    assert label.range_m is not None and label.visible_fraction is not None, "only rendered objects are verified"
    return {
        "by_class": label.class_name,
        "by_range": _RANGE_NAMES[bisect_right(_RANGE_EDGES_M, label.range_m)],
        "by_occlusion": _OCCLUSION_NAMES[bisect_right(_VISIBLE_FRACTION_EDGES, label.visible_fraction)],
    }


def _compute_verdict_rates(counts: Counter[str]) -> dict[str, float]:
    rates = {verdict: round(counts[verdict] / counts.total(), 4) for verdict in ("confirmed", "missing", "unchecked")}
    return {"objects": counts.total(), **rates}
