"""Detection of the format of a calibration file."""

import gzip
import io
import zlib
from pathlib import Path

from scenario_gen.cameras.calibration import (
    basalt,
    camodocal,
    colmap,
    driveworks,
    kalibr,
    ocamcalib,
    opencv,
    ros,
    woodscape,
)
from scenario_gen.cameras.calibration.camera import PINHOLE_MODEL, CalibratedCamera
from scenario_gen.cameras.calibration.document import CalibrationNode
from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.io.files import read_bytes, read_text
from scenario_gen.spec.yaml_tree import MAX_BYTES, check_file_size

_TOOL_NAMES = "OpenCV, ROS, Autoware, Kalibr, Basalt, camodocal, OCamCalib, COLMAP, DriveWorks, WoodScape or KITTI-360"


def read_calibration(path: Path, model: str | None) -> list[CalibratedCamera]:
    """Returns the cameras of the calibration file at `path`.

    `model` selects the lens model in the formats that omit it or that drivers mislabel: OpenCV's and ROS's.
    """
    check_file_size(path)
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return colmap.parse_binary_cameras(path, read_bytes(path))
    if suffix == ".npz":
        return _parse_tree(opencv.parse_npz(path, read_bytes(path)), model)
    text = _read_gzip_text(path) if suffix == ".gz" else read_text(path)
    lines = [line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    if lines and colmap.is_camera_line(lines[0]):
        return colmap.parse_text_cameras(path, text)
    if lines and ocamcalib.is_numeric_line(lines[0]):
        return [ocamcalib.parse_camera(path, lines)]
    return ros.parse_printed_cameras(path, text, model) or _parse_tree(CalibrationNode.from_text(path, text), model)


def _read_gzip_text(path: Path) -> str:
    try:
        with gzip.open(io.BytesIO(read_bytes(path)), "rt", encoding="utf-8-sig") as stream:
            text = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not gzip-compressed UTF-8 text: {summarize_exception(error)}.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: its decompressed size exceeds the limit of {MAX_BYTES:,} bytes.")
    return text


def _parse_tree(root: CalibrationNode, model: str | None) -> list[CalibratedCamera]:
    if root.find_child("model_type"):
        return [camodocal.parse_camera(root)]
    if root.find_child("P_rect_00"):
        return [_parse_kitti360_perspective_camera(root, camera_id) for camera_id in ("00", "01")]
    if root.find_child("intrinsic"):
        return [woodscape.parse_camera(root)]
    if root.find_child("value0"):
        return basalt.parse_cameras(root["value0"])
    if root.find_child("rig") and root["rig"].find_child("sensors"):
        return driveworks.parse_cameras(root["rig"]["sensors"])
    if cameras := kalibr.parse_cameras(root) or opencv.parse_cameras(root, model):
        return cameras
    if root.find_child("cam0_calib"):
        raise root.make_error("is a VINS configuration, not a calibration. Use the file that its cam0_calib names.")
    raise root.make_error(f"not a calibration of {_TOOL_NAMES}.")


def _parse_kitti360_perspective_camera(root: CalibrationNode, camera_id: str) -> CalibratedCamera:
    fx, _, cx, _, _, fy, cy, *_ = root[f"P_rect_{camera_id}"].get_numbers(12)
    size_px = root[f"S_rect_{camera_id}"].get_numbers(2)
    parameters = {"model": PINHOLE_MODEL, "size_px": size_px, "focal_px": (fx, fy), "center_px": (cx, cy)}
    return CalibratedCamera(f"image_{camera_id}", parameters)
