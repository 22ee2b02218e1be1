"""Meshes of the materials that small vehicles and obstacles share."""

from collections.abc import Sequence

import numpy as np

from scenario_gen.core.transforms import Vector
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.normals import compute_smooth_normals

_RUBBER_ALBEDO = 0.014
_STEEL_ALBEDO = 0.28


def build_rubber_mesh(*shapes: np.ndarray) -> Mesh:
    """Joins the (F, 3, 3) `shapes` into a diffuse black mesh."""
    return Mesh.from_triangles(np.concatenate(shapes), _RUBBER_ALBEDO)


def build_steel_mesh(*shapes: np.ndarray) -> Mesh:
    """Joins the (F, 3, 3) `shapes` into a gray metal mesh."""
    return Mesh.from_triangles(np.concatenate(shapes), _STEEL_ALBEDO, Material.METAL)


def build_glossy_mesh(color: Vector, *shapes: np.ndarray) -> Mesh:
    """Joins the (F, 3, 3) `shapes` into a mesh of glossy paint with the linear albedo `color`."""
    return Mesh.from_triangles(np.concatenate(shapes), color, Material.PAINT)


def merge_and_smooth_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenates `meshes`, with a crease angle at which six-segment tubes are smooth."""
    return compute_smooth_normals(Mesh.concatenate(meshes), crease_deg=65)
