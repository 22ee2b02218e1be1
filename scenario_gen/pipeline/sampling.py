"""Samples a Scene from a scenario, with its edits applied and its requirements met."""

from dataclasses import dataclass

from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.cameras.rig import Rig
from scenario_gen.core.seeds import derive_seed
from scenario_gen.dataset.scene_ids import format_procedural_scene_id, get_procedural_split
from scenario_gen.pipeline.constraint_solver import solve_spec
from scenario_gen.pipeline.variants import SceneVariants
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.scene.scene import Scene
from scenario_gen.sources.real_scenes import RealScene, load_real_scene
from scenario_gen.spec.scenario import Scenario
from scenario_gen.spec.schema import Spec


@dataclass(frozen=True)
class SampledScene:
    spec: Spec
    seed: int  # of the scene; independent of sweeps and edits
    scene_id: str
    split: str
    views: tuple[View, ...]
    unmatched_edits: tuple[int, ...]
    source_sample: str | None
    rig: Rig

    @property
    def scene(self) -> Scene:
        return self.views[0].accelerated_scene.scene


def sample_scene(scenario: Scenario, index: int, combination: int = 0, real: RealScene | None = None) -> SampledScene:
    """Samples scene `index` of `scenario` at sweep `combination`.

    `real` is the scene's source file, which is read here if it is needed and not given. Raises RunError if a
    requirement cannot be met or an actor cannot be placed.
    """
    real = real or load_real_scene(scenario, scenario.sample_spec(index, combination), index)
    variants = SceneVariants(scenario, index, real)
    spec = solve_spec(variants, combination)
    rig = build_rig(spec)
    scene, unmatched_edits = variants.build_scene(spec, rig)
    if scene.is_indoors:
        # Weather is not rendered indoors, so it must not reach the sample's labels.
        spec = spec.model_copy(update={"conditions": spec.conditions.model_copy(update={"weather": "clear"})})
    accelerated_scene = AcceleratedScene(scene)
    return SampledScene(
        spec=spec,
        seed=variants.seed,
        scene_id=real.scene_id if real else format_procedural_scene_id(variants.seed, spec.scene.layout),
        split=real.split if real else get_procedural_split(variants.seed, spec.splits),
        views=tuple(View(accelerated_scene, camera) for camera in rig.cameras),
        unmatched_edits=unmatched_edits,
        source_sample=real.sample_id if real else None,
        rig=rig,
    )


def get_sample_split(scenario: Scenario, index: int, combination: int = 0) -> str:
    """Returns the split of scene `index` of `scenario` at sweep `combination`, without building the scene."""
    spec = scenario.sample_spec(index, combination)
    real = load_real_scene(scenario, spec, index)
    return real.split if real else get_procedural_split(derive_seed(spec.seed, index), spec.splits)
