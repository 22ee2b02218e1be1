"""Splits the voxels of one class into instances, since occupancy grids have no instance ids."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

# The typical length and width, and the maximum gap between two fragments of one instance.
_INSTANCE_DIMENSIONS_M = {
    "person": (0.8, 0.8, 0.5),
    "bicycle": (1.8, 0.8, 0.9),
    "motorcycle": (2.2, 1.0, 0.9),
    "car": (4.6, 2.0, 1.7),
    "truck": (12.0, 2.9, 2.1),
    "bus": (13.0, 3.0, 2.5),
    "cone": (0.6, 0.6, 0.5),
    "barrier": (2.5, 1.0, 0.0),
}
_MAX_SIZE_RATIO = 1.2  # to the typical size
_CANDIDATE_YAWS_RAD = np.radians(np.arange(0, 90, 1.0))


def fit_heading(points_m: np.ndarray) -> tuple[float, np.ndarray]:
    """Fits the minimum-area rectangle to the (N, 2+) `points_m`.

    Returns the yaw of its long axis in radians, and the (N, 2) points in a frame with that yaw.
    """
    cosines = np.cos(_CANDIDATE_YAWS_RAD)
    sines = np.sin(_CANDIDATE_YAWS_RAD)
    x_m = points_m[:, :2] @ np.array([cosines, sines])
    y_m = points_m[:, :2] @ np.array([-sines, cosines])
    best = np.argmin((np.ptp(x_m, axis=0) + 0.1) * (np.ptp(y_m, axis=0) + 0.1))
    if np.ptp(x_m[:, best]) >= np.ptp(y_m[:, best]):
        return float(_CANDIDATE_YAWS_RAD[best]), np.column_stack([x_m[:, best], y_m[:, best]])
    return float(_CANDIDATE_YAWS_RAD[best] - np.pi / 2), np.column_stack([-y_m[:, best], x_m[:, best]])


def split_instances(mask: np.ndarray, class_name: str, voxel_m: float) -> list[np.ndarray]:
    """Returns the (N, 3) voxel indices of each `class_name` instance in the (X, Y, Z) boolean `mask`."""
    *typical_size_m, max_gap_m = _INSTANCE_DIMENSIONS_M[class_name]
    # The centers of the voxels that an object touches can span up to one voxel more than the object.
    max_size_m = np.multiply(typical_size_m, _MAX_SIZE_RATIO) + voxel_m
    # Vertically separated fragments belong to one instance, so components are labeled in the top view.
    component_map, _ = ndimage.label(mask.any(axis=2), np.ones((3, 3)))
    indices = np.argwhere(mask)
    component_ids = component_map[indices[:, 0], indices[:, 1]]
    fragments = []
    for component_id in np.unique(component_ids):
        component = indices[component_ids == component_id]
        fragments += _split_component(component, voxel_m, np.array(typical_size_m), max_size_m)
    return _merge_fragments(fragments, voxel_m, max_gap_m, max_size_m)


def _split_component(
    indices: np.ndarray, voxel_m: float, typical_size_m: np.ndarray, max_size_m: np.ndarray
) -> list[np.ndarray]:
    """Recursively splits voxels that exceed `max_size_m`, at the thinnest section near an expected instance end."""
    _, points_m = fit_heading(indices * voxel_m)
    if (np.ptp(points_m, axis=0) <= max_size_m).all():
        return [indices]
    points_m = points_m - points_m.min(axis=0) + voxel_m / 2
    extent_m = points_m.max(axis=0) + voxel_m / 2
    offsets = np.linspace(-0.25, 0.25, 21)
    candidates = []
    # Instances are either in line or parallel. Choose the arrangement with the best size fit and the thinnest cut.
    for size_m in (typical_size_m + voxel_m, typical_size_m[::-1] + voxel_m):
        axis = int(np.argmax(extent_m / size_m))
        instance_counts = np.maximum(np.round(extent_m / size_m), 1 + (np.arange(2) == axis))
        cuts_m = extent_m[axis] / instance_counts[axis] * (instance_counts[axis] // 2 + offsets)
        thickness = np.maximum(1 - np.abs(points_m[:, axis, None] - cuts_m) / voxel_m, 0).sum(axis=0)
        costs = thickness / (len(indices) * voxel_m / extent_m[axis]) + np.abs(offsets)
        size_error = np.abs(np.log(extent_m / (size_m * instance_counts))).sum()
        candidates.append((costs.min() + 2 * size_error, points_m[:, axis] < cuts_m[costs.argmin()]))
    _, is_before_cut = min(candidates, key=lambda candidate: candidate[0])
    return [
        *_split_component(indices[is_before_cut], voxel_m, typical_size_m, max_size_m),
        *_split_component(indices[~is_before_cut], voxel_m, typical_size_m, max_size_m),
    ]


def _merge_fragments(
    fragments: list[np.ndarray], voxel_m: float, max_gap_m: float, max_size_m: np.ndarray
) -> list[np.ndarray]:
    """Merges fragments within `max_gap_m` of each other, closest first, while the result fits `max_size_m`."""
    trees = [KDTree(fragment[:, :2] * voxel_m) for fragment in fragments]
    pairs = []
    for i, tree in enumerate(trees):
        for j, other in enumerate(trees[:i]):
            if np.maximum(tree.mins - other.maxes, other.mins - tree.maxes).max() <= max_gap_m:
                pairs.append((tree.query(other.data)[0].min(), i, j))
    instance_ids = np.arange(len(fragments))

    def collect_indices(*selected_ids: int) -> np.ndarray:
        return np.concatenate([fragments[index] for index in np.flatnonzero(np.isin(instance_ids, selected_ids))])

    for distance_m, i, j in sorted(pairs):
        if distance_m <= max_gap_m and instance_ids[i] != instance_ids[j]:
            _, points_m = fit_heading(collect_indices(instance_ids[i], instance_ids[j]) * voxel_m)
            if (np.ptp(points_m, axis=0) <= max_size_m).all():
                instance_ids[instance_ids == instance_ids[i]] = instance_ids[j]
    return [collect_indices(instance_id) for instance_id in np.unique(instance_ids)]
