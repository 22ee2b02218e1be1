"""Computes labels from the instance ids of a view's primary rays."""

import numpy as np

from scenario_gen.cameras.pixel_rays import RAYS_PER_BUNDLE
from scenario_gen.core.jit import jit
from scenario_gen.core.labels import BoundingBox, Box3D, Label, Mask
from scenario_gen.core.transforms import get_yaw_deg, transform_points
from scenario_gen.raycast.view import View
from scenario_gen.scene.scene import Actor

_TRUNCATION_RAY_COUNT = 8192
_BOUNDS_MARGIN_M = 0.01


def compute_view_labels(view: View) -> list[Label]:
    """Returns a label for every object with at least one visible pixel in `view`."""
    visible_ids = set(np.flatnonzero(np.bincount(view.instance_ids)).tolist())
    labels = []
    for actor in view.accelerated_scene.scene.actors:
        if visible_ids.intersection(range(actor.instance_id, actor.instance_id + len(actor.components))):
            ray_indices = _find_candidate_rays(view, actor)
            labels += _build_labels(view, actor, ray_indices, view.instance_ids[ray_indices])
    return labels


def compute_actor_labels(view: View, actor: Actor) -> list[Label]:
    """Returns the labels of `actor` in `view`, casting only the rays that cross its bounding box."""
    ray_indices = _find_candidate_rays(view, actor)
    if not len(ray_indices):
        return []
    instance_ids = view.accelerated_scene.face_instances[view.cast_rays(ray_indices).face_indices]
    return _build_labels(view, actor, ray_indices, instance_ids)


def _build_labels(view: View, actor: Actor, ray_indices: np.ndarray, instance_ids: np.ndarray) -> list[Label]:
    """Returns a label per visible component of `actor`, from the `instance_ids` that the rays `ray_indices` hit."""
    # Amodal rays are cast against the complete actor, so that a rider does not count as occluding their own bicycle.
    misses_actor = (instance_ids < actor.instance_id) | (instance_ids >= actor.instance_id + len(actor.components))
    amodal_ids = instance_ids.astype(int)
    amodal_ids[misses_actor] = _cast_against_actor(view, actor, view.rays[ray_indices[misses_actor]])
    touches_border = view.ray_grid.is_on_border[ray_indices[amodal_ids > 0]].any()
    height, width = view.ray_grid.shape
    rows, columns = np.divmod(view.ray_grid.pixel_indices[ray_indices], width)
    ego_from_actor = np.linalg.inv(view.accelerated_scene.scene.world_from_ego) @ actor.world_from_actor
    labels = []
    for instance_id, component in enumerate(actor.components, actor.instance_id):
        is_visible = instance_ids == instance_id
        if not is_visible.any():
            continue
        is_amodal = (amodal_ids == instance_id) | is_visible
        center_m = transform_points(ego_from_actor, component.mesh.bounds.mean(axis=0))
        center_in_camera_m = transform_points(np.linalg.inv(view.camera.ego_from_camera), center_m)
        off_axis_rad = np.arctan2(np.hypot(*center_in_camera_m[:2]), center_in_camera_m[2])
        box_3d = Box3D(
            _round_vector(center_m),
            _round_vector(np.ptp(component.mesh.bounds, axis=0)),
            _round_scalar(get_yaw_deg(ego_from_actor)),
        )
        labels.append(
            Label(
                class_name=component.class_name,
                mask=Mask.from_pixels(rows[is_visible], columns[is_visible], height, width),
                bbox=_compute_bbox(rows[is_visible], columns[is_visible]),
                area=int(is_visible.sum()),
                actor=actor.name,
                instance=instance_id,
                group=actor.instance_id if len(actor.components) > 1 else None,
                visible_fraction=_round_scalar(is_visible.sum() / is_amodal.sum()),
                truncation=_compute_truncation(view, actor, instance_id) if touches_border else 0.0,
                range_m=_round_scalar(np.linalg.norm(center_in_camera_m)),
                off_axis_deg=_round_scalar(np.degrees(off_axis_rad)),
                amodal_bbox=_compute_bbox(rows[is_amodal], columns[is_amodal]),
                box_3d=box_3d,
            )
        )
    return labels


def _round_scalar(value: float | np.floating) -> float:
    return round(float(value), 4) + 0.0  # the addition turns -0.0 into 0.0


def _round_vector(values: np.ndarray) -> tuple[float, float, float]:
    return _round_scalar(values[0]), _round_scalar(values[1]), _round_scalar(values[2])


def _compute_bbox(rows: np.ndarray, columns: np.ndarray) -> BoundingBox:
    return float(columns.min()), float(rows.min()), float(np.ptp(columns) + 1), float(np.ptp(rows) + 1)


