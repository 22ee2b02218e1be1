from uuid import uuid4

import pytest

from scenario_gen import local_copy, merge, open_dataset
from scenario_gen.io.stores.fsspec import FsspecStore
from testing.datasets import FORMAT_V1_DIRECTORY, TRAIN_SAMPLE_ID, VAL_SAMPLE_ID


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / name)
    url = f"memory://{uuid4().hex}/dataset"
    merge([FORMAT_V1_DIRECTORY / "dataset"], url)
    return url


def test_copy_has_the_records_of_the_source(url):
    assert list(open_dataset(local_copy(url))) == list(open_dataset(url))


def test_unchanged_source_is_not_read_again(url, monkeypatch):
    local_copy(url)
    read_paths = []
    read_file = FsspecStore.read_file

    def record_read(store, relative_path):
        read_paths.append(relative_path)
        return read_file(store, relative_path)

    monkeypatch.setattr(FsspecStore, "read_file", record_read)
    local_copy(url)
    assert read_paths == ["manifest.json"]


def test_removed_sample_is_removed_from_the_copy(url):
    local_copy(url)
    source = open_dataset(url)
    source.remove_record(TRAIN_SAMPLE_ID)
    source.update_manifest(complete=False)
    assert open_dataset(local_copy(url)).list_sample_ids() == [VAL_SAMPLE_ID]
