"""Boxes and planes with the default color and material of their class."""

import numpy as np

from scenario_gen.assets.primitives import build_box, triangulate_quads
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.transforms import Vector
from scenario_gen.scene.mesh import Material, Mesh

_DEFAULT_APPEARANCES = {
    "road": ((0.11, 0.11, 0.115), Material.ASPHALT),
    "sidewalk": ((0.32, 0.31, 0.29), Material.PAVING),
    "terrain": ((0.1, 0.14, 0.045), Material.GRASS),
    "building": ((0.5, 0.44, 0.37), Material.WALL),
    "vegetation": ((0.05, 0.11, 0.025), Material.FOLIAGE),
    "fence": ((0.25, 0.16, 0.1), Material.WALL),
    "pole": ((0.25, 0.26, 0.27), Material.METAL),
    "other": ((0.3, 0.29, 0.27), Material.CONCRETE),
    "person": ((0.5, 0.1, 0.08), Material.DIFFUSE),
    "car": ((0.08, 0.16, 0.45), Material.DIFFUSE),
    "truck": ((0.6, 0.6, 0.6), Material.DIFFUSE),
    "bus": ((0.65, 0.4, 0.04), Material.DIFFUSE),
    "cone": ((0.85, 0.2, 0.02), Material.DIFFUSE),
    "barrier": ((0.6, 0.12, 0.1), Material.DIFFUSE),
}
_FALLBACK_APPEARANCE = ((0.3, 0.3, 0.3), Material.DIFFUSE)


def build_default_mesh(triangles: np.ndarray, class_name: str, color: Vector | float | None = None) -> Mesh:
    """Builds a mesh of `class_name` from (F, 3, 3) `triangles`. `color` overrides the default color of the class."""
    default_color, material = _DEFAULT_APPEARANCES.get(class_name, _FALLBACK_APPEARANCE)
    return Mesh.from_triangles(triangles, default_color if color is None else color, material, CLASS_ID[class_name])


def build_cuboid(class_name: str, min_corner: Vector, max_corner: Vector) -> Mesh:
    """Builds the axis-aligned box of `class_name` between `min_corner` and `max_corner`."""
    return build_default_mesh(build_box(min_corner, max_corner), class_name)


def build_ground_plane(class_name: str, z_m: float = 0.0, color: Vector | None = None) -> Mesh:
    """Builds a horizontal plane of `class_name` at height `z_m` that extends to the horizon."""
    # Tiles grow with distance, since one huge triangle would lose precision near the ego.
    edges = np.array([-20000, -1000, -100, 100, 1000, 20000.0])
    intervals = list(zip(edges[:-1], edges[1:], strict=True))
    quads = [
        [(x0, y0, z_m), (x1, y0, z_m), (x1, y1, z_m), (x0, y1, z_m)] for x0, x1 in intervals for y0, y1 in intervals
    ]
    return build_default_mesh(triangulate_quads(quads), class_name, color)
