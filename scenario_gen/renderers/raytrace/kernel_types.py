"""The decorators and the array types that the shading kernels share.

A kernel unpacks these named tuples before its loop: a field access inside a loop costs a reference count update.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from scenario_gen.core.jit import jit

jit_kernel = jit(fastmath=True, error_model="numpy")
jit_inline = njit(inline="always", fastmath=True, error_model="numpy")

UNBOUNDED_DISTANCE_M = 1e4  # beyond every scene; fastmath kernels may not use infinity


class GBuffer(NamedTuple):
    """The surface that each of N rays hits, as float32 arrays in the world frame. A miss has only `range_m`."""

    position_m: np.ndarray  # (N, 3), offset along the geometric normal to avoid self-intersection
    shading_normal: np.ndarray  # (N, 3) unit vectors, interpolated from the vertex normals
    geometric_normal: np.ndarray  # (N, 3) unit normals of the triangles, facing the ray
    albedo: np.ndarray  # (N, 3) linear RGB
    emission: np.ndarray  # (N, 3) linear RGB radiance
    specular_strength: np.ndarray  # (N,) in [0, 1]
    metallic: np.ndarray  # (N,) in [0, 1]
    roughness: np.ndarray  # (N,) in [0, 1]; above 0 only on wet ground
    range_m: np.ndarray  # (N,) along the ray, -1 for a miss


class RayBatch(NamedTuple):
    """M secondary rays that start at surfaces of a G-buffer."""

    surface_indices: np.ndarray  # (M,) int64 indices into the G-buffer
    origins_m: np.ndarray  # (M, 3) float32
    directions: np.ndarray  # (M, 3) float32
    max_distances_m: np.ndarray  # (M,) float32


@jit_inline
def allocate_ray_batch(capacity: int) -> RayBatch:
    """Returns an uninitialized batch of `capacity` rays."""
    return RayBatch(
        np.empty(capacity, np.int64),
        np.empty((capacity, 3), np.float32),
        np.empty((capacity, 3), np.float32),
        np.empty(capacity, np.float32),
    )


@jit_inline
def truncate_ray_batch(batch: RayBatch, ray_count: int) -> RayBatch:
    """Returns the first `ray_count` rays of `batch`."""
    return RayBatch(
        batch.surface_indices[:ray_count],
        batch.origins_m[:ray_count],
        batch.directions[:ray_count],
        batch.max_distances_m[:ray_count],
    )
