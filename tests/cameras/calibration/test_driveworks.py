import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenario_gen import InputError, load_lens
from scenario_gen.cameras.calibration.rigs import load_cameras
from testing.helpers import write_json
from testing.lenses import assert_same_projection

CAN_SENSOR = {"name": "can:vehicle", "protocol": "can.virtual", "properties": None}
BACKWARD = {"polynomial": "0 0.0018 0 1e-10", "polynomial-type": "pixeldistance-to-angle"}


def make_camera(properties, name="camera:rear:fisheye", **fields):
    intrinsics = {"Model": "ftheta", "width": "1800", "height": "1200", "cx": "901", "cy": "598"}
    pose = {"t": [-0.9, 0.1, 0.9], "roll-pitch-yaw": [3, 25, 170]}
    return {"name": name, "properties": intrinsics | properties, "nominalSensor2Rig_FLU": pose} | fields


@pytest.fixture
def write_rig(tmp_path):
    return lambda *sensors: write_json(tmp_path / "rig.json", {"rig": {"sensors": [CAN_SENSOR, *sensors]}})


@pytest.mark.parametrize("properties", [BACKWARD, {"bw-poly": BACKWARD["polynomial"]}])
def test_backward_polynomial_maps_radius_to_angle(write_rig, properties):
    lens = load_lens(write_rig(make_camera(properties)))
    theta = 0.0018 * 500 + 1e-10 * 500**3
    rays, _ = lens.unproject([[901 + 400, 598 - 300]])
    assert lens.size_px == (1800, 1200)
    assert rays[0] == pytest.approx([0.8 * np.sin(theta), -0.6 * np.sin(theta), np.cos(theta)], abs=1e-7)


def test_forward_polynomial_and_linear_term(write_rig):
    properties = {"polynomial": "0 550 2 -16", "polynomial-type": "angle-to-pixeldistance"}
    properties |= {"linear-c": "1.01", "linear-d": "0.002", "linear-e": "-0.003"}

    def project(rays):
        theta = np.arccos(rays[:, 2])
        points = rays[:, :2] * ((550 * theta + 2 * theta**2 - 16 * theta**3) / np.sin(theta))[:, None]
        return points @ np.array([[1.01, 0.002], [-0.003, 1]]).T + (901, 598)

    assert_same_projection(load_lens(write_rig(make_camera(properties))), project, 95, tolerance_px=1e-4)


def test_pose_includes_both_corrections(write_rig):
    corrections = {"correction_sensor_R_FLU": {"roll-pitch-yaw": [1, -2, 4]}, "correction_rig_T": [0.01, 0.02, 0.03]}
    (camera,) = load_cameras(write_rig(make_camera(BACKWARD, **corrections)))
    nominal, correction = Rotation.from_euler("xyz", [[3, 25, 170], [1, -2, 4]], degrees=True).as_matrix()
    flu_from_camera = [[0, 0, 1], [-1, 0, 0], [0, -1, 0]]
    assert camera.ego_from_camera[:3, :3] == pytest.approx(nominal @ correction @ flu_from_camera)
    assert camera.ego_from_camera[:, 3] == pytest.approx([-0.89, 0.12, 0.93, 1])


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        (BACKWARD | {"Model": "ocam"}, "must be one of ftheta; got 'ocam'"),
        (BACKWARD | {"windshield-horizontal-polynomial": "0 1 0"}, "windshield distortion"),
        (BACKWARD | {"polynomial": "0.0018 0 1e-10"}, "constant term of 0"),
        ({"polynomial": "0 0.0018"}, "has no 'polynomial-type'"),
    ],
)
def test_unsupported_lens_rejects_the_rig_but_not_its_other_lenses(write_rig, properties, message):
    path = write_rig(make_camera(properties, name="camera:front"), make_camera(BACKWARD))
    assert load_lens(path, "camera:rear:fisheye").center_px == (901, 598)
    with pytest.raises(InputError, match=message):
        load_cameras(path)
