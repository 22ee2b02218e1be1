"""Maps the class names of a user's labels or detector to the class table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.detection.class_map import COCO_CLASS_NAMES, ClassMap, read_class_map
from scenario_gen.detection.ground_truth import CocoId, normalize_class_name

BACKGROUND = "background"
_SYNONYMS = {
    **dict.fromkeys(("pedestrian", "people", "child", "person_sitting"), "person"),
    **dict.fromkeys(("motorbike", "motor", "moped"), "motorcycle"),
    **dict.fromkeys(("van", "suv"), "car"),
    "bike": "bicycle",
    "lorry": "truck",
    "traffic_cone": "cone",
    "stroller": "pram",
    "shopping_cart": "trolley",
}
# Hugging Face models name COCO's unused ids N/A, and some use the Pascal VOC spellings.
_OTHER_BACKGROUND_NAMES = "traffic_sign street_sign n/a aeroplane sofa pottedplant diningtable tvmonitor"


def _normalize_name(name: CocoId) -> str:
    return re.sub(r"[\s_-]+", "_", normalize_class_name(str(name)))


_DEFAULT_CLASSES = {
    **dict.fromkeys(map(_normalize_name, (*COCO_CLASS_NAMES.values(), *_OTHER_BACKGROUND_NAMES.split())), BACKGROUND),
    **_SYNONYMS,
    **{name: name for name in (*OBJECT_CLASSES, BACKGROUND)},
}


@dataclass(frozen=True)
class ClassResolver:
    """Resolves a source's classes. `overrides` and `names_by_id` have normalized keys."""

    overrides: Mapping[str, str]
    names_by_id: Mapping[str, str]

    @classmethod
    def from_option(cls, classes: ClassMap) -> "ClassResolver":
        """Parses the `classes` option, whose pairs must map to an object class or BACKGROUND."""
        mapping = read_class_map(classes)
        overrides = {_normalize_name(key): _normalize_name(name) for key, name in mapping.pairs.items()}
        targets = (*OBJECT_CLASSES, BACKGROUND)
        for key, name in overrides.items():
            if name not in targets:
                raise InputError(f"classes maps '{key}' to the unknown '{name}'. {format_suggestion(name, targets)}")
        return cls(overrides, dict(mapping.id_table))

    def resolve_class(self, name: str, class_id: CocoId | None) -> str | None:
        """Returns the object class or BACKGROUND for the source's `name` and `class_id`, or None if it is unknown."""
        for key in (name, class_id, self.names_by_id.get(str(class_id))):
            if key is not None and _normalize_name(key) in self.overrides:
                return self.overrides[_normalize_name(key)]
        listed_name = self.names_by_id.get(str(class_id), "")
        return _DEFAULT_CLASSES.get(_normalize_name(name)) or _DEFAULT_CLASSES.get(_normalize_name(listed_name))
