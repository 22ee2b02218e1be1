"""Malformed input across the packages: seeded fuzzing of the parsers, unsafe paths and unusual images."""

import io
import json
import os
import random
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from scenario_gen import InputError, check, generate, load_lens, load_scenario, merge
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.results import read_results
from scenario_gen.importers.common import SkippedFrameError
from scenario_gen.importers.kitti360.files import read_point_cloud
from scenario_gen.io.images import read_image
from scenario_gen.sources.grid_files import parse_grid
from testing.helpers import write_json, write_spec

FUZZ_ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 60))
FUZZ_TOKENS = [
    *("", "null", "[]", "{}", "[[]]", "-1", "0", "1e999", "nan", "1e-320", "9" * 400, '"é\\u0000"', "~x", "true", "*a"),
    *("{choice: []}", "{sweep: [1, a]}", "{normal: [0, 1e300]}", '{"a": 1}', '"../.."', "[" * 500, "\0", "\n"),
]
COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 20, "conditions": {"time": "day"}}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "attributes": {"range_m": 3}}],
    "categories": [{"id": 1, "name": "car"}],
}
SYNTHETIC_CALIBRATIONS = {
    "ros echo": "header:\n  frame_id: a\nheight: 480\nwidth: 640\ndistortion_model: plumb_bob\nD: [0.1, 0, 0, 0, 0]\n"
    "K: [400, 0, 320, 0, 400, 240, 0, 0, 1]\nbinning_x: 2\nbinning_y: 2\nroi:\n  x_offset: 8\n  y_offset: 8\n"
    "  height: 400\n  width: 600\n  do_rectify: False\n---\n",
    "ros csv": "1,2,a,480,640,plumb_bob,0.1,0,0,0,0,400,0,320,0,400,240,0,0,1," + "0," * 21 + "2,2,8,8,400,600,False\n",
    "ros ini": "[image]\nwidth\n640\nheight\n480\n[a]\ncamera matrix\n400 0 320\n0 400 240\n0 0 1\n"
    "distortion\n0.1 0 0 0 0\nrectification\n1 0 0 0 1 0 0 0 1\n",
    "thin prism": "image_size: [640, 480]\nM1: [400, 0, 320, 0, 400, 240, 0, 0, 1]\nD1: " + "0.01 " * 14,
    "colmap": "1 OPENCV_FISHEYE 640 480 400 400 320 240 0.1 0 0 0\n",
    "driveworks": '{"rig": {"sensors": [\n{"name": "camera:a", "nominalSensor2Rig_FLU":\n{"t": [1, 0, 1], '
    '"roll-pitch-yaw": [0, 0, 0]}, "properties": {\n"Model": "ftheta", "width": 640, "height": 480, "cx": 320, '
    '"cy": 240, "linear-c": 1, "bw-poly": [0, 0.002], "x": {}}}]}}',
}


def assert_only_input_errors(path, content, read):
    """Asserts that `read(path)` accepts `content`, and raises only input errors for random mutations of it."""
    rng = random.Random(len(content))
    tokens = list(re.finditer(rb'"[^"\n]*"|\[[^][]*\]|\{[^{}]*\}|[\w.+-]+', content[:6000]))
    path.write_bytes(content)
    read(path)
    rejection_count = 0
    for _ in range(FUZZ_ROUND_COUNT):
        start, end = rng.choice(tokens).span()
        candidates = rng.choice(FUZZ_TOKENS).encode(), rng.choice(tokens)[0], rng.randbytes(end - start)
        (replacement,) = rng.choices(candidates, weights=(4, 1, 1))
        is_truncated = rng.random() < 0.05
        path.write_bytes(content[:start] + replacement + (b"" if is_truncated else content[end:]))
        try:
            read(path)
        except (InputError, SkippedFrameError):
            rejection_count += 1
        except Exception as error:
            context = content[max(start - 40, 0) : end]
            raise AssertionError(f"{context} with {replacement[:40]}: {error!r:.200}") from error
    assert rejection_count


@pytest.mark.integration
@pytest.mark.parametrize("name", ["quickstart", "front-camera"])
def test_fuzzed_spec(tmp_path, name):
    content = re.sub(rb"#.*", b"", get_bundled_paths("scenario")[name].read_bytes())
    assert_only_input_errors(
        tmp_path / "spec.yaml", content, lambda path: build_rig(load_scenario(path).sample_spec(1))
    )


@pytest.mark.integration
@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("calibrations/basalt/*ds*", {"camera": "cam0"}),
        ("calibrations/camodocal/cam0*", {}),
        ("calibrations/kalibr/kalibr*", {"camera": "cam0"}),
        ("calibrations/ocamcalib/*_0.txt", {}),
        ("calibrations/opencv/front*", {"model": "fisheye"}),
        ("calibrations/ros/cam1*", {}),
        ("woodscape/*FV.json", {}),
    ],
)
def test_fuzzed_real_calibration(real_data_directory, tmp_path, pattern, options):
    source_path = next(real_data_directory.glob(pattern))
    assert_only_input_errors(
        tmp_path / source_path.name,
        source_path.read_bytes(),
        lambda path: load_lens(path, **options).unproject([[9, 9]]),
    )


