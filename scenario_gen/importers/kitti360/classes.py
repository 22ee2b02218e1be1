"""KITTI-360's two class numberings, and their mapping to this project's classes."""

from typing import NamedTuple

import numpy as np

from scenario_gen.core.classes import CLASS_ID


class ObjectClass(NamedTuple):
    class_name: str  # in this project
    kitti_id: int  # the devkit's `kittiId`, which box files store as `semanticId`
    label: str  # in box files


# An instance id is INSTANCES_PER_CLASS * semantic id + the object's index. Index 0 means no instance.
INSTANCES_PER_CLASS = 1000
MAX_SEMANTIC_ID = 45
# By semantic id: the devkit's `id`, which point clouds and instance masks store.
OBJECT_CLASSES = {
    24: ObjectClass("person", 19, "person"),
    25: ObjectClass("rider", 20, "rider"),
    26: ObjectClass("car", 13, "car"),
    27: ObjectClass("truck", 14, "truck"),
    28: ObjectClass("bus", 34, "bus"),
    32: ObjectClass("motorcycle", 17, "motorcycle"),
    33: ObjectClass("bicycle", 18, "bicycle"),
    29: ObjectClass("truck", 16, "caravan"),
    30: ObjectClass("truck", 15, "trailer"),
    31: ObjectClass("bus", 33, "train"),
    43: ObjectClass("truck", 36, "unknownvehicle"),
}
# These only resemble their class, so their objects are ignore regions.
IGNORED_SEMANTIC_IDS = (29, 30, 31, 43)
_SCENERY_SEMANTIC_IDS = {
    "road": (7, 9),
    "sidewalk": (8,),
    "terrain": (6, 10, 22),
    "building": (11, 15, 16, 34, 42),
    "fence": (12, 13, 14, 35),
    "pole": (17, 18, 19, 20, 36, 37, 38),
    "vegetation": (21,),
    "other": (4, 5, 39, 40, 41, 44),
}


def _build_class_id_table() -> np.ndarray:
    table = np.zeros(MAX_SEMANTIC_ID + 1, np.uint8)
    for class_name, semantic_ids in _SCENERY_SEMANTIC_IDS.items():
        table[list(semantic_ids)] = CLASS_ID[class_name]
    for semantic_id, object_class in OBJECT_CLASSES.items():
        table[semantic_id] = CLASS_ID[object_class.class_name]
    return table


CLASS_ID_BY_SEMANTIC_ID = _build_class_id_table()


def is_object_instance(instance_id: int) -> bool:
    """Returns whether `instance_id` identifies one object of `OBJECT_CLASSES`."""
    semantic_id, object_index = divmod(instance_id, INSTANCES_PER_CLASS)
    return object_index > 0 and semantic_id in OBJECT_CLASSES
