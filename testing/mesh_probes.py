"""Measures a mesh file that lies in its xy plane, as the product reads it."""

import numpy as np

from scenario_gen.assets.user_mesh import read_mesh


def read_planar_mesh(path):
    """Returns the mesh of `path` and its (F, 3, 2) x and y, scaled so that the file's larger extent is 1."""
    mesh = read_mesh(path, "+z", "+y")
    return mesh, mesh.triangles[..., 1:].astype(float) / 10


def _cross(first, second):
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def measure_area(path):
    _, points = read_planar_mesh(path)
    return np.abs(_cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])).sum() / 2


def probe_color(path, x=0.3, y=0.2):
    """Returns the linear color at `x`, `y`, or None if there is no face."""
    mesh, points = read_planar_mesh(path)
    edge_functions = _cross(np.roll(points, -1, axis=1) - points, (x, y) - points)
    contains_point = (edge_functions >= 0).all(axis=1) | (edge_functions <= 0).all(axis=1)
    return tuple(mesh.colors[contains_point][0].tolist()) if contains_point.any() else None
