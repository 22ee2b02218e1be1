"""Builds the components of any actor from its spec."""

import numpy as np

from scenario_gen.assets import obstacles, small_vehicles
from scenario_gen.assets.default_meshes import build_cuboid
from scenario_gen.assets.people import BodyShape, build_person, build_posed_body
from scenario_gen.assets.user_mesh import read_mesh
from scenario_gen.assets.vehicles import build_vehicle
from scenario_gen.core.classes import ASSET_NAMES_BY_CLASS, CLASS_ID
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import SceneObject
from scenario_gen.spec.actors import ActorSpec

# The probability of each style, in the order of ASSET_NAMES_BY_CLASS.
_VEHICLE_STYLE_PROBABILITIES = {
    "car": (0.2, 0.3, 0.08, 0.28, 0.05, 0.09),
    "truck": (0.3, 0.48, 0.12, 0.1),
    "bus": (0.55, 0.25, 0.2),
}
_SMALL_VEHICLE_BUILDERS = {
    "bicycle": small_vehicles.build_bicycle,
    "motorcycle": small_vehicles.build_motorcycle,
    "scooter": small_vehicles.build_scooter,
    "wheelchair": small_vehicles.build_wheelchair,
}
_VEHICLE_CLASS_BY_RIDER_TYPE = {
    "cyclist": "bicycle",
    "motorcyclist": "motorcycle",
    "scooter_rider": "scooter",
    "wheelchair_user": "wheelchair",
}
_OBSTACLE_BUILDERS = {
    "cone": obstacles.build_cone,
    "barrier": obstacles.build_barrier,
    "bollard": obstacles.build_bollard,
    "trolley": obstacles.build_trolley,
    "pram": obstacles.build_pram,
    "tow_bar": obstacles.build_tow_bar,
    "dog": obstacles.build_dog,
}
_MAX_WALKING_SPEED_KMH = 7.5


def build_actor_components(spec: ActorSpec, rng: np.random.Generator) -> tuple[SceneObject, ...]:
    """Builds one object per label of the actor that `spec` describes, in the actor's frame.

    `spec.size_m` scales each axis separately, and `spec.height_m` scales uniformly. Open doors extend beyond that size.
    """
    actor_type = spec.class_name
    style = None if spec.asset in ("default", "box") else spec.asset
    if actor_type in _VEHICLE_STYLE_PROBABILITIES and not spec.mesh:
        style = style or str(rng.choice(ASSET_NAMES_BY_CLASS[actor_type], p=_VEHICLE_STYLE_PROBABILITIES[actor_type]))
        vehicle, bounds = build_vehicle(rng, style, spec.open_door_angles_deg)
        components = [(actor_type, vehicle)]
    else:
        components = _build_unscaled_components(spec, style, rng)
        bounds = Mesh.concatenate(mesh for _, mesh in components).bounds
    min_corner, max_corner = bounds.copy()
    if style == "ball":
        min_corner[2] = 0  # a tow ball is mounted above the ground
    if spec.asset == "box":
        components = [(actor_type, build_cuboid(actor_type, min_corner, max_corner))]
    scale = _compute_scale(spec, np.maximum(max_corner - min_corner, 1e-9))
    origin = (*(min_corner[:2] + max_corner[:2]) / 2, min_corner[2])
    has_lights_on = bool(spec.speed_kmh) if spec.lights is None else spec.lights
    return tuple(
        SceneObject(mesh.scale(scale, origin).with_class_id(CLASS_ID[class_name]).with_emission_mode(has_lights_on))
        for class_name, mesh in components
    )


def _compute_scale(spec: ActorSpec, size_m: np.ndarray) -> np.ndarray | float:
    if spec.size_m:
        return np.divide(spec.size_m, size_m)
    # For a person who is not upright, `height_m` is the standing height, which the body already has.
    if spec.height_m and spec.is_upright:
        return spec.height_m / size_m[2]
    return 1.0


def _build_unscaled_components(spec: ActorSpec, style: str | None, rng: np.random.Generator) -> list[tuple[str, Mesh]]:
    """Returns the class name and the mesh of each component."""
    actor_type = spec.class_name
    if spec.mesh:
        return [(actor_type, read_mesh(spec.mesh, spec.mesh_front, spec.mesh_up))]
    if actor_type == "person":
        height_m = spec.size_m[2] if spec.size_m and spec.is_upright else spec.height_m
        shape = BodyShape.sample(rng, height_m, spec.age_years)
        return [(actor_type, build_person(rng, shape, spec.pose or _select_pose_for_speed(spec.speed_kmh)))]
    if actor_type in _VEHICLE_CLASS_BY_RIDER_TYPE:
        return _build_vehicle_with_rider(_VEHICLE_CLASS_BY_RIDER_TYPE[actor_type], style, rng)
    if actor_type in _SMALL_VEHICLE_BUILDERS:
        vehicle, _ = _SMALL_VEHICLE_BUILDERS[actor_type](rng, style)
        return [(actor_type, vehicle)]
    if actor_type == "chain":
        return obstacles.build_chain(rng)
    return [(actor_type, _OBSTACLE_BUILDERS[actor_type](rng, style))]


def _select_pose_for_speed(speed_kmh: float | None) -> str:
    if not speed_kmh:
        return "stand"
    return "run" if abs(speed_kmh) > _MAX_WALKING_SPEED_KMH else "walk"


def _build_vehicle_with_rider(
    vehicle_class: str, style: str | None, rng: np.random.Generator
) -> list[tuple[str, Mesh]]:
    vehicle, pose = _SMALL_VEHICLE_BUILDERS[vehicle_class](rng, style)
    is_wheelchair = vehicle_class == "wheelchair"
    has_helmet = (rng.random() < 0.4 or vehicle_class == "motorcycle") and not is_wheelchair
    rider = build_posed_body(rng, BodyShape.sample(rng, height_m=rng.uniform(1.66, 1.82)), pose, has_helmet)
    return [("person" if is_wheelchair else "rider", rider), (vehicle_class, vehicle)]
