"""Finds the redraws at which all sweep combinations of a scene meet their requirements and have valid placements.

A *variant* is a choice of options for the sweeps that affect geometry, apart from those in `require`. A *level* is a
choice of options for the sweeps in `require`. All variants share their redraws. A level differs from them only in the
position and heading of the actors of swept requirements, or in their other values if neither of those is random.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from scenario_gen.core.errors import RunError
from scenario_gen.pipeline.requirements import format_unmet_requirement
from scenario_gen.pipeline.variants import SceneVariants, Violation
from scenario_gen.spec.distributions import iter_distributions
from scenario_gen.spec.scenario import RedrawKey, Scenario
from scenario_gen.spec.schema import SceneSpec, Spec

MAX_ATTEMPTS = 100
_MAX_ROUNDS = 4  # of shared redraws for swept requirements
_MAX_SOLO_ATTEMPTS = 10  # in which a placement conflict redraws only the later actor
_MAX_POSITION_ATTEMPTS = 30  # in which a swept requirement keeps the heading
_NON_GEOMETRIC_KEYS = ("conditions", "sensor")
_POSITION_KEYS = ("at", "to", "by_m")
_POSE_KEYS = (*_POSITION_KEYS, "yaw_deg")

Options = tuple[int, ...]  # one option index per sweep


@dataclass(frozen=True)
class _SweepTable:
    keys: list[tuple[Options, Options]]  # the (level, variant) of each combination
    combinations: dict[Options, dict[Options, int]]  # by level and variant, the first combination that has them
    edit_axes: list[int]  # the indices in a variant of the sweeps in `edits`


@dataclass(frozen=True)
class _Solution:
    redraws: Mapping[Options, Mapping[RedrawKey, int]]  # by variant
    errors: dict[Options, str]  # by variant
    unresolved_edits: tuple[int, ...] = ()  # the edits that were redrawn without success


def solve_spec(variants: SceneVariants, combination: int) -> Spec:
    """Returns the spec of sweep `combination` after all redraws. Raises RunError if it violates a constraint.

    The result depends only on the scenario and the scene's index, and not on the order of calls.
    """
    scenario = variants.scenario
    spec = variants.sample_spec(combination, {})
    solver = _Solver(variants, _get_real_scene_spec(spec))
    level, variant = solver.table.keys[combination]
    if _has_random_edits(scenario):
        solutions = _get_solution_cache(scenario, variants.index, solver.real_scene_spec)
        if not solutions:
            solutions.update(solver.solve_levels())
        solution = solutions[level]
    else:
        # Without random edits the combinations cannot affect each other.
        solution = solver.search({variant: combination}, {})
    if variant in solution.errors:
        raise RunError(solution.errors[variant])
    return variants.sample_spec(combination, solution.redraws[variant])


class _Solver:
    def __init__(self, variants: SceneVariants, real_scene_spec: SceneSpec | None) -> None:
        self.variants = variants
        self.scenario = variants.scenario
        self.real_scene_spec = real_scene_spec
        self.table = _build_sweep_table(self.scenario)
        self._violations: dict[tuple, Violation | None] = {}

    def solve_levels(self) -> dict[Options, _Solution]:
        """Returns a solution for each level."""
        levels = self.table.combinations
        first_level, first_combinations = next(iter(levels.items()))
        if len(levels) == 1:
            return {first_level: self.search(first_combinations, {})}
        redraws: Counter[RedrawKey] = Counter()
        for round_index in range(_MAX_ROUNDS):
            shared = self.search(first_combinations, redraws, include_swept=False)
            if shared.unresolved_edits:
                break
            solutions = {}
            for level, combinations in levels.items():
                solutions[level] = self._solve_level(combinations, shared)
                if solutions[level].unresolved_edits and round_index < _MAX_ROUNDS - 1:
                    # A shared value, such as a pose, may make this level infeasible.
                    redraws = Counter(next(iter(shared.redraws.values()))) + Counter(solutions[level].unresolved_edits)
                    break
            else:
                return solutions
        return dict.fromkeys(levels, shared)

    def _solve_level(self, combinations: dict[Options, int], shared: _Solution) -> _Solution:
        """Meets the swept requirements in `combinations` with the smallest change from `shared` that is found."""
        base_redraws = next(iter(shared.redraws.values()))
        valid = {variant: combination for variant, combination in combinations.items() if variant not in shared.errors}
        search = partial(self.search, base_redraws=base_redraws, is_level=True)
        solution = search(valid, keys=_POSITION_KEYS, max_attempts=_MAX_POSITION_ATTEMPTS)
        if solution.unresolved_edits:
            keys = _POSE_KEYS if self._has_random_pose(solution.unresolved_edits) else ()
            solution = search(valid, keys=keys)
            groups: dict[Options, dict[Options, int]] = defaultdict(dict)
            for variant, combination in valid.items():
                groups[tuple(variant[axis] for axis in self.table.edit_axes)][variant] = combination
            if solution.unresolved_edits and len(groups) > 1:
                # Variants with other edits get separate poses. Those that differ in time or rig always share one.
                solution = _merge_solutions([search(group, keys=keys) for group in groups.values()])
        return replace(solution, errors=shared.errors | solution.errors)

    def _has_random_pose(self, edit_indices: tuple[int, ...]) -> bool:
        return any(
            key_path[0] == "edits" and key_path[1] in edit_indices and key_path[3] in _POSE_KEYS
            for key_path, node in iter_distributions(self.scenario.tree)
            if len(key_path) > 3 and "sweep" not in node
        )

    def search(
        self,
        combinations: dict[Options, int],
        base_redraws: Mapping[RedrawKey, int],
        is_level: bool = False,
        include_swept: bool = True,
        keys: tuple[str, ...] = (),
        max_attempts: int = MAX_ATTEMPTS,
    ) -> _Solution:
        """Redraws edits, starting at `base_redraws`, until no violation in `combinations` has a random edit.

        Only the `keys` of an edit are redrawn, or all of them if `keys` is empty. If `is_level` is true, only swept
        requirements can select an edit for the first time. They are skipped unless `include_swept` is true.
        """
        order = list(combinations)
        counts: Counter[int] = Counter()
        history: dict[tuple, list[Violation]] = defaultdict(list)
        for _ in range(max_attempts):
            redraws = dict(base_redraws)
            for index, count in counts.items():
                redraw_keys: list[RedrawKey] = [(index, key) for key in keys] or [index]
                redraws |= dict.fromkeys(redraw_keys, base_redraws.get(index, 0) + count)
            errors = {}
            for variant in order:
                violation = self._find_violation(combinations[variant], redraws, include_swept)
                if violation is None:
                    continue
                edit_indices = self._select_edits(violation, len(history.get(violation.key_path, ())))
                if is_level and counts and not self._is_swept(violation.key_path):
                    edit_indices = [index for index in edit_indices if index in counts] or list(counts)
                if edit_indices:
                    break
                errors[variant] = self._format_error([violation])
            else:
                return _Solution(dict.fromkeys(order, redraws), errors)
            history[violation.key_path].append(violation)
            counts.update(edit_indices)
            # The variant that failed is the most likely to fail the next attempt, which then ends early.
            order.insert(0, order.pop(order.index(variant)))
        message = self._format_error(max(history.values(), key=len), variant_count=len(order))
        if len(history) > 1:
            locations = dict.fromkeys(self.scenario.locate_key(*key_path) for key_path in history)
            message += f" The attempts failed at: {', '.join(locations)}."
        return _Solution(dict.fromkeys(order, redraws), dict.fromkeys(order, message), tuple(counts))

    def _find_violation(
        self, combination: int, redraws: Mapping[RedrawKey, int], include_swept: bool
    ) -> Violation | None:
        spec = self.variants.sample_spec(combination, redraws)
        if _get_real_scene_spec(spec) != self.real_scene_spec:
            return None  # another source file is another scene, with its own solution
        # A redraw often repeats earlier values, as with `choice`.
        key = (combination, spec.edits, include_swept)
        if key not in self._violations:
            indices = [i for i in range(len(spec.require)) if include_swept or not self._is_swept(("require", i))]
            self._violations[key] = self.variants.find_violation(spec, indices)
        return self._violations[key]

    def _select_edits(self, violation: Violation, failure_count: int) -> list[int]:
        """Returns the random edits to redraw for `violation`, which has occurred `failure_count` times before."""
        edit_indices = list(filter(self.scenario.is_edit_random, violation.edit_indices))
        if edit_indices and failure_count < _MAX_SOLO_ATTEMPTS:
            return edit_indices
        return edit_indices + list(filter(self.scenario.is_edit_random, violation.other_edit_indices))

    def _is_swept(self, key_path: tuple) -> bool:
        return key_path[0] == "require" and any(
            sweep_path[:2] in (("require",), key_path) for sweep_path in self.scenario.sweep_lengths
        )

    def _format_error(self, violations: list[Violation], variant_count: int = 1) -> str:
        last = violations[-1]
        if last.requirement:
            message = format_unmet_requirement(last.requirement, [item.measurement or {} for item in violations])
        else:
            time = f" at time_s {last.spec.time_s:g}" if last.spec.time_s else ""
            attempts = f" It had a conflict in {len(violations)} attempts." if len(violations) > 1 else ""
            message = (
                f"{'.'.join(map(str, last.key_path))}: {last.conflict_message}{time}.{attempts} "
                "Change the position, or set 'allow_overlap: true' if this is intended."
            )
        if variant_count > 1:
            values = self.scenario.get_swept_values(last.spec)
            swept = ", ".join(
                f"{key} = {value}" for key, value in values.items() if not key.startswith(_NON_GEOMETRIC_KEYS)
            )
            message += f" One draw must suit all sweep combinations of a scene; the last failure was at {swept}."
        return f"{self.scenario.locate_key(*last.key_path)}: {message}"


def _merge_solutions(solutions: list[_Solution]) -> _Solution:
    return _Solution(
        redraws={variant: redraws for solution in solutions for variant, redraws in solution.redraws.items()},
        errors={variant: error for solution in solutions for variant, error in solution.errors.items()},
        unresolved_edits=tuple({index for solution in solutions for index in solution.unresolved_edits}),
    )


def _get_real_scene_spec(spec: Spec) -> SceneSpec | None:
    return None if spec.scene.source == "procedural" else spec.scene


@lru_cache(maxsize=4)
def _has_random_edits(scenario: Scenario) -> bool:
    edit_count = max(len(spec.edits) for spec in scenario.build_boundary_specs())
    return any(map(scenario.is_edit_random, range(edit_count)))


@lru_cache(maxsize=4)
def _build_sweep_table(scenario: Scenario) -> _SweepTable:
    sections = [key_path[0] for key_path in scenario.sweep_lengths]
    level_axes = [axis for axis, section in enumerate(sections) if section == "require"]
    variant_axes = [axis for axis, section in enumerate(sections) if section not in ("require", *_NON_GEOMETRIC_KEYS)]
    edit_axes = [index for index, axis in enumerate(variant_axes) if sections[axis] == "edits"]
    table = _SweepTable([], {}, edit_axes)
    for combination, options in enumerate(scenario.combinations):
        level = tuple(options[axis] for axis in level_axes)
        variant = tuple(options[axis] for axis in variant_axes)
        table.keys.append((level, variant))
        table.combinations.setdefault(level, {}).setdefault(variant, combination)
    return table


@lru_cache(maxsize=1024)
def _get_solution_cache(scenario: Scenario, index: int, real_scene_spec: SceneSpec | None) -> dict[Options, _Solution]:
    """Returns the mutable mapping in which one scene's solutions are kept. It is empty until they are found."""
    return {}
