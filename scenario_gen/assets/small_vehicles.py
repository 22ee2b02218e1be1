"""Bicycles, motorcycles, scooters and wheelchairs. Each faces +x and stands on z = 0.

Each builder returns the vehicle's mesh and its rider's pose. Those with a single style ignore `style`.
"""

import numpy as np

from scenario_gen.assets.body_poses import BodyPose, make_symmetric_pair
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
)
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.assets.vehicles import sample_body_color
from scenario_gen.core.transforms import Vector
from scenario_gen.scene.lights import create_light
from scenario_gen.scene.mesh import Material, Mesh


def build_spoked_wheel(
    center: Vector, radius: float, tire_height: float, width: float, spoke_count: int, spoke_radius: float = 0.003
) -> Mesh:
    """Builds a wheel about the y axis, with `spoke_count` spokes that each span its diameter. Lengths are in meters."""
    angles = np.arange(spoke_count) * np.pi / spoke_count
    offsets = np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)]) * (radius - tire_height)
    spokes = [build_tube(center - offset, center + offset, spoke_radius, 3) for offset in offsets]
    hub = build_tube(np.add(center, (0, -width * 0.6, 0)), np.add(center, (0, width * 0.6, 0)), radius * 0.12)
    tire = build_torus(center, radius, tire_height, width)
    rim = build_torus(center, radius - tire_height * 0.8, 0.022)
    return Mesh.concatenate([build_rubber_mesh(tire), build_steel_mesh(rim, hub, *spokes)])


def _sample_frame_color(rng: np.random.Generator) -> np.ndarray:
    return sample_body_color(rng) if rng.random() < 0.6 else sample_saturated_color(rng)


def build_bicycle(rng: np.random.Generator, style: str | None = None) -> tuple[Mesh, BodyPose]:
    """Builds a bicycle between an upright city bike with a rack and a road bike."""
    wheel_radius = rng.uniform(0.33, 0.36)
    sportiness = rng.random()
    rear_hub = (-0.53, 0, wheel_radius)
    front_hub = (0.55, 0, wheel_radius)
    crank = np.array([-0.1, 0, 0.29])
    seat_clamp = (-0.25, 0, 0.8)
    head_tube = (0.38, 0, 0.84)
    grip = (0.25 + 0.15 * sportiness, 0.27, 1.12 - 0.16 * sportiness)
    frame_segments: list[tuple[Vector, Vector]] = [
        (rear_hub, crank),
        (rear_hub, seat_clamp),
        (crank, seat_clamp),
        (crank, head_tube),
        (front_hub, head_tube),
        (head_tube, seat_clamp if sportiness > 0.3 else (-0.17, 0, 0.5)),
    ]
    crank_angle = rng.uniform(0, 2 * np.pi)
    crank_arms = np.outer((1, -1), (np.cos(crank_angle), 0, np.sin(crank_angle))) * 0.16
    pedals = crank + make_symmetric_pair((0, 0.13, 0)) + crank_arms
    wheels = [
        build_spoked_wheel(hub, wheel_radius, tire_height=0.05 - 0.015 * sportiness, width=0.045, spoke_count=8)
        for hub in (rear_hub, front_hub)
    ]
    frame = [build_tube(start, end, 0.021) for start, end in frame_segments]
    seat_post = build_tube(seat_clamp, (-0.28, 0, 0.91), 0.014)
    handlebar = add_mirror_copy(build_tube_path([head_tube, (0.36, 0, grip[2]), grip], 0.014))
    chainring = build_torus(crank, radius=0.1, thickness=0.03, width=0.01)
    saddle = build_ellipsoid((-0.29, 0, 0.92), (0.14, 0.08, 0.035), 6)
    pedal_arms = [build_tube_path([crank, pedal * (1, 0.5, 1), pedal], 0.014) for pedal in pedals]
    meshes = [
        *wheels,
        build_glossy_mesh(_sample_frame_color(rng), *frame),
        build_steel_mesh(seat_post, handlebar, chainring),
        build_rubber_mesh(saddle, *pedal_arms),
    ]
    if sportiness < 0.4:
        rack = build_tube_path([rear_hub, (-0.8, 0.06, 0.76), (-0.3, 0.06, 0.76)], 0.008)
        meshes.append(build_steel_mesh(add_mirror_copy(rack)))
    if sportiness < 0.2:
        basket = build_box((0.44, -0.16, 0.78), (0.68, 0.16, 0.98))
        meshes.append(build_rubber_mesh(basket))
    pose = BodyPose(
        lean_deg=20 + 22 * sportiness,
        ankle_targets=pedals + (-0.06, 0, 0.1),
        wrist_targets=make_symmetric_pair(grip) + (-0.06, 0, 0.03),
        hip_position_m=(-0.25, 0, 1.02),
    )
    return merge_and_smooth_meshes(meshes), pose


