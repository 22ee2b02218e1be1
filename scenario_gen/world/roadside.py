"""Builds the sidewalks, scenery and pedestrians beside a street."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from scenario_gen.assets import buildings, furniture, plants
from scenario_gen.assets.default_meshes import build_default_mesh
from scenario_gen.assets.primitives import build_box
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.world.builder import CURB_HEIGHT_M, TERRAIN_HEIGHT_M, LocalFrame, ScenePalette, sample_weighted

_MAX_PROP_DISTANCE_M = 120
_MAX_ACTOR_DISTANCE_M = 48
_CURB_WIDTH_M = 0.16
_STATIONARY_ACTOR_WEIGHTS = {
    "person": 12,
    "bicycle": 1.5,
    "dog": 1,
    "pram": 0.6,
    "wheelchair_user": 0.5,
    "scooter": 0.6,
    "cone": 0.5,
}


@dataclass(frozen=True)
class Roadside:
    """One side of a street. In `frame`, the curb runs along x, and y points away from the road."""

    frame: LocalFrame
    start_m: float
    end_m: float
    sidewalk_width_m: float
    rng: np.random.Generator
    end_margins_m: tuple[float, float] = (0, 0)  # left free at each end for the buildings of a cross street

    @property
    def palette(self) -> ScenePalette:
        return self.frame.builder.palette

    def sample_sidewalk_frames(
        self, spacing_m: float, y_m: float, max_distance_m: float = _MAX_PROP_DISTANCE_M, is_regular: bool = False
    ) -> list[LocalFrame]:
        """Samples frames at `y_m` from the curb, `spacing_m` apart on average, within `max_distance_m` of the ego."""
        if is_regular:
            offsets_m = np.arange(self.start_m + self.rng.uniform(2, spacing_m), self.end_m - 2, spacing_m)
        else:
            count = self.rng.poisson((self.end_m - self.start_m) / spacing_m)
            offsets_m = self.rng.uniform(self.start_m + 2, self.end_m - 2, count)
        frames = (self.frame.create_child(x, y_m, CURB_HEIGHT_M) for x in offsets_m)
        return [frame for frame in frames if frame.distance_to_ego_m < max_distance_m]

    def sample_lots(
        self, width_range_m: tuple[float, float], gap_range_m: tuple[float, float]
    ) -> list[tuple[float, float, float]]:
        """Samples consecutive building lots, each as (start x, width, gap to the next lot) in meters."""
        x = self.start_m + self.end_margins_m[0]
        end_m = self.end_m - self.end_margins_m[1]
        lots = []
        while end_m - x > width_range_m[0]:
            width_m = min(self.rng.uniform(*width_range_m), end_m - x)
            gap_m = self.rng.uniform(*gap_range_m)
            lots.append((x, width_m, gap_m))
            x += width_m + gap_m
        return lots


def add_roadside_scenery(side: Roadside, style: str) -> None:
    """Adds the sidewalk, its props, and the scenery behind it. `style` is houses, blocks, park or retaining_wall."""
    _add_sidewalk(side)
    _add_sidewalk_props(side, style)
    _STYLE_FUNCTIONS[style](side)


def add_sidewalk_actors(side: Roadside, spacing_m: float) -> None:
    """Adds one line of walking people per direction, and stationary actors near the curb."""
    rng = side.rng
    density = side.frame.builder.traffic_density
    if not density:
        return
    for yaw_deg, width_fraction in ((0, 0.5), (180, 0.78)):
        speed_kmh = rng.uniform(3.5, 5.5)
        y_m = side.sidewalk_width_m * width_fraction
        for frame in side.sample_sidewalk_frames(3 * spacing_m / density, y_m, _MAX_ACTOR_DISTANCE_M):
            frame.create_child(0, rng.normal(0, 0.05), yaw_deg=yaw_deg).add_actor(rng, "person", speed_kmh=speed_kmh)
    for frame in side.sample_sidewalk_frames(2.2 * spacing_m / density, 0.7, _MAX_ACTOR_DISTANCE_M):
        actor_type = sample_weighted(rng, _STATIONARY_ACTOR_WEIGHTS)
        heading_deg = rng.uniform(0, 360) if actor_type == "person" else rng.choice([0, 180])
        frame.create_child(0, 0, yaw_deg=heading_deg).add_actor(rng, actor_type)


def _add_sidewalk(side: Roadside) -> None:
    color = side.palette.paving_color
    paving = build_box(
        (side.start_m + _CURB_WIDTH_M, _CURB_WIDTH_M, -0.1),
        (side.end_m - _CURB_WIDTH_M, side.sidewalk_width_m, CURB_HEIGHT_M),
    )
    side.frame.add_mesh(build_default_mesh(paving, "sidewalk", color))
    curb = build_box((side.start_m, 0, -0.1), (side.end_m, _CURB_WIDTH_M, CURB_HEIGHT_M))
    side.frame.add_mesh(Mesh.from_triangles(curb, color * 1.15, Material.CONCRETE, CLASS_ID["sidewalk"]))


def _add_sidewalk_props(side: Roadside, style: str) -> None:
    rng = side.rng
    street_light = furniture.build_street_light(rng.uniform(5.5, 9), rng.uniform(1, 2.8), side.palette.light_color)
    for frame in side.sample_sidewalk_frames(rng.uniform(26, 42), 0.45, 220, is_regular=True):
        frame.add_prop(street_light)
    if style == "houses" and rng.random() < 0.35:
        for frame in side.sample_sidewalk_frames(32, 0.5, is_regular=True)[:-1]:
            frame.add_prop(furniture.build_power_pole(32))
    for frame in side.sample_sidewalk_frames(28, 0.45):
        sign = furniture.build_sign(rng)
        facing = 1.0 if rng.random() < 0.75 else -1.0
        frame.add_prop(sign.transform(np.diag([facing, facing, 1, 1])))
    for frame in side.sample_sidewalk_frames(260, 0.5):
        frame.add_prop(furniture.build_direction_sign(rng))
    if rng.random() < (0.55 if style == "blocks" else 0.3):
        for frame in side.sample_sidewalk_frames(rng.uniform(11, 24), 0.6, is_regular=True):
            frame.add_prop(_build_tree(side, frame.is_near_ego, 0.75, clearance_m=4.1))
    for frame in side.sample_sidewalk_frames(14 if style == "blocks" else 40, 0.6, 60):
        frame.add_prop(furniture.build_random_prop(rng))


def _build_tree(side: Roadside, is_detailed: bool, scale: float, **options: float) -> Mesh:
    palette = side.palette
    return plants.build_tree(side.rng, palette.foliage_color, palette.is_leafless, is_detailed, scale, **options)


def _add_houses(side: Roadside) -> None:
    rng = side.rng
    for x, width_m, gap_m in side.sample_lots((8, 14), (2.5, 7)):
        lot = side.frame.create_child(x, side.sidewalk_width_m, TERRAIN_HEIGHT_M)
        garden_depth_m = rng.uniform(2.5, 7)
        if rng.random() < 0.9:
            lot.create_child(0, garden_depth_m).add_mesh(buildings.build_house(rng, width_m))
        if lot.distance_to_ego_m > _MAX_PROP_DISTANCE_M:
            continue
        border_quantile = rng.random()
        if border_quantile < 0.35:
            size_m = (width_m, 0.8, rng.uniform(0.8, 1.9))
            hedge = plants.build_hedge(rng, size_m, side.palette.foliage_color, lot.is_near_ego)
            lot.create_child(0, 0.15).add_prop(hedge)
        elif border_quantile < 0.8:
            lot.add_prop(furniture.build_fence(rng, width_m))
        for setback_m in (rng.uniform(1.2, 2), rng.uniform(20, 28)):
            if rng.random() < 0.6:
                frame = lot.create_child(width_m + gap_m / 2, setback_m)
                frame.add_prop(_build_tree(side, frame.is_near_ego and setback_m < 3, 0.7 + setback_m / 50))


def _add_blocks(side: Roadside) -> None:
    max_floor_count = side.rng.choice([3, 6, 14])
    for x, width_m, _ in side.sample_lots((8, 26), (0, 0.1)):
        floor_count = int(side.rng.integers(1, max_floor_count + 1))
        lot = side.frame.create_child(x, side.sidewalk_width_m - 0.02, CURB_HEIGHT_M - 0.14)
        lot.add_mesh(buildings.build_block(side.rng, width_m, floor_count))


def _add_park(side: Roadside) -> None:
    rng = side.rng
    for x, width_m, _ in side.sample_lots((7, 13), (0, 0.1)):
        lot = side.frame.create_child(x, side.sidewalk_width_m, TERRAIN_HEIGHT_M)
        if lot.is_near_ego:
            lot.add_prop(furniture.build_fence(side.frame.builder.create_rng("railing"), width_m))
        frame = lot.create_child(rng.uniform(0, width_m), rng.uniform(3, 14))
        frame.add_prop(_build_tree(side, frame.is_near_ego, rng.uniform(0.9, 1.5)))
    for x, width_m, _ in side.sample_lots((15, 40), (5, 60)):
        block = buildings.build_block(rng, width_m, int(rng.integers(1, 12)))
        side.frame.create_child(x, 70, TERRAIN_HEIGHT_M).add_mesh(block)


def _add_retaining_wall(side: Roadside) -> None:
    """Adds a retaining wall or a low parapet, with trees behind it."""
    rng = side.rng
    color, _ = buildings.sample_wall_material(rng)
    height_m = rng.choice([0.9, rng.uniform(2, 5)])
    wall = build_box(
        (side.start_m + side.end_margins_m[0], side.sidewalk_width_m, -0.1),
        (side.end_m - side.end_margins_m[1], side.sidewalk_width_m + 0.5, height_m),
    )
    side.frame.add_mesh(Mesh.from_triangles(wall, color * 0.4 + 0.15, Material.PAVING, CLASS_ID["fence"]))
    for frame in side.sample_sidewalk_frames(12, side.sidewalk_width_m + 5, 200):
        tree_frame = frame.create_child(0, rng.uniform(0, 8), TERRAIN_HEIGHT_M - CURB_HEIGHT_M)
        tree_frame.add_prop(_build_tree(side, frame.is_near_ego, 1.2))


_STYLE_FUNCTIONS: dict[str, Callable[[Roadside], None]] = {
    "houses": _add_houses,
    "blocks": _add_blocks,
    "park": _add_park,
    "retaining_wall": _add_retaining_wall,
}
