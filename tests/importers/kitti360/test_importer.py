"""Imports of a synthetic drive in KITTI-360's layout."""

import shutil

import numpy as np
import pytest

import evaluation
import scenario_gen
from scenario_gen import InputError, import_kitti360
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.transforms import transform_points
from scenario_gen.importers.common import SkipReason
from scenario_gen.renderers.diffusion.semantic_mpi import compute_camera_semantic_mpi
from scenario_gen.scene.occupancy import build_occupancy
from testing import synthetic_kitti360
from testing.helpers import read_dataset_files, run_cli, write_spec

pytestmark = pytest.mark.integration

DRIVE_NAME = synthetic_kitti360.format_drive_name(synthetic_kitti360.DRIVE)
BOXES_PATH = f"data_3d_bboxes/train/{DRIVE_NAME}.xml"
POSES_PATH = f"data_poses/{DRIVE_NAME}/poses.txt"


def run_import(root, output, **options):
    return import_kitti360(root, output, executor="local", workers=1, **options)


def get_skip_counts(dataset):
    return {reason: skipped["frames"] for reason, skipped in dataset.manifest["skipped"].items()}


def list_labels(record):
    return [label for image_record in record.pictures for label in image_record.labels]


def get_largest_car_labels(record):
    labels = sorted(list_labels(record), key=lambda label: label.area)
    return {label.instance: label for label in labels if label.class_name == "car"}


def truncate_file(path, removed_byte_count):
    path.write_bytes(path.read_bytes()[:-removed_byte_count])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("KITTI 360")


@pytest.fixture(scope="module")
def exact_labels(root):
    return synthetic_kitti360.write_drive(root, 4, {(1, 12): "train", (12, 22): "val"}, (5, 8, 12, 15, 18))


@pytest.fixture(scope="module")
def source_files(root, exact_labels):
    return read_dataset_files(root)


@pytest.fixture(scope="module")
def dataset(root, source_files, tmp_path_factory):
    return run_import(root, tmp_path_factory.mktemp("imported") / "data")


@pytest.fixture
def root_copy(root, exact_labels, tmp_path):
    return shutil.copytree(root, tmp_path / "root")


def test_import_does_not_modify_source(dataset, root, source_files):
    assert read_dataset_files(root) == source_files


def test_imported_dataset_passes_check(dataset):
    assert scenario_gen.check(dataset.root) == []


def test_derived_boxes_match_exact_labels(dataset, exact_labels):
    metrics = synthetic_kitti360.compare_with_ground_truth(dataset, exact_labels)
    assert metrics["label_count"] > 40
    assert metrics["mean_iou"] >= 0.85
    assert metrics["occluded_label_count"] == 0
    assert metrics["missing_count"] <= 0.03 * metrics["expected_count"]


def test_manifest_reports_agreement_with_front_camera_masks(dataset):
    agreement = dataset.manifest["agreement"]
    assert agreement["frames"] == 1
    assert agreement["objects"] > 3
    assert agreement["box_iou"] > 0.8


def test_splits_follow_official_lists(dataset):
    splits = {int(record.id[-10:]): record.split for record in dataset}
    assert splits == {5: "train", 8: "train", 15: "val", 18: "val"}


def test_frame_in_both_splits_is_skipped(dataset):
    expected = {"the train and val splits share it": {"frames": 1, "example": "drive 3, frame 12"}}
    assert dataset.manifest["skipped"] == expected


def test_record_describes_scene_and_label_source(dataset):
    assert dataset[0].caption.startswith("street, day, with ")
    assert "cars" in dataset[0].caption
    assert "derived" in dataset[0].label_source


def test_road_voxels_are_at_ground_level(dataset):
    voxels = dataset.scene(dataset[0]).world[0].voxels
    top_corners_m = (np.argwhere(voxels.class_ids == CLASS_ID["road"]) + 1) * voxels.voxel_m
    assert voxels.voxel_m == 0.2
    assert np.median(transform_points(voxels.frame_from_grid, top_corners_m)[:, 2]) == pytest.approx(0, abs=0.06)


def test_occupancy_includes_moving_objects(dataset):
    # People are only in the dynamic point cloud.
    assert (dataset.scene(dataset[0]).world[0].voxels.class_ids == CLASS_ID["person"]).any()


def test_occupancy_projects_onto_car_labels(dataset):
    scene = dataset.scene(dataset[0])
    for image_record in dataset[0].pictures:
        semantic_mpi = compute_camera_semantic_mpi(scene, build_occupancy(scene), image_record.to_camera())
        car_mask = np.any([label.mask.to_array() for label in image_record.labels if label.class_name == "car"], axis=0)
        assert (semantic_mpi.first_hit_class[car_mask] == CLASS_ID["car"]).mean() > 0.9


@pytest.fixture(scope="module")
def rerendered_dataset(dataset, tmp_path_factory):
    directory = tmp_path_factory.mktemp("rerendered")
    spec = f"""
        samples: 4
        scene: {{source: dataset, path: {dataset.root}}}
        rig: {{preset: surround4, width_px: 200}}
        edits: [{{add: {{class: person, name: child, height_m: 1.15, at: [5.5, 0]}}}}]
        conditions: {{weather: snow}}
    """
    return scenario_gen.generate(write_spec(directory, spec), directory / "data", executor="local")


def test_rerendering_keeps_scene_ids_and_splits(dataset, rerendered_dataset):
    expected = sorted((record.scene, record.split) for record in dataset)
    assert sorted((record.scene, record.split) for record in rerendered_dataset) == expected


def test_rerendering_applies_edits_and_conditions(rerendered_dataset):
    for record in rerendered_dataset:
        assert "child" in {label.actor for label in list_labels(record)}
        assert record.conditions["weather"] == "snow"


