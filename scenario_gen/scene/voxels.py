"""Semantic voxel grids."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class VoxelGrid:
    """A dense grid of class ids with cubic voxels of edge length `voxel_m`."""

    class_ids: np.ndarray  # (X, Y, Z) uint8, 0 where empty
    voxel_m: float
    frame_from_grid: np.ndarray  # (4, 4) rigid; the grid's origin is the minimum corner of its first voxel

    def transform(self, matrix: np.ndarray) -> "VoxelGrid":
        """Applies the rigid (4, 4) `matrix` to the grid's pose, without resampling."""
        return replace(self, frame_from_grid=matrix @ self.frame_from_grid)
