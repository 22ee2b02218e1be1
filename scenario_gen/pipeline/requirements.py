"""Measures a spec's requirements in a Scene."""

from dataclasses import replace

import numpy as np

from scenario_gen.cameras.rig import Rig
from scenario_gen.core.transforms import transform_points
from scenario_gen.labeling.geometric import compute_actor_labels
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.scene.scene import Actor, Scene
from scenario_gen.spec.schema import Requirement

Measurement = dict[str, float]  # by the keys of `Requirement.bounds`; empty if the actor is not visible


def measure_requirement(requirement: Requirement, scene: Scene, rig: Rig) -> Measurement:
    """Measures the actor of `requirement` in its camera, or in the camera of `rig` that has the best view of it."""
    actor = scene.find_actor(requirement.actor)
    if actor is None:
        return {}
    accelerated_scene = AcceleratedScene(_cull_to_occluders(scene, rig, actor))
    labels = [
        label
        for camera in rig.cameras
        if requirement.camera in (None, camera.name)
        for label in compute_actor_labels(View(accelerated_scene, camera), actor)
        if label.instance == actor.instance_id
    ]
    best_label = max(labels, key=lambda label: (label.visible_fraction, label.area), default=None)
    return {key: getattr(best_label, key) for key in requirement.bounds} if best_label else {}


def is_requirement_met(requirement: Requirement, measurement: Measurement) -> bool:
    """Returns whether `measurement` is within all bounds of `requirement`."""
    values = measurement or {"visible_fraction": 0.0}
    return all(key in values and low <= values[key] <= high for key, (low, high) in requirement.bounds.items())


def format_unmet_requirement(requirement: Requirement, measurements: list[Measurement]) -> str:
    """Formats the error message for `requirement`, given the `measurements` of the attempts that failed it."""
    expected = ", ".join(f"{key} in [{low:g}, {high:g}]" for key, (low, high) in requirement.bounds.items())
    visible = [measurement for measurement in measurements if measurement]
    observations = []
    if visible:
        for key in requirement.bounds:
            values = [measurement[key] for measurement in visible]
            observations.append(f"{key} from {min(values):.3g} to {max(values):.3g}")
    if len(visible) < len(measurements):
        observations.append(f"not visible (visible_fraction 0) in {len(measurements) - len(visible)}")
    camera = f" in camera '{requirement.camera}'" if requirement.camera else ""
    attempts = "1 attempt, as it has no random value to redraw"
    if len(measurements) > 1:
        attempts = f"{len(measurements)} attempts"
    return (
        f"require: '{requirement.actor}' needs {expected}{camera}. Not met in {attempts}. "
        f"Measured: {'; '.join(observations)}."
    )


def _cull_to_occluders(scene: Scene, rig: Rig, target: Actor) -> Scene:
    """Keeps only the objects that could occlude `target`, which makes the BVH much cheaper to build."""
    cameras_m = transform_points(scene.world_from_ego, [camera.ego_from_camera[:3, 3] for camera in rig.cameras])
    points_m = np.vstack([cameras_m, target.mesh.bounds])
    min_m = points_m.min(axis=0)
    max_m = points_m.max(axis=0)

    def can_occlude(bounds: np.ndarray) -> bool:
        return bool((bounds[0] <= max_m).all() and (bounds[1] >= min_m).all())

    world = tuple(scene_object for scene_object in scene.world if can_occlude(scene_object.mesh.bounds))
    return replace(scene, world=world, actors=tuple(actor for actor in scene.actors if can_occlude(actor.mesh.bounds)))