def test_rerendering_keeps_car_positions(dataset, rerendered_dataset):
    imported_centers_m = [label.box_3d.center_m for record in dataset for label in list_labels(record)]
    for record in rerendered_dataset:
        nearest_car = min(get_largest_car_labels(record).values(), key=lambda label: label.range_m)
        assert np.linalg.norm(np.subtract(imported_centers_m, nearest_car.box_3d.center_m), axis=1).min() < 0.3


def test_detector_report_says_that_labels_are_derived(dataset, rerendered_dataset, tmp_path):
    report = evaluation.train(
        rerendered_dataset.root, dataset.root, tmp_path / "yolo", init="scratch", steps=2, batch=2, image_px=64
    )
    assert 0 <= report["map"] <= 1
    assert "derived" in report["labels"]
    assert "derived" in (tmp_path / "yolo/report.html").read_text()


def test_wider_selection_extends_dataset(dataset, root, tmp_path):
    subset = run_import(root, tmp_path / "out", drives=[3], frames="5")
    assert subset.list_sample_ids() == dataset.list_sample_ids()[:1]
    assert read_dataset_files(run_import(root, tmp_path / "out").root) == read_dataset_files(dataset.root)


def test_unusable_frames_are_counted_then_retried(dataset, root, root_copy, tmp_path):
    truncate_file(root_copy / f"data_2d_raw/{DRIVE_NAME}/image_03/data_rgb/0000000008.png", 50_000)
    truncate_file(next(root_copy.rglob("static/0000000012_*.ply")), 9)
    pose_lines = (root_copy / POSES_PATH).read_text().splitlines(keepends=True)
    (root_copy / POSES_PATH).write_text("".join(line for line in pose_lines if not line.startswith("15 ")))
    partial_dataset = run_import(root_copy, tmp_path / "out")
    assert len(partial_dataset) == 1
    assert get_skip_counts(partial_dataset) == {
        SkipReason.CORRUPT_IMAGE: 1,
        SkipReason.MISSING_POSE: 1,
        SkipReason.CORRUPT_POINT_CLOUD: 1,
        SkipReason.SHARED_BY_SPLITS: 1,
    }
    assert run_import(root, tmp_path / "out").list_sample_ids() == dataset.list_sample_ids()


def test_corrupt_box_file_is_reported(root_copy, tmp_path):
    truncate_file(root_copy / BOXES_PATH, 400)
    with pytest.raises(InputError, match=f"(?s)No frame can be imported.*{SkipReason.CORRUPT_BOX_FILE}"):
        run_import(root_copy, tmp_path / "out")


def test_invalid_pose_row_skips_its_frame(root_copy, tmp_path):
    pose_lines = (root_copy / POSES_PATH).read_text().splitlines()
    pose_lines[7] = "8" + " 0" * 12
    (root_copy / POSES_PATH).write_text("\n".join(pose_lines))
    dataset = run_import(root_copy, tmp_path / "out", frames="5-8")
    assert dataset.list_sample_ids() == ["kitti360-0003-0000000005"]
    assert dataset.manifest["skipped"] == {SkipReason.INVALID_POSE: {"frames": 1, "example": "drive 3, frame 8"}}


def test_record_times_come_from_timestamp_files(root_copy, tmp_path):
    lines = (f"1970-01-01 00:00:10.{index * 104_000_000:09d}\n" for index in range(9))
    (root_copy / f"data_2d_raw/{DRIVE_NAME}/image_02/timestamps.txt").write_text("".join(lines))
    (record,) = run_import(root_copy, tmp_path / "out", frames="5")
    assert record.time_s == 0.52
    assert [image_record.timestamp_us for image_record in record.pictures] == [10_520_000, None]


def remove_box(root, instance_id):
    elements = (root / BOXES_PATH).read_text().split("<object")
    remaining_elements = (element for element in elements if f"<instanceId>{instance_id % 1000}<" not in element)
    (root / BOXES_PATH).write_text("<object".join(remaining_elements))


def move_points_out_of_box(root, instance_id):
    for path in root.rglob("static/*.ply"):
        header, terminator, body = path.read_bytes().partition(b"end_header\n")
        vertices = np.frombuffer(body, synthetic_kitti360.STATIC_POINT_DTYPE).copy()
        vertices["z"][vertices["instance"] == instance_id] -= 500
        path.write_bytes(header + terminator + vertices.tobytes())


@pytest.mark.parametrize("corrupt_object", [remove_box, move_points_out_of_box])
def test_object_without_box_or_points_is_ignore_region(dataset, root_copy, tmp_path, corrupt_object):
    scored_cars = [label for label in get_largest_car_labels(dataset[0]).values() if not label.ignore]
    original = max(scored_cars, key=lambda label: label.area)
    corrupt_object(root_copy, original.instance)
    label = get_largest_car_labels(run_import(root_copy, tmp_path / "out", frames="5")[0])[original.instance]
    assert label.ignore == "unsure"
    assert synthetic_kitti360.compute_box_iou(label.bbox, original.bbox) > 0.5


def test_output_inside_source_is_rejected(root, exact_labels):
    with pytest.raises(InputError, match="only reads"):
        run_import(root, root / "out")


def test_unknown_drive_is_rejected(root, exact_labels, tmp_path):
    with pytest.raises(InputError, match=r"drives must be among \[3\]; got 9"):
        run_import(root, tmp_path / "out", drives=[9])


def test_command_reports_missing_archive_without_traceback(tmp_path):
    (tmp_path / "root/calibration").mkdir(parents=True)
    result = run_cli("import", "kitti360", tmp_path / "root", "-o", tmp_path / "out")
    assert result.returncode == 2
    assert "data_poses: no such directory" in result.stderr
    assert "Traceback" not in result.stderr
