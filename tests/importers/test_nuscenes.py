"""Imports a real keyframe through the devkit. Four tables that the real files lack are written here."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import scenario_gen
from scenario_gen import InputError, import_nuscenes
from scenario_gen.core.transforms import transform_points
from scenario_gen.importers.nuscenes import CAMERA_NAMES, parse_conditions
from scenario_gen.pipeline.sampling import sample_scene
from testing.helpers import run_cli, write_json, write_spec
from testing.surroundocc import write_real_scan_grid
from testing.synthetic_kitti360 import compute_box_iou, create_parent_directory

pytestmark = pytest.mark.integration

# By mmdetection3d's class index.
CATEGORIES = (
    "vehicle.car",
    "vehicle.truck",
    "vehicle.trailer",
    "vehicle.bus.rigid",
    "vehicle.construction",
    "vehicle.bicycle",
    "vehicle.motorcycle",
    "human.pedestrian.adult",
    "movable_object.trafficcone",
    "movable_object.barrier",
)


def run_import(root, output, **options):
    return import_nuscenes(root, output, executor="local", **options)


def read_table(root, name):
    return json.loads((root / f"v1.0-mini/{name}.json").read_text())


def write_table(root, name, rows):
    write_json(root / f"v1.0-mini/{name}.json", rows)


def copy_occ3d_file(path, root, keyframe):
    shutil.copyfile(path, create_parent_directory(root / f"gts/scene-0061/{keyframe['token']}/labels.npz"))


@pytest.fixture(scope="module")
def keyframe(real_data_directory):
    """mmdetection3d's export of the keyframe."""
    return json.loads(next(real_data_directory.glob("nuscenes/extras/*.derived.json")).read_text())["data_list"][0]


@pytest.fixture(scope="module")
def root(real_data_directory, keyframe, tmp_path_factory):
    root = tmp_path_factory.mktemp("nuScenes")
    for directory in ("samples", "v1.0-mini"):
        shutil.copytree(real_data_directory / "nuscenes" / directory, root / directory, copy_function=shutil.copyfile)
    category_tokens = {category["name"]: category["token"] for category in read_table(root, "category")}
    world_from_lidar = np.array(keyframe["ego2global"]) @ keyframe["lidar_points"]["lidar2ego"]
    annotations = []
    instances = []
    for index, box in enumerate(keyframe["instances"]):
        if box["bbox_label_3d"] < 0:
            continue
        *center_m, length_m, width_m, height_m, yaw_rad = box["bbox_3d"]
        rotation = Rotation.from_matrix(world_from_lidar[:3, :3]) * Rotation.from_euler("z", yaw_rad)
        instances.append({"token": f"i{index}", "category_token": category_tokens[CATEGORIES[box["bbox_label_3d"]]]})
        annotations.append(
            {
                "token": f"a{index}",
                "sample_token": keyframe["token"],
                "instance_token": f"i{index}",
                "prev": "",
                "next": "",
                "translation": (world_from_lidar @ [*center_m, 1])[:3].tolist(),
                "size": [width_m, length_m, height_m],
                "rotation": rotation.as_quat(scalar_first=True).tolist(),
                "attribute_tokens": [],
                "visibility_token": "4",
                "num_lidar_pts": box["num_lidar_pts"],
                "num_radar_pts": box["num_radar_pts"],
            }
        )
    log_token = read_table(root, "scene")[0]["log_token"]
    Image.new("L", (8, 8)).save(root / "map.png")
    write_table(root, "sample_annotation", annotations)
    write_table(root, "instance", instances)
    write_table(root, "log", [{"token": log_token}])
    write_table(root, "map", [{"token": "m", "log_tokens": [log_token], "filename": "map.png"}])
    return root


@pytest.fixture
def root_copy(root, tmp_path):
    return shutil.copytree(root, tmp_path / "nuScenes")


@pytest.fixture(scope="module")
def dataset(root, tmp_path_factory):
    return run_import(root, tmp_path_factory.mktemp("imported") / "data")


def test_keyframe_has_official_scene_and_split(dataset):
    (record,) = dataset
    assert (record.scene, record.split) == ("nuscenes-scene-0061", "train")
    assert record.conditions == {"time": "day", "weather": "clear"}
    assert tuple(image_record.camera for image_record in record.pictures) == CAMERA_NAMES


def test_imported_dataset_passes_check(dataset):
    assert scenario_gen.check(dataset.root) == []


def test_jpegs_are_copied_unchanged(dataset, root, keyframe):
    for image_record in dataset[0].pictures:
        source_path = next(root.rglob(keyframe["images"][image_record.camera]["img_path"]))
        assert dataset.read_file(image_record.file) == source_path.read_bytes()


