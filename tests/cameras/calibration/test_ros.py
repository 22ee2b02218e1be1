"""CameraInfo as ROS's tools save and print it."""

import re

import pytest
import yaml

from scenario_gen import InputError, load_lens
from testing.lenses import assert_same_projection, make_camera_matrix, make_fisheye_projection, make_pinhole_projection

MATRIX = make_camera_matrix(480, 490, 800, 600)
K = MATRIX.ravel().tolist()
D = [0.02, -0.01, 1e-05, 0.002]
R = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0]
P = [300.0, 0.0, 790.0, 0.0, 0.0, 300.0, 590.0, 0.0, 0.0, 0.0, 1.0, 0.0]
ROI = {"x_offset": 200, "y_offset": 300, "height": 600, "width": 1200, "do_rectify": False}
READOUT = {"binning_x": 2, "binning_y": 4, "roi": ROI}


def make_message(sequence=0, frame_id="camera", **fields):
    return {
        "header": {"stamp": {"sec": 1700000000 + sequence, "nanosec": 5}, "frame_id": frame_id},
        "height": 1200,
        "width": 1600,
        "distortion_model": "equidistant",
        **{"d": D, "k": K, "r": R, "p": P},
        "binning_x": 0,
        "binning_y": 0,
        "roi": dict.fromkeys(ROI, 0) | {"do_rectify": False},
    } | fields


def format_ros2_echo(message, default_flow_style=False):
    return yaml.safe_dump(message, sort_keys=False, default_flow_style=default_flow_style) + "---\n"


def format_rostopic_echo(message):
    lines = ["header: ", "  seq: 7", "  stamp: ", f"    secs: {message['header']['stamp']['sec']}"]
    lines += ["    nsecs:   5000000", '  frame_id: "camera"']
    for key, value in message.items():
        if key not in ("header", "roi"):
            lines.append(f"{key.upper() if len(key) == 1 else key}: {value!r}".replace("'", '"'))
    lines += ["roi: ", *(f"  {key}: {value}" for key, value in message["roi"].items())]
    return "\n".join([*lines, "---\n"])


def list_csv_fields(value):
    if not isinstance(value, dict | list):
        return [str(value)]
    return [field for item in (value.values() if isinstance(value, dict) else value) for field in list_csv_fields(item)]


def format_ros2_csv(message):
    return ",".join(list_csv_fields(message)) + "\n"


def format_rostopic_csv(message):
    columns = ["header.seq", "header.stamp", "header.frame_id", "height", "width", "distortion_model"]
    columns += [f"{name.upper()}{index}" for name in "dkrp" for index in range(len(message[name]))]
    columns += ["binning_x", "binning_y", *(f"roi.{key}" for key in message["roi"])]
    header = ",".join(["%time", *(f"field.{column}" for column in columns)])
    return f"{header}\n1700000000000000005,{format_ros2_csv(message).replace('False', '0')}"


parametrize_formats = pytest.mark.parametrize(
    "format_message",
    [
        format_rostopic_echo,
        format_ros2_echo,
        pytest.param(lambda message: format_ros2_echo(message, default_flow_style=None), id="flow style"),
        format_rostopic_csv,
        format_ros2_csv,
    ],
)


@pytest.fixture
def load_text(tmp_path):
    def load(text, **options):
        (tmp_path / "info.txt").write_text(text)
        return load_lens(tmp_path / "info.txt", **options)

    return load


@parametrize_formats
def test_printed_message_gives_the_raw_camera(load_text, format_message):
    lens = load_text(format_message(make_message()))
    assert lens.size_px == (1600, 1200)
    assert_same_projection(lens, make_fisheye_projection(MATRIX, D), 80)


@parametrize_formats
def test_terminal_capture_with_repeated_and_truncated_messages(load_text, format_message):
    first, second, third = (format_message(make_message(sequence)) for sequence in range(3))
    second, third = (re.sub("%time.*\n", "", text) for text in (second, third))  # a CSV header is printed once
    assert load_text(f"user@car:~$ ros2 topic echo /info\n{first}{second}{third[:130]}^C") == load_text(first)


