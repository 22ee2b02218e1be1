"""Houses and city blocks. A building's front runs from the origin along +x, and its body is at y > 0."""

import numpy as np

from scenario_gen.assets import textures
from scenario_gen.assets.primitives import build_box, build_prism, build_tube, swap_x_and_y, triangulate_quads
from scenario_gen.assets.textures.buildings import (
    BAYS_PER_TEXTURE,
    FACADE_VARIANT_COUNT,
    HOUSE_FACADE_COUNT,
    SHOP_VARIANT_COUNT,
)
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.lights import create_light
from scenario_gen.scene.mesh import Material, Mesh

FLOOR_HEIGHT_M = 3.0
BAY_WIDTH_M = 2.8
_SHOP_HEIGHT_M = 4.2
_SHOP_WIDTH_M = 6
_PLASTER_COLORS = np.array(
    [(0.66, 0.61, 0.5), (0.72, 0.72, 0.69), (0.58, 0.48, 0.3), (0.36, 0.38, 0.41), (0.45, 0.4, 0.34), (0.2, 0.19, 0.18)]
)
_BRICK_COLORS = np.array([(0.3, 0.1, 0.06), (0.2, 0.085, 0.055), (0.42, 0.27, 0.17), (0.36, 0.17, 0.11)])
_ROOF_COLORS = np.array([(0.25, 0.07, 0.04), (0.05, 0.05, 0.06), (0.13, 0.08, 0.05)])


def sample_wall_material(rng: np.random.Generator) -> tuple[np.ndarray, Material]:
    """Samples the (3,) linear albedo and the material of a brick or plaster wall."""
    colors, material = (_BRICK_COLORS, Material.BRICK) if rng.random() < 0.4 else (_PLASTER_COLORS, Material.WALL)
    return rng.choice(colors) * rng.uniform(0.75, 1.15) * rng.uniform(0.94, 1.06, 3), material


def build_house(rng: np.random.Generator, width_m: float) -> Mesh:
    """Builds a house of one to three floors with a pitched roof, `width_m` wide along x."""
    depth_m = rng.uniform(8, 11)
    floor_count = int(rng.integers(1, 4))
    color, material = sample_wall_material(rng)
    wall_height_m = FLOOR_HEIGHT_M * floor_count
    roof_height_m = rng.uniform(1.8, 3.8)
    roof_color = rng.choice(_ROOF_COLORS) * rng.uniform(0.8, 1.3)
    walls, uvs = _build_walls(rng, (width_m, depth_m), (0, wall_height_m), floor_count / BAYS_PER_TEXTURE, BAY_WIDTH_M)
    has_front_gable = rng.random() < 0.5
    if has_front_gable:
        attic, roof = _build_pitched_roof(width_m, depth_m, wall_height_m, roof_height_m)
    else:
        attic, roof = map(swap_x_and_y, _build_pitched_roof(depth_m, width_m, wall_height_m, roof_height_m))
    door_x = rng.uniform(0.5, width_m - 2)
    facade_id = textures.FACADE + rng.integers(HOUSE_FACADE_COUNT)
    door_color = sample_saturated_color(rng) * 0.3
    chimney_top_m = wall_height_m + roof_height_m + 0.5
    chimney = build_box((width_m * 0.3, 3, wall_height_m), (width_m * 0.3 + 0.6, 3.6, chimney_top_m))
    plinth = build_box((-0.03, -0.03, 0), (width_m + 0.03, depth_m + 0.03, 0.5))
    door = build_box((door_x, -0.1, 0), (door_x + 1.1, 0, 2.3))
    canopy = build_box((door_x - 0.4, -1, 2.45), (door_x + 1.5, 0, 2.6))
    downpipe = build_tube((0.15, -0.08, 0), (0.15, -0.08, wall_height_m), 0.05, 4)
    meshes = [
        Mesh.from_triangles(walls, color, material, texture_id=facade_id, uvs=uvs),
        Mesh.from_triangles(np.concatenate([attic, chimney]), color * 0.85, material),
        Mesh.from_triangles(roof, roof_color, Material.TILES),
        Mesh.from_triangles(plinth, 0.22, Material.CONCRETE),
        Mesh.from_triangles(door, door_color, Material.PAINT),
        Mesh.from_triangles(canopy, roof_color, Material.TILES),
        Mesh.from_triangles(downpipe, 0.2, Material.METAL),
    ]
    return Mesh.concatenate(meshes).with_class_id(CLASS_ID["building"])


