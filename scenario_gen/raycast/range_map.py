"""An omnidirectional depth buffer of a point cloud, for occlusion tests."""

from dataclasses import dataclass

import numpy as np
from numba import float32 as f32
from numba import njit

from scenario_gen.core.jit import jit
from scenario_gen.core.transforms import Vector

_COLUMN_COUNT = 1536  # over the azimuth
_ROW_COUNT = 512  # over the sine of the elevation, from -1 to 1
_MIN_DISTANCE_M = 1.0  # horizontal; nearer points belong to the ego's roof
_MAX_DISTANCE_M = 150.0
_OCCLUSION_MARGIN_M = 0.35  # keeps a surface that an object touches from occluding it


@dataclass(frozen=True, eq=False)
class RangeMap:
    range_m: np.ndarray  # (_ROW_COUNT, _COLUMN_COUNT) float32

    @classmethod
    def from_points(
        cls, points: np.ndarray, radii_m: np.ndarray, frame_from_points: np.ndarray, origin_m: Vector
    ) -> "RangeMap":
        """Returns the ranges from `origin_m` to the (N, 3) float32 `points`, each a sphere of its entry in `radii_m`.

        The (4, 4) `frame_from_points` transforms them to the frame of `origin_m` and of the map, whose z axis is up.
        """
        matrix = frame_from_points[:3].copy()
        matrix[:, 3] -= origin_m
        range_m = np.full((_ROW_COUNT, _COLUMN_COUNT), np.inf, np.float32)
        _splat_points(range_m, points, radii_m, matrix.astype(np.float32))
        return cls(range_m)

    def is_occluded(self, rays: np.ndarray, range_m: np.ndarray) -> np.ndarray:
        """Returns (N,) whether a point lies along each of the (N, 3) unit `rays` before its entry in `range_m`."""
        return _sample_ranges(self.range_m, rays) + _OCCLUSION_MARGIN_M < range_m


@njit(inline="always", fastmath=True, error_model="numpy")
def _project_point(x: float, y: float, z: float) -> tuple[float, float, float]:
    """Returns the column, the row and the range. The column is a pseudo-angle, which needs no arctangent."""
    range_m = np.sqrt(x * x + y * y + z * z)
    pseudo_angle = y / (abs(x) + abs(y) + f32(1e-9))
    pseudo_angle = f32(2) - pseudo_angle if x < 0 else pseudo_angle
    return (pseudo_angle + f32(1)) * f32(_COLUMN_COUNT / 4), (z / range_m + f32(1)) * f32(_ROW_COUNT / 2), range_m


@jit(fastmath={"contract", "reassoc", "arcp", "afn"}, error_model="numpy")
def _splat_points(ranges_m: np.ndarray, points: np.ndarray, radii_m: np.ndarray, matrix: np.ndarray) -> None:
    for i in range(len(points)):
        px, py, pz = points[i, 0], points[i, 1], points[i, 2]
        x = matrix[0, 0] * px + matrix[0, 1] * py + matrix[0, 2] * pz + matrix[0, 3]
        y = matrix[1, 0] * px + matrix[1, 1] * py + matrix[1, 2] * pz + matrix[1, 3]
        squared_distance = x * x + y * y
        if not _MIN_DISTANCE_M**2 < squared_distance < _MAX_DISTANCE_M**2:
            continue
        z = matrix[2, 0] * px + matrix[2, 1] * py + matrix[2, 2] * pz + matrix[2, 3]
        column, row, range_m = _project_point(x, y, z)
        half_width = radii_m[i] * f32(_COLUMN_COUNT / 4) * np.sqrt(squared_distance) / (abs(x) + abs(y)) ** 2
        half_height = radii_m[i] * f32(_ROW_COUNT / 2) * np.sqrt(squared_distance) / range_m**2
        # A point covers its own cell, and every cell whose center is inside its bounding box.
        first_column = min(int(column - half_width + f32(0.5) + _COLUMN_COUNT), int(column) + _COLUMN_COUNT)
        last_column = max(int(column + half_width - f32(0.5)), int(column)) + _COLUMN_COUNT
        first_row = min(int(row - half_height + f32(0.5)), int(row))
        last_row = max(int(row + half_height - f32(0.5)), int(row))
        for cell_row in range(max(first_row, 0), min(last_row + 1, _ROW_COUNT)):
            for unwrapped_column in range(first_column, last_column + 1):
                cell_column = unwrapped_column % _COLUMN_COUNT
                ranges_m[cell_row, cell_column] = min(ranges_m[cell_row, cell_column], range_m)


@jit(error_model="numpy")
def _sample_ranges(ranges_m: np.ndarray, rays: np.ndarray) -> np.ndarray:
    sampled_ranges_m = np.empty(len(rays), np.float32)
    for i in range(len(rays)):
        column, row, _ = _project_point(rays[i, 0], rays[i, 1], rays[i, 2])
        sampled_ranges_m[i] = ranges_m[min(max(int(row), 0), _ROW_COUNT - 1), int(column) % _COLUMN_COUNT]
    return sampled_ranges_m
