import pytest

from scenario_gen.dataset.records import get_split

FRACTIONS = {"train": 0.7, "val": 0.2, "test": 0.1}
SCENE_IDS = [f"scene {index}" for index in range(4000)]


def test_splits_have_their_fractions():
    splits = [get_split(scene_id, FRACTIONS) for scene_id in SCENE_IDS]
    assert {name: splits.count(name) / len(splits) for name in FRACTIONS} == pytest.approx(FRACTIONS, abs=0.02)


def test_split_is_independent_of_key_order():
    reversed_fractions = dict(reversed(FRACTIONS.items()))
    for scene_id in SCENE_IDS[:200]:
        assert get_split(scene_id, reversed_fractions) == get_split(scene_id, FRACTIONS)
