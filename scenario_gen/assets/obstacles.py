"""Low and thin obstacles. Each faces +x and stands on z = 0.

The builders that take a `style` share one signature, and those with a single style ignore it.
"""

import numpy as np

from scenario_gen.assets.materials import (
    build_glossy_mesh,
    build_rubber_mesh,
    build_steel_mesh,
    merge_and_smooth_meshes,
)
from scenario_gen.assets.primitives import (
    add_mirror_copy,
    build_box,
    build_ellipsoid,
    build_prism,
    build_torus,
    build_tube,
    build_tube_path,
    loft_rings,
    revolve_profile,
)
from scenario_gen.assets.small_vehicles import build_spoked_wheel
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.core.classes import ASSET_NAMES_BY_CLASS
from scenario_gen.scene.mesh import Material, Mesh

_DOG_FUR_COLORS = np.array(
    [(0.015, 0.013, 0.012), (0.42, 0.24, 0.08), (0.6, 0.55, 0.45), (0.1, 0.045, 0.02), (0.2, 0.19, 0.18)]
)
# Cross sections from the rump to the nose: x, z and radius.
_DOG_SECTIONS = (
    (-0.36, 0.49, 0.04),
    (-0.29, 0.47, 0.1),
    (-0.12, 0.47, 0.09),
    (0.08, 0.43, 0.135),
    (0.22, 0.46, 0.125),
    (0.31, 0.57, 0.085),
    (0.37, 0.66, 0.08),
    (0.45, 0.68, 0.075),
    (0.5, 0.65, 0.043),
    (0.59, 0.635, 0.03),
)


