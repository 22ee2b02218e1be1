import json

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from scenario_gen import InputError, load_lens
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.pipeline.sampling import sample_scene
from testing.helpers import write_json

SYNWOODSCAPE = {
    "name": "FV",
    "extrinsic": {"quaternion": [0.5, -0.5, 0.5, -0.5], "translation used in CARLA (CARLA reference)": [2, 0, 0.8]},
    "intrinsic": {"width": 1280.0, "height": 966.0, "aspect_ratio": 1.0, "cx_offset": 4.0, "cy_offset": -3.0}
    | {"model": "radial_poly", "k1": 340.0, "k2": -30.0, "k3": 45.0, "k4": -7.0},
}


@pytest.fixture
def camchain_path(real_data_directory):
    return real_data_directory / "calibrations/kalibr/camchain-imucam-imucalib.yaml"


@pytest.fixture
def load_poses(load_test_scenario):
    def load(path, mounting="of: cam0, position_m: [1, 0, 2], yaw_deg: 30"):
        scenario = load_test_scenario(f"rig: {{calibration: {path}, mounting: {{{mounting}}}}}")
        return np.array([camera.ego_from_camera for camera in build_rig(scenario.base_spec).cameras])

    return load


def test_mounting_locates_one_camera_and_keeps_the_relative_poses(load_poses, camchain_path):
    first, second = load_poses(camchain_path)
    expected_second_from_first = np.array(yaml.safe_load(camchain_path.read_text())["cam1"]["T_cn_cnm1"])
    assert first[:3, 3] == pytest.approx((1, 0, 2))
    assert first[:3, 2] == pytest.approx((np.sqrt(0.75), 0.5, 0))
    assert np.linalg.inv(second) @ first == pytest.approx(expected_second_from_first, abs=1e-6)


def test_mounting_locates_the_imu(load_poses, camchain_path):
    first, _ = load_poses(camchain_path, "imu_to_ego: [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 3], [0, 0, 0, 1]]")
    imu_from_first = np.linalg.inv(yaml.safe_load(camchain_path.read_text())["cam0"]["T_cam_imu"])
    assert first[:3, 3] == pytest.approx(imu_from_first[:3, 3] + (0, 0, 3))


def test_camchain_without_an_imu_gives_the_same_poses(load_poses, camchain_path, tmp_path):
    camchain = yaml.safe_load(camchain_path.read_text())
    for camera in camchain.values():
        del camera["T_cam_imu"]
    (tmp_path / "camchain.yaml").write_text(yaml.safe_dump(camchain))
    assert load_poses(tmp_path / "camchain.yaml") == pytest.approx(load_poses(camchain_path), abs=1e-6)


def test_basalt_and_kalibr_poses_of_the_same_cameras_agree(load_poses, camchain_path, real_data_directory):
    basalt_path = real_data_directory / "calibrations/basalt/tumvi_512_ds_calib.json"
    assert load_poses(basalt_path) == pytest.approx(load_poses(camchain_path), abs=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kalibr/kalibr_imucam_chain.yaml", "spec.yaml:1: .*where on the vehicle.*'mounting: {of: cam0"),
        ("opencv, model: fisheye", "under 'cameras'.*position_m"),
    ],
)
def test_rig_without_poses_is_rejected(real_data_directory, load_test_scenario, keys, message):
    with pytest.raises(InputError, match=message):
        load_test_scenario(f"rig: {{calibration: {real_data_directory}/calibrations/{keys}}}")


def test_synwoodscape_file_gives_a_lens(tmp_path):
    lens = load_lens(write_json(tmp_path / "FV.json", SYNWOODSCAPE))
    assert (lens.size_px, lens.center_px) == ((1280, 966), (643.5, 479.5))


def test_synwoodscape_rig_needs_a_mounting(load_test_scenario, tmp_path):
    write_json(tmp_path / "FV.json", SYNWOODSCAPE)
    with pytest.raises(InputError, match="Add 'mounting: {of: FV"):
        load_test_scenario("rig: {calibration: FV.json}")


@pytest.mark.integration
def test_woodscape_rig_has_the_horizon_of_its_real_images(real_data_directory, load_test_scenario):
    views = sample_scene(load_test_scenario(f"rig: {{calibration: {real_data_directory}/woodscape}}"), 0).views
    semantic_passes = [view.render_semantic_pass() for view in views]
    assert [view.camera.name for view in views] == ["FV", "MVL", "MVR", "RV"]
    for semantic, path in zip(semantic_passes, sorted(real_data_directory.glob("woodscape/*.json")), strict=True):
        rotation = Rotation.from_quat(json.loads(path.read_text())["extrinsic"]["quaternion"])
        forward_x, forward_y, _ = rotation.apply((0, 0, 1))
        headings = np.arctan2(forward_y, forward_x) + np.radians(np.arange(-60, 61, 20))
        horizon_rays = rotation.inv().apply(np.column_stack([np.cos(headings), np.sin(headings), 0 * headings]))
        u, v = np.rint(load_lens(path).project(horizon_rays)[0]).astype(int).T
        assert (semantic[v - 3, u] == CLASS_ID["sky"]).all()
        assert (semantic[v + 3, u] != CLASS_ID["sky"]).all()
    # The vanishing point of the street in the real front and rear image: model-labelled.
    for semantic, (u, v) in ((semantic_passes[0], (640, 352)), (semantic_passes[3], (650, 258))):
        assert np.flatnonzero(semantic[:, u] == CLASS_ID["road"])[0] == pytest.approx(v, abs=10)
