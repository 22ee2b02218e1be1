"""The loop of every resumable command: skip what is done, process the rest, and show progress."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import TypeVar

from scenario_gen.core.logging import track_progress

logger = logging.getLogger(__name__)

ItemT = TypeVar("ItemT")


def process_pending(
    items: Iterable[ItemT],
    is_done: Callable[[ItemT], bool],
    process: Callable[[Iterator[ItemT]], Iterable[object]],
    unit: str,
    get_note: Callable[[], str] = str,
) -> None:
    """Passes the `items` for which `is_done` is false to `process`, which yields once per item that it has stored.

    `items` is iterated twice, so that millions need not be in memory. `process` is not called if none is pending, and
    is `partial(map, function)` in the simplest case. `unit` names the items in messages, and `get_note` returns text
    for the progress line.
    """
    is_pending = bytes(not is_done(item) for item in items)
    pending_count = sum(is_pending)
    done_count = len(is_pending) - pending_count
    if not pending_count:
        logger.info("Resuming: all %d %s are done.", done_count, unit)
        return
    if done_count:
        logger.info("Resuming: %d %s are done, %d to go.", done_count, unit, pending_count)
    with track_progress(unit, len(is_pending), done_count) as advance:
        for _ in process(compress(items, is_pending)):
            advance(get_note())
