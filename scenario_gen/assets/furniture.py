"""Street furniture. Each object stands on z = 0 beside a road that runs along x at y < 0."""

import numpy as np

from scenario_gen.assets import textures
from scenario_gen.assets.primitives import build_box, build_ellipsoid, build_tube, build_tube_path, revolve_profile
from scenario_gen.assets.textures.buildings import SIGN_STYLE_COUNT, SIGN_VARIANT_COUNT, get_sign_edge_count
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.scene.lights import create_light
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.normals import compute_smooth_normals

_SIGNAL_COLORS = {"red": (1, 0.03, 0.02), "amber": (1, 0.45, 0.02), "green": (0.02, 1, 0.5)}  # from top to bottom
_DIRECTION_SIGN_STYLE = 5  # white text on green


def sample_light_color(rng: np.random.Generator) -> np.ndarray:
    """Samples the (3,) linear color of a sodium, warm white or cool white light."""
    return rng.choice([(1, 0.52, 0.17), (1, 0.8, 0.52), (0.85, 0.95, 0.95)])


def build_street_light(height_m: float, arm_length_m: float, color: np.ndarray) -> Mesh:
    """Builds a post of `height_m` whose arm holds a light of `color`, `arm_length_m` toward the road."""
    arm_points = [(0, 0, height_m - 0.8), (0, -arm_length_m * 0.4, height_m), (0, -arm_length_m, height_m + 0.15)]
    arm = build_tube_path(arm_points, 0.04, 5)
    post = build_tube((0, 0, 0), (0, 0, height_m - 0.7), 0.1, 8, taper=0.55)
    base = build_tube((0, 0, 0), (0, 0, 0.9), 0.14, 8)
    housing = build_ellipsoid((0, -arm_length_m, height_m + 0.15), (0.17, 0.4, 0.09), 6)
    bulb = build_ellipsoid((0, -arm_length_m, height_m + 0.08), (0.12, 0.25, 0.09), 6)
    meshes = [
        Mesh.from_triangles(np.concatenate([post, base, arm, housing]), 0.18, Material.METAL),
        Mesh.from_triangles(bulb, color * 0.9, Material.EMISSIVE),
    ]
    intensity = color * 1.1 * height_m**2
    light = create_light((0, -arm_length_m, height_m - 0.08), (0, 0, -1), intensity, spot_exponent=0.6)
    return compute_smooth_normals(Mesh.concatenate(meshes)).with_lights(light).with_class_id(CLASS_ID["pole"])


def _build_sign_panel(variant: int, radius_m: float) -> Mesh:
    """Builds a panel that is centered on the x axis and faces +x."""
    edge_count = get_sign_edge_count(variant)
    angles = (np.arange(edge_count + 1) + 0.5) * 2 * np.pi / edge_count
    outline = np.column_stack([0 * angles, np.sin(angles), np.cos(angles)]) * (1.41 if edge_count == 4 else 1)
    fan = np.stack([0 * outline[1:], outline[1:], outline[:-1]], axis=1)
    uvs = fan[..., 1:] * 0.49 + 0.5
    front = Mesh.from_triangles(fan * radius_m + (0.06, 0, 0), 0, texture_id=textures.SIGN + variant, uvs=uvs)
    back = Mesh.from_triangles(fan[:, ::-1] * radius_m + (0.05, 0, 0), 0.3, Material.METAL)
    return Mesh.concatenate([front, back])


def build_sign(rng: np.random.Generator) -> Mesh:
    """Builds a post with one or two road signs that face +x."""
    height_m = rng.uniform(2.9, 3.5)
    meshes = [Mesh.from_triangles(build_tube((0, 0, 0), (0, 0, height_m), 0.035), 0.3, Material.METAL)]
    for panel_index in range(rng.integers(1, 3)):
        panel = _build_sign_panel(int(rng.integers(SIGN_VARIANT_COUNT)), radius_m=rng.uniform(0.24, 0.36))
        meshes.append(panel.translate((0, 0, height_m - 0.6 * panel_index)))
    return Mesh.concatenate(meshes).with_class_id(CLASS_ID["pole"])


