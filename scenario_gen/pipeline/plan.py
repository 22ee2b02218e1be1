"""What a run will generate: its samples, its renderer, and the files that it reads."""

import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scenario_gen.assets.user_mesh import list_mesh_paths
from scenario_gen.cameras.calibration.rigs import list_calibration_paths
from scenario_gen.core.errors import InputError
from scenario_gen.io.paths import make_slug
from scenario_gen.renderers.base import Renderer
from scenario_gen.renderers.registry import create_renderer
from scenario_gen.sources.real_scenes import RealScene, load_real_scene
from scenario_gen.spec.scenario import Scenario
from scenario_gen.spec.schema import IMMERSIVE_OUTPUTS, RigSpec, SceneSpec, Spec

logger = logging.getLogger(__name__)

SampleKey = tuple[int, int]  # the index of the scene, and of the sweep combination


@dataclass(frozen=True)
class SampleKeys:
    """The keys of all samples, in order of id. It can be iterated repeatedly, and stores none of them."""

    scene_count: int
    combination_count: int

    def __len__(self) -> int:
        return self.scene_count * self.combination_count

    def __iter__(self) -> Iterator[SampleKey]:
        return (divmod(index, self.combination_count) for index in range(len(self)))


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    renderer: Renderer

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> "Plan":
        """Creates the renderer of `scenario`. Raises InputError if its models are missing or unsuitable."""
        return cls(scenario, create_renderer(scenario))

    @cached_property
    def boundary_specs(self) -> list[Spec]:
        return self.scenario.build_boundary_specs()

    @cached_property
    def real_scene_specs(self) -> list[SceneSpec]:
        """The `scene` sections that name occupancy grids or a dataset."""
        return list(dict.fromkeys(spec.scene for spec in self.boundary_specs if spec.scene.path))

    @property
    def has_immersive_outputs(self) -> bool:
        return not set(self.scenario.base_spec.outputs).isdisjoint(IMMERSIVE_OUTPUTS)

    @property
    def sample_keys(self) -> SampleKeys:
        return SampleKeys(self.scenario.base_spec.samples, len(self.scenario.combinations))

    def format_sample_id(self, key: SampleKey) -> str:
        """Returns the id of the sample `key`."""
        scene_index, combination_index = key
        return f"{make_slug(self.scenario.base_spec.name)}-{scene_index:07d}-{combination_index:04d}"

    def parse_sample_id(self, sample_id: str) -> SampleKey:
        """Returns the key of `sample_id`. Raises InputError if it cannot be an id of this scenario."""
        match = re.search(r"-(\d+)-(\d+)$", sample_id)
        key = (int(match[1]), int(match[2])) if match else (0, 0)
        if self.format_sample_id(key) != sample_id or key[1] >= len(self.scenario.combinations):
            raise InputError(f"only must be a sample id such as {self.format_sample_id((0, 0))}; got {sample_id}.")
        return key

    def log_warnings(self) -> None:
        """Logs what a user should know before the run."""
        if self.has_immersive_outputs:
            logger.warning("The bundled Dream360 and MPI-JPEG checkpoints are compact and not photoreal.")
        if not self.renderer.uses_prompt and any(spec.conditions.prompt for spec in self.boundary_specs):
            name = self.scenario.base_spec.renderer.name
            logger.warning("conditions.prompt steers only the diffusion renderers, not %s.", name)
        for warning in self.renderer.list_warnings(self.boundary_specs):
            logger.warning("%s", warning)

    def list_input_files(self) -> list[Path]:
        """Returns the calibrations, masks and meshes that sampling a scene reads."""
        rigs = {spec.rig.model_dump_json(): spec.rig for spec in self.boundary_specs}
        actors = (edit.created_actor for spec in self.boundary_specs for edit in spec.edits)
        meshes = dict.fromkeys(actor.mesh for actor in actors if actor and actor.mesh)
        paths = [path for rig in rigs.values() for path in _iter_rig_paths(rig)]
        paths += [path for mesh in meshes for path in list_mesh_paths(mesh)]
        return list(dict.fromkeys(paths))

    def list_scene_paths(self) -> list[Path]:
        """Returns the local paths of real scenes. Only the driver reads them, but a spec's validation checks them."""
        return [scene.path for scene in self.real_scene_specs if isinstance(scene.path, Path)]

    def load_real_scene(self, key: SampleKey) -> RealScene | None:
        """Reads the grid or stored scene of the sample `key`. Returns None for a procedural scene."""
        if not self.real_scene_specs:
            return None
        return load_real_scene(self.scenario, self.scenario.sample_spec(*key), key[0])

    def remap_paths(self, remap_path: Callable[[Path], Path]) -> "Plan":
        """Returns this plan for a node on which `remap_path` gives the path of each file."""
        return Plan(self.scenario.remap_paths(remap_path), self.renderer.remap_paths(remap_path))


def _iter_rig_paths(rig: RigSpec) -> Iterator[Path]:
    if rig.calibration:
        yield from list_calibration_paths(rig.calibration)
    yield from rig.ego_mask_paths.values()
    yield from (camera.lens.file for camera in rig.cameras or () if camera.lens.file)
