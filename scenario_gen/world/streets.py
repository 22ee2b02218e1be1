"""Builds streets and intersections. The ego's street runs along x, and traffic drives on the right."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from scenario_gen.assets import buildings, furniture, textures
from scenario_gen.assets.default_meshes import build_default_mesh
from scenario_gen.assets.primitives import build_box, triangulate_quads
from scenario_gen.assets.textures.ground import LANE_LENGTH_M, LANE_VARIANT_COUNT
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.scene import Scene
from scenario_gen.world.builder import (
    CURB_HEIGHT_M,
    MARKING_WHITE,
    MARKING_YELLOW,
    TERRAIN_HEIGHT_M,
    LocalFrame,
    SceneBuilder,
    sample_weighted,
)
from scenario_gen.world.roadside import Roadside, add_roadside_scenery, add_sidewalk_actors

_SCENERY_BEHIND_M = 130
_SCENERY_AHEAD_M = 220
_ROAD_HALF_LENGTH_M = 400
_TRAFFIC_RANGE_M = (-50, 95)
_PARKING_LANE_WIDTH_M = 2.3
_CROSSWALK_WIDTH_M = 4.0
_CORNER_BUILDING_DEPTH_M = 14.1
_DRIVING_WEIGHTS = {"car": 0.76, "truck": 0.11, "bus": 0.06, "motorcyclist": 0.04, "cyclist": 0.03}
_PARKED_WEIGHTS = {"car": 0.91, "truck": 0.04, "motorcycle": 0.04, "barrier": 0.01}
_BIKE_LANE_WEIGHTS = {"cyclist": 5, "scooter_rider": 1}
_CROSSWALK_WEIGHTS = {"person": 12, "cyclist": 1, "wheelchair_user": 0.5, "dog": 0.5}
_INTERSECTION_STYLE_WEIGHTS = {"blocks": 7, "park": 1, "houses": 1.5}


@dataclass(frozen=True)
class Street:
    """A straight street along the x axis of `frame`, in which y = 0 separates the two directions."""

    frame: LocalFrame
    lane_width_m: float
    lane_counts: tuple[int, int]  # toward +x, and toward -x
    has_parking: bool
    rng: np.random.Generator

    @cached_property
    def curb_offsets_m(self) -> tuple[float, float]:
        """The distances from y = 0 to the right and the left curb."""
        shoulder_m = _PARKING_LANE_WIDTH_M if self.has_parking else 0.5
        right_m, left_m = (lane_count * self.lane_width_m + shoulder_m for lane_count in self.lane_counts)
        return right_m, left_m

    def add_road_surface(self, start_m: float, end_m: float) -> None:
        """Adds the lanes and shoulders from x = `start_m` to `end_m`."""
        lane_edges_m = np.arange(-self.lane_counts[0], self.lane_counts[1] + 1) * self.lane_width_m
        for min_y, max_y in pairwise([-self.curb_offsets_m[0], *lane_edges_m, self.curb_offsets_m[1]]):
            corners = np.array([(start_m, min_y, 0), (end_m, min_y, 0), (end_m, max_y, 0), (start_m, max_y, 0)])
            u = (corners[:, 1] - min_y) / self.lane_width_m
            v = corners[:, 0] / LANE_LENGTH_M + self.rng.random()
            color = self.frame.builder.palette.asphalt_color * self.rng.uniform(1.15, 1.3)
            texture_id = textures.LANE + self.rng.integers(LANE_VARIANT_COUNT)
            triangles = triangulate_quads(corners)
            uvs = triangulate_quads(np.column_stack([u, v]))
            self.frame.add_mesh(
                Mesh.from_triangles(triangles, color, Material.ASPHALT, CLASS_ID["road"], texture_id, uvs)
            )

    def add_lane_markings(self, start_m: float, end_m: float) -> None:
        """Adds the lane, center and edge lines from x = `start_m` to `end_m`."""
        # This stream restarts on every call, so that all arms of an intersection have one marking style.
        style_rng = self.frame.builder.create_rng("lines")
        dash_period_m = style_rng.choice([6, 9, 12])
        centerline_quantile = style_rng.random()
        dash_starts_m = np.arange(start_m + self.rng.uniform(0, 6), end_m - 3, dash_period_m)
        dashed_offsets_m = [
            line_index * self.lane_width_m
            for line_index in range(1 - self.lane_counts[0], self.lane_counts[1])
            if line_index or centerline_quantile < 0.4
        ]
        self.frame.add_road_markings([(x, y - 0.06, x + 3, y + 0.06) for y in dashed_offsets_m for x in dash_starts_m])
        if 0.4 <= centerline_quantile < 0.85 and self.lane_counts[1]:
            color = MARKING_YELLOW if centerline_quantile < 0.75 else MARKING_WHITE
            self.frame.add_road_markings([(start_m, y, end_m, y + 0.1) for y in (-0.16, 0.06)], color)
        if style_rng.random() < 0.5:
            edge_offsets_m = (-self.lane_counts[0] * self.lane_width_m, self.lane_counts[1] * self.lane_width_m)
            self.frame.add_road_markings([(start_m, y - 0.06, end_m, y + 0.06) for y in edge_offsets_m])

    def add_crosswalk(self, x: float) -> None:
        """Adds a 3 m wide crosswalk that starts at `x`."""
        stripe_offsets_m = np.arange(0.3 - self.curb_offsets_m[0], self.curb_offsets_m[1] - 0.6, 1.0)
        self.frame.add_road_markings([(x, y, x + 3, y + 0.5) for y in stripe_offsets_m])

    def create_roadsides(
        self, start_m: float, end_m: float, sidewalk_width_m: float, end_margins_m: tuple[float, float] = (0, 0)
    ) -> list[Roadside]:
        """Returns the right and the left Roadside from x = `start_m` to `end_m`."""
        right = self.frame.create_child(0, -self.curb_offsets_m[0], yaw_deg=180)
        left = self.frame.create_child(0, self.curb_offsets_m[1])
        return [
            Roadside(right, -end_m, -start_m, sidewalk_width_m, self.rng, end_margins_m[::-1]),
            Roadside(left, start_m, end_m, sidewalk_width_m, self.rng, end_margins_m),
        ]

    def add_moving_traffic(self, start_m: float, end_m: float, mean_gap_m: float, speed_kmh: float) -> None:
        """Adds vehicles to each lane, about `mean_gap_m` apart at about `speed_kmh`, and cyclists at the edge."""
        length_m = end_m - start_m
        for is_oncoming, lane_count in zip((False, True), self.lane_counts, strict=True):
            for lane_index in range(lane_count):
                lane = self._create_lane_frame(is_oncoming, (lane_index + 0.5) * self.lane_width_m, start_m, end_m)
                lane_speed_kmh = speed_kmh * self.rng.uniform(0.7, 1.3)
                gap_m = mean_gap_m * self.rng.uniform(0.6, 1.6)
                lane.add_actor_row(
                    self.rng, _DRIVING_WEIGHTS, length_m - 6, gap_m, speed_kmh=lane_speed_kmh, lights=True
                )
            if lane_count and speed_kmh:
                lane = self._create_lane_frame(is_oncoming, lane_count * self.lane_width_m - 0.1, start_m, end_m)
                lane.add_actor_row(self.rng, _BIKE_LANE_WEIGHTS, length_m, 110, speed_kmh=self.rng.uniform(12, 20))

    def add_parked_vehicles(self, start_m: float, end_m: float, gap_range_m: tuple[float, float]) -> None:
        """Fills both parking lanes, each with a mean gap that is sampled from `gap_range_m`."""
        if not self.has_parking:
            return
        right_m, left_m = (offset_m - 1.25 for offset_m in self.curb_offsets_m)
        is_two_way = self.lane_counts[1] > 0
        for is_oncoming, offset_m in ((False, right_m), (is_two_way, left_m if is_two_way else -left_m)):
            lane = self._create_lane_frame(is_oncoming, offset_m, start_m, end_m)
            lane.add_actor_row(self.rng, _PARKED_WEIGHTS, end_m - start_m - 6, self.rng.uniform(*gap_range_m))

    def _create_lane_frame(self, is_oncoming: bool, offset_m: float, start_m: float, end_m: float) -> LocalFrame:
        """Creates the frame at the start of a lane that is `offset_m` right of the centerline, for its drivers."""
        if is_oncoming:
            return self.frame.create_child(end_m, offset_m, yaw_deg=180)
        return self.frame.create_child(start_m, -offset_m)


def build_residential_street(builder: SceneBuilder) -> Scene:
    """Builds a two-lane street with parking and houses with `builder`, and returns its Scene."""
    street = _create_ego_street(builder, (1, 1), has_parking=True, ego_lane_index=0)
    sides = _add_straight_street(street, {"houses": 9, "park": 1}, street.rng.uniform(2.6, 3.4))
    street.add_parked_vehicles(*_TRAFFIC_RANGE_M, (1.5, 14))
    street.add_moving_traffic(*_TRAFFIC_RANGE_M, 40, 30)
    for side in sides:
        add_sidewalk_actors(side, 16)
    return builder.build_scene()


def build_urban_street(builder: SceneBuilder) -> Scene:
    """Builds a multi-lane street between blocks, parks or walls with `builder`, and returns its Scene."""
    rng = builder.create_rng("urban")
    lane_counts = (int(rng.integers(2, 4)), int(rng.integers(0, 3)))
    has_parking = rng.random() < 0.7
    street = _create_ego_street(builder, lane_counts, has_parking, int(rng.integers(lane_counts[0])))
    style_weights = {"blocks": 7, "park": 1.5, "retaining_wall": 0 if has_parking else 8}
    sides = _add_straight_street(street, style_weights, rng.uniform(3, 5))
    if rng.random() < 0.4:
        street.add_crosswalk(rng.uniform(-15, 40))
    if rng.random() < 0.15:
        _add_bridge(street, rng.uniform(15, 90))
    street.add_parked_vehicles(*_TRAFFIC_RANGE_M, (0.6, 7))
    street.add_moving_traffic(*_TRAFFIC_RANGE_M, rng.uniform(9, 32), 35)
    for side in sides:
        add_sidewalk_actors(side, rng.uniform(5, 14))
    return builder.build_scene()


def build_intersection(builder: SceneBuilder, junction_m: float | None) -> Scene:
    """Builds an intersection `junction_m` ahead. One street has a green light, and people cross the other."""
    rng = builder.create_rng("junction")
    lane_count = int(rng.integers(1, 3))
    cross_lane_count = int(rng.integers(1, 3))
    sidewalk_width_m = rng.uniform(3.6, 5)
    default_junction_m = rng.uniform(4, 32)
    ego_street = _create_ego_street(builder, (lane_count, lane_count), rng.random() < 0.6, 0)
    center = ego_street.frame.create_child(default_junction_m if junction_m is None else junction_m, 0)
    ego_street = replace(ego_street, frame=center)
    cross_street = Street(
        center.create_child(0, 0, yaw_deg=90),
        ego_street.lane_width_m,
        (cross_lane_count, cross_lane_count),
        rng.random() < 0.6,
        builder.create_rng("cross street"),
    )
    ego_street.add_road_surface(-_ROAD_HALF_LENGTH_M, _ROAD_HALF_LENGTH_M)
    _add_end_buildings(ego_street)
    ego_has_green = rng.random() < 0.5
    for street, other_street in ((ego_street, cross_street), (cross_street, ego_street)):
        is_cross_street = street is cross_street
        has_green = ego_has_green != is_cross_street
        edge_m = other_street.curb_offsets_m[0]
        arm_lengths_m = (110, 110) if is_cross_street else (_SCENERY_BEHIND_M, _SCENERY_AHEAD_M)
        corner_m = sidewalk_width_m + (_CORNER_BUILDING_DEPTH_M if is_cross_street else 0)
        sides = []
        for sign, length_m in zip((-1, 1), arm_lengths_m, strict=True):
            if is_cross_street:
                street.add_road_surface(*_get_arm_range(sign, edge_m, _ROAD_HALF_LENGTH_M))
            street.add_lane_markings(*_get_arm_range(sign, edge_m + _CROSSWALK_WIDTH_M + 1, length_m))
            _add_signalized_approach(street, sign, edge_m, has_green, rng)
            end_margins_m = (corner_m, 0) if sign > 0 else (0, corner_m)
            sides += street.create_roadsides(*_get_arm_range(sign, edge_m, length_m), sidewalk_width_m, end_margins_m)
        for side in sides:
            add_roadside_scenery(side, sample_weighted(rng, _INTERSECTION_STYLE_WEIGHTS))
        _add_intersection_traffic(street, edge_m, 40 if is_cross_street else 70, has_green)
        for side in sides:
            add_sidewalk_actors(side, 12)
    return builder.build_scene()


def _create_ego_street(
    builder: SceneBuilder, lane_counts: tuple[int, int], has_parking: bool, ego_lane_index: int
) -> Street:
    """Adds the terrain and creates the ego's street. `ego_lane_index` counts from the centerline."""
    rng = builder.create_rng("street")
    lane_width_m = rng.uniform(3.1, 3.6)
    builder.add_terrain()
    centerline_y = (ego_lane_index + 0.5) * lane_width_m + rng.uniform(-0.2, 0.2)
    return Street(LocalFrame(builder, (0, centerline_y, 0)), lane_width_m, lane_counts, has_parking, rng)