def build_block(rng: np.random.Generator, width_m: float, floor_count: int, depth_m: float = 14.0) -> Mesh:
    """Builds a row of shops, `width_m` by `depth_m`, with `floor_count` floors of apartments or offices above."""
    color, material = sample_wall_material(rng)
    size_m = (width_m, depth_m)
    height_m = _SHOP_HEIGHT_M + FLOOR_HEIGHT_M * floor_count
    shop_walls, shop_uvs = _build_walls(rng, size_m, (0, _SHOP_HEIGHT_M), max_v=1, bay_width_m=_SHOP_WIDTH_M)
    upper_walls, upper_uvs = _build_walls(
        rng, size_m, (_SHOP_HEIGHT_M, height_m), max_v=floor_count / BAYS_PER_TEXTURE, bay_width_m=rng.uniform(2, 3.2)
    )
    ledges = [
        build_box((0, -overhang, z), (width_m, depth_m, z + thickness))
        for overhang, z, thickness in ((0.15, _SHOP_HEIGHT_M, 0.25), (0.4, height_m, 0.6))
    ]
    shop_id = textures.SHOP + rng.integers(SHOP_VARIANT_COUNT)
    facade_id = textures.FACADE + rng.integers(FACADE_VARIANT_COUNT)
    penthouse = build_box((2, 3, height_m), (rng.uniform(3, 7), 6, height_m + rng.uniform(1, 3.5)))
    meshes = [
        Mesh.from_triangles(shop_walls, color, material, texture_id=shop_id, uvs=shop_uvs),
        Mesh.from_triangles(upper_walls, color, material, texture_id=facade_id, uvs=upper_uvs),
        Mesh.from_triangles(np.concatenate([*ledges, penthouse]), color * 0.5 + 0.1, Material.CONCRETE),
        *_build_awnings_and_signs(rng, width_m),
    ]
    if rng.random() < 0.45:
        meshes += _build_balconies(rng.uniform(1, width_m - 4), floor_count)
    intensity = rng.uniform((2, 1.6, 0.8), (6, 4, 4)) * rng.random()
    shop_light = create_light((width_m / 2, -0.3, 2.6), direction=(0, -1, -0.6), intensity=intensity)
    return Mesh.concatenate(meshes).with_lights(shop_light).with_class_id(CLASS_ID["building"])


def _build_walls(
    rng: np.random.Generator,
    size_m: tuple[float, float],
    z_range_m: tuple[float, float],
    max_v: float,
    bay_width_m: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the triangles and UVs of four walls. Each has an integer number of bays, from a random first bay."""
    min_z, max_z = z_range_m
    corners = np.array([(0, 0), (size_m[0], 0), size_m, (0, size_m[1]), (0, 0)])
    quads = [
        [(*start, min_z), (*end, min_z), (*end, max_z), (*start, max_z)]
        for start, end in zip(corners[:-1], corners[1:], strict=True)
    ]
    u_extents = [max(round(length_m / bay_width_m), 1) / BAYS_PER_TEXTURE for length_m in (*size_m, *size_m)]
    uvs = triangulate_quads([[(0, 0), (max_u, 0), (max_u, max_v), (0, max_v)] for max_u in u_extents])
    first_bay = int(rng.integers(BAYS_PER_TEXTURE))
    return triangulate_quads(quads), uvs + (first_bay / BAYS_PER_TEXTURE, 0)


def _build_pitched_roof(
    span_m: float, length_m: float, base_z: float, height_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the triangles of the attic and of the two slopes, with the ridge along y."""
    ridge_z = base_z + height_m
    eave_z = base_z - height_m / span_m
    attic = build_prism([(0, base_z), (span_m, base_z), (span_m / 2, ridge_z)], 0, length_m)
    slopes = []
    for eave_x in (-0.5, span_m + 0.5):
        profile = [(eave_x, eave_z), (span_m / 2, ridge_z), (span_m / 2, ridge_z + 0.2), (eave_x, eave_z + 0.2)]
        slopes.append(build_prism(profile, -0.4, length_m + 0.4))
    return attic, np.concatenate(slopes)


def _build_awnings_and_signs(rng: np.random.Generator, width_m: float) -> list[Mesh]:
    meshes = []
    for x in np.arange(0.5, width_m - 4.5, _SHOP_WIDTH_M):
        choice = rng.random()
        if choice < 0.3:
            awning = swap_x_and_y(build_prism([(0, 2.75), (0, 3.5), (-1.2, 3), (-1.2, 2.75)], x, x + 4.5))
            meshes.append(Mesh.from_triangles(awning, sample_saturated_color(rng) * 0.6, Material.CLOTH))
        elif choice < 0.5:
            sign = build_box((x, -0.9, 3.3), (x + 0.15, 0, rng.uniform(3.9, 5.5)))
            meshes.append(Mesh.from_triangles(sign, sample_saturated_color(rng) * 0.12, Material.EMISSIVE))
    return meshes


def _build_balconies(x: float, floor_count: int) -> list[Mesh]:
    """Returns a balcony that starts at `x` for each of the lowest six floors."""
    meshes = []
    for z in _SHOP_HEIGHT_M + FLOOR_HEIGHT_M * np.arange(min(floor_count, 6)) + 0.5:
        slab = build_box((x, -1, z), (x + 3, 0, z + 0.1))
        handrail = build_tube((x, -1, z + 1), (x + 3, -1, z + 1), 0.03, 3)
        posts = [build_tube((post_x, -1, z), (post_x, -1, z + 1), 0.02, 3) for post_x in np.linspace(x, x + 3, 7)]
        meshes.append(Mesh.from_triangles(np.concatenate([slab, handrail, *posts]), 0.02))
    return meshes
