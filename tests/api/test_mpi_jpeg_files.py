import shutil

import numpy as np
import pytest
from PIL import Image

from scenario_gen import InputError, decode_mpi_jpeg, encode_mpi_jpeg, generate
from scenario_gen.io.images import list_image_paths, read_image
from testing.helpers import run_cli
from testing.mpi_reference import compute_best_planar_psnr, compute_interior_psnr, iter_layered_mpis, render_mpi_view

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def planes(real_data_directory):
    """An MPI whose size is not a multiple of the JPEG block size."""
    return next(iter_layered_mpis(list_image_paths(real_data_directory / "panoramas"), 1))[:, :203, :301]


@pytest.fixture(scope="module")
def plane_directory(planes, tmp_path_factory):
    directory = tmp_path_factory.mktemp("my planes")
    for index, plane in enumerate(planes):
        Image.fromarray(plane).save(directory / f"rgba_{index}.PNG", compress_level=1)
    return directory


@pytest.fixture(scope="module")
def jpeg_path(plane_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("encoded") / "mpi.jpg"
    result = run_cli("mpi-jpeg", "encode", plane_directory, "-o", path)
    assert result.returncode == 0, result.stderr
    return path


def test_jpeg_has_no_data_outside_pixels(jpeg_path):
    assert [marker for marker, _ in Image.open(jpeg_path).applist] == ["APP0"]
    assert jpeg_path.read_bytes().endswith(b"\xff\xd9")


def test_decode_command_restores_parallax(jpeg_path, planes, tmp_path):
    result = run_cli("mpi-jpeg", "decode", jpeg_path, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    restored_planes = np.stack([read_image(path, "RGBA") for path in sorted(tmp_path.iterdir())])
    translation_m = (0.068, 0)
    expected_view = render_mpi_view(planes, translation_m)
    planar_psnr = compute_best_planar_psnr(render_mpi_view(planes), expected_view, translation_m)
    assert compute_interior_psnr(render_mpi_view(restored_planes, translation_m), expected_view) > planar_psnr + 2


def test_decode_does_not_overwrite_png_files(jpeg_path, plane_directory):
    with pytest.raises(InputError, match="already holds PNG files"):
        decode_mpi_jpeg(jpeg_path, plane_directory)


def test_encode_rejects_wrong_plane_count(plane_directory, tmp_path):
    directory = shutil.copytree(plane_directory, tmp_path / "planes", ignore=shutil.ignore_patterns("rgba_3.PNG"))
    with pytest.raises(InputError, match="holds 31 PNG files"):
        encode_mpi_jpeg(directory, tmp_path / "out.jpg")


@pytest.mark.parametrize("is_blank", [True, False])
def test_decode_rejects_ordinary_jpeg(real_data_directory, tmp_path, is_blank):
    if is_blank:
        image = Image.new("RGB", (128, 128), "gray")
    else:
        image = Image.open(min(real_data_directory.glob("bdd100k/*/*.jpg"))).resize((320, 180))
    image.save(tmp_path / "image.jpg", quality=40)
    with pytest.raises(InputError, match="image.jpg: is an ordinary image"):
        decode_mpi_jpeg(tmp_path / "image.jpg", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_encode_rejects_dataset_without_range(load_test_scenario, tmp_path):
    dataset = generate(load_test_scenario("samples: 1"), tmp_path / "data", executor="local")
    with pytest.raises(InputError, match=r"outputs: \[scene\]"):
        encode_mpi_jpeg(dataset.root, tmp_path / "out.jpg")
