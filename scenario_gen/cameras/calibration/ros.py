"""CameraInfo as ROS's tools print it: `rostopic echo`, `ros2 topic echo` and camera_calibration's ost.txt."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from scenario_gen.cameras.calibration import opencv
from scenario_gen.cameras.calibration.camera import CalibratedCamera
from scenario_gen.cameras.calibration.document import CalibrationNode
from scenario_gen.core.errors import InputError

# One message, from its first field to its last. Prompts, warnings and a truncated message may surround it.
_YAML_MESSAGE = re.compile(r"^header:(?:(?!^header:).)*?do_rectify: *(?i:true|false)\}?", re.MULTILINE | re.DOTALL)
_YAML_MESSAGE_FIELDS = ("height:", "width:", "d:", "k:", "binning_x:", "binning_y:")
_CSV_HEADER = re.compile(r"^.*field\.distortion_model", re.MULTILINE | re.IGNORECASE)
_ROS2_CSV_ROW = re.compile(r"^\d+,\d+,.*,(?i:true|false)(?= *$)", re.MULTILINE)
_MIN_CSV_COLUMNS = 6 + 9 + 9 + 12 + 7  # the leading fields, K, R, P and the trailing fields
_INI_IMAGE_SECTION = re.compile(r"^ *\[image\] *$", re.MULTILINE)


def parse_printed_cameras(path: Path, text: str, model: str | None) -> list[CalibratedCamera]:
    """Returns the cameras in `text`, which was read from `path`, or an empty list if it is not in a printed form.

    Repeated messages count once. Several cameras are named by their `frame_id`. `model` overrides the distortion model.
    """
    if _INI_IMAGE_SECTION.search(text):
        return [_parse_ini_camera(path, section, model) for section in _INI_IMAGE_SECTION.split(text)[1:]]
    cameras: dict[str, CalibratedCamera] = {}
    for message in _parse_yaml_messages(path, text) or _parse_csv_messages(path, text):
        frame = message["header"].find_child("frame_id")
        frame_id = frame.get_text() if frame else ""
        camera = opencv.parse_camera(message, model, frame_id)
        if cameras.setdefault(frame_id, camera) != camera:
            raise InputError(f"{path}: its messages hold different calibrations of frame '{frame_id}'. Keep only one.")
    if len(cameras) == 1:
        return [replace(camera, name=path.stem)]
    return list(cameras.values())


def _parse_yaml_messages(path: Path, text: str) -> list[CalibrationNode]:
    messages: dict[str, CalibrationNode] = {}
    for match in _YAML_MESSAGE.finditer(text):
        # A YAML dump with sorted keys also matches, but has fields outside the match.
        if not all(f"\n{field}" in match[0].lower() for field in _YAML_MESSAGE_FIELDS):
            continue
        content = re.sub(r"\b(seq|secs?|nsecs|nanosec): *\d+", "", match[0])
        if content not in messages:
            leading_newlines = "\n" * text.count("\n", 0, match.start())  # keep the line numbers in errors
            messages[content] = CalibrationNode.from_text(path, leading_newlines + match[0])
    return list(messages.values())


def _parse_csv_messages(path: Path, text: str) -> list[CalibrationNode]:
    """Parses the output of `rostopic echo -p`, which has a header, and of `ros2 topic echo --csv`, which has none."""
    header = _CSV_HEADER.search(text)
    if header is None:
        rows = [row.split(",") for row in _ROS2_CSV_ROW.findall(text)]
        return [
            _convert_csv_row(path, _list_ros2_columns(len(row)), row) for row in rows if len(row) >= _MIN_CSV_COLUMNS
        ]
    lines = text[header.start() :].splitlines()
    try:
        columns, *rows = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count), skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV: {error}.") from None
    # An interrupted capture ends with an incomplete row.
    messages = [_convert_csv_row(path, columns, row) for row in rows if len(row) == len(columns)]
    if not messages:
        raise InputError(f"{path}: has no CameraInfo row with the {len(columns)} columns of its CSV header.")
    return messages


def _list_ros2_columns(column_count: int) -> list[str]:
    """Returns the column names of a row of `column_count` fields. Only the length of D varies."""
    array_lengths = {"d": column_count - _MIN_CSV_COLUMNS, "k": 9, "r": 9, "p": 12}
    return [
        *("header.sec", "header.nanosec", "header.frame_id", "height", "width", "distortion_model"),
        *(f"{name}{index}" for name, length in array_lengths.items() for index in range(length)),
        *("binning_x", "binning_y", "roi.x_offset", "roi.y_offset", "roi.height", "roi.width", "roi.do_rectify"),
    ]


def _convert_csv_row(path: Path, columns: list[str], row: list[str]) -> CalibrationNode:
    fields = {column.strip().lower().removeprefix("field."): value for column, value in zip(columns, row, strict=True)}
    tree: dict[str, Any] = dict(fields)
    for section in ("header", "roi"):
        prefix = f"{section}."
        tree[section] = {key.removeprefix(prefix): value for key, value in fields.items() if key.startswith(prefix)}
    for name in ("d", "k"):
        length = sum(bool(re.fullmatch(rf"{name}\d+", key)) for key in fields)
        # None makes an empty or missing cell an error, so that the later numbers do not shift.
        tree[name] = [fields.get(f"{name}{index}", "").strip() or None for index in range(length)]
    if tree["d"] == [None]:  # ROS 2 prints an empty array as one empty field
        tree["d"] = []
    return CalibrationNode(path, tree)


def _parse_ini_camera(path: Path, section: str, model: str | None) -> CalibratedCamera:
    """Parses one camera of an ost.txt, in which each key is followed by its numbers."""
    tree: dict[str, Any] = {}
    tokens: list[str] = []
    for line in section.splitlines():
        line = line.partition("#")[0].strip()
        if match := re.fullmatch(r"\[(.*)\]", line):
            tree.setdefault("name", match[1])
        elif match := re.match(r"[A-Za-z]+( [A-Za-z]+)*", line):
            tokens = line[match.end() :].split()
            tree.setdefault(match[0].lower().replace(" ", "_"), tokens)
        else:
            tokens += line.split()
    root = CalibrationNode(path, tree)
    # The parser of ROS requires this key too. Without it, truncation could pass for fewer coefficients.
    root["rectification"].get_numbers(9)
    return opencv.parse_camera(root, model, root.get_camera_name())
