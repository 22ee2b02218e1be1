"""Accumulates the points and objects of one KITTI-360 window, which all of its frames then use."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenario_gen.core.classes import CLASS_ID, GROUND_CLASS_IDS
from scenario_gen.core.jit import jit
from scenario_gen.core.transforms import make_pose
from scenario_gen.importers.common import SkippedFrameError, SkipReason
from scenario_gen.importers.kitti360.boxes import BoxAnnotation, get_box_file_path, read_boxes
from scenario_gen.importers.kitti360.classes import CLASS_ID_BY_SEMANTIC_ID, OBJECT_CLASSES, is_object_instance
from scenario_gen.importers.kitti360.files import DriveWindow, PointCloud, read_point_cloud
from scenario_gen.importers.kitti360.objects import (
    ARTICULATED_CLASSES,
    MIN_POINT_COUNT,
    AnnotatedObject,
    fit_static_box,
    reconstruct_object,
)
from scenario_gen.raycast.range_map import RangeMap
from scenario_gen.scene.voxels import VoxelGrid

VOXEL_SIZE_M = 0.2
_GRID_SHAPE = (512, 512, 64)
# The road is in the upper half of its layer, so that the top of its voxels is within 5 cm of it.
_GRID_CORNER_M = (-51.2, -51.2, -3.15)
_MAX_OBJECT_DISTANCE_M = 150
_NEIGHBOR_MARGIN_M = 45
_MAX_ARTICULATED_FRAME_OFFSET = 2
_SCENERY_CELL_SIZE_M = 0.1
_GROUND_CELL_SIZE_M = 0.3
_GROUND_DEPTH_M = 0.3

ObjectsByBox = dict[BoxAnnotation, AnnotatedObject]


class _Track(NamedTuple):
    """All scans of a moving object."""

    points: np.ndarray  # (N, 3) in its box's frame
    frame_indices: np.ndarray  # (N,)


_EMPTY_TRACK = _Track(np.zeros((0, 3)), np.zeros(0))


@dataclass(frozen=True, eq=False)
class AccumulatedPointCloud:
    """A window's scenery and objects. Points are relative to `origin_m`: world coordinates exceed float32 precision."""

    origin_m: np.ndarray  # (3,)
    points: np.ndarray  # (N, 3) static points
    class_ids: np.ndarray  # (N,)
    occluder_points: np.ndarray  # (M, 3) scenery points
    occluder_radii_m: np.ndarray  # (M,)
    static_objects: ObjectsByBox
    moving_boxes_by_frame: dict[int, list[BoxAnnotation]]
    tracks_by_instance_id: dict[int, _Track]
    rigid_objects_by_instance_id: dict[int, AnnotatedObject] = field(default_factory=dict)  # a cache

    def get_frame_objects(self, frame_index: int, world_from_ego: np.ndarray) -> ObjectsByBox:
        """Returns the objects of frame `frame_index` that are near the ego at the (4, 4) `world_from_ego`."""

        def is_in_range(box: BoxAnnotation) -> bool:
            return bool(np.hypot(*box.world_from_box[:2, 3] - world_from_ego[:2, 3]) < _MAX_OBJECT_DISTANCE_M)

        moving_boxes = self.moving_boxes_by_frame.get(frame_index, [])
        # A car that is parked in the next window may still be moving in this one.
        moving_ids = {box.instance_id for box in moving_boxes}
        objects = {
            box: static_object
            for box, static_object in self.static_objects.items()
            if is_in_range(box) and box.instance_id not in moving_ids
        }
        return objects | {box: self._reconstruct_moving_object(box) for box in moving_boxes if is_in_range(box)}

    def _reconstruct_moving_object(self, box: BoxAnnotation) -> AnnotatedObject:
        """Uses every scan of a rigid object, and only the nearest scans of an articulated one if they suffice."""
        track = self.tracks_by_instance_id.get(box.instance_id, _EMPTY_TRACK)
        if box.class_name in ARTICULATED_CLASSES:
            is_near = abs(track.frame_indices - box.frame_index) <= _MAX_ARTICULATED_FRAME_OFFSET
            articulated_object = reconstruct_object(box, track.points[is_near])
            if articulated_object.is_reliable:
                return articulated_object
        if box.instance_id not in self.rigid_objects_by_instance_id:
            self.rigid_objects_by_instance_id[box.instance_id] = reconstruct_object(box, track.points)
        return self.rigid_objects_by_instance_id[box.instance_id]

    def build_occluders(self, world_from_ego: np.ndarray, camera_position_m: np.ndarray) -> RangeMap:
        """Returns the range to the scenery from (3,) `camera_position_m` in the ego frame of `world_from_ego`."""
        ego_from_points = np.linalg.inv(world_from_ego) @ make_pose(self.origin_m)
        return RangeMap.from_points(self.occluder_points, self.occluder_radii_m, ego_from_points, camera_position_m)

    def build_occupancy(self, objects: ObjectsByBox, world_from_ego: np.ndarray) -> VoxelGrid:
        """Returns the static points and the moving `objects` as voxels in the ego frame of `world_from_ego`."""
        grid = np.zeros(_GRID_SHAPE, np.uint8)
        ego_from_grid = make_pose(_GRID_CORNER_M)
        grid_from_world = np.linalg.inv(world_from_ego @ ego_from_grid)
        _voxelize_points(grid, self.points, self.class_ids, grid_from_world @ make_pose(self.origin_m) / VOXEL_SIZE_M)
        for box, annotated_object in objects.items():
            if not box.is_static:
                points = annotated_object.points.astype(np.float32)
                class_ids = np.full(len(points), annotated_object.hull.class_ids[0])
                _voxelize_points(grid, points, class_ids, grid_from_world @ box.world_from_box / VOXEL_SIZE_M)
        return VoxelGrid(grid, VOXEL_SIZE_M, ego_from_grid)


