import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenario_gen import InputError
from scenario_gen.cameras.calibration.rigs import load_cameras
from scenario_gen.cameras.from_spec import build_rig
from testing.helpers import make_single_camera_rig_yaml
from testing.lenses import make_camera_matrix, sample_rays

CAMERA = "rig:\n  cameras:\n    - name: a\n      lens: {model: pinhole, fov_deg: 90, size_px: [64, 64]}\n"


@pytest.fixture
def build_cameras(load_test_scenario):
    return lambda text, *overrides: build_rig(load_test_scenario(text, *overrides).base_spec).cameras


@pytest.mark.parametrize(
    ("angles", "right", "forward"),
    [("yaw_deg: 90, pitch_deg: 30", [1, 0, 0], [0, np.sqrt(0.75), -0.5]), ("roll_deg: 90", [0, 0, -1], [1, 0, 0])],
)
def test_mounting_angles(build_cameras, angles, right, forward):
    (camera,) = build_cameras(make_single_camera_rig_yaml(mount=f"position_m: [0, 0, 1], {angles}"))
    assert camera.ego_from_camera[:3, 0] == pytest.approx(right)
    assert camera.ego_from_camera[:3, 2] == pytest.approx(forward)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAMERA + "      position_m: [1.5, 0, 0.7]", ":3: .*'a' .* inside the ego body"),
        (CAMERA + "      position_m: [5, 0, 0]", ":3: .*above the ground"),
        (CAMERA, ":3: .*exactly one of position_m, camera_to_ego"),
        (CAMERA + f"      camera_to_ego: {(np.eye(4) * 2).tolist()}", ":5: .*must be a rigid"),
        (CAMERA.replace("90", "200") + "      position_m: [5, 0, 1]", ":4: .*spans under 180"),
        ("rig: {preset: surround}", ":1: .*Did you mean 'surround4'"),
    ],
)
def test_invalid_rig_is_rejected_with_its_line(load_test_scenario, text, message):
    with pytest.raises(InputError, match="spec.yaml" + message):
        load_test_scenario(text)


def test_rig_file_is_inlined_before_overrides(build_cameras, tmp_path):
    (tmp_path / "rig.yaml").write_text(CAMERA + "      position_m: [5, 0, 1]\n")
    assert build_cameras("rig: rig.yaml", "rig.width_px=32")[0].lens.size_px == (32, 32)


def test_error_in_a_rig_file_names_that_file(load_test_scenario, tmp_path):
    (tmp_path / "rig.yaml").write_text(CAMERA + "      position: [5, 0, 1]\n")
    with pytest.raises(InputError, match="rig.yaml:5: .*position_m"):
        load_test_scenario("rig: rig.yaml")


def test_surround4_scales_with_the_ego(build_cameras):
    assert 4.4 < build_cameras("rig: surround4\nego: {size_m: [5.5, 2, 2]}")[0].ego_from_camera[0, 3] < 4.5


@pytest.mark.parametrize(("index", "y_sign"), [(0, 1), (1, -1)])
def test_kitti360_preset_matches_the_real_calibration(real_data_directory, build_cameras, index, y_sign):
    real = load_cameras(real_data_directory / "kitti360/calibration")[index]
    preset = build_cameras("rig: kitti360")[index]
    rays = sample_rays(100)
    assert np.allclose(real.ego_from_camera, preset.ego_from_camera, atol=1e-3)
    assert np.abs(real.lens.project(rays)[0] - preset.lens.project(rays)[0]).max() < 0.01
    assert y_sign * real.ego_from_camera[1, 2] > 0.99
    assert real.ego_from_camera[2, 1] < -0.99


def test_nuscenes_preset_matches_the_real_tables(real_data_directory, build_cameras):
    directory = real_data_directory / "nuscenes/v1.0-mini"
    channels = {row["token"]: row["channel"] for row in json.loads((directory / "sensor.json").read_text())}
    rows = {
        channels[row["sensor_token"]]: row for row in json.loads((directory / "calibrated_sensor.json").read_text())
    }
    cameras = build_cameras("rig: nuscenes")
    assert len(cameras) == 6
    for camera in cameras:
        rotation = Rotation.from_quat(rows[camera.name]["rotation"], scalar_first=True).as_matrix()
        matrix = make_camera_matrix(*camera.lens.focal_px, *camera.lens.center_px)
        assert np.allclose(camera.ego_from_camera[:3, :3], rotation, atol=2e-3)
        assert np.allclose(matrix, rows[camera.name]["camera_intrinsic"], atol=0.5)
