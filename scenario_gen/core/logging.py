"""Progress reporting, and the logging configuration of the command-line programs."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

logger = logging.getLogger(__name__)

# Markup is disabled because messages quote users' text.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_LOG_INTERVAL_S = 15


class _ConsoleHandler(logging.Handler):
    """Prints above the progress bar. RichHandler would wrap and pad lines, which breaks paths and commands."""

    def emit(self, record: logging.LogRecord) -> None:
        _console.print(self.format(record))


_HANDLER = _ConsoleHandler()


def configure_logging() -> None:
    """Sends the INFO messages of `scenario_gen` and `evaluation` to standard error."""
    for package in ("scenario_gen", "evaluation"):
        package_logger = logging.getLogger(package)
        package_logger.setLevel(logging.INFO)
        package_logger.addHandler(_HANDLER)


@contextmanager
def track_progress(unit: str, total: int, done: int = 0, transient: bool = False) -> Iterator[Callable[..., None]]:
    """Yields `advance(note="")`, which counts one more of `total` `unit`s, of which `done` were complete at the start.

    The rate and the remaining time are shown as a bar on a terminal, and are otherwise logged at INFO level.
    A `transient` step leaves no output unless it takes longer than the logging interval.
    """
    start_time = last_log_time = time.monotonic()
    completed_count = done
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=_console, transient=transient, disable=not _console.is_terminal) as bar:
        task = bar.add_task(f"{done}/{total} {unit}", total=total, completed=done)

        def advance(note: str = "") -> None:
            nonlocal completed_count, last_log_time
            completed_count += 1
            now = time.monotonic()
            rate = (completed_count - done) / max(now - start_time, 1e-6)
            remaining_time = timedelta(seconds=round((total - completed_count) / rate))
            line = f"{completed_count}/{total} {unit}, {rate:.2f}/s, {remaining_time} left {note}".rstrip()
            bar.update(task, completed=completed_count, description=line)
            is_final = completed_count == total and not transient
            if not _console.is_terminal and (is_final or now - last_log_time > _LOG_INTERVAL_S):
                last_log_time = now
                logger.info("%s", line)

        yield advance
