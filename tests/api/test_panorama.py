import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from scenario_gen import InputError, check, generate, merge, panorama
from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.io.images import read_image
from testing.helpers import run_cli, write_spec

pytestmark = pytest.mark.integration

GPANO_PREFIX = "{http://ns.google.com/photos/1.0/panorama/}"
EXIF_ORIENTATION_TAG = 0x0112


def read_outpainted_mask(panorama_path):
    return np.array(Image.open(panorama_path.with_suffix(".mask.png"))) > 0


def compute_pixel_differences(first_path, second_path):
    return np.abs(read_image(first_path).astype(int) - read_image(second_path)).mean(axis=2)


@pytest.fixture(scope="module")
def image_path(real_data_directory):
    return min(real_data_directory.glob("bdd100k/*/*.jpg"))


@pytest.fixture(scope="module")
def paths_by_seed(image_path, tmp_path_factory):
    directory = tmp_path_factory.mktemp("seeds")
    return [panorama(image_path, directory / f"{seed}.jpg", fov_deg=60, height_px=512, seed=seed) for seed in range(3)]


def test_command_reproduces_function_output(image_path, paths_by_seed, tmp_path):
    result = run_cli("panorama", image_path, "-o", tmp_path / "out.jpg", "--fov-deg", 60, "--height-px", 512)
    assert result.returncode == 0, result.stderr
    assert compute_pixel_differences(tmp_path / "out.jpg", paths_by_seed[0]).mean() < 1


def test_seed_changes_only_outpainted_pixels(paths_by_seed):
    differences = compute_pixel_differences(*paths_by_seed[:2])
    mask = read_outpainted_mask(paths_by_seed[0])
    assert differences[mask].mean() > 5
    assert differences[~mask].mean() < 1


def test_mask_covers_sphere_outside_image(paths_by_seed):
    assert 0.9 < read_outpainted_mask(paths_by_seed[0]).mean() < 0.98


def test_left_and_right_edges_are_seamless(paths_by_seed):
    images = np.array([read_image(path) for path in paths_by_seed], int)
    column_differences = np.abs(images - np.roll(images, 1, axis=2)).mean(axis=(0, 1, 3))
    # The seam is at a JPEG block boundary, so it is compared with the other block boundaries.
    assert column_differences[0] <= np.percentile(column_differences[16::16], 90)


def test_jpeg_has_gpano_metadata(paths_by_seed):
    (description,) = ElementTree.fromstring(Image.open(paths_by_seed[0]).info["xmp"])[0]
    assert description.get(f"{GPANO_PREFIX}ProjectionType") == "equirectangular"
    assert description.get(f"{GPANO_PREFIX}FullPanoWidthPixels") == "1024"
    assert description.get(f"{GPANO_PREFIX}CroppedAreaImageHeightPixels") == "512"


@pytest.mark.parametrize(
    ("images", "rig"),
    [("woodscape", "woodscape"), ("kitti360/data_2d_raw/2013_05_28_drive_0003_sync", "kitti360/calibration")],
)
def test_real_rig_is_stitched(real_data_directory, tmp_path, images, rig):
    path = panorama(real_data_directory / images, tmp_path / "out.jpg", rig=real_data_directory / rig, height_px=512)
    mask = read_outpainted_mask(path)
    assert mask[250:262].mean() < 0.15
    assert mask[-20:].all()
    assert read_image(path)[mask].mean() > 30


def test_exif_orientation_is_applied(image_path, tmp_path):
    image = Image.open(image_path).resize((320, 180))
    image.save(tmp_path / "upright.png")
    exif = Image.Exif()
    exif[EXIF_ORIENTATION_TAG] = 6
    image.transpose(Image.Transpose.ROTATE_90).convert("RGBA").save(tmp_path / "Été rotated.PNG", exif=exif)
    expected_path = panorama(tmp_path / "upright.png", tmp_path / "upright.jpg", height_px=128)
    path = panorama(tmp_path / "Été rotated.PNG", tmp_path / "rotated.jpg", height_px=128)
    assert path.read_bytes() == expected_path.read_bytes()


def test_16_bit_image_is_scaled_to_8_bits(tmp_path):
    expected = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(expected.astype(np.uint16) * 257).save(tmp_path / "16-bit.png")
    assert np.array_equal(read_image(tmp_path / "16-bit.png", "L"), expected)


