"""Builds a procedural scene from its layout name."""

from scenario_gen.assets.default_meshes import build_ground_plane
from scenario_gen.scene.scene import Scene, SceneObject
from scenario_gen.spec.schema import SceneSpec
from scenario_gen.world.builder import SceneBuilder
from scenario_gen.world.parking import build_garage, build_parking_lot
from scenario_gen.world.streets import build_intersection, build_residential_street, build_urban_street

_LAYOUT_FUNCTIONS = {
    "residential": build_residential_street,
    "urban": build_urban_street,
    "parking_lot": build_parking_lot,
    "garage": build_garage,
}


def build_layout(spec: SceneSpec, seed: int) -> Scene:
    """Builds the Scene of `spec.layout`, whose random choices depend only on `seed`."""
    if spec.layout == "empty":
        return Scene((SceneObject(build_ground_plane("road")),))
    builder = SceneBuilder(seed, spec.traffic)
    if spec.layout == "intersection":
        return build_intersection(builder, spec.junction_m)
    return _LAYOUT_FUNCTIONS[spec.layout](builder)
