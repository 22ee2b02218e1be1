"""Locates the scenarios, rigs, recipes and checkpoints that ship in the wheel."""

from importlib.resources import files
from pathlib import Path
from typing import Literal

from scenario_gen.core.errors import InputError, format_suggestion

ResourceType = Literal["scenario", "rig", "recipe", "checkpoint"]


def get_bundled_paths(resource_type: ResourceType) -> dict[str, Path]:
    """Returns the paths of the bundled resources of `resource_type`, by name."""
    if resource_type == "scenario":
        directory = Path(str(files("scenario_gen.scenarios")))
    else:
        directory = Path(__file__).parents[1] / "bundled" / f"{resource_type}s"
    pattern = "*" if resource_type == "checkpoint" else "*.yaml"
    return {path.stem: path for path in sorted(directory.glob(pattern))}


def resolve_resource_path(name: str | Path, resource_type: ResourceType) -> Path:
    """Returns `name` if it is a file, or else the path of the bundled resource of `resource_type` with that name."""
    if Path(name).is_file():
        return Path(name)
    bundled_paths = get_bundled_paths(resource_type)
    if str(name) not in bundled_paths:
        suggestion = format_suggestion(str(name), bundled_paths)
        raise InputError(f"{name}: no such file, and no bundled {resource_type} has that name. {suggestion}")
    return bundled_paths[str(name)]
