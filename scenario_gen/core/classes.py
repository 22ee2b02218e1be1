"""The class table. Ids are stored in datasets and checkpoints, so existing ones must not change."""

import numpy as np

# name: (id, color in overlays). An object's id is also its COCO category id.
_TABLE = {
    "sky": (0, (110, 160, 210)),
    "person": (1, (255, 40, 70)),
    "rider": (2, (255, 130, 0)),
    "bicycle": (3, (255, 230, 0)),
    "motorcycle": (4, (190, 90, 255)),
    "car": (5, (0, 110, 255)),
    "truck": (6, (0, 200, 200)),
    "bus": (7, (0, 230, 120)),
    "cone": (8, (255, 170, 120)),
    "barrier": (9, (255, 120, 200)),
    "wheelchair": (10, (120, 255, 255)),
    "pram": (11, (200, 255, 120)),
    "scooter": (12, (230, 190, 60)),
    "dog": (13, (200, 130, 70)),
    "bollard": (14, (255, 255, 255)),
    "trolley": (15, (160, 200, 255)),
    "chain": (16, (255, 0, 255)),
    "tow_bar": (17, (150, 255, 190)),
    "road": (64, (128, 64, 128)),
    "sidewalk": (65, (210, 140, 210)),
    "terrain": (66, (152, 210, 140)),
    "building": (67, (90, 90, 90)),
    "vegetation": (68, (80, 130, 35)),
    "fence": (69, (190, 153, 153)),
    "pole": (70, (170, 170, 170)),
    "other": (71, (120, 100, 70)),
    "ego": (254, (35, 35, 60)),
    "no_ray": (255, (0, 0, 0)),
}

CLASS_ID = {name: class_id for name, (class_id, _) in _TABLE.items()}
CLASS_NAME = {class_id: name for name, class_id in CLASS_ID.items()}
OBJECT_CLASSES = tuple(name for name, class_id in CLASS_ID.items() if 0 < class_id < 64)
SCENERY_CLASSES = tuple(name for name, class_id in CLASS_ID.items() if 64 <= class_id < 128)
GROUND_CLASS_IDS = tuple(CLASS_ID[name] for name in ("road", "sidewalk", "terrain"))
# Similar classes that grouped metrics and verification do not distinguish: the columns of Table III in MIVIFI.
CLASS_GROUPS = {"vehicle": ("car", "truck", "bus"), "person": ("person", "rider"), "bicycle": ("bicycle", "motorcycle")}
# The actor classes of a spec: a single object, or a person paired with a vehicle. A rider exists only in a pair.
SINGLE_ACTOR_KINDS = tuple(name for name in OBJECT_CLASSES if name != "rider")
PAIRED_ACTOR_KINDS = ("cyclist", "motorcyclist", "scooter_rider", "wheelchair_user")
ACTOR_KINDS = (*SINGLE_ACTOR_KINDS, *PAIRED_ACTOR_KINDS)
# The assets that a spec can select by name.
ASSET_NAMES_BY_CLASS = {
    "car": ("hatchback", "sedan", "estate", "suv", "taxi", "van"),
    "truck": ("pickup", "box_truck", "semi", "tipper"),
    "bus": ("city_bus", "school_bus", "coach"),
    "motorcycle": ("roadster", "moped"),
    "barrier": ("water_filled", "concrete", "railing"),
    "tow_bar": ("drawbar", "ball"),
}
BODY_POSE_NAMES = ("stand", "walk", "run", "crouch", "sit", "lie")

CLASS_PALETTE = np.zeros((256, 3), np.uint8)
for _class_id, _color in _TABLE.values():
    CLASS_PALETTE[_class_id] = _color

# The class colors of public segmentation ControlNets. Classes that ADE20K lacks get the color of road.
ADE20K_COLORS = {
    **{"sky": (6, 230, 230), "road": (140, 140, 140), "sidewalk": (235, 255, 7), "terrain": (4, 250, 7)},
    **{"building": (180, 120, 120), "vegetation": (4, 200, 3), "fence": (255, 184, 6), "pole": (51, 0, 255)},
    **{"other": (120, 120, 120), "person": (150, 5, 61), "rider": (150, 5, 61), "bicycle": (255, 245, 0)},
    **{"motorcycle": (163, 0, 255), "car": (0, 102, 200), "truck": (255, 0, 20), "bus": (255, 0, 245)},
    **{"ego": (0, 102, 200), "no_ray": (0, 0, 0)},
}
ADE20K_PALETTE = np.full((256, 3), ADE20K_COLORS["road"], np.uint8)
ADE20K_PALETTE[[CLASS_ID[name] for name in ADE20K_COLORS]] = list(ADE20K_COLORS.values())