@pytest.mark.parametrize(
    ("source", "output", "options", "message"),
    [
        ("image.jpg", "image.jpg", {}, "would overwrite the input"),
        ("image.jpg", "out.png", {}, "must be a .jpg file or a directory"),
        ("text.jpg", "out.jpg", {}, "cannot be read as an image"),
        ("image.jpg", "out.jpg", {"fov_deg": 190}, r"fov_deg must be in \[5, 160\]; got 190"),
        ("image.jpg", "out.jpg", {"height_px": 10}, r"height_px must be in \[64, 4096\]; got 10"),
        (".", "out.jpg", {}, "For the images of a rig, set rig"),
        (".", "out.jpg", {"rig": "surround4"}, "0 for 'front'"),
        (".", "out.jpg", {"rig": "surround4", "yaw_deg": 30}, "yaw_deg applies only to a single image"),
    ],
)
def test_invalid_input_is_rejected(tmp_path, source, output, options, message):
    Image.new("RGB", (64, 64)).save(tmp_path / "image.jpg")
    (tmp_path / "text.jpg").write_text("not an image")
    with pytest.raises(InputError, match=message):
        panorama(tmp_path / source, tmp_path / output, **options)


@pytest.fixture(scope="module")
def merged_dataset(tmp_path_factory):
    """A dataset that was generated with both immersive outputs, and then merged."""
    directory = tmp_path_factory.mktemp("immersive")
    spec = """
        samples: 1
        scene: {layout: residential}
        rig: {preset: surround4, width_px: 240}
        edits: [{add: {class: person, name: child, height_m: 1.15, at: [2, 3]}}]
        outputs: [panorama, mpi-jpeg]
    """
    dataset = generate(write_spec(directory, spec), directory / "generated", executor="local")
    return merge([dataset.root], directory / "merged")


def get_output_path(dataset, output_name):
    return dataset.resolve_path(dataset[0].assets[output_name])


def test_merge_keeps_immersive_outputs(merged_dataset):
    assert set(merged_dataset[0].assets) == {"panorama", "invented", "panorama_labels", "mpi-jpeg"}
    assert check(merged_dataset.root) == []


def test_panorama_labels_cover_only_observed_pixels(merged_dataset):
    labels = json.loads(get_output_path(merged_dataset, "panorama_labels").read_text())["labels"]
    mask = read_outpainted_mask(get_output_path(merged_dataset, "panorama"))
    assert "child" in [label["actor"] for label in labels]
    assert not any((coco_mask.decode(label["segmentation"]) & mask).any() for label in labels)


def test_mpi_of_rig_is_cubemap(merged_dataset):
    planes, is_cubemap = ImmersiveEncoder().codec.decode_planes(read_image(get_output_path(merged_dataset, "mpi-jpeg")))
    assert is_cubemap
    assert planes.shape == (32, 768, 1152, 4)


def test_check_reports_missing_mask(merged_dataset, tmp_path):
    root = shutil.copytree(merged_dataset.root, tmp_path / "copy")
    (root / merged_dataset[0].assets["invented"]).unlink()
    assert "mask.png: missing" in check(root)[0]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset")
    spec_path = write_spec(directory, "samples: 2\nrig: {preset: surround4, width_px: 96}")
    return generate(spec_path, directory / "data", executor="local")


@pytest.fixture(scope="module")
def output_directory(dataset, tmp_path_factory):
    return panorama(dataset.root, tmp_path_factory.mktemp("panoramas"))


def test_resume_writes_only_missing_panoramas(dataset, output_directory):
    existing_path, deleted_path = sorted(output_directory.glob("*.jpg"))
    modified_ns = existing_path.stat().st_mtime_ns
    expected_content = deleted_path.read_bytes()
    deleted_path.unlink()
    panorama(dataset.root, output_directory)
    assert existing_path.stat().st_mtime_ns == modified_ns
    assert deleted_path.read_bytes() == expected_content


def test_resume_rejects_changed_seed(dataset, output_directory):
    with pytest.raises(InputError, match="settings: seed"):
        panorama(dataset.root, output_directory, seed=1)


def test_panoramas_are_added_to_dataset(dataset):
    panorama(dataset.root, dataset.root)
    assert all("panorama" in record.assets for record in dataset)
    assert check(dataset.root) == []
