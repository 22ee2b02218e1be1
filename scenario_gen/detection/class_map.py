"""The `classes` option, which maps a detector's category ids or names to the class names of the labels."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.detection.ground_truth import CocoId, GroundTruth, normalize_class_name
from scenario_gen.spec.yaml_tree import read_yaml

# In order of id, from 1. COCO leaves 10 of these ids unused.
_COCO_CLASSES = (
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,stop sign,parking meter,"
    "bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,backpack,umbrella,,,handbag,tie,suitcase,frisbee,"
    "skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,"
    "cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,chair,couch,"
    "potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,cell phone,microwave,oven,toaster,sink,"
    "refrigerator,,book,clock,vase,scissors,teddy bear,hair drier,toothbrush"
)
COCO_CLASS_NAMES = {str(category_id): name for category_id, name in enumerate(_COCO_CLASSES.split(","), 1) if name}


@dataclass(frozen=True)
class ClassMapping:
    """A parsed `classes` option."""

    id_table: Mapping[str, str] = field(default_factory=dict)  # the detector's class list: COCO's, or a file's
    pairs: Mapping[str, str] = field(default_factory=dict)  # from a category id or a name to a class name
    is_ultralytics_table: bool = False  # `id_table` is the `names` of a data.yaml, which are numbered from 0

    @cached_property
    def _normalized_pairs(self) -> dict[str, str]:
        return {normalize_class_name(key): normalize_class_name(name) for key, name in self.pairs.items()}

    @property
    def has_id_pairs(self) -> bool:
        return any(key.isdecimal() for key in self._normalized_pairs)

    def shift_id_table(self, offset: int) -> "ClassMapping":
        """Returns this mapping with `offset` added to every id of `id_table`."""
        id_table = {str(int(key) + offset): name for key, name in self.id_table.items()}
        return ClassMapping(id_table, self.pairs)

    def resolve_class_name(self, category_id: CocoId | None, name: str | None, ground_truth: GroundTruth) -> str | None:
        """Returns the class name for a detector's `category_id` and `name`, or None for an id that nothing lists.

        Without a table or pairs of ids, `category_id` is an id of `ground_truth`.
        """
        key = normalize_class_name(str(category_id))
        if key in self._normalized_pairs:
            return self._normalized_pairs[key]
        if name is None and not key.lstrip("-").isdecimal():
            name = ground_truth.category_names.get(str(category_id), key)
        elif name is None and not self.id_table and not self.has_id_pairs:
            name = ground_truth.category_names.get(key)
        elif name is None or not self._is_name_authoritative(name):
            name = self.id_table.get(key, name)
        if name is None:
            return None
        name = normalize_class_name(name)
        return self._normalized_pairs.get(name, name)

    def _is_name_authoritative(self, name: str) -> bool:
        """A name outranks the table if the table may only be numbered differently, as COCO's 80 and 91 ids are."""
        table_names = map(normalize_class_name, self.id_table.values())
        return self.id_table == COCO_CLASS_NAMES or normalize_class_name(name) in table_names


ClassMap = ClassMapping | Mapping[str, str] | Mapping[int, str] | str | Path | None


def read_class_map(classes: ClassMap) -> ClassMapping:
    """Parses `classes`: a mapping, or comma-separated pairs such as `3=car` with at most one `coco` or file name."""
    if isinstance(classes, ClassMapping):
        return classes
    if classes is None:
        return ClassMapping()
    if isinstance(classes, Mapping):
        return ClassMapping(pairs={str(key): name for key, name in classes.items()})
    if isinstance(classes, Path) or _is_file(classes):
        return _read_class_file(Path(classes))
    items = [item for item in classes.split(",") if item.strip()]
    sources = [item.strip() for item in items if "=" not in item]
    pairs = [item.split("=") for item in items if "=" in item]
    are_pairs_valid = all(len(pair) == 2 and all(map(str.strip, pair)) for pair in pairs)
    are_sources_valid = len(sources) <= 1 and all(source.lower() == "coco" or _is_file(source) for source in sources)
    if not (items and are_pairs_valid and are_sources_valid):
        raise InputError(
            "classes must be 'coco' or an existing file, pairs such as 3=car,pedestrian=person, "
            f"or both, as in coco,person=pedestrian; got '{classes}'."
        )
    if len({normalize_class_name(key) for key, _ in pairs}) < len(pairs):
        raise InputError(f"classes must map each id or name once; got '{classes}'.")
    if not sources:
        return ClassMapping(pairs=dict(pairs))
    base = ClassMapping(COCO_CLASS_NAMES) if sources[0].lower() == "coco" else _read_class_file(Path(sources[0]))
    return ClassMapping(base.id_table, {**base.pairs, **dict(pairs)}, base.is_ultralytics_table)


def _is_file(text: str) -> bool:
    # Unlike Path.is_file, this does not raise for a list of pairs that exceeds the file name length limit.
    return text.lower() != "coco" and os.path.isfile(text)  # noqa: PTH113


def _read_class_file(path: Path) -> ClassMapping:
    """Reads an Ultralytics data.yaml, a Hugging Face config.json, or a YAML or JSON mapping of pairs."""
    tree = read_yaml(path)
    table_key = next((key for key in ("names", "id2label") if tree.get(key)), None)
    entries = tree[table_key] if table_key else tree
    if isinstance(entries, list):
        entries = dict(enumerate(entries))
    if not isinstance(entries, dict) or not all(isinstance(name, str) for name in entries.values()):
        raise InputError(f"{path}: must give a class name for each of the detector's ids or names.")
    names = {str(key).strip(): str(name) for key, name in entries.items()}
    if table_key is None:
        return ClassMapping(pairs=names)
    if not all(key.isdecimal() for key in names):
        raise InputError(f"{path}: the keys of '{table_key}' must be integers; got {', '.join(names)}.")
    id_table = {str(int(key)): name for key, name in names.items()}
    return ClassMapping(id_table, is_ultralytics_table=table_key == "names" and "0" in id_table)
