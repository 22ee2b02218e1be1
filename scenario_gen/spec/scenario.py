"""A Scenario is a distribution over specs, from which `sample_spec` samples the spec of one scene."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.core.resources import get_bundled_paths, resolve_resource_path
from scenario_gen.core.seeds import create_rng
from scenario_gen.spec.distributions import (
    Distribution,
    is_distribution,
    iter_boundary_trees,
    iter_distributions,
    sample_distribution,
    substitute_distributions,
)
from scenario_gen.spec.renderer_schema import RENDERER_SPECS, RendererSpec
from scenario_gen.spec.schema import MAX_SAMPLES, MODEL_KEYS, PATH_KEYS, RUN_LEVEL_KEYS, Spec
from scenario_gen.spec.validation import SpecError, find_path, format_spec_error, validate_tree
from scenario_gen.spec.yaml_tree import (
    MAPPING_SOURCE_PATH,
    KeyPath,
    YamlScalar,
    YamlTree,
    apply_override,
    convert_mapping,
    format_key_path,
    locate_key_path,
    read_yaml,
)

MAX_COMBINATIONS = 10_000
MAX_OPTIONS = 2_000
_MAX_SAMPLING_ATTEMPTS = 50

RedrawKey = int | tuple[int, str]  # an index in `edits`, or an index and one key of that edit, such as `at`


@dataclass(frozen=True, eq=False)
class Scenario:
    source_path: Path
    tree: YamlTree
    cli_arguments: tuple[str, ...] = ()  # the arguments with which the CLI loads it; empty for a mapping
    path_prefix: str = ""  # the prefix that `remap_paths` added to its paths
    # Its renderer's row of RENDERER_SPECS, for worker processes in which a third-party renderer is not registered.
    renderer_specs: Mapping[str, type[RendererSpec]] = field(default_factory=dict)

    @cached_property
    def base_spec(self) -> Spec:
        """The spec with the first value of each distribution. Its run-level keys are those of every sample."""
        return self._validate_spec(next(iter_boundary_trees(self.tree)))

    @cached_property
    def sweep_lengths(self) -> dict[KeyPath, int]:
        """The option count of each sweep, by key path."""
        return {key_path: len(node["sweep"]) for key_path, node in iter_distributions(self.tree) if "sweep" in node}

    @cached_property
    def combinations(self) -> list[tuple[int, ...]]:
        """Every sweep combination, as one option index per sweep."""
        return list(itertools.product(*map(range, self.sweep_lengths.values())))

    def sample_spec(self, index: int, combination: int = 0, redraws: Mapping[RedrawKey, int] | None = None) -> Spec:
        """Returns the spec of scene `index` in the sweep combination with index `combination`.

        `redraws` maps an edit, or one of its keys, to the attempt whose values it takes. The default attempt is 0.
        """
        option_indices = dict(zip(self.sweep_lengths, self.combinations[combination], strict=True))
        attempts: Mapping[Any, int] = redraws or {}
        rejection_counts: Counter[KeyPath] = Counter()
        nesting_depths: Counter[KeyPath] = Counter()

        def select_value(key_path: KeyPath, node: YamlTree) -> YamlTree:
            if "sweep" in node:
                return node["sweep"][option_indices[key_path]]
            attempt = 0
            if key_path[0] == "edits" and len(key_path) > 1:
                attempt = attempts.get((key_path[1], *key_path[3:4]), attempts.get(key_path[1], 0))
            # An option that is itself a distribution has the same key path, and needs a separate random stream.
            nesting_depths[key_path] += 1
            stream = *key_path, attempt, nesting_depths[key_path], rejection_counts[key_path]
            return sample_distribution(node, create_rng(self.base_spec.seed, index, *stream))

        for _ in range(_MAX_SAMPLING_ATTEMPTS):
            nesting_depths.clear()
            tree = substitute_distributions(self.tree, select_value)
            try:
                return Spec.model_validate(tree, context={"renderer_specs": self.renderer_specs})
            except ValidationError as validation_error:
                # The tail of a normal distribution can leave a key's range, so that value is resampled.
                rejection_counts.update(error["loc"] for error in validation_error.errors())
        return self._validate_spec(tree)

    def is_edit_random(self, edit_index: int) -> bool:
        """Returns whether resampling can change the edit at `edit_index`."""
        return any(
            key_path[:2] in (("edits", edit_index), ("edits",))
            and ("sweep" not in node or any(iter_distributions(node["sweep"])))
            for key_path, node in iter_distributions(self.tree)
        )

    def get_swept_values(self, spec: Spec) -> dict[str, Any]:
        """Returns the value that each sweep has in `spec`, by dotted key path."""
        spec_dict = spec.model_dump(mode="json", by_alias=True, exclude_none=True)
        values = {format_key_path(key_path): _get_node(spec_dict, key_path) for key_path in self.sweep_lengths}
        if not self.path_prefix:
            return values
        return json.loads(json.dumps(values).replace(self.path_prefix, ""))

    def remap_paths(self, remap_path: Callable[[Path], Path]) -> "Scenario":
        """Returns a copy for a machine on which each file is at `remap_path(path)`, without the `MODEL_KEYS`."""

        def remap_node(node: YamlTree, is_path: bool) -> YamlTree:
            if isinstance(node, dict):
                return {
                    key: remap_node(child, key in PATH_KEYS or (is_path and key != "weights"))
                    for key, child in node.items()
                }
            if isinstance(node, list):
                return [remap_node(child, is_path) for child in node]
            path = find_path(node) if is_path and node else None
            return str(remap_path(path)) if path else node

        tree = remap_node(self.tree, is_path=False)
        tree["renderer"] = {key: value for key, value in (tree.get("renderer") or {}).items() if key not in MODEL_KEYS}
        return replace(self, tree=tree, path_prefix=str(remap_path(Path("/"))))

    def to_resolved_dict(self) -> dict[str, Any]:
        """Returns the scenario as JSON values, with defaults filled in and absolute paths."""
        resolved = self.base_spec.model_dump(mode="json", by_alias=True, exclude_none=True)
        for key_path, node in iter_distributions(self.tree):
            _get_node(resolved, key_path[:-1])[key_path[-1]] = _convert_to_json(node)
        return resolved

    def build_boundary_specs(self) -> list[Spec]:
        """Returns specs that together contain every option and bound of every distribution."""
        return [self._validate_spec(tree) for tree in iter_boundary_trees(self.tree)]

    def validate_boundary_specs(self, check_spec: Callable[[Spec], object]) -> None:
        """Validates each boundary spec and passes it to `check_spec`, whose SpecError becomes an InputError."""
        for tree in iter_boundary_trees(self.tree):
            try:
                check_spec(self._validate_spec(tree))
            except SpecError as error:
                raise InputError(format_spec_error(tree, self.source_path, error.path, str(error))) from None

    def locate_key(self, *key_path: str | int) -> str:
        """Returns the file and line, or the override, that defines `key_path`."""
        return locate_key_path(self.tree, key_path, str(self.source_path))

    def _validate_spec(self, tree: YamlTree) -> Spec:
        return validate_tree(Spec, tree, self.source_path, context={"renderer_specs": self.renderer_specs})


def _get_node(tree: YamlTree, key_path: KeyPath) -> YamlTree:
    """Returns the node of `tree` at `key_path`, or None if there is none."""
    with suppress(KeyError, TypeError):
        return reduce(getitem, key_path, tree)
    return None


def _convert_to_json(node: YamlTree) -> Any:
    """Returns `node` as JSON values, in which every scalar that parses as a finite number is a float."""
    if isinstance(node, dict):
        return {str(key): _convert_to_json(child) for key, child in node.items()}
    if isinstance(node, list):
        return [_convert_to_json(child) for child in node]
    if node is None:
        return None
    with suppress(ValueError):
        if math.isfinite(float(node)):
            return float(node)
    return str(node)


def read_scenario(
    source: str | Path | Mapping[str, Any], overrides: Sequence[str] = (), renderer: str | None = None
) -> Scenario:
    """Reads `source`: a YAML file, the name of a bundled scenario, or a mapping with the keys of such a file.

    `renderer` replaces the renderer, and then the `key.path=value` strings in `overrides` are applied. Relative paths
    in a mapping are resolved against the current directory. Call `validate_boundary_specs` on the returned scenario
    before sampling from it.
    """
    cli_arguments: list[str] = []
    if isinstance(source, Mapping):
        source_path = MAPPING_SOURCE_PATH
        tree = convert_mapping(source)
        default_name = "scenario"
    else:
        source_path = resolve_resource_path(source, "scenario")
        tree = read_yaml(source_path)
        default_name = source_path.stem
        cli_arguments.append(str(source_path.absolute() if Path(source).is_file() else source))
        cli_arguments += ["--renderer", renderer] if renderer else []
        cli_arguments += [argument for override in overrides for argument in ("--set", override)]
    _expand_shorthands(tree)
    # The checkpoint and the sampling keys belong to the source's renderer, so another renderer drops them.
    if renderer is not None and _get_node(tree, ("renderer", "name")) != renderer:
        overrides = [f"renderer={json.dumps(renderer)}", *overrides]
    for override in overrides:
        apply_override(tree, override, source_path)
        _expand_shorthands(tree)
    tree["name"] = tree.get("name") or default_name
    option_count = _validate_distributions(tree, tree, source_path, key_path=(), is_nested=False)
    if option_count > MAX_OPTIONS:
        raise InputError(
            f"{source_path}: its distributions have {option_count:,} options, more than the limit of {MAX_OPTIONS:,}."
        )
    scenario = Scenario(source_path, tree, tuple(cli_arguments))
    combination_count = math.prod(scenario.sweep_lengths.values())
    if combination_count > MAX_COMBINATIONS or combination_count * scenario.base_spec.samples > MAX_SAMPLES:
        raise InputError(
            f"{source_path}: its sweeps make {combination_count:,} combinations per scene. The limits are "
            f"{MAX_COMBINATIONS:,} combinations and {MAX_SAMPLES:,} samples in total."
        )
    renderer_name = scenario.base_spec.renderer.name
    return replace(scenario, renderer_specs={renderer_name: RENDERER_SPECS[renderer_name]})


def _expand_shorthands(tree: YamlTree) -> None:
    if "rig" in tree:
        tree["rig"] = _expand_rig(tree["rig"])
    if isinstance(tree.get("renderer"), YamlScalar):
        tree["renderer"] = {"name": tree["renderer"]}


def _expand_rig(node: YamlTree) -> YamlTree:
    """Replaces `rig: FILE` with the keys of that file, and `rig: NAME` with that preset."""
    if is_distribution(node):
        option_keys = [key for key in ("choice", "sweep") if isinstance(node.get(key), list)]
        return node | {key: [_expand_rig(option) for option in node[key]] for key in option_keys}
    if not isinstance(node, YamlScalar):
        return node
    path = find_path(node)
    if path and path.is_file():
        rig_tree = read_yaml(path)
        return rig_tree.get("rig", rig_tree)
    presets = get_bundled_paths("rig")
    if node.lower() in presets:
        return {"preset": node}
    raise InputError(
        f"{node.location.label}: rig: '{node}' is neither a file nor a preset. {format_suggestion(node, presets)}"
    )


def _validate_distributions(
    root: YamlTree, subtree: YamlTree, source_path: Path, key_path: KeyPath, is_nested: bool
) -> int:
    """Validates the distributions of `subtree`, which is at `key_path` in `root`, and returns their option count."""
    option_count = 0
    for node_path, node in iter_distributions(subtree, key_path):
        if not node_path or node_path[0] in RUN_LEVEL_KEYS:
            message = "applies to the entire run, so it cannot vary."
            raise InputError(format_spec_error(root, source_path, node_path, message))
        if is_nested and "sweep" in node:
            message = "a sweep cannot be nested in a choice or in another sweep."
            raise InputError(format_spec_error(root, source_path, node_path, message))
        validate_tree(Distribution, root, source_path, key_path=node_path)
        option_key = "sweep" if "sweep" in node else "choice"
        for index, option in enumerate(node.get(option_key) or ()):
            option_path = (*node_path, option_key, index)
            option_count += 1 + _validate_distributions(root, option, source_path, option_path, is_nested=True)
    return option_count