@lru_cache(maxsize=1)
def load_accumulated_point_cloud(
    root: Path, window: DriveWindow, neighbor_windows: tuple[DriveWindow, ...], modified_ns: int
) -> AccumulatedPointCloud:
    """Returns the points and objects of `window` under `root`, extended at both ends by `neighbor_windows`.

    `modified_ns`, the files' modification time, is only a cache key.
    """
    drive_boxes = read_boxes(get_box_file_path(root, window.drive))
    nearby_boxes = [box for box in drive_boxes if _is_annotated_in_windows(box, window, neighbor_windows)]
    moving_boxes = [box for box in nearby_boxes if not box.is_static]
    origin_m = nearby_boxes[0].world_from_box[:3, 3].round() if nearby_boxes else np.zeros(3)
    cloud = _read_static_points(root, window, neighbor_windows, origin_m)
    is_object = np.isin(np.arange(256), list(OBJECT_CLASSES))[cloud.semantic_ids]
    class_ids = CLASS_ID_BY_SEMANTIC_ID[cloud.semantic_ids]

    object_cloud = cloud[is_object]
    static_boxes = _select_static_boxes(drive_boxes, nearby_boxes, object_cloud, window)
    static_objects = {
        box: reconstruct_object(box, box.crop_points(_get_world_points(object_cloud, box.instance_id, origin_m)))
        for box in static_boxes
    }
    static_objects |= _reconstruct_unboxed_objects(object_cloud, static_boxes + moving_boxes, window, origin_m)

    point_indices = _downsample_points(cloud.points, _SCENERY_CELL_SIZE_M)
    point_indices = point_indices[class_ids[point_indices] > 0]
    scenery_indices = point_indices[~is_object[point_indices]]
    occluder_points, occluder_radii_m = _build_occluder_points(
        cloud.points[scenery_indices], class_ids[scenery_indices]
    )
    return AccumulatedPointCloud(
        origin_m=origin_m,
        points=cloud.points[point_indices],
        class_ids=class_ids[point_indices],
        occluder_points=occluder_points,
        occluder_radii_m=occluder_radii_m,
        static_objects=static_objects,
        moving_boxes_by_frame=_group_moving_boxes(moving_boxes, window),
        tracks_by_instance_id=_read_tracks(window.get_point_cloud_path(root, "dynamic"), moving_boxes, origin_m),
    )


