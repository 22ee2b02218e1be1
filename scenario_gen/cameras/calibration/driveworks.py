"""The f-theta cameras of an NVIDIA DriveWorks rig file."""

from typing import Any

import numpy as np

from scenario_gen.cameras.calibration.camera import CalibratedCamera, convert_affine_parameters
from scenario_gen.cameras.calibration.document import CalibrationNode
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import make_camera_pose

_POLYNOMIAL_TYPES = {"pixeldistance-to-angle": "ftheta", "angle-to-pixeldistance": "ftheta_forward"}


def parse_cameras(sensors: CalibrationNode) -> list[CalibratedCamera]:
    """Returns the cameras in the list `sensors`. The rig frame of DriveWorks is the ego frame."""
    cameras = []
    for sensor in (sensors[index] for index in sensors.list_keys()):
        if not _is_camera(sensor):
            continue
        name = sensor["name"].get_text()
        pose = _parse_pose(sensor)
        try:
            cameras.append(CalibratedCamera(name, _parse_lens(sensor["properties"]), pose, "ego"))
        except InputError as error:
            cameras.append(CalibratedCamera(name, {}, pose, "ego", error=error))
    return cameras


def _is_camera(sensor: CalibrationNode) -> bool:
    properties = sensor.find_child("properties")
    if properties and properties.find_child("cx", "cy"):
        return True
    identifier = sensor.find_child("protocol", "name")
    return identifier is not None and identifier.get_lowercase_text().startswith("camera")


def _parse_lens(properties: CalibrationNode) -> dict[str, Any]:
    if properties["Model"].get_lowercase_text() != "ftheta":
        raise properties["Model"].make_option_error(["ftheta"])
    for key in properties.list_keys():
        if str(key).lower().startswith("windshield") and properties[key].get_text():
            raise properties[key].make_error(
                "is a windshield distortion, which is not supported. Delete the windshield keys to use the lens alone."
            )
    if properties.find_child("polynomial"):
        polynomial = properties["polynomial"]
        polynomial_type = properties["polynomial-type"]
        if polynomial_type.get_lowercase_text() not in _POLYNOMIAL_TYPES:
            raise polynomial_type.make_option_error(_POLYNOMIAL_TYPES)
        model = _POLYNOMIAL_TYPES[polynomial_type.get_lowercase_text()]
    else:
        polynomial = properties.find_child("bw-poly") or properties["polynomial"]
        model = "ftheta"
    coefficients = polynomial.get_numbers()
    if len(coefficients) < 2 or coefficients[0] != 0:
        raise polynomial.make_error(f"needs a constant term of 0 and a linear term; got {coefficients}.")
    return {
        "model": model,
        "size_px": properties.find_scalars("width", "height"),
        "center_px": properties.get_scalars("cx", "cy"),
        "k": coefficients[1:],
        **convert_affine_parameters(
            properties.get_scalar("linear-c", default=1),
            properties.get_scalar("linear-d", default=0),
            properties.get_scalar("linear-e", default=0),
        ),
    }


def _parse_pose(sensor: CalibrationNode) -> np.ndarray | None:
    """Returns `ego_from_camera`: the nominal pose, rotated by its correction in the sensor frame and translated."""
    nominal = sensor.find_child("nominalSensor2Rig_FLU")
    if nominal is None:
        return None
    pose = _parse_rotation(nominal)
    if rotation_correction := sensor.find_child("correction_sensor_R_FLU"):
        camera_from_sensor = make_camera_pose((0, 0, 0)).T
        pose = pose @ camera_from_sensor @ _parse_rotation(rotation_correction)
    pose[:3, 3] = nominal["t"].get_numbers(3)
    if translation_correction := sensor.find_child("correction_rig_T"):
        pose[:3, 3] += translation_correction.get_numbers(3)
    return pose


def _parse_rotation(node: CalibrationNode) -> np.ndarray:
    roll_deg, pitch_deg, yaw_deg = node["roll-pitch-yaw"].get_numbers(3)
    return make_camera_pose((0, 0, 0), yaw_deg=yaw_deg, pitch_deg=pitch_deg, roll_deg=roll_deg)
