import logging
from functools import partial

from scenario_gen.core.resume import process_pending


def test_only_pending_items_are_processed():
    processed = []
    process_pending(range(5), lambda item: item % 2 == 0, partial(map, processed.append), "items")
    assert processed == [1, 3]


def test_process_is_not_called_when_all_items_are_done():
    calls = []
    process_pending(range(3), lambda item: True, calls.append, "items")
    assert calls == []


def test_resuming_logs_the_done_and_pending_counts(caplog):
    with caplog.at_level(logging.INFO, "scenario_gen"):
        process_pending(range(5), lambda item: item < 2, partial(map, str), "items")
    assert "Resuming: 2 items are done, 3 to go." in caplog.messages
