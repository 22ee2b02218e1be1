"""Trees and hedges, with one triangle per leaf. Each stands on z = 0."""

from dataclasses import replace
from functools import cache

import numpy as np

from scenario_gen.assets.primitives import build_box, build_ellipsoid, build_tube
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.seeds import create_rng
from scenario_gen.core.transforms import Vector, make_pose
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.normals import NORMAL_LENGTH

_VEGETATION_ID = CLASS_ID["vegetation"]
_TREE_VARIANT_COUNT = 8
_CHILD_BRANCH_COUNT = 3


def build_leaves(
    centers: np.ndarray, outward_directions: np.ndarray, size_m: float, color: Vector, rng: np.random.Generator
) -> Mesh:
    """Builds a randomly oriented triangle of radius `size_m` at each of the (N, 3) `centers`.

    The normals are the (N, 3) `outward_directions` with noise, so that the foliage is shaded as one volume.
    """
    offsets = rng.normal(size=(len(centers), 3, 3))
    offsets -= offsets.mean(axis=1, keepdims=True)
    offsets *= size_m / np.linalg.norm(offsets, axis=2, keepdims=True)
    normals = outward_directions / (np.linalg.norm(outward_directions, axis=1, keepdims=True) + 1e-9)
    normals = normals + rng.normal((0, 0, 0.4), 0.4, centers.shape)
    normals *= NORMAL_LENGTH / np.linalg.norm(normals, axis=1, keepdims=True)
    colors = np.multiply(color, rng.uniform(0.55, 1.5, (len(centers), 1)))
    mesh = Mesh.from_triangles(centers[:, None] + offsets, colors, Material.FOLIAGE, _VEGETATION_ID)
    return replace(mesh, normals=normals[:, None].repeat(3, axis=1).astype(np.int8))


@cache
def _build_tree_template(variant: int, is_leafless: bool, is_detailed: bool) -> Mesh:
    """Builds a tree about 9 m high, with white leaves."""
    rng = create_rng("tree", variant)
    branches = []
    branch_tips = []
    min_branch_radius = 0.014 if is_detailed else 0.03

    def add_branch(start: np.ndarray, direction: np.ndarray, length: float, radius: float, depth: int) -> None:
        end = start + direction * length
        branches.append(build_tube(start, end, max(radius, min_branch_radius), 7 if radius > 0.1 else 3, taper=0.7))
        if depth == 0:
            branch_tips.append(end)
            return
        for _ in range(_CHILD_BRANCH_COUNT):
            child_direction = direction + rng.normal((0, 0, 0.25), 0.5)
            child_direction[2] = max(child_direction[2], 0.1)
            child_direction /= np.linalg.norm(child_direction)
            add_branch(end, child_direction, min(length, 3) * rng.uniform(0.55, 0.85), radius * 0.55, depth - 1)

    leafless_depth = 5 if is_detailed else 4
    trunk_length = rng.uniform(3.6, 4.4)
    add_branch(np.zeros(3), np.array([0.0, 0, 1]), trunk_length, 0.2, depth=leafless_depth if is_leafless else 2)
    wood = Mesh.from_triangles(np.concatenate(branches), (0.06, 0.045, 0.035), Material.CONCRETE, _VEGETATION_ID)
    if is_leafless:
        return wood
    meshes = [wood]
    leaf_count, leaf_size_m = (330, 0.2) if is_detailed else (55, 0.48)
    for tip in branch_tips:
        radius = rng.uniform(1.0, 1.6)
        offsets = rng.normal(size=(leaf_count, 3))
        offsets *= radius * rng.uniform(0.55, 1.15, (leaf_count, 1)) / np.linalg.norm(offsets, axis=1, keepdims=True)
        meshes.append(build_leaves(tip + offsets * (1, 1, 0.8), offsets, leaf_size_m, (1, 1, 1), rng))
        core = build_ellipsoid(tip, radius * 0.6, 6)
        meshes.append(Mesh.from_triangles(core, 0.45, Material.FOLIAGE, _VEGETATION_ID))
    return Mesh.concatenate(meshes)


def build_tree(
    rng: np.random.Generator,
    foliage_color: np.ndarray,
    is_leafless: bool,
    is_detailed: bool,
    scale: float = 1.0,
    clearance_m: float = 2.6,
) -> Mesh:
    """Builds a tree about `scale` times 9 m high. Only its trunk is lower than `clearance_m`."""
    mesh = _build_tree_template(int(rng.integers(_TREE_VARIANT_COUNT)), is_leafless, is_detailed)
    tint = np.where((mesh.materials == Material.FOLIAGE)[:, None], foliage_color * rng.uniform(0.7, 1.3, 3), 1)
    mesh = replace(mesh, colors=(mesh.colors * tint).astype(np.float32))
    mesh = mesh.scale(scale * rng.uniform(0.85, 1.3)).transform(make_pose(yaw_deg=rng.uniform(0, 360)))
    heights = mesh.triangles[..., 2]
    is_above_ground = heights > 0.1
    heights += max(clearance_m - heights[is_above_ground].min(), 0) * is_above_ground
    return mesh


def build_hedge(rng: np.random.Generator, size_m: Vector, foliage_color: np.ndarray, is_detailed: bool) -> Mesh:
    """Builds a hedge between the origin and the corner `size_m`. `is_detailed` gives it more and smaller leaves."""
    leaves_per_m2, leaf_size_m = (55, 0.11) if is_detailed else (8, 0.22)
    leaf_count = int(size_m[0] * (size_m[2] + size_m[1]) * leaves_per_m2)
    points = rng.random((leaf_count, 3))
    # Each point is moved to a face of the unit cube that is normal to y or z, most often the front or the top.
    is_front_or_top = rng.random(leaf_count) < 0.7
    points[np.arange(leaf_count), rng.choice([1, 2], leaf_count, p=(0.6, 0.4))] = is_front_or_top
    points[:, 1] = 1 - points[:, 1]
    core = build_box((0, 0.05, 0), np.subtract(size_m, 0.05))
    leaves = build_leaves(points * size_m, (points - 0.5) * (0, 1, 1), leaf_size_m, foliage_color, rng)
    return Mesh.concatenate([Mesh.from_triangles(core, foliage_color * 0.6, Material.FOLIAGE, _VEGETATION_ID), leaves])