def build_motorcycle(rng: np.random.Generator, style: str | None = None) -> tuple[Mesh, BodyPose]:
    """Builds a motorcycle with its lights. `style` is `roadster` or `moped`, or None to sample one."""
    sampled_style = "moped" if rng.random() < 0.4 else "roadster"
    is_moped = (style or sampled_style) == "moped"
    wheel_radius = 0.24 if is_moped else 0.32
    color = _sample_frame_color(rng)
    grip = (0.33, 0.33, 1.05)
    painted_shapes, black_shapes = _build_moped_body(rng) if is_moped else _build_roadster_body(rng, wheel_radius)
    wheels = [
        build_spoked_wheel((x, 0, wheel_radius), wheel_radius, 0.1, width, spoke_count=3, spoke_radius=0.018)
        for x, width in ((-0.68, 0.19), (0.7, 0.14))
    ]
    fender = build_ellipsoid((0.72, 0, 2 * wheel_radius), (0.24, 0.08, 0.05), 6)
    saddle = build_ellipsoid((-0.38, 0, 0.81), (0.4, 0.16, 0.07))
    handlebar = add_mirror_copy(build_tube_path([(0.43, 0, 1.0), grip], 0.02, 5))
    mirror_stem = build_tube((0.38, 0.2, 1.03), (0.38, 0.28, 1.2), 0.008, 3)
    mirror = build_ellipsoid((0.38, 0.3, 1.22), (0.02, 0.07, 0.04), 6)
    fork = add_mirror_copy(build_tube((0.7, 0.09, wheel_radius), (0.43, 0.09, 1.0), 0.026))
    exhaust = build_tube((0, -0.2, 0.27), (-0.88, -0.2, 0.45), 0.035, taper=1.8)
    headlight_z = 0.8 if is_moped else 0.92
    headlight = build_ellipsoid((0.62, 0, headlight_z), (0.12, 0.1, 0.09), 6)
    taillight = build_box((-0.99, -0.08, 0.72), (-0.85, 0.08, 0.8))
    meshes = [
        *wheels,
        build_glossy_mesh(color, *painted_shapes, fender),
        build_rubber_mesh(*black_shapes, saddle, handlebar, add_mirror_copy(np.concatenate([mirror_stem, mirror]))),
        build_steel_mesh(fork, exhaust),
        Mesh.from_triangles(headlight, 0.8, Material.EMISSIVE),
        Mesh.from_triangles(taillight, (0.4, 0.01, 0.01), Material.EMISSIVE),
    ]
    mesh = merge_and_smooth_meshes(meshes).with_lights(
        create_light((0.8, 0, headlight_z), direction=(1, 0, -0.1), intensity=(50, 46, 36), spot_exponent=12),
        create_light((-1.02, 0, 0.76), direction=(-1, 0, 0), intensity=(0.3, 0.01, 0)),
    )
    pose = BodyPose(
        lean_deg=6 if is_moped else 26,
        ankle_targets=make_symmetric_pair((0.15, 0.14, 0.37) if is_moped else (-0.15, 0.26, 0.42)),
        wrist_targets=make_symmetric_pair(grip) - (0.06, 0.04, -0.02),
        hip_position_m=(-0.25, 0, 0.95),
    )
    return mesh, pose


def _build_moped_body(rng: np.random.Generator) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the painted shapes and the black shapes."""
    painted_shapes = [
        build_ellipsoid((-0.5, 0, 0.56), (0.48, 0.2, 0.2)),  # rear body
        build_ellipsoid((0.46, 0, 0.62), (0.12, 0.24, 0.38)),  # leg shield
        build_box((-0.2, -0.2, 0.2), (0.45, 0.2, 0.29)),  # floorboard
        build_ellipsoid((0.42, 0, 1.03), (0.12, 0.17, 0.08)),  # handlebar cover
    ]
    black_shapes = []
    if rng.random() < 0.5:
        black_shapes.append(build_box((-0.95, -0.19, 0.85), (-0.62, 0.19, 1.1)))  # top case
    black_shapes.append(build_box((-0.9, -0.1, 0.6), (-0.7, 0.1, 0.86)))  # rack
    return painted_shapes, black_shapes


def _build_roadster_body(rng: np.random.Generator, wheel_radius: float) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Returns the painted shapes and the black shapes."""
    painted_shapes = [
        build_ellipsoid((0.15, 0, 0.84), (0.32, 0.18, 0.15)),  # tank
        build_prism([(-0.95, 0.9), (-0.3, 0.62), (-0.2, 0.78)], -0.11, 0.11),  # tail
    ]
    if rng.random() < 0.5:
        painted_shapes.append(build_ellipsoid((0.52, 0, 0.82), (0.24, 0.2, 0.26)))  # fairing
    engine = build_ellipsoid((0.02, 0, 0.46), (0.36, 0.21, 0.26))
    swingarm = add_mirror_copy(build_tube((-0.1, 0.1, 0.4), (-0.68, 0.1, wheel_radius), 0.035))
    return painted_shapes, [engine, swingarm]


