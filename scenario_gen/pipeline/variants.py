"""Builds and checks the variants of one scene: its sweep combinations, at given redraws."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from scenario_gen.assets.vehicles import build_ego_mesh, sample_body_color
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.cameras.rig import Rig
from scenario_gen.core.seeds import create_rng, derive_seed
from scenario_gen.pipeline.requirements import Measurement, is_requirement_met, measure_requirement
from scenario_gen.scene.scene import Scene
from scenario_gen.sources.base import RealScene
from scenario_gen.spec.scenario import RedrawKey, Scenario
from scenario_gen.spec.schema import Requirement, Spec
from scenario_gen.world.edits import EditedScene, SceneEditor
from scenario_gen.world.layouts import build_layout
from scenario_gen.world.motion import advance_scene, remove_colliding_objects
from scenario_gen.world.placement import describe_actor, find_placement_conflict

_build_cached_layout = lru_cache(maxsize=2)(build_layout)


@dataclass(frozen=True)
class Violation:
    """A failed requirement or a placement conflict."""

    key_path: tuple[str | int, ...]  # of the requirement or the edit to report
    spec: Spec
    edit_indices: tuple[int, ...]  # of the edits that placed the actor
    other_edit_indices: tuple[int, ...] = ()  # of the edits that placed the body that it intersects, or its anchor
    requirement: Requirement | None = None
    measurement: Measurement | None = None
    conflict_message: str = ""


class SceneVariants:
    """The variants of scene `index` of `scenario`. `real` is its source file if it is not procedural."""

    def __init__(self, scenario: Scenario, index: int, real: RealScene | None) -> None:
        self.scenario = scenario
        self.index = index
        self.seed = derive_seed(scenario.base_spec.seed, index)
        self._real = real
        self._editor = SceneEditor(self.seed)
        self._last_base: tuple[tuple, Scene] | None = None
        self._last_edited: tuple[tuple, EditedScene] | None = None

    def sample_spec(self, combination: int, redraws: Mapping[RedrawKey, int]) -> Spec:
        """Returns the spec of sweep `combination` at `redraws`."""
        return self.scenario.sample_spec(self.index, combination, redraws)

    def build_scene(self, spec: Spec, rig: Rig) -> tuple[Scene, tuple[int, ...]]:
        """Returns the scene of `spec` at its `time_s`, and the indices of the edits that matched nothing."""
        edited = self._apply_edits(spec, rig)
        # Collisions are resolved at time 0 too, so that a displaced object does not reappear once the actor has moved.
        scene = remove_colliding_objects(edited.scene, rig.ego)
        if spec.time_s:
            scene = remove_colliding_objects(advance_scene(scene, spec.time_s, spec.ego), rig.ego)
        if rig.is_ego_visible:
            ego_mesh = build_ego_mesh(rig.ego, sample_body_color(create_rng(self.seed, "ego")))
            return replace(scene, ego_mesh=ego_mesh.with_emission_mode(spec.ego.lights)), edited.unmatched_edits
        return replace(scene, ego_mesh=None), edited.unmatched_edits

    def find_violation(self, spec: Spec, requirement_indices: list[int]) -> Violation | None:
        """Returns the first placement conflict of `spec`, or the first of `requirement_indices` that fails, or None."""
        rig = build_rig(spec)
        violation = self._find_placement_violation(spec, rig)
        if violation or not requirement_indices:
            return violation
        scene, _ = self.build_scene(spec, rig)
        for index in requirement_indices:
            requirement = spec.require[index]
            measurement = measure_requirement(requirement, scene, rig)
            if not is_requirement_met(requirement, measurement):
                edit_indices = _find_named_edits(spec, requirement.actor)
                return Violation(("require", index), spec, edit_indices, (), requirement, measurement)
        return None

    def _find_placement_violation(self, spec: Spec, rig: Rig) -> Violation | None:
        edited = self._apply_edits(spec, rig)
        scene = replace(edited.scene, actors=tuple(actor for actor in edited.scene.actors if actor.is_edited))
        conflict = find_placement_conflict(edited, advance_scene(scene, spec.time_s, spec.ego), spec, rig)
        if conflict is None:
            return None
        edit_indices = edited.actor_edit_indices[conflict.actor.instance_id]
        related_indices = [*edit_indices, *conflict.other_edit_indices]
        # The list grows during the loop, so that it includes the anchors of anchors.
        for index in related_indices:
            add = spec.edits[index].add
            if add and add.relative_to:
                related_indices += sorted(set(_find_named_edits(spec, add.relative_to)) - set(related_indices))
        return Violation(
            key_path=("edits", edit_indices[-1], spec.edits[edit_indices[-1]].operation),
            spec=spec,
            edit_indices=edit_indices,
            other_edit_indices=tuple(related_indices[len(edit_indices) :]),
            conflict_message=f"{describe_actor(conflict.actor)} {conflict.description}",
        )

    def _apply_edits(self, spec: Spec, rig: Rig) -> EditedScene:
        key = (spec.scene, rig.ego, spec.edits)
        if self._last_edited is None or self._last_edited[0] != key:
            self._last_edited = (key, self._editor.apply_edits(self._get_base_scene(spec, rig), spec.edits))
        return self._last_edited[1]

    def _get_base_scene(self, spec: Spec, rig: Rig) -> Scene:
        key = (spec.scene, rig.ego, [edit.created_name for edit in spec.edits])
        if self._last_base is None or self._last_base[0] != key:
            scene = self._real.build_scene(spec) if self._real else _build_cached_layout(spec.scene, self.seed)
            self._last_base = (key, remove_colliding_objects(scene, rig.ego))
        return self._last_base[1]


def _find_named_edits(spec: Spec, name: str) -> tuple[int, ...]:
    return tuple(index for index, edit in enumerate(spec.edits) if name in (edit.created_name, edit.selected_name))
