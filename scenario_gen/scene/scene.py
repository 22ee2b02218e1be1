"""The scene: static scenery and actors, in a world frame that is the ego frame at time 0."""

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from scenario_gen.core.classes import CLASS_NAME, GROUND_CLASS_IDS
from scenario_gen.core.transforms import Vector, get_yaw_deg, make_pose, transform_points
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.voxels import VoxelGrid

_COLLISION_HEIGHT_M = 2.4
_IS_GROUND_CLASS = np.isin(np.arange(256), GROUND_CLASS_IDS)


def compute_collision_bounds(mesh: Mesh) -> np.ndarray:
    """Returns the (2, 3) bounds of the faces of `mesh` that are low enough to obstruct a road user."""
    return mesh[mesh.triangles[:, :, 2].min(axis=1) < mesh.bounds[0, 2] + _COLLISION_HEIGHT_M].bounds


@dataclass(frozen=True, eq=False)
class SceneObject:
    """A mesh, with the voxel grid that it was built from, if any."""

    mesh: Mesh
    voxels: VoxelGrid | None = None
    # The (2, 3) bounds of scenery, such as a pole, that is removed if an actor of the spec overlaps it.
    collision_bounds: np.ndarray | None = None

    def transform(self, matrix: np.ndarray) -> "SceneObject":
        """Applies the rigid (4, 4) `matrix`."""
        mesh = self.mesh.transform(matrix)
        voxels = None if self.voxels is None else self.voxels.transform(matrix)
        collision_bounds = None if self.collision_bounds is None else compute_collision_bounds(mesh)
        return SceneObject(mesh, voxels, collision_bounds)

    @cached_property
    def ground_triangles(self) -> np.ndarray:
        """The (F, 3, 3) triangles that an actor can stand on."""
        return self.mesh.triangles[_IS_GROUND_CLASS[self.mesh.class_ids] & (self.mesh.materials != Material.MARKING)]

    @property
    def class_name(self) -> str:
        """The class of the first face. All faces of an actor's component have the same class."""
        return CLASS_NAME[int(self.mesh.class_ids[0])]


@dataclass(frozen=True, eq=False)
class Actor:
    """The unit that edits select and move. Each component gets a label: a cyclist has two, most others one."""

    actor_type: str
    components: tuple[SceneObject, ...]  # in the actor's frame: origin under the center of its footprint, x forward
    position_m: tuple[float, float, float]
    yaw_deg: float = 0.0
    speed_kmh: float = 0.0
    name: str | None = None
    is_edited: bool = False  # placed by the spec, so that nothing displaces it
    instance_id: int = 0  # of the first component; the others follow consecutively. `Scene.with_actors` sets it.

    @cached_property
    def world_from_actor(self) -> np.ndarray:
        return make_pose(self.position_m, self.yaw_deg)

    @cached_property
    def bounds(self) -> np.ndarray:
        """The (2, 3) minimum and maximum corners in the actor's frame."""
        component_bounds = np.array([component.mesh.bounds for component in self.components])
        return np.array([component_bounds[:, 0].min(axis=0), component_bounds[:, 1].max(axis=0)])

    @cached_property
    def mesh(self) -> Mesh:
        """All components as one mesh, in the world frame."""
        return Mesh.concatenate(component.mesh for component in self.components).transform(self.world_from_actor)

    def compute_face_instance_ids(self) -> np.ndarray:
        """Returns the (F,) uint16 instance id of each face of `mesh`."""
        instance_ids = self.instance_id + np.arange(len(self.components), dtype=np.uint16)
        return instance_ids.repeat([len(component.mesh) for component in self.components])


@dataclass(frozen=True, eq=False)
class Scene:
    """Everything that the cameras can see at one instant."""

    world: tuple[SceneObject, ...]
    actors: tuple[Actor, ...] = ()
    is_reconstructed: bool = False  # from a real drive: the world is untextured voxels, and actors are rough hulls
    is_indoors: bool = False  # if so, lights are always on and there is no weather
    ego_mesh: Mesh | None = None  # in the ego frame; None if it is not rendered
    world_from_ego: np.ndarray = field(default_factory=make_pose)
    instance_count: int = 0  # the number of instance ids assigned so far; a removed actor's id is never reused

    def with_actors(self, *actors: Actor) -> "Scene":
        """Returns a copy with `actors` appended, each with new instance ids."""
        new_actors = []
        instance_count = self.instance_count
        for actor in actors:
            new_actors.append(replace(actor, instance_id=instance_count + 1))
            instance_count += len(actor.components)
        return replace(self, actors=(*self.actors, *new_actors), instance_count=instance_count)

    def to_ego_frame(self) -> "Scene":
        """Returns the same scene with the current ego frame as its world frame."""
        if np.array_equal(self.world_from_ego, make_pose()):
            return self
        ego_from_world = np.linalg.inv(self.world_from_ego)
        actors = (
            replace(
                actor,
                position_m=tuple(transform_points(ego_from_world, actor.position_m).tolist()),
                yaw_deg=actor.yaw_deg + get_yaw_deg(ego_from_world),
            )
            for actor in self.actors
        )
        return replace(
            self,
            world=tuple(scene_object.transform(ego_from_world) for scene_object in self.world),
            actors=tuple(actors),
            world_from_ego=make_pose(),
        )

    def without_actors(self, actors: list[Actor]) -> "Scene":
        return replace(self, actors=tuple(actor for actor in self.actors if actor not in actors))

    def find_actor(self, name: str) -> Actor | None:
        return next((actor for actor in self.actors if actor.name == name), None)

    def project_to_ground(self, at_m: Vector) -> tuple[float, float, float]:
        """Returns the highest point of road, sidewalk or terrain at the x and y of `at_m`; z is 0 if there is none."""
        x, y = float(at_m[0]), float(at_m[1])
        triangles, (min_x, min_y), (max_x, max_y) = _collect_ground_triangles(self.world)
        vertices = triangles[(min_x <= x) & (x <= max_x) & (min_y <= y) & (y <= max_y)] - np.array([x, y, 0])
        next_vertices = vertices[:, [1, 2, 0]]
        previous_vertices = vertices[:, [2, 0, 1]]
        # Unnormalized barycentric coordinates of the point.
        weights = next_vertices[..., 0] * previous_vertices[..., 1] - next_vertices[..., 1] * previous_vertices[..., 0]
        contains_point = (weights >= -1e-6).all(axis=1) & (weights.sum(axis=1) > 1e-6)
        weights = weights[contains_point]
        heights = (weights * vertices[contains_point, :, 2]).sum(axis=1) / weights.sum(axis=1)
        return x, y, round(float(max(heights, default=0.0)), 5)


@lru_cache(maxsize=2)
def _collect_ground_triangles(world: tuple[SceneObject, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns all (F, 3, 3) ground triangles, and the (2, F) minima and maxima of their x and y."""
    triangles = np.concatenate([scene_object.ground_triangles for scene_object in world])
    coordinates = np.ascontiguousarray(triangles[..., :2].T)
    return triangles, coordinates.min(axis=1), coordinates.max(axis=1)
