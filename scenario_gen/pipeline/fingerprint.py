"""The checksums in a manifest that identify a run's input, which must be unchanged for it to resume."""

import json
from collections.abc import Iterator
from typing import Any

from scenario_gen.cameras.calibration.rigs import list_calibration_paths
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256
from scenario_gen.pipeline.plan import Plan
from scenario_gen.sources.real_scenes import compute_source_checksums
from scenario_gen.spec.schema import MODEL_KEYS, PATH_KEYS
from scenario_gen.spec.validation import find_path
from scenario_gen.spec.yaml_tree import KeyPath

_CHECKSUM_LENGTH = 16


def compute_fingerprint(plan: Plan) -> dict[str, str]:
    """Returns a checksum per section of `plan`'s spec. Files count by content, so that a project can be moved."""
    fingerprint = {
        key: compute_sha256(json.dumps(_remove_paths(value), sort_keys=True))[:_CHECKSUM_LENGTH]
        for key, value in plan.scenario.to_resolved_dict().items()
        if key != "samples"
    }
    checksums = [compute_file_sha256(path) for path in (*plan.list_input_files(), *plan.renderer.list_model_files())]
    for scene in plan.real_scene_specs:
        checksums += compute_source_checksums(plan.scenario, scene)
    fingerprint["the files that the spec names"] = compute_sha256("".join(checksums))[:_CHECKSUM_LENGTH]
    fingerprint["the keys that name files"] = _hash_entries(_list_path_entries(plan))
    # The order of the sweeps in the file determines which combination a sample id stands for.
    fingerprint["the order of the sweeps"] = _hash_entries(list(plan.scenario.sweep_lengths))
    return fingerprint


def _hash_entries(entries: list[Any]) -> str:
    return compute_sha256(json.dumps(entries))[:_CHECKSUM_LENGTH]


def _list_path_entries(plan: Plan) -> list[Any]:
    """Returns what `_remove_paths` removes from the spec of `plan`, in a form that survives moving the project."""
    entries: list[Any] = []
    scene_indices: dict[str, int] = {}
    for key_path, value in sorted(_iter_path_scalars(plan.scenario.tree), key=lambda item: json.dumps(item[0])):
        if key_path[-2:-1] == ("weights",):
            entries.append((key_path, float(value)))
            continue
        path = find_path(value)
        if path is None or key_path[0] == "scene":
            # The content of the scene sources is hashed separately, so only their equality matters here.
            entries.append((key_path, scene_indices.setdefault(str(path or value), len(scene_indices))))
        elif "calibration" in key_path:
            # A camera may be named after its file.
            entries += [(key_path, file.name, compute_file_sha256(file)) for file in list_calibration_paths(path)]
        else:
            entries.append((key_path, compute_file_sha256(path)))
    return entries


def _iter_path_scalars(node: Any, key_path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yields the key path and the value of each scalar of `node` that is under one of `PATH_KEYS`."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _iter_path_scalars(child, (*key_path, key))
    elif node and any(key in PATH_KEYS for key in key_path):
        yield key_path, node


def _remove_paths(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _remove_paths(value) for key, value in node.items() if key not in (*PATH_KEYS, *MODEL_KEYS)}
    if isinstance(node, list):
        return [_remove_paths(value) for value in node]
    return node
