"""Completes a dataset for `generate` and `import`: finds what it lacks, runs the job, and commits the results."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from scenario_gen.core.errors import Failure, InputError, RunError
from scenario_gen.core.logging import track_progress
from scenario_gen.core.resume import process_pending
from scenario_gen.dataset.dataset import CONTACT_SHEET_FILENAME, Dataset
from scenario_gen.dataset.records import Sample
from scenario_gen.engine.executor import Executor, ExecutorOptions
from scenario_gen.engine.stages import Job
from scenario_gen.exporters.export import write_exports
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.review.contact_sheet import render_contact_sheet

logger = logging.getLogger(__name__)

# This many failures without a success indicate invalid input, and not a few unlucky scenes.
_MAX_INITIAL_FAILURES = 20
_MAX_LISTED_FAILURES = 3


class DatasetRun:
    """Adds a sample to `dataset` for each of `items`, which is iterated several times.

    `get_sample_id` maps an item to its sample's id, and `unit` names the items in messages.
    """

    def __init__(self, dataset: Dataset, items: Iterable[Any], get_sample_id: Callable[[Any], str], unit: str) -> None:
        self.dataset = dataset
        self.items = items
        self.get_sample_id = get_sample_id
        self.unit = unit
        self.start_time = time.monotonic()
        self.failures: dict[str, Failure] = {}
        self.written_count = 0

    def process_items(
        self,
        executor_options: ExecutorOptions,
        build_job: Callable[[Executor], Job],
        handle_other_result: Callable[[Any], None] = lambda result: None,
    ) -> None:
        """Runs the job of `build_job` on the items whose sample is missing or corrupt, and commits each sample.

        The executor starts only if there is such an item. `handle_other_result` receives each result that is neither
        a Sample nor a Failure.
        """
        valid_ids = self._validate_stored_samples()

        def run_job(pending_items: Iterator[Any]) -> Iterator[None]:
            executor = stack.enter_context(executor_options.open_executor())
            results = stack.enter_context(closing(executor.run_job(build_job(executor), pending_items)))
            for item, result in self.dataset.store.map_items(self._commit_result, results):
                if isinstance(result, Sample):
                    self.written_count += 1
                elif isinstance(result, Failure):
                    self.failures[self.get_sample_id(item)] = result
                else:
                    handle_other_result(result)
                yield
                if not valid_ids and not self.written_count and len(self.failures) == _MAX_INITIAL_FAILURES:
                    logger.warning("Stopping: the first %d %s all failed.", _MAX_INITIAL_FAILURES, self.unit)
                    return
            self.dataset.update_manifest(**executor.get_report())

        with ExitStack() as stack:
            process_pending(
                self.items,
                is_done=lambda item: self.get_sample_id(item) in valid_ids,
                process=run_job,
                unit=self.unit,
                get_note=lambda: f"({len(self.failures)} failed)" if self.failures else "",
            )

    def finalize_run(self, get_advice: Callable[[str], str] = lambda sample_id: "", **manifest_entries: Any) -> None:
        """Writes the exports and `manifest_entries`, and then raises if an item failed.

        `get_advice` returns the text to append to the message of a failed sample's id.
        """
        dataset = self.dataset
        messages = {
            sample_id: failure.message.strip() + get_advice(sample_id)
            for sample_id, failure in sorted(self.failures.items())
        }
        timing = {"samples": self.written_count, "seconds": round(time.monotonic() - self.start_time, 2)}
        timings = [*dataset.manifest.get("timings", []), timing]
        finalize_dataset(dataset, failures=messages, timings=timings, **manifest_entries)
        if not messages:
            return
        if not len(dataset) and all(failure.category == "input" for failure in self.failures.values()):
            raise InputError(self.failures[min(messages)].message)
        lines = [f"{len(messages)} {self.unit} failed and {len(dataset)} were written to {dataset.store}."]
        lines += [f"{sample_id}: {messages[sample_id]}" for sample_id in list(messages)[:_MAX_LISTED_FAILURES]]
        if len(messages) > _MAX_LISTED_FAILURES:
            lines.append("The manifest lists them all.")
        raise RunError("\n".join(lines))

    def _validate_stored_samples(self) -> set[str]:
        """Returns the valid samples' ids. A corrupt sample that will be replaced loses its record in the meantime."""
        dataset = self.dataset
        stored_ids = dataset.list_sample_ids()
        valid_ids = set()
        with track_progress(f"stored {self.unit} checked", len(stored_ids), transient=True) as advance:
            validities = dataset.store.map_items(dataset.is_sample_valid, stored_ids)
            for sample_id, is_valid in zip(stored_ids, validities, strict=True):
                if is_valid:
                    valid_ids.add(sample_id)
                advance()
        corrupt_ids = set(stored_ids) - valid_ids
        if corrupt_ids:
            corrupt_ids.intersection_update(map(self.get_sample_id, self.items))
        if corrupt_ids:
            logger.warning("%d %s have a corrupt or missing file, and are made again.", len(corrupt_ids), self.unit)
        for sample_id in corrupt_ids:
            dataset.remove_record(sample_id)
        return valid_ids

    def _commit_result(self, item_and_result: tuple[Any, Any]) -> tuple[Any, Any]:
        _, result = item_and_result
        if isinstance(result, Sample):
            self.dataset.commit_sample(result)
        return item_and_result


def finalize_dataset(dataset: Dataset, **manifest_entries: Any) -> None:
    """Derives the exports and the contact sheet of `dataset` from its records, and stores `manifest_entries`."""
    counts = write_exports(dataset)
    contact_sheet = render_contact_sheet(dataset)
    dataset.store.write_file(CONTACT_SHEET_FILENAME, contact_sheet)
    dataset.update_manifest(
        complete=not manifest_entries.get("failures"),
        counts=counts,
        contact_sheet_sha256=compute_sha256(contact_sheet),
        **manifest_entries,
    )
