"""The `Store` contract, for each implementation."""

import hashlib
import io
from uuid import uuid4

import pytest

from scenario_gen import InputError
from scenario_gen.io.stores.base import open_store


@pytest.fixture(params=["{directory}", "file://{directory}", "memory://{name}"])
def store(request, tmp_path):
    return open_store(request.param.format(directory=tmp_path, name=uuid4().hex))


def test_written_stream_is_read_back(store):
    store.write_file("a/b.txt", io.BytesIO(b"content"))
    assert store.read_file("a/b.txt") == b"content"


def test_checksum_is_sha256(store):
    store.write_file("a.txt", b"content")
    assert store.compute_checksum("a.txt") == hashlib.sha256(b"content").hexdigest()


def test_removal_is_idempotent(store):
    store.write_file("a/b.txt", b"")
    store.remove_file("a/b.txt")
    store.remove_file("a/b.txt")
    with pytest.raises(FileNotFoundError):
        store.read_file("a/b.txt")


def test_listing_omits_hidden_files(store):
    for relative_path in ("a/b.txt", "a/.hidden", "a/c/d.txt"):
        store.write_file(relative_path, b"")
    assert sorted(store.list_directory("a")) == ["b.txt", "c"]


def test_map_preserves_order(store):
    assert list(store.map_items(abs, range(-100, 0))) == list(range(100, 0, -1))


def test_path_outside_the_root_is_rejected(store):
    with pytest.raises(InputError, match="leads outside"):
        store.write_file("../a.txt", b"")


def test_lock_rejects_foreign_files(store):
    store.write_file("thesis.txt", b"")
    with pytest.raises(InputError, match="did not write"), store.acquire_lock("manifest.json"):
        pass