@pytest.mark.integration
@pytest.mark.parametrize("text", SYNTHETIC_CALIBRATIONS.values(), ids=SYNTHETIC_CALIBRATIONS)
def test_fuzzed_synthetic_calibration(tmp_path, text):
    assert_only_input_errors(tmp_path / "lens.txt", text.encode(), lambda path: load_lens(path).unproject([[9, 9]]))


def test_fuzzed_coco_file(tmp_path):
    content = json.dumps(COCO).encode()
    assert_only_input_errors(
        tmp_path / "coco.json", content, lambda path: read_ground_truth(path, "").get_image_path(0)
    )


def test_fuzzed_results(tmp_path):
    ground_truth = read_ground_truth(write_json(tmp_path / "coco.json", COCO), "")
    content = json.dumps([{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]).encode()
    assert_only_input_errors(tmp_path / "results.json", content, lambda path: read_results(path, ground_truth, {}))


@pytest.mark.parametrize("grid_format", ["surroundocc", "occ3d"])
def test_fuzzed_grid(tmp_path, grid_format):
    stream = io.BytesIO()
    if grid_format == "surroundocc":
        # A flat road, from which the lidar's pose can be estimated.
        np.save(stream, np.array([[x, y, 6, 11] for x in range(80, 120) for y in range(80, 120)], np.int16))
    else:
        np.savez_compressed(stream, semantics=np.full((200, 200, 16), 17, np.uint8))
    assert_only_input_errors(
        tmp_path / "grid", stream.getvalue(), lambda path: parse_grid(path.read_bytes(), path, grid_format)
    )


def test_fuzzed_point_cloud(tmp_path):
    fields = "float x", "float y", "float z", "int semantic", "int instance"
    properties = "".join(f"property {field}\n" for field in fields)
    content = f"ply\nformat binary_little_endian 1.0\nelement vertex 2\n{properties}end_header\n".encode() + bytes(40)
    assert_only_input_errors(tmp_path / "cloud.ply", content, lambda path: read_point_cloud(path, np.zeros(3)))


@pytest.fixture
def small_dataset(tmp_path):
    text = """
        samples: 1
        rig: {preset: surround4, width_px: 64}
        edits: [{add: {class: car, asset: box, size_m: [4, 2, 1.5], at: [8, 0]}}]
        outputs: [scene]
    """
    return generate(write_spec(tmp_path, text), tmp_path / "small", executor="local")


@pytest.mark.integration
@pytest.mark.parametrize("pattern", ["manifest.json", "records/*"])
def test_fuzzed_dataset(small_dataset, pattern):
    def check_dataset(_):
        if errors := check(small_dataset.root):
            raise InputError(errors[0])

    path = next(small_dataset.root.glob(pattern))
    assert_only_input_errors(path, path.read_bytes(), check_dataset)


@pytest.fixture
def linked_dataset(small_dataset, tmp_path):
    """A dataset whose first image is a symbolic link to `outside.jpg` beside it."""
    image_path = small_dataset.root / small_dataset[0].pictures[0].file
    image_path.symlink_to(shutil.move(image_path, tmp_path / "outside.jpg"))
    return small_dataset


def test_check_reports_a_link_out_of_the_dataset(linked_dataset):
    assert "outside" in check(linked_dataset.root)[0]


def test_merge_rejects_a_link_out_of_the_dataset(linked_dataset, tmp_path):
    with pytest.raises(InputError, match="outside"):
        merge([linked_dataset.root], tmp_path / "merged")


def test_ground_truth_rejects_a_path_out_of_the_dataset(linked_dataset, tmp_path):
    record = linked_dataset[0]
    coco_path = linked_dataset.root / f"annotations/instances_{record.split}.json"
    coco = json.loads(coco_path.read_text())
    for file_name in (record.pictures[0].file, "../outside.jpg", "..\\outside.jpg", str(tmp_path / "outside.jpg")):
        coco["images"][0]["file_name"] = file_name
        write_json(coco_path, coco)
        with pytest.raises(InputError, match=" outside "):
            read_ground_truth(linked_dataset.root, record.split).load_image(0)


@pytest.mark.parametrize(("size_px", "is_rotated"), [((40, 20), True), ((20, 40), False), ((None, None), True)])
def test_exif_orientation_applies_if_it_matches_the_labeled_size(tmp_path, size_px, is_rotated):
    upright = Image.linear_gradient("L").resize((40, 20))
    stored = upright.transpose(Image.Transpose.ROTATE_90)
    exif = Image.Exif()
    exif[0x0112] = 6  # the orientation tag
    stored.convert("LA").save(tmp_path / "É.PNG", exif=exif)
    images = [{"id": 1, "file_name": "é.png", "width": size_px[0], "height": size_px[1]}]
    image = read_ground_truth(write_json(tmp_path / "coco.json", COCO | {"images": images}), "").load_image(0)
    assert np.array_equal(image, (upright if is_rotated else stored).convert("RGB"))


def test_image_of_another_size_than_its_labels_is_rejected(tmp_path):
    Image.new("L", (40, 20)).save(tmp_path / "image.png")
    with pytest.raises(InputError, match="its labels are for"):
        read_image(tmp_path / "image.png", size_px=(80, 40))


def test_image_beyond_the_pixel_limit_is_rejected(tmp_path):
    Image.new("1", (13000, 13000)).save(tmp_path / "large.png")
    with pytest.raises(InputError, match="the (limit|maximum) of"):
        read_image(tmp_path / "large.png")
