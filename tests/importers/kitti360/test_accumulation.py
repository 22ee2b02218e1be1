import numpy as np
import pytest

from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.importers.kitti360.accumulation import load_accumulated_point_cloud
from scenario_gen.importers.kitti360.files import DriveWindow
from testing.synthetic_kitti360 import OBJECT_KITTI_IDS, OBJECT_SEMANTIC_IDS, BoxEntry, write_boxes, write_point_cloud

WINDOW = (100, 300)
NEXT_WINDOW = (290, 500)
LATER_PASS = (5000, 5200)
ROAD_INSTANCE_ID = 7000


def make_car_box(object_index, x_m, window):
    return BoxEntry(13, object_index, -1, window, make_pose((x_m, 4, 0.8)) @ np.diag([4.4, 2, 1.6, 1]))


def write_cloud(root, drive, window, boxes):
    """Writes a static cloud with one road point, and with points that fill each of `boxes`."""
    semantic_ids = {OBJECT_KITTI_IDS[name]: semantic_id for name, semantic_id in OBJECT_SEMANTIC_IDS.items()}
    unit_points = np.random.default_rng(0).uniform(-0.45, 0.45, (60, 3))
    points = [np.zeros((1, 3)), *(transform_points(box.transform, unit_points) for box in boxes)]
    instance_ids = [semantic_ids[box.kitti_id] * 1000 + box.object_index for box in boxes]
    point_ids = np.array([ROAD_INSTANCE_ID, *np.repeat(instance_ids, len(unit_points))], int)
    write_point_cloud(root, drive, window, np.vstack(points), point_ids)


def load_reliability(root, drive=3, window=WINDOW, neighbor_windows=()):
    """Returns whether each static object of `window` is reliable, by instance id."""
    neighbors = tuple(DriveWindow(drive, *frames, "train") for frames in neighbor_windows)
    cloud = load_accumulated_point_cloud(root, DriveWindow(drive, *window, "train"), neighbors, 0)
    return {box.instance_id: static_object.is_reliable for box, static_object in cloud.static_objects.items()}


def test_box_from_later_pass_is_found_by_instance_id(tmp_path):
    box = make_car_box(1, 10, LATER_PASS)
    write_boxes(tmp_path, 3, [box])
    write_cloud(tmp_path, 3, WINDOW, [box])
    assert load_reliability(tmp_path) == {26001: True}


def test_car_that_is_parked_only_in_later_pass_is_excluded(tmp_path):
    boxes = [make_car_box(1, 10, WINDOW), make_car_box(2, 20, LATER_PASS)]
    write_boxes(tmp_path, 3, boxes)
    write_cloud(tmp_path, 3, WINDOW, boxes[:1])
    assert load_reliability(tmp_path) == {26001: True}


def test_box_in_neighbor_cloud_is_found_by_instance_id(tmp_path):
    box = make_car_box(1, 30, LATER_PASS)
    write_boxes(tmp_path, 3, [box])
    write_cloud(tmp_path, 3, WINDOW, [])
    write_cloud(tmp_path, 3, NEXT_WINDOW, [box])
    assert load_reliability(tmp_path, neighbor_windows=[NEXT_WINDOW]) == {26001: True}


def test_adjacent_instances_from_different_passes_stay_separate(tmp_path):
    boxes = [make_car_box(1, 10, WINDOW), make_car_box(2, 10.5, NEXT_WINDOW)]
    write_boxes(tmp_path, 3, boxes)
    write_cloud(tmp_path, 3, WINDOW, boxes)
    assert load_reliability(tmp_path, neighbor_windows=[NEXT_WINDOW]) == {26001: True, 26002: True}


def test_box_of_window_without_points_is_unreliable(tmp_path):
    write_boxes(tmp_path, 3, [make_car_box(1, 10, WINDOW)])
    write_cloud(tmp_path, 3, WINDOW, [])
    assert load_reliability(tmp_path) == {26001: False}


def test_duplicate_box_without_points_is_dropped(tmp_path):
    boxes = [make_car_box(1, 10, WINDOW), make_car_box(2, 10.2, LATER_PASS)]
    write_boxes(tmp_path, 3, boxes)
    write_cloud(tmp_path, 3, WINDOW, boxes[1:])
    assert load_reliability(tmp_path) == {26002: True}


@pytest.mark.integration
@pytest.mark.parametrize("drive", [4, 5])
def test_every_real_window_finds_devkit_boxes(real_data_directory, tmp_path, drive):
    """The devkit exported each window's boxes by instance id. Here each is stored once, under its last window."""
    kitti_ids = {semantic_id: OBJECT_KITTI_IDS[name] for name, semantic_id in OBJECT_SEMANTIC_IDS.items()}
    boxes_by_geometry = {}
    boxes_by_window = {}
    for path in sorted((real_data_directory / "kitti360/extras/window_boxes").glob(f"{drive:04d}_*.npy"), reverse=True):
        window = tuple(map(int, path.stem.split("_")[1:]))
        boxes_by_window[window] = []
        for *geometry, _, semantic_id, _ in np.load(path).reshape(-1, 9):
            if semantic_id in kitti_ids:
                transform = make_pose(geometry[:3]) @ np.diag([*geometry[3:], 1])
                box = BoxEntry(kitti_ids[semantic_id], len(boxes_by_geometry) + 1, -1, window, transform)
                boxes_by_window[window].append(boxes_by_geometry.setdefault(tuple(geometry), box))
    write_boxes(tmp_path, drive, boxes_by_geometry.values())
    assert sum(box.window != window for window, boxes in boxes_by_window.items() for box in boxes) > 100
    for window, boxes in boxes_by_window.items():
        write_cloud(tmp_path, drive, window, boxes)
        reliability = load_reliability(tmp_path, drive, window)
        reliable_indices = {instance_id % 1000 for instance_id, is_reliable in reliability.items() if is_reliable}
        assert reliable_indices == {box.object_index for box in boxes}
