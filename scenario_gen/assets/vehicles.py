"""Cars, trucks and buses. Each faces +x and stands on z = 0."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from scenario_gen.assets import textures
from scenario_gen.assets.primitives import build_box, build_ellipsoid, build_prism, revolve_profile
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.assets.textures.vehicles import (
    CARGO_VARIANT_COUNT,
    FRONT_UV_BOUNDS,
    REAR_UV_BOUNDS,
    SIDE_UV_BOUNDS,
    TRUCK_WHEEL_VARIANT_COUNT,
    UNBRANDED_CARGO_INTERVAL,
    WHEEL_VARIANT_COUNT,
)
from scenario_gen.assets.vehicle_dimensions import (
    BUS_STYLES,
    FRONT_CORNER_INDEX,
    MODEL_STYLES,
    REAR_CORNER_INDEX,
    REAR_DOOR_LENGTH_M,
    TRUCK_STYLES,
    VehicleDimensions,
    get_vehicle_dimensions,
)
from scenario_gen.cameras.rig import EgoBody
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.seeds import create_rng
from scenario_gen.core.transforms import Vector, make_pose
from scenario_gen.scene.lights import create_light
from scenario_gen.scene.mesh import Material, Mesh, quads_to_triangles
from scenario_gen.scene.normals import compute_smooth_normals

_PAINT_PROBABILITIES = {
    (0.78, 0.78, 0.77): 0.19,
    (0.42, 0.43, 0.45): 0.18,
    (0.13, 0.135, 0.145): 0.16,
    (0.012, 0.012, 0.015): 0.22,
    (0.42, 0.015, 0.015): 0.05,
    (0.11, 0.01, 0.015): 0.04,
    (0.015, 0.03, 0.1): 0.06,
    (0.03, 0.11, 0.38): 0.04,
    (0.02, 0.07, 0.04): 0.02,
    (0.36, 0.3, 0.21): 0.03,
    (0.7, 0.35, 0.02): 0.01,
}
_YELLOW_PAINT = (0.85, 0.45, 0.01)
_OUTLINE_SEGMENT_COUNT = 17  # in half of a cross section
_CREASE_DEG = 58
_SIDE_VIEW, _FRONT_VIEW, _REAR_VIEW = range(3)


def sample_body_color(rng: np.random.Generator) -> np.ndarray:
    """Samples the (3,) linear albedo of a car's paint."""
    color = rng.choice(list(_PAINT_PROBABILITIES), p=list(_PAINT_PROBABILITIES.values()))
    return color * rng.uniform(0.8, 1.1) * rng.uniform(0.95, 1.05, 3)


def build_vehicle(
    rng: np.random.Generator, style: str, door_angles_deg: Mapping[str, float] | None = None
) -> tuple[Mesh, np.ndarray]:
    """Builds a random model of `style`, with the doors that `door_angles_deg` names open.

    Returns its mesh, and its (2, 3) bounds with the doors closed.
    """
    model_index = MODEL_STYLES.index(style) + int(rng.integers(MODEL_STYLES.count(style)))
    color, material = _sample_paint(rng, style)
    closed_mesh = _build_closed_model(model_index)
    mesh = _build_model_with_open_doors(model_index, door_angles_deg) if door_angles_deg else closed_mesh
    if style in TRUCK_STYLES:
        mesh = _apply_cargo_livery(mesh, rng, allow_branding=style != "tipper")
    return mesh.with_paint_color(color, material), closed_mesh.bounds


def build_ego_mesh(ego: EgoBody, color: Vector) -> Mesh:
    """Builds the ego vehicle in the ego frame, at the size of `ego` and painted in `color`."""
    mesh = _build_closed_model(MODEL_STYLES.index("ego"))
    mesh = mesh.scale(np.divide(ego.size_m, (4.6, 1.85, 1.5))).transform(make_pose((ego.center_x_m, 0, 0)))
    return mesh.with_paint_color(color).with_class_id(CLASS_ID["ego"])


