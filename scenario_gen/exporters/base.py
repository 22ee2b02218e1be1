"""The interface of an export format."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Protocol, runtime_checkable

from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record


@runtime_checkable
class LazyContent(Protocol):
    """File content that is expensive to build, and can be validated without building it."""

    def build_content(self) -> bytes:
        """Returns the content. It may be called from any thread."""

    def is_current(self, content: bytes) -> bool:
        """Returns whether the stored `content` is intact and was built from the same input."""


# A path relative to the dataset, and its content. A stream must be at position 0, and None removes the file.
ExportedFile = tuple[str, bytes | IO[bytes] | LazyContent | None]

# Every dataset has the files of these splits, even if they are empty.
DEFAULT_SPLITS = ("train", "val")


@dataclass(frozen=True)
class ExportContext:
    """The resources of one export pass."""

    dataset: Dataset
    # Returns a binary file that is deleted after the pass, for output that is too large for memory.
    create_temporary_file: Callable[[], IO[bytes]]


class Exporter(Protocol):
    """Derives the files of one format from a dataset's records, in a single pass.

    The output must depend only on the records, since `check` derives it again and compares.
    """

    def add_record(self, record: Record) -> Iterable[ExportedFile]:
        """Consumes `record`, in order of sample id, and returns the files that are complete."""

    def finish(self) -> Iterable[ExportedFile]:
        """Returns the remaining files, after the last record."""


ExporterFactory = Callable[[ExportContext], Exporter]
