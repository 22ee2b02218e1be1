"""Builds parking lots and garages. The ego is in an aisle along x, with bays on both sides."""

import numpy as np

from scenario_gen.assets import buildings, furniture, plants
from scenario_gen.assets.default_meshes import build_default_mesh, build_ground_plane
from scenario_gen.assets.primitives import build_box
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.scene import Scene
from scenario_gen.world.builder import (
    MARKING_WHITE,
    MARKING_YELLOW,
    TERRAIN_HEIGHT_M,
    LocalFrame,
    SceneBuilder,
    sample_weighted,
)

_BAY_WIDTH_M = 2.7
_BAY_DEPTH_M = 5.3
_AISLE_WIDTH_M = 6.6
_AISLE_SPACING_M = 2 * _BAY_DEPTH_M + _AISLE_WIDTH_M
_CEILING_HEIGHT_M = 2.9
_LOW_CAR_WEIGHTS = {"hatchback": 3, "sedan": 3, "estate": 1, "suv": 3}
_AISLE_ACTOR_WEIGHTS = {
    "person": 12,
    "trolley": 2.5,
    "pram": 1,
    "dog": 0.8,
    "wheelchair_user": 0.7,
    "cone": 1,
    "bollard": 0.7,
    "cyclist": 0.7,
}


def build_parking_lot(builder: SceneBuilder) -> Scene:
    """Builds an outdoor parking lot with `builder`, and returns its Scene."""
    rng = builder.create_rng("lot")
    world = LocalFrame(builder)
    builder.add_terrain()
    world.add_mesh(build_default_mesh(build_box((-46, -32, -0.1), (46, 32, 0)), "road", builder.palette.asphalt_color))
    rows, half_length_m = _add_bay_rows(builder, 22, rng)
    street_light = furniture.build_street_light(rng.uniform(6, 9), 1, builder.palette.light_color)
    for row in rows[:2]:
        for x in np.arange(_BAY_WIDTH_M * 2 - half_length_m, half_length_m, _BAY_WIDTH_M * 8):
            row.create_child(x, _BAY_DEPTH_M).add_prop(street_light)
    for yaw_deg, distance_m, half_width_m in ((0, 32, 46), (180, 32, 46), (90, 46, 32), (270, 46, 32)):
        edge = world.create_child(0, 0, TERRAIN_HEIGHT_M, yaw_deg).create_child(-half_width_m, distance_m)
        _add_lot_border(edge, 2 * half_width_m, rng)
    _add_actors(builder, rows, half_length_m, is_indoors=False)
    return builder.build_scene()


def build_garage(builder: SceneBuilder) -> Scene:
    """Builds an indoor parking deck with `builder`, and returns its Scene."""
    rng = builder.create_rng("garage")
    world = LocalFrame(builder)
    rows, row_half_length_m = _add_bay_rows(builder, 18, rng)
    wall_color = rng.uniform(0.3, 0.65)
    stripe_color = sample_saturated_color(rng) * 0.7
    center_x, center_y, _ = np.add(rows[0].origin_m, rows[1].origin_m) / 2
    center = world.create_child(center_x, center_y)
    max_x = row_half_length_m + 7
    max_y = 1.5 * _AISLE_SPACING_M + 0.3
    ceiling_z = _CEILING_HEIGHT_M

    def build_striped_wall(min_m: tuple[float, float], max_m: tuple[float, float]) -> Mesh:
        stripes = ((0, 0.9, wall_color * 0.8), (0.9, 1.4, stripe_color), (1.4, ceiling_z, wall_color))
        return Mesh.concatenate(
            _build_concrete_box(color, (*min_m, min_z), (*max_m, max_z)) for min_z, max_z, color in stripes
        )

    floor_color = builder.palette.paving_color * 0.7
    floor_triangles = build_ground_plane("road").triangles
    world.add_mesh(Mesh.from_triangles(floor_triangles, floor_color, Material.CONCRETE, CLASS_ID["road"]))
    center.add_mesh(_build_concrete_box(wall_color, (-max_x, -max_y, ceiling_z), (max_x, max_y, ceiling_z + 0.3)))
    for sign in (-1, 1):
        center.add_mesh(build_striped_wall((-max_x, sign * max_y), (max_x, sign * (max_y + 0.3))))
        center.add_mesh(build_striped_wall((sign * max_x, -max_y), (sign * (max_x + 0.3), max_y)))
        pipe_bounds = ((-max_x, sign * 2.4, ceiling_z - 0.42), (max_x, sign * 2.5, ceiling_z - 0.32))
        center.add_mesh(_build_concrete_box(stripe_color, *pipe_bounds))
    strip_light = furniture.build_strip_light(builder.palette.light_color * 0.25 + 0.7)
    pillar = build_striped_wall((-0.17, 0), (0.17, 0.6))
    for x in np.linspace(-row_half_length_m, row_half_length_m, 7):
        beam_bounds = ((x - 0.2, -max_y, ceiling_z - 0.32), (x + 0.2, max_y, ceiling_z))
        center.add_mesh(_build_concrete_box(wall_color * 0.9, *beam_bounds))
        for row in rows:
            row.create_child(x, 0.6).add_prop(pillar)
            if rng.random() < 0.85:
                row.create_child(x + 2, -1, ceiling_z).add_mesh(strip_light)
    _add_actors(builder, rows, row_half_length_m, is_indoors=True)
    return builder.build_scene(is_indoors=True)


