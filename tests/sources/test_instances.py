import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenario_gen.sources.instances import split_instances


@pytest.mark.parametrize("yaw_deg", [0, 30, 90])
@pytest.mark.parametrize("voxel_m", [0.4, 0.5])
@pytest.mark.parametrize(
    "positions_m",
    [
        [(0, 0)],
        [(0, 0), (4.7, 0)],
        [(0, 0), (5.6, 0)],
        [(0, 0), (0, 2.2)],
        [(0, 0), (4.8, 0), (9.6, 0)],
        [(0, 2.4 * index) for index in range(4)],
    ],
)
def test_adjacent_cars_are_separate_instances(positions_m, yaw_deg, voxel_m):
    centers_m = (np.indices((80, 80, 4)).reshape(3, -1).T - (39.7, 39.6, 0)) * voxel_m
    local_m = Rotation.from_euler("z", -yaw_deg, degrees=True).apply(centers_m)
    offsets_m = np.abs(local_m - np.pad(positions_m, ((0, 0), (0, 1)))[:, None])
    margin_m = (voxel_m / 2, voxel_m / 2, 0)
    is_body = (offsets_m < np.add((2.2, 0.9, 0.9), margin_m)).all(axis=2)
    is_cabin = (offsets_m < np.add((1.2, 0.7, 1.5), margin_m)).all(axis=2)
    car_masks = (is_body | is_cabin).reshape(-1, 80, 80, 4)
    instances = split_instances(car_masks.any(axis=0), "car", voxel_m)
    assert len(instances) == len(positions_m)
    assert all(car_masks[:, *indices.T].mean(axis=1).max() > 0.85 for indices in instances)


def test_fragments_of_one_car_are_merged():
    mask = np.zeros((30, 30, 4), bool)
    mask[5:9, 5:10] = True
    mask[11:16, 5:10] = True
    assert len(split_instances(mask, "car", 0.4)) == 1
