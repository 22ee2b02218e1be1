"""Runs all exporters and the statistics in one streaming pass over a dataset's records."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from scenario_gen.core.errors import InputError
from scenario_gen.core.threads import map_in_threads
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.exporters.base import ExportContext, ExportedFile, ExporterFactory, LazyContent
from scenario_gen.exporters.coco import CocoExporter
from scenario_gen.exporters.registry import EXPORTERS
from scenario_gen.exporters.statistics import DatasetStatistics
from scenario_gen.exporters.yolo import UnmaskedYoloExporter

logger = logging.getLogger(__name__)

_MAX_THREAD_COUNT = 16


class ExportPass(ExitStack):
    """One pass of the exporters from `factories` over `dataset`.

    Its temporary files are created in `temporary_directory`, and can be read until it is closed.
    """

    def __init__(
        self, dataset: Dataset, factories: Iterable[ExporterFactory], temporary_directory: Path | None = None
    ) -> None:
        super().__init__()
        self.temporary_directory = temporary_directory
        self.statistics = DatasetStatistics()
        context = ExportContext(dataset, self._create_temporary_file)
        self.exporters = [factory(context) for factory in factories]

    def _create_temporary_file(self) -> IO[bytes]:
        return self.enter_context(TemporaryFile(dir=self.temporary_directory))

    def iter_files(self, records: Iterable[Record]) -> Iterator[ExportedFile]:
        """Yields the files of all exporters for `records`, and accumulates `statistics`."""
        for record in records:
            self.statistics.add_record(record)
            for exporter in self.exporters:
                yield from exporter.add_record(record)
        for exporter in self.exporters:
            yield from exporter.finish()


def get_stored_exporters(dataset: Dataset) -> list[ExporterFactory]:
    """Returns the registered exporters whose files `dataset` has, according to its manifest."""
    if has_unmasked_yolo_export(dataset):
        return [CocoExporter, UnmaskedYoloExporter]
    return [EXPORTERS[name] for name in dataset.manifest.get("exports", EXPORTERS) if name in EXPORTERS]


def has_unmasked_yolo_export(dataset: Dataset) -> bool:
    """Returns whether release 0.1.0 wrote the exports of `dataset`, with YOLO boxes on ignore regions."""
    return "counts" in dataset.manifest and "exports" not in dataset.manifest


def is_file_current(dataset: Dataset, relative_path: str, content: LazyContent) -> bool:
    """Returns whether the file `relative_path` of `dataset` exists and is a valid build of `content`."""
    try:
        return content.is_current(dataset.read_file(relative_path))
    except InputError:
        return False


def list_unregistered_exports(dataset: Dataset) -> list[str]:
    """Returns the names of the exports of `dataset` whose exporters are not registered in this process."""
    return [name for name in dataset.manifest.get("exports", ()) if name not in EXPORTERS]


def write_exports(dataset: Dataset) -> dict[str, Any]:
    """Writes the files of every registered exporter into `dataset`, and returns the manifest's `counts`.

    It also sets `exports` in `dataset.manifest`, which the caller then writes.
    """

    def write_file(exported_file: ExportedFile) -> None:
        relative_path, content = exported_file
        if content is None:
            dataset.store.remove_file(relative_path)
        elif not isinstance(content, LazyContent):
            dataset.store.write_file(relative_path, content)
        elif not is_file_current(dataset, relative_path, content):
            dataset.store.write_file(relative_path, content.build_content())

    for name in list_unregistered_exports(dataset):
        logger.warning("%s: the exporter '%s' is not registered, so its files are not updated.", dataset.store, name)
    temporary_directory = None if dataset.is_remote else dataset.root
    with ExportPass(dataset, EXPORTERS.values(), temporary_directory) as export:
        exported_files = export.iter_files(dataset)
        if dataset.is_remote:
            results = dataset.store.map_items(write_file, exported_files)
        else:
            # Image codecs release the GIL, so threads build the masked images in parallel.
            results = map_in_threads(write_file, exported_files, min(os.cpu_count() or 1, _MAX_THREAD_COUNT))
        for _ in results:
            pass
    dataset.manifest["exports"] = list(EXPORTERS)
    return export.statistics.get_counts()
