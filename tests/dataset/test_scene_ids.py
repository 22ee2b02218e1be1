from dataclasses import replace
from pathlib import Path

import pytest

from scenario_gen import open_dataset
from scenario_gen.dataset.merge import MergePlan
from scenario_gen.dataset.scene_ids import find_common_scenes, format_procedural_scene_id, get_procedural_split

URBAN = format_procedural_scene_id(7, "urban")
GARAGE = format_procedural_scene_id(7, "garage")
VERSION_1 = "procedural-0000000000000007"


@pytest.fixture(scope="module")
def version_1_dataset():
    return open_dataset(Path(__file__).parents[1] / "fixtures/format_v1/dataset")


@pytest.mark.parametrize(
    ("scene_id", "other_scene_id", "is_common"),
    [
        (URBAN, URBAN, True),
        (URBAN, GARAGE, False),
        (URBAN, VERSION_1, True),
        (VERSION_1, URBAN, True),
        (VERSION_1, format_procedural_scene_id(8, "urban"), False),
    ],
)
def test_find_common_scenes(scene_id, other_scene_id, is_common):
    assert bool(find_common_scenes({scene_id}, {other_scene_id})) == is_common


@pytest.mark.parametrize(("held_out_scene", "expected_split"), [(GARAGE, "train"), (URBAN, "val"), (VERSION_1, "val")])
def test_merge_moves_only_the_same_scene(version_1_dataset, held_out_scene, expected_split):
    record = version_1_dataset[0]
    sources = [[replace(record, scene=URBAN, split="train")], [replace(record, scene=held_out_scene, split="val")]]
    assert MergePlan(sources, set()).split_by_scene[URBAN] == expected_split


def test_splits_match_version_1(version_1_dataset):
    for record in version_1_dataset:
        seed = int(record.scene.removeprefix("procedural-"), 16)
        assert get_procedural_split(seed, version_1_dataset.manifest["spec"]["splits"]) == record.split