def build_direction_sign(rng: np.random.Generator) -> Mesh:
    """Builds a cantilever with a direction sign above the road."""
    arm_length_m = rng.uniform(3, 6)
    variant = _DIRECTION_SIGN_STYLE + SIGN_STYLE_COUNT * int(rng.integers(SIGN_VARIANT_COUNT // SIGN_STYLE_COUNT))
    panel = _build_sign_panel(variant, radius_m=0.9).scale((1, 1.7, 1)).translate((0, -arm_length_m, 6.4))
    cantilever = build_tube_path([(-0.1, 0, 0), (-0.1, 0, 6.4), (-0.1, -arm_length_m, 6.4)], 0.11, 6)
    meshes = [Mesh.from_triangles(cantilever, 0.25, Material.METAL), panel]
    return Mesh.concatenate(meshes).with_class_id(CLASS_ID["pole"])


def build_traffic_light(rng: np.random.Generator, is_green: bool, arm_length_m: float) -> Mesh:
    """Builds one signal head on a post and one `arm_length_m` over the road. Both face +x, and are red or green."""
    housing_color = rng.choice([(0.015, 0.015, 0.015), (0.5, 0.33, 0.02)])
    active_signal = "green" if is_green else "red"
    post = build_tube_path([(0, 0, 0), (0, 0, 6), (0, -arm_length_m, 6.2)], 0.08, 6)
    meshes = [Mesh.from_triangles(post, 0.15, Material.METAL)]
    for y, z in ((0, 3.1), (-arm_length_m, 5.6)):
        housing = build_box((0, y - 0.17, z - 0.52), (0.28, y + 0.17, z + 0.52))
        meshes.append(Mesh.from_triangles(housing, housing_color))
        for row, (signal, color) in enumerate(_SIGNAL_COLORS.items()):
            center = (0.28, y, z + 0.33 * (1 - row))
            lens = build_ellipsoid(center, (0.05, 0.12, 0.12), 6)
            if signal == active_signal:
                mesh = Mesh.from_triangles(lens, np.multiply(color, 0.5), Material.EMISSIVE, emission_mode=2)
                position_m = np.add(center, (0.1, 0, 0))
                light = create_light(position_m, (1, 0, -0.2), np.multiply(color, 1.5), spot_exponent=2)
                meshes.append(mesh.with_lights(light))
            else:
                meshes.append(Mesh.from_triangles(lens, np.multiply(color, 0.03), Material.EMISSIVE, emission_mode=0))
    return Mesh.concatenate(meshes).with_class_id(CLASS_ID["pole"])


def build_power_pole(span_m: float) -> Mesh:
    """Builds a wooden pole with sagging wires to the next pole, `span_m` along +x."""
    t = np.linspace(0, 1, 6)
    wires = [
        build_tube_path(np.column_stack([t * span_m, np.full_like(t, y), z - 2.4 * t * (1 - t)]), 0.015, 3)
        for y, z in ((-0.9, 9.1), (0.9, 9.1), (0, 7.4))
    ]
    pole = build_tube((0, 0, 0), (0, 0, 9.6), 0.15, 7, taper=0.7)
    crossarm = build_box((-0.05, -1.1, 8.95), (0.05, 1.1, 9.08))
    transformer = build_tube((0, 0.3, 7.8), (0, 0.3, 8.6), 0.22)
    meshes = [
        Mesh.from_triangles(np.concatenate([pole, crossarm, transformer]), (0.09, 0.065, 0.045), Material.CONCRETE),
        Mesh.from_triangles(np.concatenate(wires), 0.01),
    ]
    return Mesh.concatenate(meshes).with_class_id(CLASS_ID["pole"])


def build_random_prop(rng: np.random.Generator) -> Mesh:
    """Builds a trash can, a hydrant, a cabinet, a bench or a row of trash bags."""
    prop_type = ("trash_can", "hydrant", "cabinet", "bench", "trash_bags")[rng.integers(5)]
    color = sample_saturated_color(rng) * rng.uniform(0.15, 0.7) + 0.02
    if prop_type == "trash_can":
        shapes = [revolve_profile([(0.22, 0), (0.28, 0.85), (0.3, 0.86), (0.3, 0.92), (0.1, 1)])]
    elif prop_type == "hydrant":
        shapes = [
            revolve_profile([(0.14, 0), (0.1, 0.1), (0.1, 0.55), (0.14, 0.58), (0.03, 0.75)]),
            build_tube((-0.17, 0, 0.45), (0.17, 0, 0.45), 0.055),
        ]
    elif prop_type == "cabinet":
        half_width = rng.uniform(0.25, 0.6)
        height = rng.uniform(0.9, 1.6)
        shapes = [
            build_box((-half_width, -0.2, 0), (half_width, 0.2, height)),
            build_box((-half_width - 0.03, -0.23, height), (half_width + 0.03, 0.23, height + 0.04)),
        ]
    elif prop_type == "bench":
        shapes = [
            build_box((-0.8, -0.22, 0.4), (0.8, 0.2, 0.45)),
            *(build_box((-0.8, 0.2, z), (0.8, 0.23, z + 0.1)) for z in (0.55, 0.72)),
            *(build_box((x, -0.2, 0), (x + 0.05, 0.24, 0.42)) for x in (-0.7, 0.65)),
            *(build_box((x, 0.2, 0), (x + 0.05, 0.25, 0.8)) for x in (-0.7, 0.65)),
        ]
    else:
        shapes = [
            build_ellipsoid((x, rng.normal(0, 0.05), 0.28), rng.uniform(0.28, 0.33, 3), 6) for x in (-0.45, 0, 0.45)
        ]
        color = color * 0.1
    return compute_smooth_normals(Mesh.from_triangles(np.concatenate(shapes), color, Material.METAL, CLASS_ID["other"]))


def build_fence(rng: np.random.Generator, length_m: float) -> Mesh:
    """Builds a garden wall, a picket fence or a railing that runs `length_m` from the origin along +x."""
    fence_type = ("wall", "pickets", "railing")[rng.integers(3)]
    height = rng.uniform(0.8, 1.6)
    if fence_type == "wall":
        wall = build_box((0, 0, 0), (length_m, 0.25, height * 0.7))
        wall_color = rng.uniform(0.15, 0.4) * np.array([1, 0.85, 0.7])
        return Mesh.from_triangles(wall, wall_color, rng.choice([Material.BRICK, Material.CONCRETE]), CLASS_ID["fence"])
    width = 0.1 if fence_type == "pickets" else 0.025
    slat = np.array([[(0, 0, 0), (width, 0, 0), (width, 0, height)], [(0, 0, 0), (width, 0, height), (0, 0, height)]])
    slats = (slat + np.arange(0, length_m - width, 0.16)[:, None, None, None] * (1, 0, 0)).reshape(-1, 3, 3)
    rails = [build_box((0, 0.005, z), (length_m, 0.05, z + 0.05)) for z in (0.2, height - 0.2)]
    color = rng.choice([(0.65, 0.65, 0.62), (0.16, 0.09, 0.05)]) if fence_type == "pickets" else 0.015
    return Mesh.from_triangles(np.concatenate([slats, *rails]), color, Material.WALL, CLASS_ID["fence"])


def build_strip_light(color: np.ndarray) -> Mesh:
    """Builds a fluorescent light of `color` that hangs from a ceiling at z = 0."""
    tube = build_box((-0.7, -0.07, -0.08), (0.7, 0.07, 0))
    mesh = Mesh.from_triangles(tube, color * 0.8, Material.EMISSIVE, CLASS_ID["building"])
    return mesh.with_lights(create_light((0, 0, -0.15), (0, 0, -1), color * 9, spot_exponent=0.3))
