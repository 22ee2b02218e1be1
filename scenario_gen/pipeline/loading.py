"""Loads a scenario, and validates everything that needs no rendering."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from scenario_gen.cameras.fold_back import describe_fold_back
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.errors import InputError
from scenario_gen.sources.real_scenes import list_scene_sources
from scenario_gen.spec.scenario import Scenario, read_scenario
from scenario_gen.spec.schema import Spec
from scenario_gen.spec.validation import SpecError

logger = logging.getLogger(__name__)

ScenarioSource = Scenario | str | Path | Mapping[str, Any]


def load_scenario(
    source: str | Path | Mapping[str, Any],
    overrides: Iterable[str] = (),
    *,
    samples: int | None = None,
    seed: int | None = None,
    renderer: str | None = None,
) -> Scenario:
    """Reads `source`: the path of a YAML file, the name of a bundled scenario, or a mapping with the file's keys.

    `overrides` are `key.path=value` strings, as for `--set`. `samples`, `seed` and `renderer` replace the spec's.
    Raises InputError, naming the file, line and cause.
    """
    overrides = list(overrides)
    if samples is not None:
        overrides.append(f"samples={samples}")
    if seed is not None:
        overrides.append(f"seed={seed}")
    scenario = read_scenario(source, overrides, renderer)
    lens_warnings: dict[str, str] = {}  # by camera name
    scenario.validate_boundary_specs(partial(_validate_named_files, scenario, lens_warnings))
    for camera_name, warning in lens_warnings.items():
        logger.warning("%s: camera '%s': %s", scenario.locate_key("rig"), camera_name, warning)
    return scenario


def resolve_scenario(source: ScenarioSource) -> Scenario:
    """Returns `source` if it is a Scenario, and loads it otherwise."""
    return source if isinstance(source, Scenario) else load_scenario(source)


def _validate_named_files(scenario: Scenario, lens_warnings: dict[str, str], spec: Spec) -> None:
    for camera in build_rig(spec).cameras:
        if warning := describe_fold_back(camera.lens):
            lens_warnings.setdefault(camera.name, warning)
    for edit_index, edit in enumerate(spec.edits):
        actor = edit.created_actor
        if actor and actor.mesh:
            # Reading a mesh needs numba, which would slow down the validation of every other scenario.
            from scenario_gen.assets.user_mesh import read_mesh

            try:
                read_mesh(actor.mesh, actor.mesh_front, actor.mesh_up)
            except InputError as error:
                raise SpecError(("edits", edit_index, edit.operation), str(error)) from None
    if spec.scene.path:
        try:
            list_scene_sources(scenario, spec.scene)[0].validate_content()
        except InputError as error:
            raise SpecError(("scene", "path"), str(error)) from None