def _sample_paint(rng: np.random.Generator, style: str) -> tuple[np.ndarray, Material]:
    color = sample_body_color(rng)
    fleet_choice = rng.random()
    if style in ("taxi", "school_bus"):
        return np.multiply(_YELLOW_PAINT, rng.uniform(0.85, 1.1, 3)), Material.PAINT
    is_commercial = style in ("van", *TRUCK_STYLES, *BUS_STYLES)
    if is_commercial and fleet_choice < 0.6:
        return np.full(3, 0.75), Material.PAINT
    if is_commercial and fleet_choice < 0.85:
        return sample_saturated_color(rng), Material.PAINT
    return color, Material.METALLIC if color.sum() < 1.6 else Material.PAINT


def _apply_cargo_livery(mesh: Mesh, rng: np.random.Generator, allow_branding: bool) -> Mesh:
    variant = int(rng.integers(CARGO_VARIANT_COUNT))
    if not allow_branding:
        variant -= variant % UNBRANDED_CARGO_INTERVAL
    if allow_branding and rng.random() < 0.75:
        color = np.full(3, rng.uniform(0.5, 0.8))
    else:
        color = sample_saturated_color(rng) * 0.5 + 0.05
    is_cargo = mesh.texture_ids == textures.CARGO
    mesh = replace(mesh, texture_ids=mesh.texture_ids.copy(), colors=mesh.colors.copy())
    mesh.texture_ids[is_cargo] = textures.CARGO + variant
    mesh.colors[is_cargo] = color
    return mesh


