import errno
from unittest.mock import Mock

import pytest

from scenario_gen import InputError
from scenario_gen.io.stores.fsspec import FsspecStore


def make_store(*responses):
    """Returns a store whose reads return or raise `responses` in turn."""
    store = FsspecStore("memory://dataset")
    store.filesystem = Mock(cat_file=Mock(side_effect=responses))
    return store


def test_error_of_the_first_request_is_not_retried():
    with pytest.raises(InputError, match="cannot be used: refused"):
        make_store(ConnectionError("refused"), b"content").read_file("a")


def test_outage_is_retried_and_logged_once(caplog):
    store = make_store(b"", ConnectionError("reset"), ConnectionError("reset"), b"content")
    store.read_file("a")
    assert store.read_file("a") == b"content"
    assert caplog.text.count("Retrying") == 1


@pytest.mark.parametrize("error", [PermissionError("denied"), OSError(errno.ENOSPC, "full"), FileNotFoundError()])
def test_permanent_error_is_not_retried(error):
    store = make_store(b"", error, b"content")
    store.read_file("a")
    with pytest.raises(OSError):
        store.read_file("a")


def test_retries_end_after_the_timeout(monkeypatch):
    monkeypatch.setattr("scenario_gen.io.stores.fsspec.RETRY_TIMEOUT_S", 0.1)
    store = make_store(b"", *[ConnectionError("reset")] * 5, b"content")
    store.read_file("a")
    with pytest.raises(OSError, match="reset"):
        store.read_file("a")


def test_secret_is_redacted_from_messages(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "t0ken" * 100)
    with pytest.raises(InputError, match="invalid AWS_SESSION_TOKEN"):
        make_store(RuntimeError("invalid " + "t0ken" * 100)).read_file("a")
