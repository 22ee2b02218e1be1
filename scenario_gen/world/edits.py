"""Applies a spec's edits to a Scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from scenario_gen.assets.catalog import build_actor_components
from scenario_gen.assets.default_meshes import build_cuboid
from scenario_gen.assets.voxel_meshing import build_textured_mesh
from scenario_gen.core.classes import GROUND_CLASS_IDS, SCENERY_CLASSES
from scenario_gen.core.seeds import create_rng
from scenario_gen.core.transforms import make_pose, transform_points
from scenario_gen.scene.collision import OrientedBox, compute_actor_box
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import Actor, Scene, SceneObject
from scenario_gen.scene.voxels import VoxelGrid
from scenario_gen.spec.actors import ActorSelection, AddEdit, ClearEdit, Edit, FillEdit, MoveEdit, ReplaceEdit


@dataclass(frozen=True)
class EditedScene:
    """A Scene at time 0, and the edits that produced each of its objects."""

    scene: Scene
    unmatched_edits: tuple[int, ...]
    actor_edit_indices: dict[int, tuple[int, ...]]  # by instance id, in order of application
    scenery_edit_indices: dict[SceneObject, tuple[int, ...]]


class SceneEditor:
    """Applies edits to the scene with `seed`. It reuses an added actor's asset when only its pose changes."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._get_components = lru_cache(maxsize=32)(self._build_components)

    def apply_edits(self, scene: Scene, edits: Sequence[Edit]) -> EditedScene:
        """Returns the result of applying `edits` to `scene` in order."""
        unmatched_edits = []
        actor_edit_indices: dict[int, tuple[int, ...]] = {}
        scenery_edit_indices: dict[SceneObject, tuple[int, ...]] = {}
        for index, edit in enumerate(edits):
            previous = scene
            scene, match_count = self._apply_edit(previous, edit, index)
            if not match_count:
                unmatched_edits.append(index)
            if edit.fill and scene.world is not previous.world:
                scenery_edit_indices[scene.world[-1]] = (index,)
            # A replacement has a new instance id, and the position of the actor that it replaces.
            replaced_ids = {actor.position_m: actor.instance_id for actor in previous.actors} if edit.replace else {}
            for actor in set(scene.actors) - set(previous.actors):
                previous_id = replaced_ids.get(actor.position_m, actor.instance_id)
                actor_edit_indices[actor.instance_id] = (*actor_edit_indices.get(previous_id, ()), index)
        return EditedScene(scene, tuple(unmatched_edits), actor_edit_indices, scenery_edit_indices)

    def _apply_edit(self, scene: Scene, edit: Edit, index: int) -> tuple[Scene, int]:
        """Returns the edited scene, and the number of objects that `edit` matched or created."""
        if edit.add:
            shape = edit.add.model_copy(update={"at": (0, 0), "yaw_deg": 0})
            return _add_actor(scene, edit.add, self._get_components(shape, index))
        if edit.fill:
            return _fill_box(scene, edit.fill), 1
        if edit.clear:
            return _clear_box(scene, edit.clear)
        selection = edit.remove or edit.move or edit.replace
        assert selection
        selected = _select_actors(scene, selection)
        if edit.move:
            actors = (_move_actor(scene, actor, edit.move) if actor in selected else actor for actor in scene.actors)
            return replace(scene, actors=tuple(actors)), len(selected)
        rng = create_rng(self._seed, "edit", index)
        replacements = [_replace_actor(actor, edit.replace, rng) for actor in selected] if edit.replace else []
        return scene.without_actors(selected).with_actors(*replacements), len(selected)

    def _build_components(self, shape: AddEdit, index: int) -> tuple[SceneObject, ...]:
        return build_actor_components(shape, create_rng(self._seed, "edit", index))


def _select_actors(scene: Scene, selection: ActorSelection) -> list[Actor]:
    """Returns the actors that match `selection`, nearest first."""

    def compute_distance_m(actor: Actor) -> float:
        return float(np.hypot(*np.subtract(actor.position_m[:2], selection.near or (0, 0))))

    matches = [
        actor
        for actor in scene.actors
        if selection.class_name in (None, actor.actor_type, *(component.class_name for component in actor.components))
        and selection.name in (None, actor.name)
        and compute_distance_m(actor) <= (selection.within_m or np.inf)
    ]
    return sorted(matches, key=compute_distance_m)[: selection.nearest]


def _add_actor(scene: Scene, edit: AddEdit, components: tuple[SceneObject, ...]) -> tuple[Scene, int]:
    position_m = np.array([*edit.at, 0])
    yaw_deg = edit.yaw_deg
    if edit.relative_to:
        anchor = scene.find_actor(edit.relative_to)
        if anchor is None:
            return scene, 0
        position_m = transform_points(anchor.world_from_actor, position_m)
        yaw_deg += anchor.yaw_deg
    ground_position_m = scene.project_to_ground(position_m)
    actor = Actor(
        edit.class_name, components, ground_position_m, yaw_deg, edit.speed_kmh or 0, edit.name, is_edited=True
    )
    return scene.with_actors(actor), 1