def _add_straight_street(street: Street, style_weights: dict[str, float], sidewalk_width_m: float) -> list[Roadside]:
    street.add_road_surface(-_ROAD_HALF_LENGTH_M, _ROAD_HALF_LENGTH_M)
    street.add_lane_markings(-_SCENERY_BEHIND_M, _SCENERY_AHEAD_M)
    _add_end_buildings(street)
    sides = street.create_roadsides(-_SCENERY_BEHIND_M, _SCENERY_AHEAD_M, sidewalk_width_m)
    for side in sides:
        add_roadside_scenery(side, sample_weighted(street.rng, style_weights))
    return sides


def _add_end_buildings(street: Street) -> None:
    """Adds buildings across both ends of `street`, to hide the empty horizon."""
    for x, yaw_deg in ((_SCENERY_AHEAD_M + 30, -90), (-_SCENERY_BEHIND_M - 30, 90)):
        end = street.frame.create_child(x, 0, TERRAIN_HEIGHT_M, yaw_deg)
        for offset_m in range(-60, 60, 24):
            if street.rng.random() < 0.75:
                floor_count = int(street.rng.integers(1, 9))
                end.create_child(offset_m, 0).add_mesh(buildings.build_block(street.rng, 24, floor_count))


def _add_bridge(street: Street, x: float) -> None:
    right_m, left_m = np.add(street.curb_offsets_m, 6)
    deck = build_box((x, -60, 9.6), (x + 12, 60, 11.2))
    piers = [build_box((x + 1, y - 0.6, -0.1), (x + 11, y + 0.6, 9.6)) for y in (-right_m, left_m)]
    street.frame.add_mesh(build_default_mesh(np.concatenate([deck, *piers]), "other"))