@pytest.mark.parametrize(
    "format_message", [yaml.safe_dump, format_rostopic_echo, format_ros2_echo, format_rostopic_csv, format_ros2_csv]
)
def test_roi_and_binning_apply_as_in_image_geometry(load_text, format_message):
    lens = load_text(format_message(make_message(**READOUT)))
    project_full_sensor = make_fisheye_projection(MATRIX, D)
    assert lens.size_px == (600, 150)
    assert_same_projection(lens, lambda rays: (project_full_sensor(rays) - (200, 300)) / (2, 4))


@pytest.mark.parametrize("format_message", [format_rostopic_csv, format_ros2_csv])
def test_empty_csv_cell_does_not_shift_the_coefficients(load_text, format_message):
    with pytest.raises(InputError, match="'d' needs"):
        load_text(format_message(make_message(distortion_model="plumb_bob", d=["", *D])))


def test_cameras_on_one_topic_are_named_by_frame_id(load_text):
    text = format_ros2_echo(make_message(frame_id="left")) + format_ros2_echo(make_message(frame_id="right", **READOUT))
    assert load_text(text, camera="right").size_px == (600, 150)


def test_changing_calibration_is_rejected(load_text):
    with pytest.raises(InputError, match="different calibrations of frame 'camera'"):
        load_text(format_ros2_echo(make_message()) + format_ros2_echo(make_message(**READOUT)))


@pytest.mark.parametrize(
    ("distortion_model", "coefficients"),
    [("plumb_bob", [*D, 0.01]), ("rational_polynomial", [*D, 0.01, 0.1, 0.02, 3e-3]), ("plumb_bob", []), ("", [])],
)
def test_pinhole_models(load_text, distortion_model, coefficients):
    lens = load_text(format_ros2_echo(make_message(distortion_model=distortion_model, d=coefficients)))
    assert_same_projection(lens, make_pinhole_projection(MATRIX, coefficients or [0] * 4))


@pytest.mark.parametrize("distortion_model", ["plumb_bob", "Kannala Brandt4"])
def test_model_overrides_a_mislabeled_fisheye(load_text, distortion_model):
    text = format_ros2_echo(make_message(distortion_model=distortion_model, d=[*D, 0.0]))
    assert_same_projection(load_text(text, model="kannala_brandt"), make_fisheye_projection(MATRIX, D), 80)


def test_override_does_not_drop_a_coefficient(load_text):
    with pytest.raises(InputError, match="needs 4 coefficients for the kannala_brandt model"):
        load_text(format_ros2_echo(make_message(distortion_model="plumb_bob", d=[*D, 0.1])), model="fisheye")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"k": [0.0] * 9}, "info.txt:14: 'k' is all zeros"),
        ({"roi": ROI | {"width": 1500}}, "'roi' must be a region of the 1600 × 1200 px sensor"),
        ({"roi": ROI | {"width": 0}}, "'roi', 0 × 600"),
        ({"binning_x": 1.5}, "binning must be integers"),
        ({"distortion_model": "fov"}, "must be one of plumb_bob.*got 'fov'"),
    ],
)
def test_invalid_message_is_rejected(load_text, fields, message):
    with pytest.raises(InputError, match=message):
        load_text(format_ros2_echo(make_message(**fields)))


def test_output_of_camera_calibration(load_text):
    text = """**** Calibrating ****
D = [-0.1, 0.02, 0.001, 0.002, 0.0]
# oST version 5.0 parameters

[image]
width
1600
height
1200

[narrow_stereo]
camera matrix
480.000000 0.000000 800.000000
0.000000 490.000000 600.000000
0.000000 0.000000 1.000000

distortion
-0.100000 0.020000 0.001000 0.002000 0.000000

rectification
1 0 0
0 1 0
0 0 1
"""
    assert_same_projection(load_text(text), make_pinhole_projection(MATRIX, [-0.1, 0.02, 0.001, 0.002]))
