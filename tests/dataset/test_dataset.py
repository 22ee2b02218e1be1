import numpy as np
import pytest

from scenario_gen import InputError, open_dataset
from scenario_gen.dataset.dataset import open_dataset_writer
from scenario_gen.io.stores.local import LocalStore
from testing.datasets import TRAIN_SAMPLE_ID, VAL_SAMPLE_ID, copy_fixture_dataset, edit_json


@pytest.fixture
def dataset(tmp_path):
    return open_dataset(copy_fixture_dataset(tmp_path / "dataset"))


@pytest.mark.parametrize(
    ("key", "expected_id"),
    [(0, TRAIN_SAMPLE_ID), (-1, VAL_SAMPLE_ID), (np.int64(1), VAL_SAMPLE_ID), (VAL_SAMPLE_ID, VAL_SAMPLE_ID)],
)
def test_index_or_id_selects_a_record(dataset, key, expected_id):
    assert dataset[key].id == expected_id


@pytest.mark.parametrize("key", [slice(None), slice(1, 9), slice(None, None, -1), slice(5, None)])
def test_slice_selects_as_from_a_list(dataset, key):
    assert dataset[key] == list(dataset)[key]


@pytest.mark.parametrize(
    ("key", "error_type", "message"),
    [(2, IndexError, "index 2 .* 2 samples"), (-3, IndexError, "index -3"), ("../manifest", KeyError, "no sample")],
)
def test_invalid_key_raises(dataset, key, error_type, message):
    with pytest.raises(error_type, match=message):
        dataset[key]


def test_membership_accepts_ids_and_records(dataset):
    assert [item in dataset for item in (VAL_SAMPLE_ID, dataset[0], "unknown", 0)] == [True, True, False, False]


def test_indexing_lists_the_directory_once(dataset, monkeypatch):
    listed_paths = []
    list_directory = LocalStore.list_directory

    def record_listing(store, relative_path):
        listed_paths.append(relative_path)
        return list_directory(store, relative_path)

    monkeypatch.setattr(LocalStore, "list_directory", record_listing)
    for index in range(len(dataset)):
        dataset[dataset[index].id]
    assert listed_paths == ["records"]


def test_length_follows_removals_and_commits(dataset):
    sample = dataset.read_sample(dataset[0])
    dataset.remove_record(sample.record.id)
    assert len(dataset) == 1
    dataset.commit_sample(sample)
    assert len(dataset) == 2


@pytest.mark.parametrize(
    ("entries", "message"),
    [({"format_version": 2}, "format version 2"), ({"counts": []}, "'counts' must be a dict; got list")],
)
def test_invalid_manifest_is_rejected(dataset, entries, message):
    edit_json(dataset.root / "manifest.json", lambda manifest: manifest.update(entries))
    with pytest.raises(InputError, match=message):
        open_dataset(dataset.root)


@pytest.mark.parametrize("filename", ["thesis.txt", "manifest.json"])
def test_writer_leaves_a_foreign_directory_unchanged(tmp_path, filename):
    (tmp_path / filename).write_text("{}")
    with pytest.raises(InputError), open_dataset_writer(tmp_path, {}):
        pass
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(filename, "{}")]


def test_stored_scene_is_never_unpickled(dataset):
    np.savez(dataset.resolve_path(dataset[0].scene_file), index=np.array([{}]))
    with pytest.raises(InputError, match="allow_pickle=False"):
        dataset.scene(dataset[0])