def _get_arm_range(sign: int, near_m: float, far_m: float) -> tuple[float, float]:
    """Returns the ascending x range between two distances from the center, on the arm toward `sign` * x."""
    return (near_m, far_m) if sign > 0 else (-far_m, -near_m)


def _create_approach_frame(street: Street, sign: int) -> LocalFrame:
    """Creates a frame at the intersection's center whose +x is the heading of traffic arriving on arm `sign`."""
    return street.frame.create_child(0, 0, yaw_deg=90 + 90 * sign)


def _add_signalized_approach(
    street: Street, sign: int, edge_m: float, has_green: bool, rng: np.random.Generator
) -> None:
    """Adds the crosswalk, stop line and traffic light of arm `sign`, which starts `edge_m` from the center."""
    street.add_crosswalk(sign * (edge_m + _CROSSWALK_WIDTH_M / 2) - 1.5)
    approach = _create_approach_frame(street, sign)
    crosswalk_x = -edge_m - _CROSSWALK_WIDTH_M
    lanes_width_m = street.lane_counts[0] * street.lane_width_m
    approach.add_road_markings([(crosswalk_x - 0.9, -lanes_width_m, crosswalk_x - 0.5, 0)])
    curb_m = street.curb_offsets_m[0]
    traffic_light = furniture.build_traffic_light(rng, has_green, curb_m - street.lane_width_m / 2)
    approach.create_child(edge_m + _CROSSWALK_WIDTH_M + 0.5, -curb_m - 0.5, CURB_HEIGHT_M, 180).add_prop(traffic_light)


