"""Each real file against the model of its tool: OpenCV where it implements that, and otherwise the formula."""

import json
import re

import cv2
import numpy as np
import pytest
import yaml

from scenario_gen import InputError, load_lens
from testing.lenses import (
    assert_round_trip,
    assert_same_projection,
    make_camera_matrix,
    make_fisheye_projection,
    make_pinhole_projection,
    sample_rays,
)

# Each reference yields, per camera, the options of `load_lens`, a projection, and its maximum angle in degrees.


def iter_camodocal_references(path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)

    def read_values(section, *keys):
        return [storage.getNode(f"{section}_parameters").getNode(key).real() for key in keys]

    if storage.getNode("model_type").string() == "MEI":
        matrix = make_camera_matrix(*read_values("projection", "gamma1", "gamma2", "u0", "v0"))
        distortion = read_values("distortion", "k1", "k2", "p1", "p2")
        yield {}, make_pinhole_projection(matrix, distortion, *read_values("mirror", "xi")), 110
    else:
        matrix = make_camera_matrix(*read_values("projection", "mu", "mv", "u0", "v0"))
        yield {}, make_fisheye_projection(matrix, read_values("projection", "k2", "k3", "k4", "k5")), 89


def iter_kalibr_references(path):
    for name, camera in yaml.safe_load(re.sub("%YAML.*", "", path.read_text())).items():
        matrix = make_camera_matrix(*camera["intrinsics"][-4:])
        if camera["camera_model"] == "omni":
            xi = camera["intrinsics"][0]
            yield {"camera": name}, make_pinhole_projection(matrix, camera["distortion_coeffs"], xi), 110
        else:
            yield {"camera": name}, make_fisheye_projection(matrix, camera["distortion_coeffs"]), 89


def iter_ros_references(path):
    camera = yaml.safe_load(path.read_text())
    matrix = np.reshape(camera["camera_matrix"]["data"], (3, 3))
    yield {}, make_fisheye_projection(matrix, camera["distortion_coefficients"]["data"]), 89