def _move_actor(scene: Scene, actor: Actor, edit: MoveEdit) -> Actor:
    position_m = edit.to or np.add(actor.position_m[:2], edit.by_m or (0, 0))
    return replace(
        actor,
        position_m=scene.project_to_ground(position_m),
        yaw_deg=actor.yaw_deg if edit.yaw_deg is None else edit.yaw_deg,
        speed_kmh=actor.speed_kmh if edit.speed_kmh is None else edit.speed_kmh,
        is_edited=True,
    )


def _replace_actor(actor: Actor, edit: ReplaceEdit, rng: np.random.Generator) -> Actor:
    spec = edit.replacement
    if spec.speed_kmh is None:
        spec = spec.model_copy(update={"speed_kmh": actor.speed_kmh})
    return replace(
        actor,
        actor_type=spec.class_name,
        components=build_actor_components(spec, rng),
        name=spec.name or actor.name,
        speed_kmh=spec.speed_kmh or 0,
        is_edited=True,
    )


def _find_actors_in_box(scene: Scene, edit: ClearEdit) -> list[Actor]:
    box = OrientedBox.from_bounds(np.array([edit.min_m, edit.max_m]), make_pose())
    return [actor for actor in scene.actors if box.overlaps(compute_actor_box(actor))]


def _fill_box(scene: Scene, edit: FillEdit) -> Scene:
    min_m, max_m = np.array([edit.min_m, edit.max_m])
    if edit.class_name in SCENERY_CLASSES:
        scene = scene.without_actors([actor for actor in _find_actors_in_box(scene, edit) if not actor.is_edited])
        return replace(scene, world=(*scene.world, SceneObject(build_cuboid(edit.class_name, min_m, max_m))))
    # A box of an object class is an actor, so that it gets a label.
    position_m = np.array([*(min_m[:2] + max_m[:2]) / 2, min_m[2]])
    component = SceneObject(build_cuboid(edit.class_name, min_m - position_m, max_m - position_m))
    return scene.with_actors(
        Actor(edit.class_name, (component,), tuple(position_m.tolist()), name=edit.name, is_edited=True)
    )


def _clear_box(scene: Scene, edit: ClearEdit) -> tuple[Scene, int]:
    min_m, max_m = np.array([edit.min_m, edit.max_m])
    world = [_subtract_box(scene_object, min_m, max_m) for scene_object in scene.world]
    actors = _find_actors_in_box(scene, edit)
    match_count = len(actors) + sum(new is not old for new, old in zip(world, scene.world, strict=True))
    return replace(scene.without_actors(actors), world=tuple(filter(None, world))), match_count


def _subtract_box(scene_object: SceneObject, min_m: np.ndarray, max_m: np.ndarray) -> SceneObject | None:
    """Removes the non-ground geometry between the corners `min_m` and `max_m`.

    Returns `scene_object` itself if it is unaffected, and None if it is a prop or nothing remains.
    """
    mesh = scene_object.mesh
    if (mesh.bounds[0] > max_m).any() or (mesh.bounds[1] < min_m).any():
        return scene_object
    if scene_object.voxels:
        voxels = _clear_voxels(scene_object.voxels, min_m, max_m)
        return scene_object if voxels is scene_object.voxels else build_textured_mesh(voxels)
    is_ground = np.isin(mesh.class_ids, GROUND_CLASS_IDS)
    above_ground = mesh[~is_ground].with_lights(mesh.lights)
    outside_box = above_ground.subtract_box(min_m, max_m)
    if np.array_equal(outside_box.triangles, above_ground.triangles):
        return scene_object
    remainder = Mesh.concatenate([mesh[is_ground], outside_box])
    return SceneObject(remainder) if len(remainder) and scene_object.collision_bounds is None else None


def _clear_voxels(voxels: VoxelGrid, min_m: np.ndarray, max_m: np.ndarray) -> VoxelGrid:
    """Empties the non-ground voxels whose center is in the box. Returns `voxels` itself if there are none."""
    indices = np.argwhere((voxels.class_ids > 0) & ~np.isin(voxels.class_ids, GROUND_CLASS_IDS))
    centers_m = transform_points(voxels.frame_from_grid, (indices + 0.5) * voxels.voxel_m)
    indices = indices[((centers_m >= min_m) & (centers_m <= max_m)).all(axis=1)]
    if not len(indices):
        return voxels
    class_ids = voxels.class_ids.copy()
    class_ids[tuple(indices.T)] = 0
    return replace(voxels, class_ids=class_ids)
