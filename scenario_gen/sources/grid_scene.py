"""Converts a semantic voxel grid to a Scene with complete actors and a closed ground surface."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from scenario_gen.assets.default_meshes import build_ground_plane
from scenario_gen.assets.voxel_meshing import build_textured_mesh
from scenario_gen.core.classes import CLASS_ID, GROUND_CLASS_IDS, OBJECT_CLASSES
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.scene.scene import Scene, SceneObject
from scenario_gen.scene.voxels import VoxelGrid
from scenario_gen.sources.asset_fitting import ObjectBox, fit_actors
from scenario_gen.sources.instances import fit_heading, split_instances

_OBJECT_CLASS_IDS = [CLASS_ID[name] for name in OBJECT_CLASSES]
_VEHICLE_CLASS_IDS = [CLASS_ID[name] for name in ("car", "truck", "bus")]
_MAX_CLASS_EXTRAPOLATION_M = 2.5
_EGO_GROUND_RADIUS_M = 2.5


def build_scene_from_imported_frame(scene: Scene) -> Scene:
    """Converts the reconstructed `scene` of a real drive to a renderable one, using its actors' boxes and headings."""
    assert scene.world[0].voxels
    boxes = [
        ObjectBox(
            class_name=actor.components[-1].class_name,
            center_m=np.array(actor.position_m[:2]),
            size_m=np.ptp(actor.bounds, axis=0),
            yaw_deg=actor.yaw_deg,
            is_heading_known=True,
        )
        for actor in scene.actors
    ]
    riders = [box for box in boxes if box.class_name == "rider"]
    merged_boxes = [_merge_rider(box, riders) for box in boxes if box.class_name != "rider"]
    return build_scene_from_grid(scene.world[0].voxels, merged_boxes)


def build_scene_from_grid(voxels: VoxelGrid, boxes: list[ObjectBox] | None = None) -> Scene:
    """Builds a Scene from `voxels`, which are in an upright ego frame, and moves the ground under the ego to z = 0.

    The actors are fitted to `boxes`, or by default to the instances that are found in `voxels`.
    """
    class_ids, ground_heights = _fill_ground(voxels)
    columns = np.indices(ground_heights.shape).reshape(2, -1).T
    grid_points_m = np.column_stack([columns + 0.5, ground_heights.ravel()]) * voxels.voxel_m
    ground_points_m = transform_points(voxels.frame_from_grid, grid_points_m)
    is_under_ego = np.hypot(ground_points_m[:, 0], ground_points_m[:, 1]) < _EGO_GROUND_RADIUS_M
    ego_ground_m = np.percentile(ground_points_m[is_under_ego, 2], 50, method="higher")
    grid = replace(voxels, class_ids=class_ids).transform(make_pose((0, 0, -ego_ground_m)))
    if boxes is None:
        boxes = _find_object_boxes(grid, ground_heights)
    scenery_ids = np.where(np.isin(class_ids, _OBJECT_CLASS_IDS), np.uint8(0), class_ids)
    scenery = build_textured_mesh(replace(grid, class_ids=scenery_ids))
    # Without this plane, rays that leave the grid would show sky below the horizon.
    terrain = SceneObject(build_ground_plane("terrain", float(ground_points_m[:, 2].min() - ego_ground_m) - 0.02))
    scene = Scene(world=(terrain, scenery))
    return scene.with_actors(*fit_actors(boxes, scene))


def _merge_rider(box: ObjectBox, riders: list[ObjectBox]) -> ObjectBox:
    """Extends the `box` of a two-wheeler to rider height if one of `riders` is within 1 m."""
    is_two_wheeler = box.class_name in ("bicycle", "motorcycle")
    if is_two_wheeler and any(np.hypot(*box.center_m - rider.center_m) < 1 for rider in riders):
        return replace(box, size_m=np.maximum(box.size_m, (0, 0, 1.7)))
    return box


def _fill_ground(voxels: VoxelGrid) -> tuple[np.ndarray, np.ndarray]:
    """Fills unobserved ground. Returns the (X, Y, Z) class ids, and the (X, Y) ground height in voxels."""
    class_ids = voxels.class_ids
    is_ground = np.isin(class_ids, GROUND_CLASS_IDS)
    is_observed = is_ground.any(axis=2)
    if not is_observed.any():
        raise InputError("the grid has no road, sidewalk or terrain voxel to place the ego on.")
    z_indices = np.arange(class_ids.shape[2])
    # Use the lowest run of ground voxels in each column, since a higher one is a bridge.
    is_above_ground = (z_indices > is_ground.argmax(axis=2)[..., None]) & ~is_ground
    heights = np.where(is_above_ground.any(axis=2), is_above_ground.argmax(axis=2), len(z_indices))
    surface_ids = np.take_along_axis(class_ids, heights[..., None] - 1, axis=2)[..., 0]

    distances_m, nearest = ndimage.distance_transform_edt(~is_observed, sampling=voxels.voxel_m, return_indices=True)
    heights = heights[tuple(nearest)]
    surface_ids = surface_ids[tuple(nearest)]
    surface_ids[distances_m > _MAX_CLASS_EXTRAPOLATION_M] = CLASS_ID["terrain"]
    is_under_vehicle = ndimage.binary_fill_holes(np.isin(class_ids, _VEHICLE_CLASS_IDS).any(axis=2))
    surface_ids[is_under_vehicle & ~is_observed] = CLASS_ID["road"]
    return np.where(z_indices < heights[..., None], surface_ids[..., None], class_ids), heights


def _find_object_boxes(grid: VoxelGrid, ground_heights: np.ndarray) -> list[ObjectBox]:
    boxes = []
    for class_name in OBJECT_CLASSES:
        mask = grid.class_ids == CLASS_ID[class_name]
        if mask.any():
            instances = split_instances(mask, class_name, grid.voxel_m)
            boxes += [_fit_object_box(class_name, indices, grid, ground_heights) for indices in instances]
    return boxes


def _fit_object_box(class_name: str, indices: np.ndarray, grid: VoxelGrid, ground_heights: np.ndarray) -> ObjectBox:
    centers_m = transform_points(grid.frame_from_grid, (indices + 0.5) * grid.voxel_m)
    yaw_rad, points_m = fit_heading(centers_m)
    yaw_deg = float(np.degrees(yaw_rad))
    columns = indices[:, :2]
    grid_points_m = np.column_stack([columns + 0.5, ground_heights[tuple(columns.T)]]) * grid.voxel_m
    ground_m = transform_points(grid.frame_from_grid, grid_points_m)[:, 2].min()
    center_m = transform_points(make_pose(yaw_deg=yaw_deg), [*(points_m.min(axis=0) + points_m.max(axis=0)) / 2, 0])
    # On average, an object fills half of each of its outermost voxels.
    height_m = centers_m[:, 2].max() - ground_m + grid.voxel_m / 4
    size_m = np.array([*np.ptp(points_m, axis=0) + grid.voxel_m / 2, height_m])
    return ObjectBox(class_name, center_m[:2], size_m, yaw_deg)
