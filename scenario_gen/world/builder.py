"""Collects the objects of a procedural scene, and rejects any that would collide with an earlier one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scenario_gen.assets.catalog import build_actor_components
from scenario_gen.assets.default_meshes import build_ground_plane
from scenario_gen.assets.furniture import sample_light_color
from scenario_gen.assets.primitives import triangulate_quads
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.seeds import create_rng
from scenario_gen.core.transforms import Vector, make_pose, transform_points
from scenario_gen.scene.collision import CollisionIndex, OrientedBox
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.scene import Actor, Scene, SceneObject, compute_collision_bounds
from scenario_gen.spec.actors import ActorSpec

CURB_HEIGHT_M = 0.12
TERRAIN_HEIGHT_M = -0.02
MARKING_WHITE = (0.68, 0.68, 0.66)
MARKING_YELLOW = (0.7, 0.45, 0.04)
_HIGH_DETAIL_RADIUS_M = 32
_ACTOR_MARGIN_M = np.array([[-0.08, -0.08, 0], [0.08, 0.08, 0]])
_CHILD_PROBABILITY = 0.14


def sample_weighted(rng: np.random.Generator, weights: Mapping[str, float]) -> str:
    """Returns a key of `weights`, with a probability proportional to its value."""
    cumulative_weights = np.cumsum(list(weights.values()))
    return list(weights)[np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1])]


@dataclass(frozen=True)
class ScenePalette:
    """The colors and the season that all objects of one scene have in common."""

    asphalt_color: np.ndarray
    paving_color: np.ndarray
    foliage_color: np.ndarray
    is_leafless: bool
    light_color: np.ndarray

    @classmethod
    def sample_random(cls, rng: np.random.Generator) -> "ScenePalette":
        """Samples a palette from `rng`."""
        gray_levels = rng.uniform((0.06, 0.2), (0.19, 0.38))
        tints = rng.uniform((1, 0.98, 0.9), (1.05, 1.02, 1.07), (2, 3))
        asphalt_color, paving_color = gray_levels[:, None] * tints
        is_autumn = rng.random() < 0.12
        foliage_color = np.array((0.2, 0.12, 0.02) if is_autumn else (0.065, 0.12, 0.025)) * rng.uniform(0.7, 1.2)
        is_leafless = rng.random() < 0.25
        return cls(asphalt_color, paving_color, foliage_color, is_leafless, sample_light_color(rng))


@dataclass
class SceneBuilder:
    seed: int
    traffic_density: float
    static_objects: list[SceneObject] = field(default_factory=list)
    actors: list[Actor] = field(default_factory=list)
    collision_index: CollisionIndex = field(default_factory=CollisionIndex)

    @cached_property
    def palette(self) -> ScenePalette:
        return ScenePalette.sample_random(self.create_rng("look"))

    def create_rng(self, *key: int | str) -> np.random.Generator:
        """Creates the random stream named `key`. Changing a key changes the generated scenes."""
        return create_rng(self.seed, "site", *key)

    def add_terrain(self) -> None:
        """Adds a grass plane just below road level."""
        color = self.palette.foliage_color * 0.7 + (0.05, 0.05, 0.025)
        LocalFrame(self).add_mesh(build_ground_plane("terrain", TERRAIN_HEIGHT_M, color))

    def build_scene(self, is_indoors: bool = False) -> Scene:
        """Returns a Scene of all objects that have been added."""
        return Scene(tuple(self.static_objects), is_indoors=is_indoors).with_actors(*self.actors)


@dataclass(frozen=True)
class LocalFrame:
    """An upright coordinate frame in which objects are added to `builder`."""

    builder: SceneBuilder
    origin_m: Vector = (0, 0, 0)
    yaw_deg: float = 0.0

    @cached_property
    def world_from_frame(self) -> np.ndarray:
        return make_pose(self.origin_m, self.yaw_deg)

    @property
    def distance_to_ego_m(self) -> float:
        return float(np.hypot(*self.origin_m[:2]))

    @property
    def is_near_ego(self) -> bool:
        """Whether plants at this frame's origin need the high level of detail."""
        return self.distance_to_ego_m < _HIGH_DETAIL_RADIUS_M

    def create_child(self, x: float, y: float, z: float = 0.0, yaw_deg: float = 0.0) -> "LocalFrame":
        """Returns the frame at (`x`, `y`, `z`) in this one, rotated by `yaw_deg`."""
        return LocalFrame(self.builder, transform_points(self.world_from_frame, (x, y, z)), self.yaw_deg + yaw_deg)

    def add_mesh(self, mesh: Mesh) -> None:
        """Adds permanent scenery, without a collision test."""
        self.builder.static_objects.append(SceneObject(mesh.transform(self.world_from_frame)))

    def add_prop(self, mesh: Mesh) -> None:
        """Adds scenery that an edit's actor can displace, unless it collides with an earlier prop or actor."""
        mesh = mesh.transform(self.world_from_frame)
        collision_bounds = compute_collision_bounds(mesh)
        if self.builder.collision_index.try_insert(OrientedBox.from_bounds(collision_bounds, make_pose())):
            self.builder.static_objects.append(SceneObject(mesh, collision_bounds=collision_bounds))

    def add_road_markings(self, rectangles: list[Vector] | np.ndarray, color: Vector = MARKING_WHITE) -> None:
        """Adds a marking at road level for each (min_x, min_y, max_x, max_y) row of `rectangles`."""
        corners = np.array(rectangles).reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        if len(corners):
            quads = np.dstack([corners, np.full(corners.shape[:2], 0.002)])
            self.add_mesh(Mesh.from_triangles(triangulate_quads(quads), color, Material.MARKING, CLASS_ID["road"]))

    def add_actor(self, rng: np.random.Generator, actor_type: str, align_rear: bool = False, **fields: object) -> float:
        """Adds an actor with the ActorSpec `fields` unless it collides, and returns its length in meters.

        The actor's center is at the origin, or its rear end if `align_rear` is true.
        """
        if actor_type == "person":
            age_years = rng.uniform(2, 14) if rng.random() < _CHILD_PROBABILITY else None
            fields = {"age_years": age_years} | fields
        spec = ActorSpec.from_class_name(actor_type, **fields)
        components = build_actor_components(spec, rng)
        length_m = float(2 * max(component.mesh.bounds[1, 0] for component in components))
        position = transform_points(self.world_from_frame, (length_m / 2 if align_rear else 0.0, 0, 0))
        yaw_deg = float(self.yaw_deg % 360)
        actor = Actor(actor_type, components, tuple(position.tolist()), yaw_deg, spec.speed_kmh or 0.0)
        box = OrientedBox.from_bounds(actor.bounds + _ACTOR_MARGIN_M, actor.world_from_actor)
        if self.builder.collision_index.try_insert(box):
            self.builder.actors.append(actor)
        return length_m

    def add_actor_row(
        self,
        rng: np.random.Generator,
        type_weights: Mapping[str, float],
        length_m: float,
        mean_gap_m: float,
        **fields: object,
    ) -> None:
        """Adds actors one behind another along x. They have the same `fields`, and so one speed, and never collide."""
        if not self.builder.traffic_density:
            return
        mean_gap_m /= self.builder.traffic_density
        min_gap_m = 2.5 if fields.get("speed_kmh") else 0.6
        x = rng.exponential(mean_gap_m)
        while x < length_m:
            frame = self.create_child(x, rng.normal(0, 0.08))
            actor_length_m = frame.add_actor(rng, sample_weighted(rng, type_weights), True, **fields)
            x += actor_length_m + min_gap_m + rng.exponential(mean_gap_m)
