import pytest

from scenario_gen.sources.grid_source import GridSource
from scenario_gen.sources.nuscenes_splits import get_grid_split, get_official_split

DEFAULT_FRACTIONS = {"train": 0.8, "val": 0.2}


@pytest.mark.integration
def test_scene_splits_match_the_devkit():
    devkit_splits = pytest.importorskip("nuscenes.utils.splits").create_splits_scenes()
    expected = {name: split for split in ("train", "val") for name in devkit_splits[split]}
    for name in (f"scene-{number:04d}" for number in range(1200)):
        assert get_official_split(f"nuscenes-{name}") == expected.get(name)


@pytest.mark.parametrize(
    ("relative_path", "expected"),
    [
        *((f"scene-{number:04d}/token/labels.npz", "val") for number in (3, 12, 103, 1073)),
        *((f"scene-{number:04d}/token/labels.npz", "train") for number in (1, 2, 61, 1110)),
        ("n015-2018-07-11-11-54-16+0800__LIDAR_TOP__1531281439800013.pcd.bin.npy", "val"),
        ("n008-2018-08-01-15-16-36-0400__LIDAR_TOP__1533151603547590.pcd.bin.npy", "val"),
        ("n015-2018-07-24-11-22-45+0800__LIDAR_TOP__1532402927647951.pcd.bin.npy", "train"),
    ],
)
def test_grid_path_selects_the_official_split(tmp_path, relative_path, expected):
    path = tmp_path / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    grid_format = "occ3d" if path.suffix == ".npz" else "surroundocc"
    assert GridSource(path, grid_format).load_scene(DEFAULT_FRACTIONS).split == expected


def test_single_split_overrides_the_official_one():
    assert get_grid_split("nuscenes-scene-0003", {"train": 1}) == "train"


def test_validation_scenes_are_divided_among_held_out_splits():
    fractions = {"train": 0.8, "val": 0.1, "test": 0.1}
    assert {get_grid_split(f"nuscenes-scene-{number:04d}", fractions) for number in range(92, 111)} == {"val", "test"}
