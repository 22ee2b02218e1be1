"""A real Occ3D grid, edited and rendered through KITTI-360's calibration by each renderer."""

import numpy as np
import pytest
from pycocotools.coco import COCO

from scenario_gen import check, generate, load_scenario
from testing.helpers import write_spec

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module", params=["raytrace", "syntheocc-fe", "mivifi"])
def dataset(request, real_data_directory, occ3d_grid_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("occ3d")
    spec = f"""
        samples: 1
        splits: {{train: 1}}
        scene: {{source: occupancy, format: occ3d, path: {occ3d_grid_path}}}
        rig: {{calibration: {real_data_directory / "kitti360/calibration"}}}
        edits:
          - remove: {{class: car, nearest: 1}}
          - add: {{class: person, name: child, height_m: 1.15, at: [1.5, -3]}}
    """
    scenario = load_scenario(write_spec(directory, spec), [f"renderer={{name: {request.param}, verify: false}}"])
    return generate(scenario, directory / "out", executor="local")


@pytest.fixture(scope="module")
def coco(dataset):
    return COCO(dataset.root / "annotations/instances_train.json")


def test_dataset_passes_check(dataset):
    assert check(dataset.root) == []


def test_added_child_is_labeled_in_right_fisheye(coco):
    (child,) = (annotation for annotation in coco.anns.values() if annotation["attributes"]["actor"] == "child")
    assert coco.imgs[child["image_id"]]["camera"] == "image_03"
    assert not child["iscrowd"]
    assert coco.annToMask(child).shape == (1400, 1400)


def test_nearest_car_is_removed(coco):
    cars = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(catNms=["car"])))
    assert min(np.hypot(*car["attributes"]["box_3d"]["center_m"][:2]) for car in cars) > 17


def test_ultralytics_reads_exported_labels(dataset, coco):
    import evaluation.yolo  # noqa: F401  (makes Ultralytics work offline)
    from ultralytics.data import YOLODataset  # isort: skip

    yolo = YOLODataset(str(dataset.root / "train.txt"), data={"names": dict(enumerate(coco.cats))}, augment=False)
    expected_count = sum(not annotation["iscrowd"] for annotation in coco.anns.values())
    assert sum(len(image["cls"]) for image in yolo.labels) == expected_count
