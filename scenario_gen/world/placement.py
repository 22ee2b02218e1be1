"""Finds edited actors that penetrate scenery, each other or the ego."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.assets.primitives import build_box
from scenario_gen.cameras.rig import Rig
from scenario_gen.core.classes import CLASS_ID, CLASS_NAME
from scenario_gen.core.transforms import transform_points
from scenario_gen.raycast.intersector import RayIntersector
from scenario_gen.scene.collision import compute_actor_box
from scenario_gen.scene.scene import Actor, Scene, SceneObject
from scenario_gen.spec.actors import Edit
from scenario_gen.spec.schema import Spec
from scenario_gen.world.edits import EditedScene
from scenario_gen.world.motion import compute_ego_box

# Each body is shrunk by this margin before the intersection test, so that contact is not a conflict.
_STATIC_MARGIN_M = 0.05
_COLLISION_MARGIN_M = 0.3  # for bodies that have moved into each other
_MIN_SCALE = 0.5
# Vegetation is absent, since an actor can stand in foliage.
_SOLID_CLASS_IDS = [CLASS_ID[name] for name in ("building", "fence", "pole", "other")]
_VEHICLE_TYPES = {"car", "truck", "bus"}
_RIDEABLE_TYPES = {"bicycle", "motorcycle", "scooter", "wheelchair"}
_MAX_RIDER_OFFSET_M = 0.5
# Walls and a roof make an enclosure. Meshes often have no floor.
_ENCLOSURE_DIRECTIONS = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1)], np.float32)


@dataclass(frozen=True)
class PlacementConflict:
    actor: Actor
    description: str  # completes a sentence whose subject is `actor`
    other_edit_indices: tuple[int, ...] = ()  # of the edits that placed the other body


def find_placement_conflict(edited: EditedScene, scene: Scene, spec: Spec, rig: Rig) -> PlacementConflict | None:
    """Returns the first conflict of an edited actor in `scene`, which is `edited.scene` at `spec.time_s`, or None.

    Background actors and props are not tested, since edited actors displace them.
    """
    edits_by_actor = {
        actor: [spec.edits[index] for index in edited.actor_edit_indices[actor.instance_id]]
        for actor in scene.actors
        if actor.is_edited
    }
    actors = [actor for actor, edits in edits_by_actor.items() if not any(edit.allows_overlap for edit in edits)]
    for actor_index, actor in enumerate(actors):
        if description := _find_ego_conflict(actor, scene, spec, rig):
            return PlacementConflict(actor, description)
        margin_m = _select_margin_m(spec.time_s, actor.speed_kmh)
        for scene_object in _select_nearby_scenery(actor, scene):
            if class_name := _find_penetrated_class(actor, scene_object, margin_m):
                description = f"intersects scenery of class '{class_name}'"
                return PlacementConflict(actor, description, edited.scenery_edit_indices.get(scene_object, ()))
        for other in actors[:actor_index]:
            if _do_actors_conflict(actor, other, edits_by_actor, spec.time_s):
                other_indices = edited.actor_edit_indices[other.instance_id]
                description = f"intersects {describe_actor(other)} of edits.{other_indices[-1]}"
                return PlacementConflict(actor, description, other_indices)
    return None


def describe_actor(actor: Actor) -> str:
    """Returns the type, name and position of `actor`, for error messages."""
    name = f" '{actor.name}'" if actor.name else ""
    return f"the {actor.actor_type}{name} at [{actor.position_m[0]:.2f}, {actor.position_m[1]:.2f}]"


def _find_ego_conflict(actor: Actor, scene: Scene, spec: Spec, rig: Rig) -> str | None:
    for camera in rig.cameras:
        if _is_enclosed(transform_points(scene.world_from_ego, camera.ego_from_camera[:3, 3]), actor.mesh.triangles):
            return f"contains camera '{camera.name}'"
    if not rig.is_ego_visible or not compute_ego_box(scene, rig.ego).overlaps(compute_actor_box(actor)):
        return None
    margin_m = _select_margin_m(spec.time_s, actor.speed_kmh, spec.ego.speed_kmh)
    length_m, width_m, height_m = rig.ego.size_m
    box = _shrink(build_box((-length_m / 2, -width_m / 2, -1), (length_m / 2, width_m / 2, height_m)), margin_m)
    ego_triangles = transform_points(scene.world_from_ego, box + (rig.ego.center_x_m, 0, 0))
    is_hitched = actor.actor_type == "tow_bar"
    if _do_bodies_intersect(_shrink_actor(actor, margin_m), ego_triangles, allow_crossing=is_hitched):
        return "intersects the ego"
    return None


def _do_actors_conflict(actor: Actor, other: Actor, edits_by_actor: dict[Actor, list[Edit]], time_s: float) -> bool:
    if not compute_actor_box(actor).overlaps(compute_actor_box(other)):
        return False
    actor_types = {actor.actor_type, other.actor_type}
    has_vehicle = bool(actor_types & _VEHICLE_TYPES)
    is_attached = other.name and any(edit.add and edit.add.relative_to == other.name for edit in edits_by_actor[actor])
    if (is_attached and not has_vehicle) or _is_riding(actor, other):
        return False
    margin_m = _select_margin_m(time_s, actor.speed_kmh, other.speed_kmh)
    is_hitched = has_vehicle and "tow_bar" in actor_types
    return _do_bodies_intersect(_shrink_actor(actor, margin_m), _shrink_actor(other, margin_m), is_hitched)


def _is_riding(actor: Actor, other: Actor) -> bool:
    """Returns whether one actor is a person with about the position and the heading of the other, a rideable one."""
    actor_types = {actor.actor_type, other.actor_type}
    if "person" not in actor_types or not actor_types & _RIDEABLE_TYPES:
        return False
    is_aligned = np.cos(np.radians(actor.yaw_deg - other.yaw_deg)) > 0.95
    return bool(is_aligned and np.linalg.norm(np.subtract(actor.position_m, other.position_m)) < _MAX_RIDER_OFFSET_M)


def _select_nearby_scenery(actor: Actor, scene: Scene) -> list[SceneObject]:
    scenery = [scene_object for scene_object in scene.world if scene_object.collision_bounds is None]
    bounds = np.array([scene_object.mesh.bounds for scene_object in scenery])
    is_near = _do_bounds_overlap(bounds[:, 0], bounds[:, 1], actor.mesh.bounds)
    return [scenery[index] for index in np.flatnonzero(is_near)]


def _find_penetrated_class(actor: Actor, scene_object: SceneObject, margin_m: float) -> str | None:
    """Returns the class of the solid part of `scene_object` that `actor` crosses or is inside, or None."""
    mesh = scene_object.mesh
    solid_faces = np.flatnonzero(np.isin(mesh.class_ids, _SOLID_CLASS_IDS))
    if not len(solid_faces):
        return None
    triangles = mesh.triangles[solid_faces]
    actor_triangles = _shrink_actor(actor, margin_m)
    is_near = _do_bounds_overlap(triangles.min(axis=1), triangles.max(axis=1), actor.mesh.bounds)
    if is_near.any() and _do_surfaces_cross(actor_triangles, triangles[is_near]):
        return CLASS_NAME[int(mesh.class_ids[solid_faces[is_near][0]])]
    center_m = actor.mesh.bounds.mean(axis=0)
    voxels = scene_object.voxels
    if voxels is None:
        return CLASS_NAME[int(mesh.class_ids[solid_faces[0]])] if _is_enclosed(center_m, triangles) else None
    # One mesh has all of a grid's scenery, so a street under an overhang would count as an enclosure.
    index = np.floor(transform_points(np.linalg.inv(voxels.frame_from_grid), center_m) / voxels.voxel_m).astype(int)
    is_in_grid = ((index >= 0) & (index < voxels.class_ids.shape)).all()
    class_id = int(voxels.class_ids[tuple(index)]) if is_in_grid else 0
    return CLASS_NAME[class_id] if class_id in _SOLID_CLASS_IDS else None


def _select_margin_m(time_s: float, *speeds_kmh: float) -> float:
    return _COLLISION_MARGIN_M if time_s and any(speeds_kmh) else _STATIC_MARGIN_M


def _shrink(triangles: np.ndarray, margin_m: float) -> np.ndarray:
    """Scales `triangles` toward the origin, by `margin_m` on each side and by the static margin at the top."""
    size_m = np.maximum(np.ptp(triangles.reshape(-1, 3), axis=0), 1e-6)
    return triangles * np.maximum(1 - np.array([2 * margin_m, 2 * margin_m, _STATIC_MARGIN_M]) / size_m, _MIN_SCALE)


def _shrink_actor(actor: Actor, margin_m: float) -> np.ndarray:
    triangles = np.concatenate([component.mesh.triangles for component in actor.components])
    return transform_points(actor.world_from_actor, _shrink(triangles, margin_m))


def _do_bounds_overlap(min_corners: np.ndarray, max_corners: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return ((min_corners <= bounds[1]) & (max_corners >= bounds[0])).all(axis=1)


def _do_bodies_intersect(first: np.ndarray, second: np.ndarray, allow_crossing: bool) -> bool:
    """Returns whether one (F, 3, 3) surface encloses the other's center or, unless `allow_crossing`, crosses it."""
    for inner, outer in ((first, second), (second, first)):
        if _is_enclosed((inner.min(axis=(0, 1)) + inner.max(axis=(0, 1))) / 2, outer):
            return True
    return not allow_crossing and _do_surfaces_cross(first, second)


def _do_surfaces_cross(first: np.ndarray, second: np.ndarray) -> bool:
    """Returns whether an edge of one (F, 3, 3) surface passes through a face of the other."""
    for edge_triangles, face_triangles in ((first, second), (second, first)):
        origins = edge_triangles.reshape(-1, 3).astype(np.float32)
        offsets = np.roll(edge_triangles, 1, axis=1).reshape(-1, 3).astype(np.float32) - origins
        lengths_m = np.maximum(np.linalg.norm(offsets, axis=1), np.float32(1e-6))
        intersector = RayIntersector(face_triangles.astype(np.float32))
        if intersector.is_occluded(origins, offsets / lengths_m[:, None], lengths_m).any():
            return True
    return False


def _is_enclosed(point_m: np.ndarray, triangles: np.ndarray) -> bool:
    vertices = np.ascontiguousarray(triangles.reshape(-1, 3).T)
    if (point_m < vertices.min(axis=1)).any() or (point_m > vertices.max(axis=1)).any():
        return False
    hit_faces = RayIntersector(triangles.astype(np.float32)).intersect_faces(point_m, _ENCLOSURE_DIRECTIONS)
    return bool((hit_faces >= 0).all())