def _add_intersection_traffic(street: Street, edge_m: float, max_distance_m: float, has_green: bool) -> None:
    stop_line_m = edge_m + _CROSSWALK_WIDTH_M + 1
    if has_green:
        street.add_moving_traffic(-max_distance_m, max_distance_m, 20, 28)
    for sign in (-1, 1):
        street.add_parked_vehicles(*_get_arm_range(sign, stop_line_m + 3, max_distance_m), (1, 10))
        if not has_green:
            _add_red_light_actors(street, sign, edge_m, stop_line_m)


def _add_red_light_actors(street: Street, sign: int, edge_m: float, stop_line_m: float) -> None:
    """Adds a queue of vehicles on arm `sign`, and people on its crosswalk."""
    rng = street.rng
    approach = _create_approach_frame(street, sign)
    for lane_index in range(street.lane_counts[0]):
        length_m = rng.uniform(6, 26)
        queue = approach.create_child(-stop_line_m - length_m - 5, -(lane_index + 0.5) * street.lane_width_m)
        queue.add_actor_row(rng, _DRIVING_WEIGHTS, length_m, 1.5, lights=True)
    for _ in range(rng.poisson(2.5 * street.frame.builder.traffic_density)):
        direction = rng.choice([-1, 1])
        y = rng.uniform(-1, 1) * (street.curb_offsets_m[0] - 1)
        x = -edge_m - _CROSSWALK_WIDTH_M / 2 + direction * rng.uniform(0.4, 1.2)
        frame = approach.create_child(x, y, yaw_deg=90 * direction)
        frame.add_actor(rng, sample_weighted(rng, _CROSSWALK_WEIGHTS), speed_kmh=4.5)