def _read_static_points(
    root: Path, window: DriveWindow, neighbor_windows: tuple[DriveWindow, ...], origin_m: np.ndarray
) -> PointCloud:
    """Returns the static points of `window`, and those of `neighbor_windows` that are near them."""
    path = window.get_point_cloud_path(root, "static")
    window_cloud = read_point_cloud(path, origin_m)
    if not len(window_cloud.points):
        raise SkippedFrameError(SkipReason.EMPTY_POINT_CLOUD, path)
    sparse_points = window_cloud.points[::50]
    min_x, min_y, _ = sparse_points.min(axis=0) - _NEIGHBOR_MARGIN_M
    max_x, max_y, _ = sparse_points.max(axis=0) + _NEIGHBOR_MARGIN_M
    clouds = [window_cloud]
    for neighbor_window in neighbor_windows:
        try:
            cloud = read_point_cloud(neighbor_window.get_point_cloud_path(root, "static"), origin_m)
        except SkippedFrameError:
            continue  # Its objects have no points, and become ignore regions.
        x, y, _ = cloud.points.T
        clouds.append(cloud[(x > min_x) & (x < max_x) & (y > min_y) & (y < max_y)])
    return PointCloud.concatenate(clouds)


def _get_world_points(cloud: PointCloud, instance_id: int, origin_m: np.ndarray) -> np.ndarray:
    return cloud.points[cloud.instance_ids == instance_id] + origin_m


def _is_annotated_in_windows(
    box: BoxAnnotation, window: DriveWindow, neighbor_windows: tuple[DriveWindow, ...]
) -> bool:
    if not box.is_static:
        return window.contains_frame(box.frame_index)
    center_frame = (box.first_frame + box.last_frame) / 2
    return any(candidate.contains_frame(center_frame) for candidate in (window, *neighbor_windows))


def _select_static_boxes(
    drive_boxes: list[BoxAnnotation], nearby_boxes: list[BoxAnnotation], object_cloud: PointCloud, window: DriveWindow
) -> list[BoxAnnotation]:
    """Returns the static box of each instance in `object_cloud`, and those of `nearby_boxes` that have no points.

    A static box is stored once per drive, possibly under a window of another pass through the same street
    (kitti360Scripts issue 129). So the point cloud determines which objects are present, as in the devkit.
    """
    instance_ids = set(np.unique(object_cloud.instance_ids).tolist())
    boxes_by_id: dict[int, BoxAnnotation] = {}
    for box in _sort_by_priority(nearby_boxes, window) + drive_boxes:
        if box.is_static and box.instance_id in instance_ids:
            boxes_by_id.setdefault(box.instance_id, box)
    boxes = list(boxes_by_id.values())
    # An object that was annotated in this pass is present even without points. It becomes an ignore region.
    for box in _sort_by_priority(nearby_boxes, window):
        if box.is_static and not any(_are_same_object(box, other) for other in boxes):
            boxes.append(box)
    return boxes


def _group_moving_boxes(boxes: list[BoxAnnotation], window: DriveWindow) -> dict[int, list[BoxAnnotation]]:
    """Groups `boxes` by frame index, without the duplicates that overlapping windows cause."""
    boxes_by_frame: dict[int, list[BoxAnnotation]] = defaultdict(list)
    for box in _sort_by_priority(boxes, window):
        if not any(_are_same_object(box, other) for other in boxes_by_frame[box.frame_index]):
            boxes_by_frame[box.frame_index].append(box)
    return dict(boxes_by_frame)


def _sort_by_priority(boxes: list[BoxAnnotation], window: DriveWindow) -> list[BoxAnnotation]:
    """Returns `boxes` with those that were annotated in `window` first."""
    return sorted(boxes, key=lambda box: box.first_frame != window.first_frame)


def _are_same_object(box: BoxAnnotation, other: BoxAnnotation) -> bool:
    if box.instance_id == other.instance_id:
        return True
    if box.first_frame == other.first_frame or box.semantic_id != other.semantic_id:
        return False
    return bool(np.linalg.norm(box.world_from_box[:3, 3] - other.world_from_box[:3, 3]) < box.size_m[1] / 2)