def build_cone(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds an orange traffic cone with two white bands."""
    orange = (0.85, rng.uniform(0.08, 0.2), 0.015)
    height = rng.uniform(0.5, 0.9)
    profile = [(0.15 - 0.125 * fraction, 0.03 + fraction * height) for fraction in (0, 0.35, 0.48, 0.6, 0.78, 1)]
    base_color = rng.choice([orange, (0.02, 0.02, 0.02)])
    meshes = [Mesh.from_triangles(build_box((-0.19, -0.19, 0), (0.19, 0.19, 0.03)), base_color)]
    for band_index in range(len(profile) - 1):
        band = revolve_profile(profile[band_index : band_index + 2], 12)
        meshes.append(Mesh.from_triangles(band, 0.8 if band_index % 2 else orange, Material.PAINT))
    return merge_and_smooth_meshes(meshes)


def build_barrier(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a barrier 2 m long. `style` is `water_filled`, `concrete` or `railing`, or None to sample one."""
    style = style or str(rng.choice(ASSET_NAMES_BY_CLASS["barrier"]))
    height = rng.uniform(0.8, 1.05)
    if style == "railing":
        bars = [build_tube((x, 0, 0.2), (x, 0, height), 0.009, 4) for x in np.linspace(-0.88, 0.88, 15)]
        frame = build_tube_path([(-1, 0, 0.02), (-1, 0, height), (1, 0, height), (1, 0, 0.02)], 0.02, 6)
        feet = [build_box((x - 0.025, -0.28, 0), (x + 0.025, 0.28, 0.025)) for x in (-1, 1)]
        lower_rail = build_tube((-1, 0, 0.2), (1, 0, 0.2), 0.018)
        return merge_and_smooth_meshes([build_steel_mesh(*bars, frame, *feet, lower_rail)])
    left_profile = [(0.28, 0), (0.28, 0.1), (0.13, 0.3), (0.08, height)]
    # The base and the wall are lofted separately, since `loft_rings` needs convex rings.
    shapes = []
    for half_section in (left_profile[:3], left_profile[2:]):
        section = half_section + [(-y, z) for y, z in half_section[::-1]]
        shapes.append(loft_rings(np.array([[(x, y, z) for y, z in section] for x in (0, 0.5)])))
    blocks = [np.concatenate(shapes) + (start_x, 0, 0) for start_x in (-1, -0.5, 0, 0.5)]
    if style == "concrete":
        return Mesh.from_triangles(np.concatenate(blocks), rng.uniform(0.3, 0.5), Material.CONCRETE)
    return Mesh.concatenate(
        Mesh.from_triangles(block, 0.75 if block_index % 2 else (0.65, 0.04, 0.02), Material.PAINT)
        for block_index, block in enumerate(blocks)
    )


def build_bollard(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a painted post with a white band."""
    radius = rng.uniform(0.04, 0.1)
    height = rng.uniform(0.7, 1.05)
    color = rng.choice([(0.02, 0.02, 0.022), (0.3, 0.31, 0.32), (0.8, 0.55, 0.02), (0.5, 0.03, 0.02)])
    profile = [
        (radius * 1.4, 0),
        (radius * 1.4, 0.04),
        (radius, 0.06),
        (radius, height - radius),
        (radius * 0.7, height - radius * 0.3),
        (0.01, height),
    ]
    post = revolve_profile(profile)
    band = revolve_profile([(radius * 1.03, height * 0.72), (radius * 1.03, height * 0.82)])
    return merge_and_smooth_meshes([build_glossy_mesh(color, post), Mesh.from_triangles(band, 0.75)])


def build_chain(rng: np.random.Generator) -> list[tuple[str, Mesh]]:
    """Builds a chain along x between two bollards, and returns the class name and the mesh of all three."""
    bollard = build_bollard(rng)
    half_length = rng.uniform(1.0, 1.4)
    x = np.linspace(-half_length, half_length, 41)
    z = bollard.bounds[1, 2] * (0.85 - rng.uniform(0.25, 0.4) * (1 - (x / half_length) ** 2))
    points = np.column_stack([x, 0 * x, z])
    links = []
    for link_index, (start, end) in enumerate(zip(points[:-1], points[1:], strict=True)):
        offset = np.array([0, 0.016, 0] if link_index % 2 else [0, 0, 0.016])
        overlap = (end - start) * 0.2
        loop = [start - overlap, start + offset, end + offset, end + overlap, end - offset, start - offset]
        color = (0.6, 0.03, 0.02) if link_index // 5 % 2 else 0.7
        links.append(Mesh.from_triangles(build_tube_path([*loop, loop[0]], 0.007, 3), color, Material.PAINT))
    return [
        ("chain", Mesh.concatenate(links)),
        ("bollard", bollard.translate((half_length, 0, 0))),
        ("bollard", bollard.translate((-half_length, 0, 0))),
    ]


def build_trolley(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a shopping cart with a wire basket."""
    rim = np.array([(-0.4, 0.27, 0.98), (0.5, 0.2, 0.92), (0.5, -0.2, 0.92), (-0.4, -0.27, 0.98), (-0.4, 0.27, 0.98)])
    base = rim * (0.8, 0.85, 0) + (0.03, 0, 0.5)
    wires = [build_tube_path(rim + (base - rim) * t, 0.004 if t else 0.009, 3) for t in np.linspace(0, 1, 6)]
    for t in np.linspace(0, 1, 12):
        # Each wire runs down one wall, across the base and up the opposite wall.
        for start_corners, end_corners in (([0, 3], [1, 2]), ([0, 1], [3, 2])):
            top = rim[start_corners] + (rim[end_corners] - rim[start_corners]) * t
            bottom = base[start_corners] + (base[end_corners] - base[start_corners]) * t
            wires.append(build_tube_path([top[0], bottom[0], bottom[1], top[1]], 0.0035, 3))
    frame_points = [(-0.52, 0.26, 1.04), (-0.28, 0.24, 0.5), (-0.4, 0.25, 0.14), (0.42, 0.16, 0.14), (0.42, 0, 0.14)]
    frame = add_mirror_copy(build_tube_path(frame_points, 0.014, 5))
    caster_positions = ((-0.38, 0.25), (0.38, 0.16))
    wheels = [build_tube((x, y - 0.015, 0.06), (x, y + 0.015, 0.06), 0.06, 12) for x, y in caster_positions]
    forks = [build_tube((x, y, 0.06), (x, y, 0.14), 0.02) for x, y in caster_positions]
    handle = build_tube((-0.52, -0.27, 1.04), (-0.52, 0.27, 1.04), 0.02)
    meshes = [
        build_rubber_mesh(*map(add_mirror_copy, wheels)),
        build_steel_mesh(*wires, frame, *map(add_mirror_copy, forks)),
        build_glossy_mesh(sample_saturated_color(rng), handle),
    ]
    return merge_and_smooth_meshes(meshes)


def build_pram(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a stroller with a bassinet and a hood."""
    fabric_color = sample_saturated_color(rng) * rng.choice([0.15, 0.6]) + 0.02
    bassinet = revolve_profile([(0.7, 0.5), (0.95, 0.56), (1, 0.74), (0.9, 0.74), (0.85, 0.62)], 12) * (0.42, 0.21, 1)
    rib_angles = np.radians([0, 30, 60, 95])[:, None]
    arc_angles = np.linspace(0, np.pi, 7)
    hood_x = 0.08 + 0.36 * np.cos(rib_angles) * np.sin(arc_angles)
    hood_y = 0.21 * np.cos(arc_angles)
    hood_z = 0.73 + 0.3 * np.sin(rib_angles) * np.sin(arc_angles)
    hood = loft_rings(np.dstack(np.broadcast_arrays(hood_x, hood_y, hood_z)), capped=False)
    basket = build_box((-0.25, -0.2, 0.16), (0.2, 0.2, 0.26))
    frame = [
        build_tube_path([(0.32, 0.24, 0.11), (-0.58, 0.22, 1.02), (-0.58, 0, 1.04)], 0.014, 5),
        build_tube((-0.3, 0.25, 0.15), (0.12, 0.2, 0.52), 0.014),
    ]
    wheels = [
        build_spoked_wheel((x, y, radius), radius, tire_height=0.04, width=0.045, spoke_count=3, spoke_radius=0.008)
        for x, radius in ((-0.3, 0.15), (0.32, 0.11))
        for y in (-0.26, 0.26)
    ]
    fabric = Mesh.from_triangles(np.concatenate([bassinet, hood, basket]), fabric_color, Material.CLOTH)
    return merge_and_smooth_meshes([fabric, build_steel_mesh(*map(add_mirror_copy, frame)), *wheels])


def build_tow_bar(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a trailer's drawbar on its jockey wheel, or for `style` `ball` a car's tow ball with its mount at +x."""
    if style == "ball":
        neck = build_tube_path([(0.2, 0, 0.33), (-0.08, 0, 0.3), (-0.15, 0, 0.35), (-0.15, 0, 0.44)], 0.022, 8)
        mount = build_box((0.1, -0.2, 0.3), (0.2, 0.2, 0.37))
        ball = build_ellipsoid((-0.15, 0, 0.46), 0.028)
        return merge_and_smooth_meshes([build_rubber_mesh(neck, mount), build_steel_mesh(ball)])
    beams = add_mirror_copy(build_tube_path([(0.55, 0, 0.45), (-0.75, 0.42, 0.42), (-0.75, 0.42, 0.02)], 0.035))
    hitch = build_prism([(0.45, 0.42), (0.85, 0.43), (0.83, 0.5), (0.45, 0.53)], -0.045, 0.045)
    jockey_post = build_tube((0.35, 0.1, 0.1), (0.35, 0.1, 0.72), 0.024)
    crank = build_tube((0.35, 0.1, 0.72), (0.22, 0.1, 0.74), 0.01)
    feet = add_mirror_copy(build_box((-0.81, 0.36, 0), (-0.69, 0.48, 0.02)))
    crossbar = build_tube((-0.75, -0.42, 0.42), (-0.75, 0.42, 0.42), 0.035, 4)
    wheel = build_torus((0.33, 0.1, 0.1), radius=0.1, thickness=0.09, width=0.08)
    steel = build_steel_mesh(beams, hitch, jockey_post, crank, feet, crossbar)
    return merge_and_smooth_meshes([steel, build_rubber_mesh(wheel)])


def build_dog(rng: np.random.Generator, style: str | None = None) -> Mesh:
    """Builds a standing or walking dog of random size and color."""
    fur_color = rng.choice(_DOG_FUR_COLORS) * rng.uniform(0.8, 1.2)
    girth = rng.uniform(0.9, 1.25)
    stride = rng.uniform(-0.1, 0.1)
    tail_tip_z = rng.uniform(0.35, 0.72)
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    rings = [
        np.column_stack(
            [np.full_like(angles, x), 0.85 * radius * girth * np.cos(angles), z + radius * girth * np.sin(angles)]
        )
        for x, z, radius in _DOG_SECTIONS
    ]
    body = [loft_rings(np.array(rings)), build_tube((-0.33, 0, 0.52), (-0.52, 0, tail_tip_z), 0.032, taper=0.3)]
    for y_sign in (-1, 1):
        for x, knee_offset, step in ((0.2, -0.01, stride * y_sign), (-0.27, -0.09, -stride * y_sign)):
            knee = (x + knee_offset + step / 2, 0.07 * y_sign, 0.2)
            paw = (x + knee_offset / 2 + step, 0.07 * y_sign, 0.025)
            body += [
                build_tube((x, 0.06 * y_sign, 0.47), knee, 0.065, taper=0.42),
                build_tube(knee, paw, 0.028),
                build_ellipsoid(np.add(paw, (0.015, 0, 0)), (0.045, 0.03, 0.025), 6),
            ]
    has_drooping_ears = tail_tip_z < 0.55
    if has_drooping_ears:
        ear = build_ellipsoid((0.38, 0.075, 0.66), (0.04, 0.02, 0.07), 6)
    else:
        ear = build_tube((0.38, 0.045, 0.72), (0.37, 0.06, 0.83), 0.035, 5, taper=0.1)
    nose = build_ellipsoid((0.595, 0, 0.645), 0.022, 6)
    eyes = add_mirror_copy(build_ellipsoid((0.475, 0.042 * girth, 0.705), 0.013, 6))
    meshes = [
        Mesh.from_triangles(np.concatenate(body), fur_color, Material.GRASS),  # its noise resembles fur
        Mesh.from_triangles(add_mirror_copy(ear), fur_color * 0.5),
        build_rubber_mesh(nose, eyes),
    ]
    return merge_and_smooth_meshes(meshes).scale(rng.uniform(0.55, 1.1))
