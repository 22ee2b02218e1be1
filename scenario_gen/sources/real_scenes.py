"""Finds and loads the real scenes that a scenario refers to."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from scenario_gen.sources.base import RealScene, SceneSource
from scenario_gen.sources.dataset_source import list_dataset_sources
from scenario_gen.sources.grid_source import list_grid_sources
from scenario_gen.spec.scenario import Scenario
from scenario_gen.spec.schema import SceneSpec, Spec

# By the value of `scene.source`.
_LIST_FUNCTIONS: dict[str, Callable[[SceneSpec, int], Sequence[SceneSource]]] = {
    "occupancy": list_grid_sources,
    "dataset": list_dataset_sources,
}


@lru_cache(maxsize=16)
def list_scene_sources(scenario: Scenario, scene_spec: SceneSpec) -> Sequence[SceneSource]:
    """Lists the sources of `scene_spec` in their order of use. A procedural scene has none.

    The result is cached per `scenario` object, so reloading a scenario lists the files again.
    """
    if scene_spec.source == "procedural":
        return ()
    return _LIST_FUNCTIONS[scene_spec.source](scene_spec, scenario.base_spec.seed)


def load_real_scene(scenario: Scenario, spec: Spec, index: int) -> RealScene | None:
    """Reads the source of scene `index`, cycling through the sources. Returns None for a procedural scene."""
    sources = list_scene_sources(scenario, spec.scene)
    return sources[index % len(sources)].load_scene(spec.splits) if sources else None


def compute_source_checksums(scenario: Scenario, scene_spec: SceneSpec) -> list[str]:
    """Returns the checksum of each source of `scene_spec`, for the run's fingerprint."""
    return [source.compute_checksum() for source in list_scene_sources(scenario, scene_spec)]
