import pytest

from scenario_gen.importers.kitti360.files import read_poses, read_timestamps_us

VALID_POSE = b"1 0 0 900 0 -1 0 3700 0 0 -1 115"


@pytest.mark.parametrize(
    "row",
    [
        b"2 0 0 0 0 0 0 0 0 0 0 0 0",
        b"2 1 0 0 900 0 -1",
        b"2 1 0 0 nan 0 -1 0 3700 0 0 -1 115",
        b"2 1 0 0 900 0 1 0 3700 0 0 -1 115",
        b"2 \xff\xfe",
    ],
    ids=["zeros", "truncated", "nan", "reflection", "binary"],
)
def test_invalid_pose_affects_only_its_frame(tmp_path, row):
    (tmp_path / "poses.txt").write_bytes(b"\n".join([b"1 " + VALID_POSE, row, b"3 " + VALID_POSE]))
    is_valid = {frame_index: pose is not None for frame_index, pose in read_poses(tmp_path / "poses.txt").items()}
    assert is_valid == {1: True, 2: False, 3: True}


def test_row_without_frame_index_is_omitted(tmp_path):
    (tmp_path / "poses.txt").write_bytes(b"frame r11 r12\n\n7 " + VALID_POSE)
    assert list(read_poses(tmp_path / "poses.txt")) == [7]


def test_timestamps_are_indexed_by_line(tmp_path):
    lines = ["2013-05-28 08:46:02.904295072", "", "corrupt", "2013-05-28 08:46:03.217000000"]
    (tmp_path / "timestamps.txt").write_text("\n".join(lines))
    assert read_timestamps_us(tmp_path / "timestamps.txt") == {0: 1369730762904295, 3: 1369730763217000}
