"""The models of which no real file is available, and the validation that all formats share."""

import pytest
import yaml

from scenario_gen import InputError, load_lens
from scenario_gen.cameras.from_spec import build_rig
from testing.helpers import make_single_camera_rig_yaml
from testing.lenses import assert_same_projection, make_camera_matrix, make_fisheye_projection, make_pinhole_projection

MATRIX = make_camera_matrix(400, 410, 320, 240)
RADTAN = [-0.2, 0.05, 1e-3, -2e-3]
RATIONAL = [0.01, 0.1, 0.02, 3e-3]
INTRINSICS = {"fx": 400, "fy": 410, "cx": 320, "cy": 240}
DISTORTION = dict(zip(("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"), RADTAN + RATIONAL, strict=True))
# A double sphere with alpha = 0 is Mei's model, and so is an extended unified model with beta = 1, at xi = a / (1 - a).
PROJECT_WITH_HALF_ALPHA = make_pinhole_projection(make_camera_matrix(800, 820, 320, 240), [0] * 4, xi=1)


def make_kalibr(model, leading_intrinsics, distortion_model="none", coefficients=(), **fields):
    camera = {"camera_model": model, "distortion_model": distortion_model, "distortion_coeffs": list(coefficients)}
    camera |= {"intrinsics": [*leading_intrinsics, *INTRINSICS.values()], "resolution": [640, 480]}
    return {"cam0": camera | fields}


def make_basalt(camera_type, **intrinsics):
    identity = dict.fromkeys(("px", "py", "pz", "qx", "qy", "qz"), 0) | {"qw": 1}
    cameras = [{"camera_type": camera_type, "intrinsics": INTRINSICS | intrinsics}]
    return {"value0": {"T_imu_cam": [identity], "intrinsics": cameras, "resolution": [[640, 480]]}}


def make_camodocal(model_type):
    header = {"model_type": model_type, "image_width": 640, "image_height": 480}
    return header | {"projection_parameters": INTRINSICS, "distortion_parameters": DISTORTION}


@pytest.fixture
def write_calibration(tmp_path):
    def write(content):
        (tmp_path / "lens.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "lens.yaml"

    return write


@pytest.mark.parametrize(
    ("content", "project"),
    [
        (make_kalibr("pinhole", [], "radtan", RADTAN), make_pinhole_projection(MATRIX, RADTAN)),
        (make_kalibr("ds", [0.3, 0]), make_pinhole_projection(MATRIX, [0] * 4, xi=0.3)),
        (make_kalibr("eucm", [0.5, 1]), PROJECT_WITH_HALF_ALPHA),
        (make_basalt("ucm", alpha=0.5), PROJECT_WITH_HALF_ALPHA),
        (make_basalt("kb4", k1=0.01, k2=0.1, k3=0.02, k4=3e-3), make_fisheye_projection(MATRIX, RATIONAL)),
        (make_basalt("pinhole-radtan8", **DISTORTION), make_pinhole_projection(MATRIX, RADTAN + RATIONAL)),
        (make_camodocal("PINHOLE"), make_pinhole_projection(MATRIX, RADTAN)),
        (make_camodocal("PINHOLE_FULL"), make_pinhole_projection(MATRIX, RADTAN + RATIONAL)),
    ],
)
def test_synthetic_file_matches_opencv(write_calibration, content, project):
    assert_same_projection(load_lens(write_calibration(content)), project)


@pytest.mark.parametrize(
    ("resolution", "message"),
    [
        ([480, 640], "the width and the height are swapped"),
        ([320, 240], "another resolution"),
        ([960, 720], "another resolution"),
        ([1280, 720], "another resolution"),
        ([340, 480], "another resolution"),
    ],
)
def test_implausible_principal_point_is_rejected(write_calibration, resolution, message):
    with pytest.raises(InputError, match=rf"principal point \(320, 240\) is implausible .*{message}"):
        load_lens(write_calibration(make_kalibr("pinhole", [], resolution=resolution)))


@pytest.mark.parametrize("resolution", [[640, 320], [640, 900], [600, 440], [560, 560]])
def test_moderately_off_center_principal_point_is_accepted(write_calibration, resolution):
    assert load_lens(write_calibration(make_kalibr("pinhole", [], resolution=resolution))).center_px == (320, 240)


SIZELESS = {"camera_matrix": MATRIX.tolist(), "distortion_coefficients": RADTAN, "xi": 1.1}


@pytest.mark.parametrize(
    "rig",
    [
        make_single_camera_rig_yaml("{file: lens.yaml, size_px: [640, 480]}"),
        "rig: {calibration: lens.yaml, size_px: [640, 480], mounting: {position_m: [5, 0, 1]}}",
    ],
)
def test_spec_supplies_a_missing_size(write_calibration, load_test_scenario, rig):
    write_calibration(SIZELESS)
    (camera,) = build_rig(load_test_scenario(rig).base_spec).cameras
    assert camera.lens.size_px == (640, 480)
    assert_same_projection(camera.lens, make_pinhole_projection(MATRIX, RADTAN, xi=1.1))


@pytest.mark.parametrize(
    ("content", "size_px", "message"),
    [
        (SIZELESS, None, "has no image size. Add 'size_px"),
        (SIZELESS, (480, 640), "swapped"),
        (make_camodocal("PINHOLE"), (1280, 960), "640 × 480 px, but size_px is 1280 × 960"),
    ],
)
def test_missing_or_contradictory_size_is_rejected(write_calibration, content, size_px, message):
    with pytest.raises(InputError, match=message):
        load_lens(write_calibration(content), size_px=size_px)
