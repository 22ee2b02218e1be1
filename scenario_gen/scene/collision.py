"""Overlap tests between upright boxes."""

from dataclasses import dataclass

import numpy as np
import shapely

from scenario_gen.core.transforms import transform_points
from scenario_gen.scene.scene import Actor


@dataclass(frozen=True)
class OrientedBox:
    """A box in the world frame that is rotated only about the z axis."""

    footprint: shapely.Polygon
    min_z_m: float
    max_z_m: float

    @classmethod
    def from_bounds(cls, bounds: np.ndarray, world_from_box: np.ndarray) -> "OrientedBox":
        """Creates the box with the (2, 3) minimum and maximum corners `bounds` in the frame `world_from_box`."""
        (x0, y0, z0), (x1, y1, z1) = bounds
        corners = transform_points(world_from_box, np.array([(x0, y0, z0), (x1, y0, z0), (x1, y1, z1), (x0, y1, z1)]))
        return cls(shapely.polygons(corners[:, :2]), min_z_m=corners[0, 2], max_z_m=corners[2, 2])

    def overlaps(self, other: "OrientedBox") -> bool:
        """Returns whether the height intervals overlap and the footprints intersect."""
        return (
            self.min_z_m < other.max_z_m and other.min_z_m < self.max_z_m and self.footprint.intersects(other.footprint)
        )


def compute_actor_box(actor: Actor) -> OrientedBox:
    """Returns the bounding box of `actor` in the world frame."""
    return OrientedBox.from_bounds(actor.bounds, actor.world_from_actor)


class CollisionIndex:
    """A growing set of occupied boxes."""

    def __init__(self, *boxes: OrientedBox) -> None:
        self._boxes = list(boxes)
        self._footprints = np.array([box.footprint for box in boxes], object)

    def is_free(self, box: OrientedBox) -> bool:
        """Returns whether `box` overlaps none of the occupied boxes."""
        candidate_indices = np.flatnonzero(shapely.intersects(self._footprints, box.footprint))
        return not any(box.overlaps(self._boxes[index]) for index in candidate_indices)

    def try_insert(self, box: OrientedBox) -> bool:
        """Adds `box` if it is free, and returns whether it was added."""
        if not self.is_free(box):
            return False
        self._boxes.append(box)
        self._footprints = np.append(self._footprints, box.footprint)
        return True