def _build_concrete_box(color: np.ndarray | float, min_m: tuple[float, ...], max_m: tuple[float, ...]) -> Mesh:
    return Mesh.from_triangles(build_box(min_m, max_m), color, Material.CONCRETE, CLASS_ID["building"])


def _add_bay_rows(builder: SceneBuilder, bay_count: int, rng: np.random.Generator) -> tuple[list[LocalFrame], float]:
    """Marks six rows of `bay_count` bays, and returns their frames and half of their length in meters.

    A row's frame is at the center of its aisle side, with y into the bays. The first two rows border the ego's aisle.
    """
    center = LocalFrame(builder).create_child(rng.uniform(-6, 6), rng.uniform(0, 0.6))
    color = MARKING_WHITE if rng.random() < 0.75 else MARKING_YELLOW
    rows = [
        center.create_child(0, aisle_index * _AISLE_SPACING_M, yaw_deg=yaw_deg).create_child(0, _AISLE_WIDTH_M / 2)
        for aisle_index in (0, -1, 1)
        for yaw_deg in (0, 180)
    ]
    half_length_m = bay_count * _BAY_WIDTH_M / 2
    lines = [(x - 0.05, 0.3, x + 0.05, _BAY_DEPTH_M) for x in np.linspace(-half_length_m, half_length_m, bay_count + 1)]
    for row in rows:
        row.add_road_markings(np.array(lines), color)
    return rows, half_length_m


def _add_lot_border(edge: LocalFrame, length_m: int, rng: np.random.Generator) -> None:
    """Adds either buildings, or hedges and trees, along the x axis of `edge`."""
    palette = edge.builder.palette
    has_buildings = rng.random() < 0.55
    for x in range(0, length_m - 10, 16):
        if has_buildings:
            edge.create_child(x, 3).add_mesh(buildings.build_block(rng, 16, int(rng.integers(0, 4))))
            continue
        edge.create_child(x, 0.5).add_mesh(plants.build_hedge(rng, (15, 1, 1.3), palette.foliage_color, False))
        for _ in range(2):
            frame = edge.create_child(x + rng.uniform(0, 16), rng.uniform(3, 12))
            frame.add_prop(plants.build_tree(rng, palette.foliage_color, palette.is_leafless, False, 1.1))


def _add_actors(builder: SceneBuilder, rows: list[LocalFrame], half_length_m: float, is_indoors: bool) -> None:
    rng = builder.create_rng("parked")
    occupancy = rng.uniform(0.35, 0.85) * builder.traffic_density
    for row_index, row in enumerate(rows):
        for x in np.arange(_BAY_WIDTH_M / 2 - half_length_m, half_length_m, _BAY_WIDTH_M):
            if rng.random() < occupancy * (1 if row_index < 2 else 0.55):
                _add_parked_vehicle(row, x, is_indoors, rng)
    for row in rows[:2]:
        _add_aisle_actors(row, half_length_m, rng)


def _add_parked_vehicle(row: LocalFrame, x: float, is_indoors: bool, rng: np.random.Generator) -> None:
    bay = row.create_child(
        x + rng.normal(0, 0.07),
        _BAY_DEPTH_M / 2 + rng.normal(0, 0.1),
        yaw_deg=rng.choice([90, -90]) + rng.normal(0, 1.5),
    )
    actor_type = sample_weighted(rng, {"car": 30, "motorcycle": 1, "truck": 0 if is_indoors else 1.5})
    asset = "default"
    if actor_type == "truck":
        asset = "pickup"
    elif actor_type == "car" and is_indoors:
        asset = sample_weighted(rng, _LOW_CAR_WEIGHTS)
    bay.add_actor(rng, actor_type, asset=asset)


def _add_aisle_actors(row: LocalFrame, half_length_m: float, rng: np.random.Generator) -> None:
    lane = row.create_child(half_length_m - 4, -_AISLE_WIDTH_M / 4, yaw_deg=180)
    asset = sample_weighted(rng, _LOW_CAR_WEIGHTS)
    lane.add_actor_row(rng, {"car": 1}, 2 * half_length_m - 12, 70, speed_kmh=8, asset=asset)
    for _ in range(rng.poisson(5 * row.builder.traffic_density)):
        actor_type = sample_weighted(rng, _AISLE_ACTOR_WEIGHTS)
        is_moving = actor_type in ("person", "cyclist") and rng.random() < 0.6
        frame = row.create_child(
            rng.uniform(2 - half_length_m, half_length_m - 2),
            rng.uniform(-1.4, 0.5),
            yaw_deg=rng.choice([0, 180]) if is_moving else rng.uniform(0, 360),
        )
        frame.add_actor(rng, actor_type, speed_kmh=4.0 if is_moving else 0.0)
