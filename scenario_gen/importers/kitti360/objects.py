"""Reconstructs the shapes of KITTI-360's objects from their boxes and labeled points."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.core.transforms import get_yaw_deg, make_pose, transform_points
from scenario_gen.importers.hulls import build_hull_from_box, build_hull_from_points
from scenario_gen.importers.kitti360.boxes import BoxAnnotation
from scenario_gen.importers.kitti360.classes import IGNORED_SEMANTIC_IDS
from scenario_gen.importers.kitti360.files import STATIC_FRAME_INDEX, DriveWindow
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import Actor, SceneObject
from scenario_gen.sources.instances import fit_heading

ARTICULATED_CLASSES = ("person", "rider")
MIN_POINT_COUNT = 25
_TARGET_POINT_COUNT = 20_000
# The fraction of its box that an object's points must span along each axis. Boxes are about 20% too large.
_MIN_SPAN_FRACTIONS = (0.55, 0.4, 0.5)
_ARTICULATED_SPAN_SCALE = 0.6


@dataclass(frozen=True, eq=False)
class AnnotatedObject:
    """The shape of an object in its box's frame."""

    points: np.ndarray  # (N, 3) in meters
    hull: Mesh
    is_reliable: bool  # False if its shape or class is an estimate


def reconstruct_object(box: BoxAnnotation, points: np.ndarray) -> AnnotatedObject:
    """Returns the object that the (N, 3) `points` in the frame of `box` describe.

    If they span too little of the box, the object has its class's typical shape and is unreliable.
    """
    min_span_m = box.size_m * _MIN_SPAN_FRACTIONS
    if box.class_name in ARTICULATED_CLASSES:
        min_span_m *= _ARTICULATED_SPAN_SCALE
    hull = None
    if len(points) >= MIN_POINT_COUNT and (np.ptp(points, axis=0) >= min_span_m).all():
        hull = build_hull_from_points(points, box.class_name)
    if len(points) > _TARGET_POINT_COUNT:
        points = points[:: len(points) // _TARGET_POINT_COUNT]
    if hull is None:
        return AnnotatedObject(points, build_hull_from_box(box.size_m, box.class_name), is_reliable=False)
    return AnnotatedObject(points, hull, is_reliable=box.semantic_id not in IGNORED_SEMANTIC_IDS)


def fit_static_box(world_points: np.ndarray, instance_id: int, window: DriveWindow) -> BoxAnnotation:
    """Returns an upright box for `instance_id` in `window` that encloses the (N, 3) `world_points`."""
    yaw_rad, aligned_points = fit_heading(world_points)
    center_xy = (aligned_points.min(axis=0) + aligned_points.max(axis=0)) / 2
    z = world_points[:, 2]
    return BoxAnnotation(
        instance_id=instance_id,
        frame_index=STATIC_FRAME_INDEX,
        first_frame=window.first_frame,
        last_frame=window.last_frame,
        world_from_box=make_pose(yaw_deg=np.degrees(yaw_rad)) @ make_pose((*center_xy, z.min())),
        size_m=np.array([*np.ptp(aligned_points, axis=0), np.ptp(z)]),
    )


def build_actor(box: BoxAnnotation, annotated_object: AnnotatedObject, world_from_ego: np.ndarray) -> Actor:
    """Returns `annotated_object` at `box` as an actor in the ego frame of the (4, 4) `world_from_ego`.

    An actor's frame is upright, so the box's tilt is applied to the hull.
    """
    ego_from_box = np.linalg.inv(world_from_ego) @ box.world_from_box
    min_corner, max_corner = annotated_object.hull.bounds
    center_xy = (min_corner[:2] + max_corner[:2]) / 2
    position_m = transform_points(ego_from_box, (*center_xy, min_corner[2]))
    yaw_deg = get_yaw_deg(ego_from_box)
    actor_from_box = np.linalg.inv(make_pose(position_m, yaw_deg)) @ ego_from_box
    component = SceneObject(annotated_object.hull.transform(actor_from_box))
    return Actor(component.class_name, (component,), tuple(position_m.tolist()), yaw_deg, instance_id=box.instance_id)