def test_each_camera_has_pose_of_its_timestamp(dataset, keyframe):
    for image_record in dataset[0].pictures:
        capture = keyframe["images"][image_record.camera]
        expected_pose = np.array(keyframe["lidar_points"]["lidar2ego"]) @ np.linalg.inv(capture["lidar2cam"])
        assert image_record.timestamp_us == round(capture["timestamp"] * 1e6)
        assert np.array(image_record.camera_to_ego) == pytest.approx(expected_pose, abs=2e-3)


def test_labels_match_mmdetection3d_projections(dataset, keyframe):
    for image_record in dataset[0].pictures:
        corner_boxes = [instance["bbox"] for instance in keyframe["cam_instances"][image_record.camera]]
        expected_boxes = [(x0, y0, x1 - x0, y1 - y0) for x0, y0, x1, y1 in corner_boxes]
        ious = [
            max(compute_box_iou(label.amodal_bbox, box) for box in expected_boxes)
            for label in image_record.labels
            if label.truncation < 0.5
        ]
        assert min(ious) > 0.4
        assert 0.6 < np.mean(ious) < 0.97


@pytest.mark.parametrize(
    ("description", "time", "weather"),
    [("Night, rain", "night", "rain"), ("After rain, bus", "day", "overcast"), ("Terrain, knight", "day", "clear")],
)
def test_conditions_are_parsed_from_description(description, time, weather):
    assert parse_conditions(description) == {"time": time, "weather": weather}


@pytest.fixture(scope="module")
def occ3d_dataset(root, keyframe, occ3d_grid_path, tmp_path_factory):
    """A night scene with a real Occ3D grid. The grid is of another keyframe, so it does not match the images."""
    directory = tmp_path_factory.mktemp("occ3d")
    root = shutil.copytree(root, directory / "nuScenes")
    (scene,) = read_table(root, "scene")
    write_table(root, "scene", [scene | {"description": "Night, rain, terrain"}])
    copy_occ3d_file(occ3d_grid_path, root, keyframe)
    return run_import(root, directory / "data", scenes=["61"])


def test_caption_has_described_conditions(occ3d_dataset):
    assert occ3d_dataset[0].caption.startswith("street, night, rain, with")


def test_occ3d_grid_is_stored_as_scene(occ3d_dataset):
    assert occ3d_dataset.scene(occ3d_dataset[0]).world[0].voxels.voxel_m == 0.4


def test_imported_scene_can_be_sampled(occ3d_dataset, tmp_path):
    spec_path = write_spec(tmp_path, f"scene: {{source: dataset, path: {occ3d_dataset.root}}}")
    sampled = sample_scene(scenario_gen.load_scenario(spec_path), 0)
    assert (sampled.scene_id, sampled.split) == (occ3d_dataset[0].scene, "train")
    assert sum(actor.actor_type == "barrier" for actor in sampled.scene.actors) > 10


def test_surroundocc_grid_is_placed_by_lidar_calibration(root, real_data_directory, tmp_path):
    _, ego_points_m, _ = write_real_scan_grid(real_data_directory, tmp_path / "grids")
    dataset = run_import(root, tmp_path / "out", occupancy=tmp_path / "grids")
    voxels = dataset.scene(dataset[0]).world[0].voxels
    distances_m = np.hypot(ego_points_m[:, 0], ego_points_m[:, 1])
    distant_points_m = ego_points_m[(distances_m > 20) & (distances_m < 45) & (abs(ego_points_m[:, 2]) < 2)]
    indices = (transform_points(np.linalg.inv(voxels.frame_from_grid), distant_points_m) / 0.5).astype(int)
    assert voxels.voxel_m == 0.5
    assert (voxels.class_ids[tuple(indices.T)] > 0).mean() > 0.999


def test_openocc_grid_is_rejected(root_copy, keyframe, real_data_directory, tmp_path):
    copy_occ3d_file(next(real_data_directory.glob("nuscenes/extras/occ*/*.npz")), root_copy, keyframe)
    with pytest.raises(InputError, match="1 skipped because .* other class ids.*OpenOcc"):
        run_import(root_copy, tmp_path / "out")


def test_unknown_scene_is_rejected(root, tmp_path):
    with pytest.raises(InputError, match="has no 'scene-0062'"):
        run_import(root, tmp_path / "out", scenes=["62"])


def test_command_reports_missing_version(root, tmp_path):
    result = run_cli("import", "nuscenes", root, "-o", tmp_path / "out", "--version", "v1.0-trainval")
    assert result.returncode == 2
    assert "v1.0-trainval: no such directory" in result.stderr


def test_keyframe_without_pose_is_skipped(root_copy, tmp_path):
    write_table(root_copy, "ego_pose", read_table(root_copy, "ego_pose")[1:])
    with pytest.raises(InputError, match="1 skipped because it has no pose"):
        run_import(root_copy, tmp_path / "out")


def test_truncated_table_is_rejected(root_copy, tmp_path):
    (root_copy / "v1.0-mini/instance.json").write_text('[{"token": ')
    with pytest.raises(InputError, match="tables are missing, truncated or corrupt"):
        run_import(root_copy, tmp_path / "out")
