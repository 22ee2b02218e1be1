"""Files that `cv2.FileStorage` writes, against OpenCV's own projection."""

import cv2
import numpy as np
import pytest

from scenario_gen import InputError, load_lens
from testing.lenses import assert_same_projection, make_camera_matrix, make_fisheye_projection, make_pinhole_projection

MATRIX = make_camera_matrix(800, 810, 640.5, 355)
COEFFICIENTS = np.array([0.6, 0.03, 1e-4, 2e-4, 1e-3, 0.9, 0.15, 6e-3, 2e-3, -1e-3, 3e-3, 1e-3, 0.02, -0.01])
RADTAN = np.array([[-0.2, 0.05, 1e-3, -2e-3, 0.01]])
SIZE = {"image_width": 1280, "image_height": 720}
ENTRIES = SIZE | {"camera_matrix": MATRIX, "distortion_coefficients": RADTAN}
PROJECT = make_pinhole_projection(MATRIX, RADTAN)
parametrize_suffixes = pytest.mark.parametrize("suffix", ["yml", "xml", "json"])


def write_storage(path, entries, flags=cv2.FILE_STORAGE_WRITE):
    storage = cv2.FileStorage(str(path), flags)
    for key, value in entries.items():
        if isinstance(value, list):  # as C++ writes a cv::Size
            storage.startWriteStruct(key, cv2.FILE_NODE_SEQ | cv2.FILE_NODE_FLOW)
            for item in value:
                storage.write("", item)
            storage.endWriteStruct()
        elif key == "comment":
            storage.writeComment(value)
        else:
            storage.write(key, value)
    storage.release()
    return path


@parametrize_suffixes
@pytest.mark.parametrize("count", [5, 8, 12, 14])
def test_every_coefficient_count(tmp_path, suffix, count):
    path = write_storage(tmp_path / f"a.{suffix}", ENTRIES | {"distortion_coefficients": COEFFICIENTS[:count]})
    assert_same_projection(load_lens(path), make_pinhole_projection(MATRIX, COEFFICIENTS[:count]), 40)


@parametrize_suffixes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_base64(tmp_path, suffix, dtype):
    entries = ENTRIES | {"camera_matrix": MATRIX.astype(dtype)}
    path = write_storage(tmp_path / f"a.{suffix}", entries, cv2.FILE_STORAGE_WRITE_BASE64)
    assert "640.5" not in path.read_text()
    assert_same_projection(load_lens(path), PROJECT)


@parametrize_suffixes
def test_gzip(tmp_path, suffix):
    assert_same_projection(load_lens(write_storage(tmp_path / f"a.{suffix}.gz", ENTRIES)), PROJECT)


@parametrize_suffixes
def test_append_mode(tmp_path, suffix):
    path = write_storage(tmp_path / f"a.{suffix}", {"camera_matrix": MATRIX, "distortion_coefficients": RADTAN})
    assert_same_projection(load_lens(write_storage(path, SIZE, cv2.FILE_STORAGE_APPEND)), PROJECT)


@parametrize_suffixes
@pytest.mark.parametrize(
    "entries",
    [
        SIZE | {"comment": "flags: +zero_tangent_dist", "note": "Jo's rig: http://a/b, x:1"} | ENTRIES,
        {"image_Width": 1280, "image_Height": 720, "Camera_Matrix": MATRIX, "Distortion_Coefficients": RADTAN.T},
        {"cameraResolution": [1280, 720], "cameraMatrix": MATRIX, "dist_coeffs": RADTAN},
        {
            "CameraExtrinsicMat": np.eye(4),
            "CameraMat": MATRIX,
            "DistCoeff": RADTAN,
            "ImageSize": [1280, 720],
            "DistModel": "plumb_bob",
        },
    ],
    ids=["comments", "old tutorial", "interactive calibration", "autoware"],
)
def test_key_spellings(tmp_path, suffix, entries):
    lens = load_lens(write_storage(tmp_path / f"a.{suffix}", entries))
    assert lens.size_px == (1280, 720)
    assert_same_projection(lens, PROJECT)


@pytest.mark.parametrize("declaration", [{"fisheye_model": 1}, {"DistModel": "equidistant"}])
def test_declared_fisheye_model(tmp_path, declaration):
    path = write_storage(tmp_path / "a.yml", ENTRIES | declaration | {"distortion_coefficients": RADTAN[:, :4]})
    assert_same_projection(load_lens(path), make_fisheye_projection(MATRIX, RADTAN[:, :4]))


def test_stereo_file_has_two_cameras(tmp_path):
    path = write_storage(
        tmp_path / "a.yml", {"M1": MATRIX + np.diag([9, 9, 0]), "D1": RADTAN / 2, "M2": MATRIX, "D2": RADTAN}
    )
    assert_same_projection(load_lens(path, "cam2", size_px=(1280, 720)), PROJECT)
    assert load_lens(path, "cam1", size_px=(1280, 720)).focal_px == (809, 819)


def test_omnidirectional_stereo_file(tmp_path):
    entries = {"camera_matrix_1": MATRIX, "distortion_coefficients_1": RADTAN[:, :4], "xi_1": 1.1}
    lens = load_lens(write_storage(tmp_path / "a.xml", entries), size_px=(1280, 720))
    assert_same_projection(lens, make_pinhole_projection(MATRIX, RADTAN[:, :4], xi=1.1))


def test_npz_of_the_python_tutorial(tmp_path):
    np.savez(tmp_path / "a.npz", mtx=MATRIX, dist=RADTAN, rvecs=np.zeros((12, 3, 1)), roi=(1, 2, 1200, 700))
    assert_same_projection(load_lens(tmp_path / "a.npz", size_px=(1280, 720)), PROJECT)


def test_keys_without_a_space_are_read_as_by_opencv(tmp_path):
    path = write_storage(tmp_path / "a.yml", ENTRIES)
    path.write_text(path.read_text().replace("image_width: ", "image_width:").replace("data: [", "data:["))
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    assert load_lens(path).size_px == (storage.getNode("image_width").real(), 720)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(MATRIX.T.copy(), "is transposed"), (MATRIX * 2, "must have the form"), (MATRIX * 0, "not calibrated")],
)
def test_malformed_camera_matrix_is_rejected(tmp_path, matrix, message):
    with pytest.raises(InputError, match=rf"a.yml:\d+: 'camera_matrix' .*{message}"):
        load_lens(write_storage(tmp_path / "a.yml", ENTRIES | {"camera_matrix": matrix}))


@pytest.mark.parametrize("name", ["a.yml.gz", "a.npz"])
def test_corrupt_archive_is_rejected(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 corrupt")
    with pytest.raises(InputError, match=f"{name}: not "):
        load_lens(tmp_path / name)
