"""Estimates the pose of nuScenes' lidar from the ground in a voxel grid that is in the lidar's frame."""

from pathlib import Path

import numpy as np

from scenario_gen.core.classes import CLASS_ID, GROUND_CLASS_IDS
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import make_pose, make_pose_from_quaternion, transform_points
from scenario_gen.scene.voxels import VoxelGrid

# The nominal mounting, with x right and y forward. The real lidars are also tilted, by up to 3°.
_EGO_FROM_LEVEL_LIDAR = make_pose((0.94, 0, 1.84), yaw_deg=-90)
# A smaller radius spans too few voxel layers to resolve the tilt, and a larger one includes changes of slope.
_FIT_RADIUS_M = 30.0
_MIN_GROUND_STD_M = 1.0  # along the narrowest horizontal direction
_OFF_ROAD_WEIGHT = 0.02  # Sidewalks and terrain constrain the roll on a narrow road, but are raised or sloped.
_FIT_ITERATIONS = 10


def estimate_lidar_pose(grid: VoxelGrid, path: str | Path) -> np.ndarray:
    """Returns the (4, 4) `ego_from_lidar` that levels the ground of `grid`, since the ego is parallel to the road.

    Raises InputError, naming `path`, if `grid` has too little ground to determine a plane.
    """
    points_m, weights = _find_ground_points(grid)
    if len(points_m) < 3 or np.linalg.eigvalsh(np.cov(points_m[:, :2].T))[0] < _MIN_GROUND_STD_M**2:
        raise InputError(
            f"{path}: has too little road, sidewalk or terrain to estimate the lidar's tilt: {len(points_m)} voxel "
            f"columns within {_FIT_RADIUS_M:g} m. Use `import nuscenes`, which reads the lidar's calibration."
        )
    slope_x, slope_y = _fit_plane_slopes(points_m, weights, outlier_scale_m=grid.voxel_m)
    normal = np.array([-slope_x, -slope_y, 1]) / np.linalg.norm([slope_x, slope_y, 1])
    # The quaternion of the shortest rotation from `normal` to the z axis.
    level_from_lidar = make_pose_from_quaternion((0, 0, 0), (normal[1], -normal[0], 0, 1 + normal[2]))
    return _EGO_FROM_LEVEL_LIDAR @ level_from_lidar


def _find_ground_points(grid: VoxelGrid) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (N, 3) centroid of the ground voxels in each column near the lidar, and its (N,) weight."""
    is_ground = np.isin(grid.class_ids, GROUND_CLASS_IDS)
    has_ground = is_ground.any(axis=2)
    columns = is_ground[has_ground]
    mean_layers = columns @ np.arange(columns.shape[1]) / columns.sum(axis=1)
    indices = np.column_stack([np.argwhere(has_ground), mean_layers])
    points_m = transform_points(grid.frame_from_grid, (indices + 0.5) * grid.voxel_m)
    weights = np.where((grid.class_ids[has_ground] == CLASS_ID["road"]).any(axis=1), 1, _OFF_ROAD_WEIGHT)
    is_near = np.hypot(points_m[:, 0], points_m[:, 1]) < _FIT_RADIUS_M
    return points_m[is_near], weights[is_near]


def _fit_plane_slopes(points_m: np.ndarray, weights: np.ndarray, outlier_scale_m: float) -> np.ndarray:
    """Returns dz/dx and dz/dy of the plane through `points_m`, by iteratively reweighted least squares."""
    design_matrix = np.column_stack([points_m[:, :2], np.ones(len(points_m))])
    z = points_m[:, 2]
    residuals_m = np.zeros(len(z))
    for _ in range(_FIT_ITERATIONS):
        # Quantization errors, of up to half a voxel, keep nearly their full weight; bridges and embankments lose it.
        row_scales = np.sqrt(weights / (1 + (residuals_m / outlier_scale_m) ** 4))
        coefficients = np.linalg.lstsq(design_matrix * row_scales[:, None], z * row_scales, rcond=None)[0]
        residuals_m = z - design_matrix @ coefficients
    return coefficients[:2]
