"""The ids of procedural scenes, and their comparison across datasets."""

import re
from collections.abc import Iterable, Set

from scenario_gen.dataset.records import get_split

_PROCEDURAL_ID = re.compile(r"(procedural-[0-9a-f]{16})-\w+")


def format_procedural_scene_id(seed: int, layout: str) -> str:
    """Returns the id of the scene that `layout` builds from the scene's `seed`.

    `traffic` and `junction_m` are omitted: scenes that differ only in them have the same buildings and colors.
    """
    return f"procedural-{seed:016x}-{layout}"


def get_procedural_split(seed: int, split_fractions: dict[str, float]) -> str:
    """Returns the split of the scenes with `seed`. It is the same for all layouts, and in format version 1 datasets."""
    return get_split(f"procedural-{seed:016x}", split_fractions)


def find_common_scenes(scene_ids: Set[str], other_scene_ids: Set[str]) -> set[str]:
    """Returns those of `scene_ids` that can be the same scene as one of `other_scene_ids`."""
    other_prefixes = set(map(_remove_layout, other_scene_ids))
    return {
        scene_id
        for scene_id in scene_ids
        if scene_id in other_scene_ids or scene_id in other_prefixes or _remove_layout(scene_id) in other_scene_ids
    }


def unify_scene_ids(scene_ids: Iterable[str]) -> dict[str, str]:
    """Maps each of `scene_ids` to a key that is equal for ids that can be the same scene.

    Release 0.1.0 stored procedural ids without a layout, so such an id matches every layout with its seed.
    """
    keys = {scene_id: scene_id for scene_id in scene_ids}
    for scene_id in keys:
        if _remove_layout(scene_id) in keys:
            keys[scene_id] = _remove_layout(scene_id)
    return keys


def _remove_layout(scene_id: str) -> str:
    match = _PROCEDURAL_ID.fullmatch(scene_id)
    return match[1] if match else scene_id