def _project_uvs(triangles: np.ndarray, views: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Projects the `triangles` of an object with `bounds` into the side, front or rear view, as (F,) `views` says."""
    x, y, z = np.moveaxis((triangles - bounds[0]) / (bounds[1] - bounds[0]), 2, 0).clip(0.012, 0.988)
    horizontal = np.choose(views[:, None], [x, y, 1 - y])
    left, bottom, right, top = np.array([SIDE_UV_BOUNDS, FRONT_UV_BOUNDS, REAR_UV_BOUNDS])[views].T[..., None]
    return np.dstack([left + horizontal * (right - left), bottom + z * (top - bottom)])


def _build_body(model: VehicleDimensions) -> Mesh:
    """Lofts the cross sections. The walls are the first faces: section by section, the left half and then the right."""
    section_z = model.cross_sections[:, :1].repeat(_OUTLINE_SEGMENT_COUNT + 1, axis=1)
    left = np.dstack([model.section_outlines, section_z])
    quads = np.stack([left[:-1, :-1], left[:-1, 1:], left[1:, 1:], left[1:, :-1]], axis=2)
    walls = quads_to_triangles(np.stack([quads, quads[:, :, ::-1] * (1, -1, 1)], axis=1))
    segment_views = np.full(_OUTLINE_SEGMENT_COUNT, _SIDE_VIEW)
    segment_views[:FRONT_CORNER_INDEX] = _FRONT_VIEW
    segment_views[REAR_CORNER_INDEX:] = _REAR_VIEW
    half_size = np.array([model.length, model.width, 0]) / 2
    bounds = np.array([-half_size, half_size + (0, 0, model.height)])
    uvs = _project_uvs(walls, np.tile(segment_views.repeat(2), 2 * len(quads)), bounds)
    floor, roof = (
        quads_to_triangles(np.stack([ring[:-1], ring[1:], ring[1:] * (1, -1, 1), ring[:-1] * (1, -1, 1)], axis=1))
        for ring in (left[0], left[-1])
    )
    meshes = [
        Mesh.from_triangles(walls, 0, Material.PAINT, texture_id=textures.VEHICLE + model.model_index, uvs=uvs),
        Mesh.from_triangles(roof, 0, Material.PAINT),
        Mesh.from_triangles(floor[:, ::-1], 0.005),
    ]
    mesh = Mesh.concatenate(meshes)
    if model.height < 2 and model.style != "ego":
        # Horizontal sections look angular, so the beltline rises to the rear, and the hood and the roof are convex.
        x, y, z = np.moveaxis(mesh.triangles, 2, 0)
        z -= 0.09 * x / model.length * np.exp(-np.square((z - model.beltline_height) / 0.3))
        z -= 0.012 * np.square(x + 0.2) * (z > model.beltline_height + 0.15)
        z += 0.03 * (1 - np.square(2 * y / model.width)) * (z > model.hood_height - 0.03)
    return mesh


def _build_wheels(axle_positions: tuple[float, ...], half_width: float, radius: float, variant: int) -> list[Mesh]:
    profile = [(0.0, -0.8 * radius), (radius, -0.8 * radius), (radius, -0.04), (radius * 0.88, 0.0), (0.0, -0.02)]
    triangles = revolve_profile(profile, 18, capped=False)
    uvs = triangles[..., :2] / (2.04 * radius) + 0.5
    wheel = Mesh.from_triangles(triangles, 0, texture_id=textures.WHEEL + variant, uvs=uvs)
    axle_from_wheel = np.array([[1.0, 0, 0, 0], [0, 0, 1, half_width], [0, -1, 0, radius], [0, 0, 0, 1]])
    return [
        wheel.transform(make_pose((x, 0, 0), yaw_deg) @ axle_from_wheel) for x in axle_positions for yaw_deg in (0, 180)
    ]


def _build_cargo_box(bounds: np.ndarray) -> Mesh:
    walls = build_box(*bounds)
    normal_x = np.cross(walls[:, 1] - walls[:, 0], walls[:, 2] - walls[:, 0])[:, 0]
    views = np.select([normal_x > 0, normal_x < 0], [_FRONT_VIEW, _REAR_VIEW], default=_SIDE_VIEW)
    uvs = _project_uvs(walls, views, bounds)
    is_left_wall = (walls[..., 1] > 0).all(axis=1)
    uvs[is_left_wall, :, 0] = 1 - uvs[is_left_wall, :, 0]  # so that its text is not mirrored
    return Mesh.from_triangles(walls, 0, texture_id=textures.CARGO, uvs=uvs)


def _build_cargo_section(model: VehicleDimensions, rng: np.random.Generator) -> list[Mesh]:
    """Builds what is behind a truck's cab: the chassis, its wheels, and a box or a dump body."""
    front_x = -model.length / 2 - 0.12
    half_width = max(model.width / 2 + 0.06, 1.15)
    bed_z = 2 * model.wheel_radius + 0.15
    length = {"box_truck": rng.uniform(4, 7), "semi": rng.uniform(10, 13), "tipper": rng.uniform(4, 5.5)}[model.style]
    top_z = {"box_truck": rng.uniform(3, 3.7), "semi": 3.95, "tipper": rng.uniform(2.2, 2.9)}[model.style]
    rear_x = front_x - length
    axle_offsets = {"box_truck": [1.7], "semi": [1.8, 3.1, length - 1.5], "tipper": [1.1, 2.3]}[model.style]
    axle_positions = tuple(rear_x + offset for offset in axle_offsets)
    meshes = [_build_cargo_box(np.array([(rear_x, -half_width, bed_z), (front_x, half_width, top_z)]))]
    chassis = [
        build_box((rear_x + 0.2, -0.5, 0.5), (front_x + 0.3, 0.5, bed_z)),  # frame
        build_box((rear_x + 0.03, 0.1 - half_width, bed_z - 0.25), (rear_x + 0.1, half_width - 0.1, bed_z)),  # panel
        build_box((rear_x, 0.15 - half_width, 0.42), (rear_x + 0.1, half_width - 0.15, 0.54)),  # underride guard
    ]
    for y_sign in (-1, 1):
        mud_flap = build_box(
            (axle_positions[0] - 0.72, y_sign * (half_width - 0.65), 0.22),
            (axle_positions[0] - 0.7, y_sign * half_width, bed_z),
        )
        guard_strut = build_box((rear_x + 0.02, y_sign * 0.45, 0.45), (rear_x + 0.1, y_sign * 0.55, bed_z))
        chassis += [mud_flap, guard_strut]
        taillight = build_box(
            (rear_x, y_sign * (half_width - 0.45), bed_z - 0.2),
            (rear_x + 0.05, y_sign * (half_width - 0.15), bed_z - 0.08),
        )
        tank = build_box((front_x - 1.5, y_sign * 0.5, 0.4), (front_x - 0.4, y_sign * (half_width - 0.1), bed_z - 0.15))
        meshes.append(Mesh.from_triangles(taillight, (0.4, 0.012, 0.008), Material.EMISSIVE))
        meshes.append(Mesh.from_triangles(tank, 0.2, Material.METAL))
    meshes.append(Mesh.from_triangles(np.concatenate(chassis), 0.02))
    wheel_variant = model.model_index % TRUCK_WHEEL_VARIANT_COUNT
    return meshes + _build_wheels(axle_positions, half_width - 0.03, model.wheel_radius, wheel_variant)


def _build_attachments(model: VehicleDimensions) -> list[Mesh]:
    """Builds the mirrors, and the roof rails, roof sign, bed or roof unit of the styles that have one."""
    if model.style == "ego":
        return []
    half_length = model.length / 2
    half_width = model.width / 2
    meshes = []
    for y_sign in (-1, 1):
        mirror_x = model.front_door_range[1] - 0.15
        mirror_y = y_sign * (half_width + 0.03)
        if model.is_truck or model.is_bus:
            mirror = build_ellipsoid((mirror_x, mirror_y, model.beltline_height + 0.4), (0.05, 0.09, 0.2), 6)
            meshes.append(Mesh.from_triangles(mirror, 0.015, Material.DIFFUSE))
        else:
            mirror = build_ellipsoid((mirror_x, mirror_y, model.beltline_height + 0.07), (0.06, 0.1, 0.065), 6)
            meshes.append(Mesh.from_triangles(mirror, 0.015, Material.PAINT))
        if model.style in ("suv", "estate") and model.model_index % 2:
            roof_rail = build_box(
                (model.rear_window_top_offset + 0.3 - half_length, y_sign * half_width * 0.56, model.height - 0.09),
                (0.1, y_sign * half_width * 0.6, model.height + 0.03),
            )
            meshes.append(Mesh.from_triangles(roof_rail, 0.03))
    if model.style == "taxi":
        roof_sign = build_prism([(-0.5, 0), (0.1, 0), (0, 0.2), (-0.4, 0.2)], -0.16, 0.16) + (0, 0, model.height - 0.02)
        meshes.append(Mesh.from_triangles(roof_sign, 0.5, Material.EMISSIVE))
    elif model.style == "pickup":
        bed = build_box(
            (0.2 - half_length, 0.16 - half_width, model.sill_height + 0.3),
            (model.rear_window_base_offset - half_length, half_width - 0.16, model.beltline_height + 0.08),
        )
        meshes.append(Mesh.from_triangles(bed, 0.015))
    elif model.style == "city_bus":
        roof_unit = build_box((-3.5, -0.8, model.height - 0.1), (0, 0.8, model.height + 0.22))
        meshes.append(Mesh.from_triangles(roof_unit, 0.6))
    return meshes


@cache
def _build_model(model_index: int) -> Mesh:
    """Builds a model with its lights, but without paint color or vertex normals."""
    model = get_vehicle_dimensions(model_index)
    rng = create_rng("vehicle", model_index)
    half_width = model.width / 2
    if model.is_truck or model.is_bus:
        wheel_variant = model_index % TRUCK_WHEEL_VARIANT_COUNT
    else:
        wheel_variant = int(rng.integers(TRUCK_WHEEL_VARIANT_COUNT, WHEEL_VARIANT_COUNT))
    wheels = _build_wheels(model.axle_positions, half_width + 0.008, model.wheel_radius, wheel_variant)
    meshes = [_build_body(model), *wheels, *_build_attachments(model)]
    if model.is_truck:
        meshes += _build_cargo_section(model, rng)
    mesh = Mesh.concatenate(meshes)
    rear_x, front_x = mesh.bounds[:, 0]
    taillight_z = 0.85 if model.is_truck else model.taillight_height
    headlight_intensity = rng.choice([(60, 52, 36), (50, 54, 60)])
    for y in (0.2 - half_width, half_width - 0.2):
        headlight_position = (front_x + 0.03, y, model.headlight_height)
        mesh = mesh.with_lights(
            create_light(headlight_position, (1, 0, -0.1), headlight_intensity, spot_exponent=12),
            create_light((rear_x - 0.03, y, taillight_z), (-1, 0, -0.1), intensity=(0.32, 0.008, 0.004)),
        )
    return mesh


@cache
def _build_closed_model(model_index: int) -> Mesh:
    return compute_smooth_normals(_build_model(model_index), _CREASE_DEG)


def _build_model_with_open_doors(model_index: int, door_angles_deg: Mapping[str, float]) -> Mesh:
    model = get_vehicle_dimensions(model_index)
    mesh = _build_model(model_index)
    center_x, center_y, center_z = mesh.triangles.mean(axis=1).T
    segment_indices = np.arange(len(mesh)) // 2 % _OUTLINE_SEGMENT_COUNT
    is_side_wall = mesh.texture_ids == textures.VEHICLE + model_index
    is_side_wall &= (segment_indices >= FRONT_CORNER_INDEX) & (segment_indices < REAR_CORNER_INDEX)
    is_side_wall &= (center_z > model.sill_height + 0.05) & (center_z < model.height - 0.1)
    keep_mask = np.ones(len(mesh), bool)
    added_meshes = []
    for door_name, angle_deg in door_angles_deg.items():
        rear_x, front_x = model.front_door_range
        if door_name.startswith("rear"):
            rear_x, front_x = rear_x - REAR_DOOR_LENGTH_M, rear_x
        y_sign = 1 if door_name.endswith("left") else -1
        is_door = is_side_wall & (center_x > rear_x) & (center_x < front_x) & (center_y * y_sign > 0)
        keep_mask &= ~is_door
        # Below the window, an inner panel gives the door a thickness.
        inner_panel = mesh.triangles[is_door & (center_z < model.beltline_height)][:, ::-1] - (0, y_sign * 0.04, 0)
        door = Mesh.concatenate([mesh[is_door], Mesh.from_triangles(inner_panel, (0.07, 0.065, 0.06))])
        hinge = make_pose((front_x, y_sign * model.width / 2, 0))
        added_meshes.append(door.transform(hinge @ make_pose(yaw_deg=-y_sign * angle_deg) @ np.linalg.inv(hinge)))
        added_meshes.append(_build_seat(model, rear_x, front_x, y_sign))
    mesh = Mesh.concatenate([mesh[keep_mask], *added_meshes]).with_lights(mesh.lights)
    return compute_smooth_normals(mesh, _CREASE_DEG)


def _build_seat(model: VehicleDimensions, door_rear_x: float, door_front_x: float, y_sign: int) -> Mesh:
    floor_z = model.sill_height + 0.05
    cushion = build_box(
        (door_rear_x + 0.15, 0, floor_z), (door_front_x - 0.3, y_sign * model.width * 0.4, model.sill_height + 0.35)
    )
    backrest = build_box(
        (door_rear_x + 0.05, 0, floor_z),
        (door_rear_x + 0.22, y_sign * model.width * 0.34, model.beltline_height + 0.15),
    )
    return Mesh.from_triangles(np.concatenate([cushion, backrest]), 0.06, Material.CLOTH)
