"""An ordered, bounded map over a thread pool."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    thread_count: int,
    on_interrupt: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Yields `function` of each of `items` in order. Unlike `Executor.map`, it reads only a few items ahead.

    `on_interrupt` is called on KeyboardInterrupt or SystemExit, before the `thread_count` threads are joined.
    """
    in_flight: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(thread_count) as pool:
        try:
            for item in items:
                in_flight.append(pool.submit(function, item))
                while in_flight and (len(in_flight) > 2 * thread_count or in_flight[0].done()):
                    yield in_flight.popleft().result()
            while in_flight:
                yield in_flight.popleft().result()
        except (KeyboardInterrupt, SystemExit):
            if on_interrupt:
                on_interrupt()
            raise
