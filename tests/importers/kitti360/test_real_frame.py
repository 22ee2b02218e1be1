"""Imports the real images, pose, calibration and boxes of one frame, with a synthetic point cloud."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from scenario_gen import import_kitti360
from scenario_gen.cameras.calibration.kitti360 import load_fisheye_cameras
from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.importers.common import SkipReason
from scenario_gen.importers.kitti360.ego_mask import build_default_ego_mask
from testing import synthetic_kitti360
from testing.helpers import run_cli, write_json

CAR_SEMANTIC_ID = 26
POLE_SEMANTIC_ID = 17
COCO_CAR_ID = 3
WINDOW = (1, 282)  # The real window starts at frame 2, and the available images are of frames 0 and 1.


@pytest.fixture(scope="module")
def dataset(real_data_directory, tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    source = real_data_directory / "kitti360"
    for directory in ("calibration", "data_poses", f"data_2d_raw/{synthetic_kitti360.format_drive_name(3)}"):
        shutil.copytree(source / directory, root / directory, copy_function=shutil.copyfile)
    rng = np.random.default_rng(0)
    boxes = []
    points = []
    instance_ids = []
    for row in np.load(source / "extras/window_boxes/0003_0000000002_0000000282.npy"):
        *center_m, length_m, width_m, height_m, angle_rad, semantic_id, object_index = row
        # The exported angle is that of one diagonal of the box. For cars it is the other diagonal.
        diagonal_rad = np.arctan2(width_m, length_m) * (-1 if semantic_id == CAR_SEMANTIC_ID else 1)
        transform = make_pose(center_m, -np.degrees(angle_rad + diagonal_rad)) @ np.diag(
            [length_m, width_m, height_m, 1]
        )
        box_points = rng.uniform(-0.5, 0.5, (4000, 3))
        if semantic_id == CAR_SEMANTIC_ID:
            is_body_or_cabin = (box_points[:, 2] < 0.1) | (abs(box_points[:, 0]) < 0.27)
            box_points = box_points[is_body_or_cabin] * (0.88, 0.8, 0.85)
            boxes.append(synthetic_kitti360.BoxEntry(13, int(object_index) + 1, -1, WINDOW, transform))
        elif semantic_id == POLE_SEMANTIC_ID:
            box_points *= (0.2, 0.2, 1)
        else:
            continue
        points.append(transform_points(transform, box_points))
        instance_ids.append(np.full(len(box_points), int(semantic_id * 1000 + object_index + 1)))
    synthetic_kitti360.write_boxes(root, 3, boxes)
    cloud_path = synthetic_kitti360.write_point_cloud(root, 3, WINDOW, np.vstack(points), np.concatenate(instance_ids))
    synthetic_kitti360.write_splits(root, train=[], val=[cloud_path])
    return import_kitti360(root, tmp_path_factory.mktemp("real-import") / "data", executor="local")


@pytest.fixture(scope="module")
def detr_results(dataset):
    """DETR's COCO results for the left fisheye image."""
    from transformers import pipeline

    detector = pipeline("object-detection", model="facebook/detr-resnet-50", device="cpu")
    image = json.loads((dataset.root / "annotations/instances_val.json").read_text())["images"][0]
    results = []
    for detection in detector(Image.open(dataset.root / image["file_name"]), threshold=0.05):
        x0, y0, x1, y1 = (detection["box"][key] for key in ("xmin", "ymin", "xmax", "ymax"))
        results.append(
            {
                "image_id": image["id"],
                "category_id": detector.model.config.label2id[detection["label"]],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "score": detection["score"],
            }
        )
    return results


@pytest.mark.integration
def test_frame_without_pose_is_skipped(dataset):
    assert dataset.list_sample_ids() == ["kitti360-0003-0000000001"]
    assert dataset.manifest["skipped"][SkipReason.MISSING_POSE]["frames"] == 1


@pytest.mark.integration
@pytest.mark.network
def test_parked_car_label_matches_detr(dataset, detr_results):
    (label,) = [label for label in dataset[0].pictures[0].labels if not label.ignore and label.range_m < 20]
    cars = [result for result in detr_results if result["category_id"] == COCO_CAR_ID]
    detection = max(cars, key=lambda result: result["score"])
    assert label.class_name == "car"
    assert synthetic_kitti360.compute_box_iou(label.bbox, detection["bbox"]) > 0.65


@pytest.mark.integration
@pytest.mark.network
def test_score_command_says_that_labels_are_derived(dataset, detr_results, tmp_path):
    predictions_path = write_json(tmp_path / "detr.json", detr_results)
    options = ["--test", dataset.root, "--predictions", predictions_path, "--classes", "coco", "-o", tmp_path / "out"]
    result = run_cli("score", *options, program="scenario-eval")
    assert result.returncode == 0, result.stderr
    assert "derived" in result.stdout
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert "derived" in report["labels"]
    assert report["map50"] > 0


def test_default_ego_mask_agrees_with_fsnet_mask(real_data_directory):
    fsnet_image = Image.open(real_data_directory / "kitti360/extras/fisheye_masks/fisheye_mask.png")
    expected_mask = np.array(fsnet_image.resize((1400, 1400))) == 0
    for camera in load_fisheye_cameras(real_data_directory / "kitti360/calibration"):
        assert (build_default_ego_mask(camera).to_array() == expected_mask)[700:].mean() > 0.9
