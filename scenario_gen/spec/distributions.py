"""Values that vary: `uniform`, `normal`, `choice` and `sweep`, at any node of a spec's tree."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from scenario_gen.spec.fields import require_exactly_one
from scenario_gen.spec.validation import DISTRIBUTION_KEYS, SampledNumber, StrictModel
from scenario_gen.spec.yaml_tree import KeyPath, SourceLocation, YamlTree

_Options = Annotated[list[Any], Field(min_length=1)]


class Distribution(StrictModel):
    uniform: tuple[float, float] | None = None
    normal: tuple[float, Annotated[float, Field(ge=0)]] | None = None
    choice: _Options | None = None
    weights: list[Annotated[float, Field(ge=0)]] | None = None
    sweep: _Options | None = None

    @model_validator(mode="after")
    def _validate_parameters(self) -> Self:
        require_exactly_one(self, *DISTRIBUTION_KEYS)
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError(f"uniform takes the lower bound first; got {list(self.uniform)}.")
        if self.weights is not None and (len(self.weights) != len(self.choice or ()) or not sum(self.weights)):
            raise ValueError(f"weights needs one number for each choice, and a positive sum; got {self.weights}.")
        return self


def is_distribution(node: YamlTree) -> bool:
    """Returns whether `node` has one of the `DISTRIBUTION_KEYS`."""
    return isinstance(node, dict) and any(key in node for key in DISTRIBUTION_KEYS)


def iter_distributions(node: YamlTree, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, YamlTree]]:
    """Yields the key path and the node of each outermost distribution under `node`, which is at `key_path`."""
    if is_distribution(node):
        yield key_path, node
    elif isinstance(node, dict | list):
        children = node.items() if isinstance(node, dict) else enumerate(node)
        for key, child in children:
            yield from iter_distributions(child, (*key_path, key))


def substitute_distributions(
    node: YamlTree, select_value: Callable[[KeyPath, YamlTree], YamlTree], key_path: KeyPath = ()
) -> YamlTree:
    """Returns a copy of `node` in which every distribution, also a nested one, is `select_value(key_path, node)`."""
    if is_distribution(node):
        return substitute_distributions(select_value(key_path, node), select_value, key_path)
    if isinstance(node, dict):
        return {key: substitute_distributions(child, select_value, (*key_path, key)) for key, child in node.items()}
    if isinstance(node, list):
        return [substitute_distributions(child, select_value, (*key_path, index)) for index, child in enumerate(node)]
    return node


def _make_sampled_number(value: float, node: YamlTree) -> SampledNumber:
    sampled = SampledNumber(value)
    sampled.location = getattr(next(iter(node)), "location", SourceLocation("", ()))
    return sampled


def sample_distribution(node: YamlTree, rng: np.random.Generator) -> YamlTree:
    """Returns one value of the `uniform`, `normal` or `choice` distribution `node`, sampled with `rng`."""
    distribution = Distribution.model_validate(node)
    if distribution.uniform:
        return _make_sampled_number(rng.uniform(*distribution.uniform), node)
    if distribution.normal:
        return _make_sampled_number(rng.normal(*distribution.normal), node)
    weights = np.array(distribution.weights or [1.0] * len(node["choice"]))
    return node["choice"][rng.choice(len(weights), p=weights / weights.sum())]


def get_boundary_values(node: YamlTree) -> list[YamlTree]:
    """Returns the values that represent the distribution `node` in validation: its options, bounds or mean."""
    distribution = Distribution.model_validate(node)
    if distribution.uniform:
        return [_make_sampled_number(bound, node) for bound in distribution.uniform]
    if distribution.normal:
        return [_make_sampled_number(distribution.normal[0], node)]
    return distribution.choice or distribution.sweep or []


def iter_boundary_trees(tree: YamlTree) -> Iterator[YamlTree]:
    """Yields copies of `tree` without distributions, which together contain every boundary value.

    The first copy has the first boundary value of each distribution. The others vary one distribution at a time.
    """
    yield substitute_distributions(tree, _select_first_value)
    for target_path, node in iter_distributions(tree):
        values = (value for option in get_boundary_values(node) for value in iter_boundary_trees(option))
        next(values)  # is in the first copy
        for value in values:
            yield substitute_distributions(tree, partial(_select_target_value, target_path, value))


def _select_first_value(key_path: KeyPath, node: YamlTree) -> YamlTree:
    return get_boundary_values(node)[0]


def _select_target_value(target_path: KeyPath, target_value: YamlTree, key_path: KeyPath, node: YamlTree) -> YamlTree:
    return target_value if key_path == target_path else _select_first_value(key_path, node)
