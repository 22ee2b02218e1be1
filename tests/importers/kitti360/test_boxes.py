import re

import numpy as np
import pytest

from scenario_gen.core.transforms import make_pose
from scenario_gen.importers.common import SkippedFrameError
from scenario_gen.importers.kitti360.boxes import get_box_file_path, read_boxes
from testing.synthetic_kitti360 import BoxEntry, create_parent_directory, write_boxes

CAR = BoxEntry(13, 7, -1, (2897, 3100), make_pose((10, 4, 1), yaw_deg=30) @ np.diag([4, 2, 1.5, 1]))


def write_train_full_file(root):
    """Writes drive 4's box file in both directories. As in the dataset, that of `train_full` has labels but no ids."""
    train_path = write_boxes(root, 4, [CAR])
    text = re.sub(r"<(semanticId|instanceId)>\d+</\1>", "", train_path.read_text()).replace("unused", "car")
    create_parent_directory(root / "data_3d_bboxes/train_full" / train_path.name).write_text(text)
    return train_path


def test_drive_4_is_read_from_train(tmp_path):
    write_train_full_file(tmp_path)
    assert [box.instance_id for box in read_boxes(get_box_file_path(tmp_path, 4))] == [26007]


def test_box_without_instance_id_is_rejected(tmp_path):
    write_train_full_file(tmp_path).unlink()
    with pytest.raises(SkippedFrameError, match="<object0> has no instanceId.*data_3d_bboxes/train"):
        read_boxes(get_box_file_path(tmp_path, 4))


@pytest.mark.parametrize("axis_signs", [(1, 1, 1), (1, -1, -1), (1, -1, 1)], ids=["upright", "inverted", "mirrored"])
def test_box_frame_is_upright_at_bottom_center(tmp_path, axis_signs):
    entry = CAR._replace(transform=CAR.transform @ np.diag([*axis_signs, 1]))
    (box,) = read_boxes(write_boxes(tmp_path, 3, [entry]))
    assert box.size_m == pytest.approx([4, 2, 1.5])
    assert box.world_from_box == pytest.approx(make_pose((10, 4, 0.25), yaw_deg=30), abs=1e-6)