def build_scooter(rng: np.random.Generator, style: str | None = None) -> tuple[Mesh, BodyPose]:
    """Builds a kick scooter, whose rider stands."""
    color = sample_saturated_color(rng)
    grip = (0.33, 0.23, rng.uniform(1.08, 1.2))
    wheels = [
        build_spoked_wheel((x, 0, 0.12), 0.12, tire_height=0.05, width=0.07, spoke_count=3, spoke_radius=0.012)
        for x in (-0.45, 0.47)
    ]
    neck = build_tube((0.25, 0, 0.12), (0.42, 0, 0.32), 0.03)
    stem = build_tube((0.47, 0, 0.12), (0.33, 0, grip[2]), 0.026)
    deck = build_box((-0.36, -0.09, 0.08), (0.27, 0.09, 0.15))
    handlebar = build_tube_path(make_symmetric_pair(grip), 0.018, 6)
    fender = build_ellipsoid((-0.47, 0, 0.25), (0.15, 0.04, 0.025), 6)
    meshes = [*wheels, build_glossy_mesh(color, neck, stem), build_rubber_mesh(deck, handlebar, fender)]
    pose = BodyPose(
        lean_deg=5,
        ankle_targets=np.array([(0.05, 0.03, 0.23), (-0.24, -0.03, 0.23)]),
        wrist_targets=make_symmetric_pair(grip) - (0.06, 0.04, 0),
        hip_position_m=(-0.09, 0, 1.05),
    )
    return merge_and_smooth_meshes(meshes), pose


def build_wheelchair(rng: np.random.Generator, style: str | None = None) -> tuple[Mesh, BodyPose]:
    """Builds a manual wheelchair."""
    frame_points = [
        (-0.42, 0.22, 0.92),
        (-0.3, 0.22, 0.92),
        (-0.24, 0.22, 0.48),
        (0.24, 0.22, 0.5),
        (0.38, 0.2, 0.1),
        (0.38, 0, 0.1),
    ]
    frame = build_tube_path(frame_points, 0.014, 5)
    caster_fork = build_tube((0.26, 0.23, 0.08), (0.22, 0.22, 0.5), 0.014)
    wheels = [
        build_spoked_wheel((-0.18, y, 0.31), 0.31, tire_height=0.035, width=0.035, spoke_count=9) for y in (-0.29, 0.29)
    ]
    casters = [
        build_spoked_wheel((0.26, y, 0.08), 0.08, tire_height=0.03, width=0.035, spoke_count=2) for y in (-0.23, 0.23)
    ]
    push_rims = add_mirror_copy(build_torus((-0.18, 0.33, 0.31), 0.27, 0.02))
    seat = build_box((-0.24, -0.21, 0.47), (0.2, 0.21, 0.53))
    backrest = build_box((-0.3, -0.21, 0.53), (-0.26, 0.21, 0.88))
    armrests = add_mirror_copy(build_tube_path([(-0.27, 0.24, 0.7), (0.1, 0.24, 0.7), (0.12, 0.23, 0.5)], 0.02))
    footrest = build_box((0.34, -0.18, 0.08), (0.5, 0.18, 0.1))
    meshes = [
        *wheels,
        *casters,
        build_glossy_mesh(sample_body_color(rng), add_mirror_copy(np.concatenate([frame, caster_fork]))),
        build_steel_mesh(push_rims),
        build_rubber_mesh(seat, backrest, armrests, footrest),
    ]
    pose = BodyPose(
        lean_deg=rng.uniform(2, 10),
        ankle_targets=make_symmetric_pair((0.35, 0.09, 0.18)),
        wrist_targets=make_symmetric_pair((rng.uniform(-0.1, 0.12), 0.3, 0.68)),
        hip_position_m=(-0.11, 0, 0.62),
    )
    return merge_and_smooth_meshes(meshes), pose
