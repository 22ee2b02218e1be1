"""Body poses, and linear blend skinning of the bundled body templates."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from scenario_gen.core.transforms import Vector

# The bones of tools/bake_bodies.py. A limb is three consecutive bones: the left leg and arm, then the right ones.
HIPS, CHEST, HEAD, THIGH, SHIN, FOOT, ARM, FOREARM, HAND = range(9)
RIGHT_BONE_OFFSET = 6


@cache
def load_body_templates() -> dict[str, np.ndarray]:
    """Returns the arrays of `bodies.npz`. Each template has height 1, stands on z = 0 and faces +x."""
    with files("scenario_gen.bundled").joinpath("bodies.npz").open("rb") as stream:
        arrays = np.load(stream)
        return {name: array.astype(float) if array.dtype.kind == "f" else array for name, array in arrays.items()}


@dataclass(frozen=True)
class BodyPose:
    """Inverse-kinematics targets. `ankle_targets` and `wrist_targets` have shape (2, 3), with the left limb first.

    Without `hip_position_m`, a target is relative to the root of its limb, in limb lengths. With it, in meters.
    """

    lean_deg: float
    ankle_targets: np.ndarray
    wrist_targets: np.ndarray
    hip_position_m: Vector | None = None
    head_yaw_deg: float = 0.0


def make_symmetric_pair(left_point: Vector) -> np.ndarray:
    """Returns `left_point` and its reflection in the plane y = 0, with shape (2, 3)."""
    return np.multiply(left_point, [(1, 1, 1), (1, -1, 1)])


def sample_body_pose(pose_name: str, rng: np.random.Generator) -> BodyPose:
    """Samples a variation of `pose_name`. The pose `lie` is upright, and the caller rotates the body."""
    forward_swing = np.array([[1.0, 0, 0], [-1, 0, 0]]) * rng.choice([-1, 1])
    upward_swing = forward_swing[:, ::-1]
    ankles = make_symmetric_pair((0, rng.uniform(0, 0.08), -0.998))
    wrists = make_symmetric_pair((0.1, 0.14, -0.97))
    lean_deg = rng.uniform(-1, 4)
    if pose_name == "walk":
        stride = rng.uniform(0.1, 0.38)
        ankles = make_symmetric_pair((-0.04, -0.01, -np.sqrt(0.985 - stride**2))) + forward_swing * stride
        wrists = make_symmetric_pair((0.1, 0.14, -0.93)) - forward_swing * stride
    elif pose_name == "run":
        ankles = make_symmetric_pair((-0.1, 0, -0.78)) + forward_swing * rng.uniform(0.3, 0.5) - upward_swing * 0.12
        wrists = make_symmetric_pair((0.15, 0.1, -0.5)) - forward_swing * 0.38 - upward_swing * 0.08
        lean_deg = rng.uniform(8, 16)
    elif pose_name == "crouch":
        ankles = make_symmetric_pair((0.17, 0.1, -rng.uniform(0.25, 0.36)))
        lean_deg = rng.uniform(22, 38)
        wrists = make_symmetric_pair((0.45, 0, -0.62)) + forward_swing * rng.uniform(0, 0.15)
    elif pose_name == "sit":
        ankles = make_symmetric_pair((0.8, 0.15, -0.1)) + forward_swing * rng.uniform(0, 0.17)
        lean_deg = rng.uniform(-4, 14)
        wrists = make_symmetric_pair((0.6, 0, -0.6))
    elif pose_name == "lie":
        ankles = make_symmetric_pair((0, rng.uniform(0.03, 0.25), -1))
        wrists = make_symmetric_pair((0, 0.5, -0.85))
        wrists[0] = (0, 0.8, rng.uniform(-0.7, 0.7))
        lean_deg = 0
    if pose_name in ("stand", "walk") and rng.random() < 0.35:
        # One hand holds a phone or a strap.
        raised_wrist = (rng.uniform(0.3, 0.5), 0, rng.uniform(-0.55, 0))
        wrists[rng.integers(2)] = raised_wrist
    return BodyPose(lean_deg, ankles, wrists, head_yaw_deg=rng.normal(0, 22))


def apply_body_pose(vertices: np.ndarray, joints: np.ndarray, pose: BodyPose) -> tuple[np.ndarray, np.ndarray]:
    """Skins the (V, 3) rest `vertices`, whose bones start at the (B, 3) `joints`, into `pose`.

    Returns the posed (V, 3) vertices and the (B, 3, 4) transform of each bone.
    """
    rotations = np.empty((len(joints), 3, 3))
    positions = joints.copy()

    def attach_to_parent(bone: int, parent: int) -> None:
        positions[bone] = positions[parent] + rotations[parent] @ (joints[bone] - joints[parent])

    def pose_limb(bone: int, target: np.ndarray, pole_vector: Vector, is_leg: bool) -> None:
        upper_bone = joints[bone + 1] - joints[bone]
        lower_bone = joints[bone + 2] - joints[bone + 1]
        upper_length = np.linalg.norm(upper_bone)
        lower_length = np.linalg.norm(lower_bone)
        offset = target * (upper_length + lower_length) if pose.hip_position_m is None else target - positions[bone]
        direction = offset / np.linalg.norm(offset)
        hinge, end = _solve_two_bone_ik(direction, np.linalg.norm(offset), upper_length, lower_length, pole_vector)
        rotations[bone] = _compute_shortest_rotation(upper_bone, hinge)
        rotations[bone + 1] = _compute_shortest_rotation(rotations[bone] @ lower_bone, end - hinge) @ rotations[bone]
        is_flat_foot = is_leg and -0.25 < direction[0] < 0.7
        rotations[bone + 2] = np.eye(3) if is_flat_foot else rotations[bone + 1]
        attach_to_parent(bone + 1, bone)
        attach_to_parent(bone + 2, bone + 1)

    for bone, lean_factor in ((HIPS, 0.7), (CHEST, 1.1), (HEAD, 0.3)):
        lean = np.radians(pose.lean_deg) * lean_factor
        rotations[bone] = _compute_shortest_rotation(np.array([0.0, 0, 1]), np.array([np.sin(lean), 0, np.cos(lean)]))
    head_yaw = np.radians(pose.head_yaw_deg)
    gaze = np.array([np.cos(head_yaw), np.sin(head_yaw), 0])
    rotations[HEAD] = rotations[HEAD] @ _compute_shortest_rotation(np.array([1.0, 0, 0]), gaze)
    if pose.hip_position_m is not None:
        positions[HIPS] = pose.hip_position_m
    attach_to_parent(CHEST, HIPS)
    attach_to_parent(HEAD, CHEST)
    for limb_index, y_sign in enumerate((1, -1)):
        thigh = THIGH + limb_index * RIGHT_BONE_OFFSET
        arm = ARM + limb_index * RIGHT_BONE_OFFSET
        attach_to_parent(thigh, HIPS)
        attach_to_parent(arm, CHEST)
        pose_limb(thigh, pose.ankle_targets[limb_index], (1, 0.15 * y_sign, 0.4), is_leg=True)
        pose_limb(arm, pose.wrist_targets[limb_index], (-1, 0.4 * y_sign, -0.3), is_leg=False)
    bone_transforms = np.dstack([rotations, positions - np.einsum("bij,bj->bi", rotations, joints)])
    vertex_transforms = (load_body_templates()["weights"] @ bone_transforms.reshape(-1, 12)).reshape(-1, 3, 4)
    return np.einsum("vij,vj->vi", vertex_transforms[..., :3], vertices) + vertex_transforms[..., 3], bone_transforms


def _solve_two_bone_ik(
    direction: np.ndarray,
    distance: np.floating,
    upper_length: np.floating,
    lower_length: np.floating,
    pole_vector: Vector,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns a limb's hinge and end relative to its root. The hinge bends toward `pole_vector`.

    The end is at `distance` along the unit vector `direction`, or as far as the limb extends.
    """
    distance = min(distance, 0.999 * (upper_length + lower_length))
    axial_offset = (upper_length * upper_length - lower_length * lower_length + distance * distance) / (2 * distance)
    radial_offset = np.sqrt(np.maximum(upper_length * upper_length - axial_offset * axial_offset, 0))
    perpendicular = pole_vector - direction * (direction @ pole_vector)
    hinge = direction * axial_offset + perpendicular / np.linalg.norm(perpendicular) * radial_offset
    return hinge, direction * distance


def _compute_shortest_rotation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns the (3, 3) rotation of minimum angle from the direction `source` to the direction `target`."""
    source = source / np.sqrt(source @ source)
    target = target / np.sqrt(target @ target)
    skew = np.outer(target, source) - np.outer(source, target)
    return np.eye(3) + skew + skew @ skew / (1 + source @ target)