def iter_opencv_references(path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    project = make_fisheye_projection(storage.getNode("camera_matrix").mat(), storage.getNode("dist_coeffs").mat())
    yield {"model": "kannala_brandt"}, project, 89


def iter_basalt_references(path):
    for index, camera in enumerate(json.loads(path.read_text())["value0"]["intrinsics"]):

        def project(rays, intrinsics=camera["intrinsics"]):
            x, y, z = rays.T
            z = z + intrinsics.get("xi", 0)
            alpha = intrinsics["alpha"]
            depth = alpha * np.sqrt(intrinsics.get("beta", 1) * (x * x + y * y) + z * z) + (1 - alpha) * z
            points = np.column_stack([x / depth, y / depth])
            return points * (intrinsics["fx"], intrinsics["fy"]) + (intrinsics["cx"], intrinsics["cy"])

        yield {"camera": f"cam{index}"}, project, 110


def iter_ocamcalib_references(path):
    """Follows OCamCalib's MATLAB world2cam, which finds the root of the direct polynomial."""
    rows = [[*map(float, line.split())] for line in re.findall(r"(?m)^[-\d].*", path.read_text())]
    (_, *coefficients), _, (row, column), (c, d, e), _ = rows

    def project(rays):
        down, right, backward = rays[:, 1], rays[:, 0], -rays[:, 2]
        sine = np.hypot(down, right)
        radii = []
        for slope in backward / sine:
            roots = np.roots(np.subtract(coefficients, [0, slope, 0, 0, 0])[::-1])
            radii.append(roots[(roots.imag == 0) & (roots.real > 0)].real.min())
        x, y = down / sine * radii, right / sine * radii
        return np.column_stack([x * e + y + column, x * c + y * d + row])

    yield {}, project, 95


def iter_woodscape_references(path):
    intrinsic = json.loads(path.read_text())["intrinsic"]

    def project(rays):
        sine = np.hypot(rays[:, 0], rays[:, 1])
        theta = np.pi / 2 - np.arctan2(rays[:, 2], sine)
        radius = sum(intrinsic[f"k{power}"] * theta**power for power in range(1, 5))
        cx = intrinsic["cx_offset"] + intrinsic["width"] / 2 - 0.5
        cy = intrinsic["cy_offset"] + intrinsic["height"] / 2 - 0.5
        return rays[:, :2] * (radius / sine)[:, None] * (1, intrinsic["aspect_ratio"]) + (cx, cy)

    yield {}, project, 100


@pytest.fixture(
    params=[
        ("calibrations/camodocal/*", iter_camodocal_references, 5),
        ("calibrations/kalibr/*", iter_kalibr_references, 8),
        ("calibrations/ros/*", iter_ros_references, 2),
        ("calibrations/opencv/*", iter_opencv_references, 4),
        ("calibrations/basalt/*", iter_basalt_references, 4),
        ("calibrations/ocamcalib/*", iter_ocamcalib_references, 2),
        ("woodscape/*.json", iter_woodscape_references, 4),
        ("kitti360/calibration/*.yaml", iter_camodocal_references, 2),
    ],
    ids=lambda parameters: parameters[0],
)
def real_cameras(request, real_data_directory):
    pattern, iter_references, expected_count = request.param
    paths = sorted(real_data_directory.glob(pattern))
    cameras = [(path, *reference) for path in paths for reference in iter_references(path)]
    assert len(cameras) == expected_count
    return cameras


def test_real_lens_matches_its_reference(real_cameras):
    for path, options, project, max_angle_deg in real_cameras:
        assert_same_projection(load_lens(path, **options), project, max_angle_deg, tolerance_px=0.05)


def test_real_lens_round_trips(real_cameras):
    for path, options, *_ in real_cameras:
        assert_round_trip(load_lens(path, **options))


def test_file_saved_on_windows_gives_the_same_lens(real_cameras, tmp_path):
    for path, options, *_ in real_cameras:
        copy_path = tmp_path / f"Kopie é{path.suffix.upper()}"
        copy_path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
        assert load_lens(copy_path, **options) == load_lens(path, **options)


def test_two_basalt_models_of_one_camera_agree(real_data_directory):
    directory = real_data_directory / "calibrations/basalt"
    rays = sample_rays(80)
    pixels, is_valid = load_lens(directory / "tumvi_512_ds_calib.json", "cam0").project(rays)
    other_rays, _ = load_lens(directory / "tumvi_512_eucm_calib.json", "cam0").unproject(pixels[is_valid])
    assert is_valid.mean() > 0.98
    assert np.einsum("ij,ij->i", other_rays, rays[is_valid]).min() > np.cos(np.radians(0.5))


def test_kitti360_rectified_camera(real_data_directory):
    lens = load_lens(real_data_directory / "kitti360/calibration/perspective.txt", camera="image_00")
    assert (lens.size_px, lens.center_px) == ((1408, 376), (682.049453, 238.769549))


def test_real_fold_back_is_reported(real_data_directory, caplog):
    load_lens(real_data_directory / "calibrations/opencv/left.yaml", model="fisheye")
    assert "folds back at 86.9°" in caplog.text


@pytest.mark.parametrize(
    ("relative_path", "options", "message"),
    [
        ("calibrations/opencv/left.yaml", {}, "does not say which model.*'model: kannala_brandt'"),
        ("calibrations/kalibr/kalibr_imucam_chain.yaml", {}, "Set 'camera' to one of cam0, cam1"),
        ("kitti360/calibration/perspective.txt", {}, "image_00, image_01"),
        ("calibrations/camodocal/left.yaml", {"model": "pinhole"}, "holds a mei lens, not pinhole"),
    ],
)
def test_ambiguous_or_contradictory_request_is_rejected(real_data_directory, relative_path, options, message):
    with pytest.raises(InputError, match=message):
        load_lens(real_data_directory / relative_path, **options)


@pytest.mark.parametrize(
    "relative_path",
    ["kalibr/kalibr_imucam_chain.yaml", "ocamcalib/calib_results_0.txt", "basalt/tumvi_512_ds_calib.json"],
)
def test_truncated_file_is_rejected(real_data_directory, tmp_path, relative_path):
    (tmp_path / "cut").write_bytes((real_data_directory / "calibrations" / relative_path).read_bytes()[:330])
    with pytest.raises(InputError, match="cut"):
        load_lens(tmp_path / "cut", "cam0")


def test_decimal_comma_is_rejected_with_its_line(real_data_directory, tmp_path):
    text = (real_data_directory / "calibrations/camodocal/left.yaml").read_text()
    (tmp_path / "comma.yaml").write_text(text.replace("xi: 1.", "xi: 1,"))
    with pytest.raises(InputError, match="comma.yaml:8: 'mirror_parameters.xi' needs 1 number"):
        load_lens(tmp_path / "comma.yaml")
