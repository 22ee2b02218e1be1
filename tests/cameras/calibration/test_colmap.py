import struct

import pytest

from scenario_gen import InputError, load_lens
from scenario_gen.cameras.calibration.rigs import list_calibration_paths
from testing.lenses import assert_same_projection, make_camera_matrix, make_fisheye_projection, make_pinhole_projection

HEADER = "# Camera list with one line of data per camera:\n#   CAMERA_ID, MODEL, WIDTH, HEIGHT, PARAMS[]\n"
COEFFICIENTS = [0.02, 0.01, 1e-3, -2e-3, 3e-3, 0.04, 0.05, 6e-3]


@pytest.mark.parametrize("filename", ["cameras.txt", "cameras.bin"])
@pytest.mark.parametrize(
    ("model_id", "model_name", "focal_px", "coefficient_count"),
    [
        (0, "SIMPLE_PINHOLE", [420], 0),
        (1, "PINHOLE", [420, 421], 0),
        (2, "SIMPLE_RADIAL", [420], 1),
        (3, "RADIAL", [420], 2),
        (4, "OPENCV", [420, 421], 4),
        (5, "OPENCV_FISHEYE", [420, 421], 4),
        (6, "FULL_OPENCV", [420, 421], 8),
        (8, "SIMPLE_RADIAL_FISHEYE", [420], 1),
        (9, "RADIAL_FISHEYE", [420], 2),
        (14, "SIMPLE_FISHEYE", [420], 0),
        (15, "FISHEYE", [420, 421], 0),
    ],
)
def test_model_matches_opencv_with_a_half_pixel_shift(
    tmp_path, filename, model_id, model_name, focal_px, coefficient_count
):
    coefficients = COEFFICIENTS[:coefficient_count]
    values = [*focal_px, 700, 500, *coefficients]
    (tmp_path / "cameras.txt").write_text(f"{HEADER}1 {model_name} 1400 1000 {' '.join(map(str, values))}\n")
    (tmp_path / "cameras.bin").write_bytes(struct.pack(f"<QIiQQ{len(values)}d", 1, 1, model_id, 1400, 1000, *values))
    make_projection = make_fisheye_projection if "FISHEYE" in model_name else make_pinhole_projection
    matrix = make_camera_matrix(focal_px[0], focal_px[-1], 699.5, 499.5)
    lens = load_lens(tmp_path / filename)
    assert lens.size_px == (1400, 1000)
    assert_same_projection(lens, make_projection(matrix, coefficients + [0] * (4 - coefficient_count)), 45)


def test_unsupported_model_rejects_only_its_camera(tmp_path):
    (tmp_path / "cameras.txt").write_text("1 FOV 640 480 400 400 320 240 0.9\n2 PINHOLE 640 480 400 410 320 240\n")
    assert load_lens(tmp_path / "cameras.txt", "2").focal_px == (400, 410)
    with pytest.raises(InputError, match="cameras.txt:1: .*got FOV"):
        load_lens(tmp_path / "cameras.txt", "1")


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("cameras.txt", b"1 OPENCV 640 480 400 410 320 240", ":1: OPENCV needs 8 finite parameters"),
        ("cameras.txt", b"1 PINHOLE 640 480 400,5 410 320 240", ":1: expected CAMERA_ID"),
        ("cameras.txt", b"1 PINHOLE 640 480 400 410 320 240\n" * 2, "2 cameras with the name '1'"),
        ("cameras.bin", struct.pack("<QIiQQd", 1, 1, 0, 640, 480, 400), "not a complete COLMAP"),
    ],
)
def test_invalid_file_is_rejected(tmp_path, filename, content, message):
    (tmp_path / filename).write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_lens(tmp_path / filename)


def test_model_directory_resolves_to_its_camera_file(tmp_path):
    for name in ("cameras.txt", "images.txt", "points3D.txt"):
        (tmp_path / name).touch()
    assert list_calibration_paths(tmp_path) == [tmp_path / "cameras.txt"]