def _reconstruct_unboxed_objects(
    object_cloud: PointCloud, boxes: list[BoxAnnotation], window: DriveWindow, origin_m: np.ndarray
) -> ObjectsByBox:
    """Returns the instances of `object_cloud` that have none of `boxes`, as unreliable objects."""
    objects = {}
    for instance_id in set(np.unique(object_cloud.instance_ids).tolist()) - {box.instance_id for box in boxes}:
        points = _get_world_points(object_cloud, instance_id, origin_m)
        if is_object_instance(instance_id) and len(points) >= MIN_POINT_COUNT:
            box = fit_static_box(points, instance_id, window)
            objects[box] = replace(reconstruct_object(box, box.crop_points(points)), is_reliable=False)
    return objects


def _read_tracks(path: Path, boxes: list[BoxAnnotation], origin_m: np.ndarray) -> dict[int, _Track]:
    """Returns the points of the dynamic cloud at `path` by instance id, each in the frame of one of `boxes`."""
    moving_boxes = {(box.instance_id, box.frame_index): box for box in boxes}
    if not (moving_boxes and path.is_file()):
        return {}
    cloud = read_point_cloud(path, origin_m)
    if not len(cloud.points):
        return {}
    scan_keys = cloud.instance_ids.astype(np.int64) << 32 | cloud.frame_indices.clip(0)
    order = np.argsort(scan_keys, kind="stable")
    scans_by_instance_id = defaultdict(list)
    for indices in np.split(order, np.flatnonzero(np.diff(scan_keys[order])) + 1):
        box = moving_boxes.get((cloud.instance_ids[indices[0]], cloud.frame_indices[indices[0]]))
        if box is not None:
            points = box.crop_points(cloud.points[indices] + origin_m)
            scans_by_instance_id[box.instance_id].append(_Track(points, np.full(len(points), box.frame_index)))
    return {
        instance_id: _Track(*map(np.concatenate, zip(*scans, strict=True)))
        for instance_id, scans in scans_by_instance_id.items()
    }


def _downsample_points(points: np.ndarray, cell_size_m: float) -> np.ndarray:
    """Returns the index of one of `points` per cubic cell, sorted by cell for memory locality."""
    x, y, z = np.floor(points.T / cell_size_m).astype(np.int64)
    return np.unique((x << 42) + (y << 21) + z, return_index=True)[1]


def _build_occluder_points(points: np.ndarray, class_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns (M, 3) points and their (M,) radii in meters for the scenery's `points` of `class_ids`."""
    # The ground is downsampled and lowered, so that it occludes only what is behind a crest.
    is_ground = np.isin(class_ids, GROUND_CLASS_IDS)
    ground_indices = np.flatnonzero(is_ground)[_downsample_points(points[is_ground], _GROUND_CELL_SIZE_M)]
    indices = np.concatenate([np.flatnonzero(~is_ground), ground_indices])
    points = points[indices]
    is_ground = is_ground[indices]
    points[is_ground, 2] -= _GROUND_DEPTH_M
    # Walls are opaque, so larger radii close the gaps between their scan lines. Poles, fences and foliage are not.
    radii_m = np.select([is_ground, class_ids[indices] == CLASS_ID["building"]], [0.2, 0.13], default=0.06)
    return points, radii_m.astype(np.float32)


@jit()
def _voxelize_points(grid: np.ndarray, points: np.ndarray, class_ids: np.ndarray, matrix: np.ndarray) -> None:
    """Writes `class_ids` into `grid` at `matrix @ points`. The lowest id, an object's, takes priority."""
    for index in range(len(points)):
        px, py, pz = points[index, 0], points[index, 1], points[index, 2]
        x = matrix[0, 0] * px + matrix[0, 1] * py + matrix[0, 2] * pz + matrix[0, 3]
        y = matrix[1, 0] * px + matrix[1, 1] * py + matrix[1, 2] * pz + matrix[1, 3]
        z = matrix[2, 0] * px + matrix[2, 1] * py + matrix[2, 2] * pz + matrix[2, 3]
        if 0 <= x < grid.shape[0] and 0 <= y < grid.shape[1] and 0 <= z < grid.shape[2]:
            previous_id = grid[int(x), int(y), int(z)]
            if previous_id == 0 or class_ids[index] < previous_id:
                grid[int(x), int(y), int(z)] = class_ids[index]
