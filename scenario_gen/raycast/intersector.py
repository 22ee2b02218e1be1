"""Ray queries against triangles, through Embree."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.core.transforms import Vector
from scenario_gen.raycast.embree import EmbreeScene


@dataclass(frozen=True)
class RayHits:
    face_indices: np.ndarray  # (N,) int32, -1 for a miss
    range_m: np.ndarray  # (N,) float32, inf for a miss
    u: np.ndarray  # (N,) float32 barycentric weight of the face's second vertex
    v: np.ndarray  # (N,) float32 barycentric weight of its third vertex

    def __getitem__(self, selection: slice) -> "RayHits":
        return RayHits(self.face_indices[selection], self.range_m[selection], self.u[selection], self.v[selection])


class RayIntersector:
    """Casts rays against (F, 3, 3) `triangles`.

    `rays` are (N, 3) unit vectors, and `origins_m` is (3,) or (N, 3). Queries are faster if adjacent rays are coherent.
    """

    def __init__(self, triangles: np.ndarray) -> None:
        self._scene = EmbreeScene(triangles)

    def intersect_faces(self, origins_m: Vector, rays: np.ndarray) -> np.ndarray:
        """Returns the (N,) index of the nearest face along each of `rays` from `origins_m`, -1 for a miss."""
        return self.intersect_rays(origins_m, rays).face_indices

    def intersect_rays(self, origins_m: Vector, rays: np.ndarray) -> RayHits:
        """Returns the nearest hit along each of `rays` from `origins_m`."""
        return RayHits(*self._scene.query_rays(origins_m, rays, np.inf, find_nearest=True))

    def is_occluded(self, origins_m: np.ndarray, rays: np.ndarray, max_distances_m: np.ndarray) -> np.ndarray:
        """Returns (N,) whether each of `rays` from `origins_m` hits a face within its entry of `max_distances_m`."""
        _, range_m, _, _ = self._scene.query_rays(origins_m, rays, max_distances_m, find_nearest=False)
        return range_m == -np.inf