def _cast_against_actor(view: View, actor: Actor, rays: np.ndarray) -> np.ndarray:
    """Returns the (N,) instance id that each of `rays` hits in a scene of only `actor`, 0 for a miss."""
    face_indices = view.accelerated_scene.get_actor_intersector(actor).intersect_faces(view.origin_m, rays)
    return np.append(actor.compute_face_instance_ids(), 0)[face_indices]


def _compute_bounding_cone(view: View, actor: Actor) -> tuple[np.ndarray, float]:
    """Returns the world-frame axis and the half angle in radians of a cone from the camera that contains `actor`."""
    offset_m = transform_points(actor.world_from_actor, actor.bounds.mean(axis=0)) - view.origin_m
    distance_m = np.linalg.norm(offset_m)
    radius_m = np.linalg.norm(np.ptp(actor.bounds, axis=0)) / 2
    if distance_m <= radius_m:
        return np.array([1.0, 0, 0]), np.pi
    return offset_m / distance_m, float(np.arcsin(radius_m / distance_m))


def _compute_truncation(view: View, actor: Actor, instance_id: int) -> float:
    """Returns the fraction of the instance's solid angle that is outside the image."""
    axis, half_angle_rad = _compute_bounding_cone(view, actor)
    # A Fibonacci spiral distributes the rays uniformly over the cone.
    steps = np.arange(_TRUNCATION_RAY_COUNT) + 0.5
    cosine = 1 - (1 - np.cos(half_angle_rad)) * steps / _TRUNCATION_RAY_COUNT
    sine = np.sqrt(1 - cosine**2)
    azimuth = steps * np.pi * (3 - np.sqrt(5))
    basis = np.vstack([axis, np.linalg.svd(axis[None])[2][1:]])
    rays = (np.column_stack([cosine, sine * np.cos(azimuth), sine * np.sin(azimuth)]) @ basis).astype(np.float32)
    hitting_rays = rays[_cast_against_actor(view, actor, rays) == instance_id]
    _, is_in_image = view.camera.lens.project(hitting_rays @ view.world_from_camera[:3, :3])
    return _round_scalar(1 - is_in_image.mean()) if len(is_in_image) else 0.0


def _find_candidate_rays(view: View, actor: Actor) -> np.ndarray:
    """Returns the indices of the rays of `view` that cross the bounding box of `actor`."""
    axis, half_angle_rad = _compute_bounding_cone(view, actor)
    angles_rad = np.arccos(np.clip(view.ray_grid.bundle_axes @ (axis @ view.world_from_camera[:3, :3]), -1, 1))
    bundle_indices = np.flatnonzero(angles_rad <= half_angle_rad + view.ray_grid.bundle_half_angles_rad)
    actor_from_world = np.linalg.inv(actor.world_from_actor)
    padded_bounds_m = actor.bounds + [[-_BOUNDS_MARGIN_M], [_BOUNDS_MARGIN_M]]
    bounds_m = padded_bounds_m - transform_points(actor_from_world, view.origin_m)
    return _intersect_box(view.rays, bundle_indices, actor_from_world, bounds_m)


@jit(error_model="numpy")
def _intersect_box(
    rays: np.ndarray, bundle_indices: np.ndarray, rotation: np.ndarray, bounds_m: np.ndarray
) -> np.ndarray:
    """Returns the indices of the rays in `bundle_indices` that cross the (2, 3) `bounds_m`, by the slab method.

    The rays start at the origin, and `rotation` transforms them to the box's frame.
    """
    ray_indices = np.empty(len(bundle_indices) * RAYS_PER_BUNDLE, np.int64)
    hit_count = 0
    for bundle_index in bundle_indices:
        for i in range(bundle_index * RAYS_PER_BUNDLE, min((bundle_index + 1) * RAYS_PER_BUNDLE, len(rays))):
            entry_m = 0.0
            exit_m = np.inf
            for axis in range(3):
                inverse_direction = 1 / (
                    rotation[axis, 0] * rays[i, 0] + rotation[axis, 1] * rays[i, 1] + rotation[axis, 2] * rays[i, 2]
                )
                lower_m = bounds_m[0, axis] * inverse_direction
                upper_m = bounds_m[1, axis] * inverse_direction
                entry_m = max(entry_m, min(lower_m, upper_m))
                exit_m = min(exit_m, max(lower_m, upper_m))
            # Branchless append: the entry is overwritten unless the count advances.
            ray_indices[hit_count] = i
            hit_count += entry_m <= exit_m
    return ray_indices[:hit_count]
