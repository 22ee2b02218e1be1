"""Advances a Scene in time, and removes the background objects that collide."""

from dataclasses import replace

import numpy as np

from scenario_gen.cameras.rig import EgoBody
from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.scene.collision import CollisionIndex, OrientedBox, compute_actor_box
from scenario_gen.scene.scene import Scene, SceneObject
from scenario_gen.spec.schema import EgoSpec

_EGO_CLEARANCE_M = 0.25  # for the cameras on the mirrors and bumpers


def advance_scene(scene: Scene, time_s: float, ego: EgoSpec) -> Scene:
    """Returns `scene` at `time_s`. Actors keep their heading, and a background actor that collides is removed."""
    if not time_s:
        return scene
    meters_per_kmh = time_s / 3.6
    has_traffic = any(actor.speed_kmh and not actor.is_edited for actor in scene.actors)
    collision_index = _index_static_objects(scene) if has_traffic else CollisionIndex()
    actors = []
    for actor in scene.actors:
        if actor.speed_kmh:
            position_m = transform_points(actor.world_from_actor, (actor.speed_kmh * meters_per_kmh, 0, 0))
            actor = replace(actor, position_m=scene.project_to_ground(position_m))
        if actor.is_edited or not actor.speed_kmh or collision_index.try_insert(compute_actor_box(actor)):
            actors.append(actor)
    if distance_m := ego.speed_kmh * meters_per_kmh:
        yaw_rad = distance_m / ego.turn_radius_m if ego.turn_radius_m else 0.0
        chord_m = distance_m * np.sinc(yaw_rad / (2 * np.pi))
        ego_position_m = scene.project_to_ground((chord_m * np.cos(yaw_rad / 2), chord_m * np.sin(yaw_rad / 2)))
        scene = replace(scene, world_from_ego=make_pose(ego_position_m, np.degrees(yaw_rad)))
    return replace(scene, actors=tuple(actors))


def compute_ego_box(scene: Scene, ego: EgoBody, clearance_m: float = 0.0) -> OrientedBox:
    """Computes the ego's box at its pose in `scene`, with its footprint grown by `clearance_m` on every side."""
    half_size_m = np.array(ego.size_m[:2]) / 2 + clearance_m
    bounds = np.array([[*-half_size_m, 0], [*half_size_m, ego.size_m[2]]]) + (ego.center_x_m, 0, 0)
    return OrientedBox.from_bounds(bounds, scene.world_from_ego)


def remove_colliding_objects(scene: Scene, ego: EgoBody) -> Scene:
    """Removes the background actors and props that overlap the ego or an edited actor."""
    collision_index = CollisionIndex(
        compute_ego_box(scene, ego, _EGO_CLEARANCE_M),
        *(compute_actor_box(actor) for actor in scene.actors if actor.is_edited),
    )
    world = (
        scene_object
        for scene_object in scene.world
        if scene_object.collision_bounds is None or collision_index.is_free(_compute_prop_box(scene_object))
    )
    actors = (actor for actor in scene.actors if actor.is_edited or collision_index.is_free(compute_actor_box(actor)))
    return replace(scene, world=tuple(world), actors=tuple(actors))


def _index_static_objects(scene: Scene) -> CollisionIndex:
    prop_boxes = (_compute_prop_box(prop) for prop in scene.world if prop.collision_bounds is not None)
    collision_index = CollisionIndex(*prop_boxes)
    for actor in scene.actors:
        if not (actor.speed_kmh or actor.is_edited):
            collision_index.try_insert(compute_actor_box(actor))
    return collision_index


def _compute_prop_box(prop: SceneObject) -> OrientedBox:
    assert prop.collision_bounds is not None
    return OrientedBox.from_bounds(prop.collision_bounds, make_pose())
