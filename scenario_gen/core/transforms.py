"""Rigid transforms as (4, 4) float64 matrices, named `target_from_source`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

Vector = Sequence[float] | np.ndarray

# Columns are the camera's right, down and forward axes in the ego frame, at yaw, pitch and roll 0.
_UPRIGHT_CAMERA = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


def _make_axis_rotation(axis: int, angle_deg: float) -> np.ndarray:
    cos = np.cos(np.radians(angle_deg))
    sin = np.sin(np.radians(angle_deg))
    i = (axis + 1) % 3
    j = (axis + 2) % 3
    matrix = np.eye(4)
    matrix[np.ix_([i, j], [i, j])] = [[cos, -sin], [sin, cos]]
    return matrix


def make_pose(position_m: Vector = (0, 0, 0), yaw_deg: float = 0.0) -> np.ndarray:
    """Returns the pose of an upright frame at `position_m`, rotated to the left by `yaw_deg`."""
    matrix = _make_axis_rotation(2, yaw_deg)
    matrix[:3, 3] = position_m
    return matrix


def make_camera_pose(
    position_m: Vector, yaw_deg: float = 0.0, pitch_deg: float = 0.0, roll_deg: float = 0.0
) -> np.ndarray:
    """Returns `ego_from_camera` for a camera at `position_m`.

    The rotations are intrinsic: `yaw_deg` (left), then `pitch_deg` (down), then `roll_deg` (right side down).
    """
    pitch = _make_axis_rotation(1, pitch_deg)
    roll = _make_axis_rotation(0, roll_deg)
    return make_pose(position_m, yaw_deg) @ pitch @ roll @ _UPRIGHT_CAMERA


def make_pose_from_quaternion(position_m: Vector, xyzw: Vector) -> np.ndarray:
    """Returns the pose with translation `position_m` and the rotation of the quaternion `xyzw`, of any norm."""
    x, y, z, w = np.divide(xyzw, np.linalg.norm(xyzw))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = make_pose(position_m)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross)
    return matrix


def get_yaw_deg(matrix: np.ndarray) -> float:
    """Returns the heading of the x axis of `matrix` in the xy plane, in degrees."""
    return float(np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])))


def transform_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Applies the (4, 4) affine `matrix` to the (..., 3) `points`."""
    points = np.asarray(points)
    return (points.reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]).reshape(points.shape)


def is_rigid(matrix: np.ndarray) -> bool:
    """Returns whether the (4, 4) `matrix` is a rigid transform, allowing for rounding to three decimals."""
    rotation = matrix[:3, :3]
    return bool(
        np.allclose(rotation @ rotation.T, np.eye(3), atol=3e-3)
        and np.linalg.det(rotation) > 0
        and np.array_equal(matrix[3], [0, 0, 0, 1])
    )


def orthonormalize_pose(matrix: np.ndarray) -> np.ndarray:
    """Returns `matrix` with the nearest orthonormal rotation, so that transformed rays keep unit length."""
    u, _, vt = np.linalg.svd(matrix[:3, :3])
    rigid = matrix.astype(float)
    rigid[:3, :3] = u @ vt
    return rigid
