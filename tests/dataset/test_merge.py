from dataclasses import replace

import pytest

from scenario_gen import InputError, RunError, check, merge, open_dataset
from scenario_gen.dataset.records import Sample
from testing.datasets import TRAIN_SAMPLE_ID, VAL_SAMPLE_ID, copy_fixture_dataset
from testing.helpers import read_dataset_files


@pytest.fixture(scope="module")
def day_dataset(tmp_path_factory):
    return open_dataset(copy_fixture_dataset(tmp_path_factory.mktemp("day") / "dataset"))


@pytest.fixture(scope="module")
def night_dataset(tmp_path_factory):
    """One val sample, with the id and the scene of the train sample of `day_dataset`."""
    dataset = open_dataset(copy_fixture_dataset(tmp_path_factory.mktemp("night") / "dataset"))
    record = replace(dataset[VAL_SAMPLE_ID], scene=dataset[TRAIN_SAMPLE_ID].scene, conditions={"time": "night"})
    files = dataset.read_sample(record).files
    renamed_files = {record.remap_path(path, TRAIN_SAMPLE_ID, "val"): content for path, content in files.items()}
    dataset.commit_sample(Sample(record.rename_sample(TRAIN_SAMPLE_ID, "val"), renamed_files))
    dataset.remove_record(VAL_SAMPLE_ID)
    return dataset


@pytest.fixture(scope="module")
def merged_dataset(day_dataset, night_dataset, tmp_path_factory):
    return merge([day_dataset.root, night_dataset.root, day_dataset.root], tmp_path_factory.mktemp("merged"))


def read_images(*datasets):
    return sorted(
        dataset.read_file(image.file) for dataset in datasets for record in dataset for image in record.pictures
    )


def test_merged_dataset_passes_check(merged_dataset):
    assert check(merged_dataset.root) == []


def test_every_distinct_sample_is_copied_once(merged_dataset, day_dataset, night_dataset):
    assert read_images(merged_dataset) == read_images(day_dataset, night_dataset)


def test_colliding_id_gets_a_suffix(merged_dataset):
    assert merged_dataset.list_sample_ids() == [TRAIN_SAMPLE_ID, f"{TRAIN_SAMPLE_ID}_2", VAL_SAMPLE_ID]


def test_scene_held_out_by_any_source_stays_held_out(merged_dataset):
    assert merged_dataset[TRAIN_SAMPLE_ID].split == "val"


def test_manifest_counts_duplicates_and_split_changes(merged_dataset):
    assert merged_dataset.manifest["merge"] == {"duplicates": 2, "moved_to_another_split": 1, "left_out": 0}


def test_resume_repairs_a_corrupt_copy(day_dataset, tmp_path):
    expected_files = read_dataset_files(merge([day_dataset.root], tmp_path).root)
    next(tmp_path.glob("images/val/*")).write_bytes(b"truncated")
    assert read_dataset_files(merge([day_dataset.root], tmp_path).root) == expected_files


def test_output_inside_a_source_is_rejected(day_dataset):
    with pytest.raises(InputError, match="one of the"):
        merge([day_dataset.root], day_dataset.root / "merged")


def test_unfinished_source_is_rejected_before_writing(tmp_path):
    source = open_dataset(copy_fixture_dataset(tmp_path / "source"))
    source.update_manifest(complete=False)
    with pytest.raises(InputError, match="source: .*did not finish"):
        merge([source.root], tmp_path / "merged")
    assert not (tmp_path / "merged").exists()


def test_failed_samples_of_a_source_make_the_result_incomplete(tmp_path):
    source = open_dataset(copy_fixture_dataset(tmp_path / "source"))
    source.update_manifest(complete=False, failures={"fixture-0000002-0000": "out of memory"})
    with pytest.raises(RunError, match="2 samples were copied.*incomplete"):
        merge([source.root], tmp_path / "merged")
    assert open_dataset(tmp_path / "merged").manifest["complete"] is False
    assert check(tmp_path / "merged") == [f"fixture-0000002-0000 in {source.root}: failed: out of memory"]
