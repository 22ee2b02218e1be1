"""Replaces each object of a real scene by an asset of similar size."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.assets.catalog import build_actor_components
from scenario_gen.core.seeds import create_rng
from scenario_gen.scene.collision import CollisionIndex, compute_actor_box
from scenario_gen.scene.scene import Actor, Scene
from scenario_gen.spec.actors import ActorSpec

# The minimum and maximum (length, width, height) of each asset. Sizes from voxels are coarse, and are clipped to these.
_SIZE_RANGES_M: dict[str, dict[str, tuple]] = {
    "car": {
        "hatchback": ((3.6, 1.65, 1.4), (4.3, 1.85, 1.6)),
        "sedan": ((4.3, 1.7, 1.35), (5.1, 1.9, 1.55)),
        "suv": ((4.1, 1.75, 1.6), (5.2, 2, 1.9)),
        "van": ((4.4, 1.85, 1.9), (6, 2.1, 2.7)),
    },
    "truck": {
        "pickup": ((4.8, 1.8, 1.7), (6.2, 2.2, 2.1)),
        "box_truck": ((5.5, 2.1, 2.6), (10, 2.7, 3.9)),
        "semi": ((10, 2.4, 3.2), (17, 2.8, 4.1)),
    },
    "bus": {"city_bus": ((7, 2.3, 2.7), (14, 2.8, 4.3))},
    "bicycle": {"default": ((1.6, 0.5, 0.95), (1.9, 0.65, 1.2))},
    "motorcycle": {"default": ((1.8, 0.7, 1.1), (2.3, 0.9, 1.4))},
    "cone": {"default": ((0.3, 0.3, 0.5), (0.45, 0.45, 0.95))},
    "barrier": {"concrete": ((0.8, 0.3, 0.6), (3.2, 0.7, 1.3))},
}
_RIDDEN_ACTOR_TYPES = {"bicycle": "cyclist", "motorcycle": "motorcyclist"}
_MIN_RIDDEN_HEIGHT_M = 1.55  # grids give a rider the class of the two-wheeler
_MIN_ONCOMING_Y_M = 2.0


@dataclass(frozen=True)
class ObjectBox:
    """The upright bounding box of one real object."""

    class_name: str
    center_m: np.ndarray  # (2,)
    size_m: np.ndarray  # (3,)
    yaw_deg: float
    is_heading_known: bool = False


def fit_actors(boxes: list[ObjectBox], scene: Scene) -> list[Actor]:
    """Returns an actor on the ground of `scene` for each of `boxes`, in descending order of volume.

    An actor that collides with a larger one is scaled down by up to 20%, and then dropped as a fragment of it.
    """
    collision_index = CollisionIndex()
    actors = []
    for box_index, box in sorted(enumerate(boxes), key=lambda item: -item[1].size_m.prod()):
        is_oncoming = not box.is_heading_known and box.center_m[1] > _MIN_ONCOMING_Y_M and abs(box.yaw_deg) < 30
        yaw_deg = box.yaw_deg + (180 if is_oncoming else 0)
        for scale in (1, 0.9, 0.8):
            spec = _fit_actor_spec(box, scale)
            rng = create_rng("fitted", box_index, *box.center_m.round(1).tolist())
            actor = Actor(
                spec.class_name, build_actor_components(spec, rng), scene.project_to_ground(box.center_m), yaw_deg
            )
            if collision_index.try_insert(compute_actor_box(actor)):
                actors.append(actor)
                break
    return actors


def _fit_actor_spec(box: ObjectBox, scale: float) -> ActorSpec:
    class_name = box.class_name
    height_m = box.size_m[2]
    if class_name == "person":
        pose = "walk" if scale == 1 else "stand"
        return ActorSpec.from_class_name(class_name, height_m=np.clip(height_m, 1.0, 1.9), pose=pose)
    if class_name in _RIDDEN_ACTOR_TYPES and height_m > _MIN_RIDDEN_HEIGHT_M:
        return ActorSpec.from_class_name(_RIDDEN_ACTOR_TYPES[class_name], lights=True)
    if class_name not in _SIZE_RANGES_M:
        return ActorSpec.from_class_name(class_name, height_m=height_m * scale)
    sizes_m = {asset: np.clip(box.size_m, *size_range_m) for asset, size_range_m in _SIZE_RANGES_M[class_name].items()}
    best_asset = min(sizes_m, key=lambda asset: np.abs(np.log(sizes_m[asset] / box.size_m)).sum())
    size_m = sizes_m[best_asset] * (scale, scale, 1)
    return ActorSpec.from_class_name(class_name, asset=best_asset, size_m=size_m.tolist())
