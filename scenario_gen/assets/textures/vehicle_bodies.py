"""The texture of a vehicle's body: its side, front and rear views, each drawn in meters."""

import numpy as np

from scenario_gen.assets.textures.canvas import TexelValue, TextureCanvas, sample_saturated_color
from scenario_gen.assets.textures.vehicles import BLACK, FRONT_UV_BOUNDS, REAR_UV_BOUNDS, RED_LENS, SIDE_UV_BOUNDS
from scenario_gen.assets.vehicle_dimensions import (
    FRONT_CORNER_INDEX,
    REAR_CORNER_INDEX,
    REAR_DOOR_LENGTH_M,
    VehicleDimensions,
    get_vehicle_dimensions,
)
from scenario_gen.core.transforms import Vector

_PAINT = TexelValue(tint=1, specular_strength=0.9)
_SEAM = TexelValue(tint=0.22, specular_strength=0.3)
_PLASTIC = TexelValue(0.022, specular_strength=0.2)
_CHROME = TexelValue(0.5, specular_strength=1)
_HEADREST = TexelValue(0.008, specular_strength=1)
_AMBER_LENS = TexelValue((0.6, 0.18, 0.01), specular_strength=1, emission=(0.6, 0.15, 0))
_TAILLIGHT_BULB = TexelValue((0.45, 0.02, 0.015), specular_strength=1, emission=(7, 0.5, 0.2))
_HEADLIGHT_BULB = TexelValue(0.65, specular_strength=1, emission=(16, 15, 12))


def generate_body_texture(model_index: int, rng: np.random.Generator) -> np.ndarray:
    """Generates the (256, 512, 8) uint8 texels of vehicle model `model_index`. The face's color is the paint."""
    model = get_vehicle_dimensions(model_index)
    canvas = TextureCanvas.create_filled(512, 256, _PAINT)
    half_length = model.length / 2
    half_width = model.width / 2
    glass_color = np.array([0.75, 1, 1.05]) * rng.uniform(0.008, 0.04)
    side_view = canvas.get_region(SIDE_UV_BOUNDS, (-half_length, 0, half_length, model.height))
    front_view = canvas.get_region(FRONT_UV_BOUNDS, (-half_width, 0, half_width, model.height))
    rear_view = canvas.get_region(REAR_UV_BOUNDS, (-half_width, 0, half_width, model.height))
    has_cladding = model.style not in ("sedan", "taxi") and rng.random() < 0.6
    cladding_top = model.sill_height + (rng.uniform(0.1, 0.28) if has_cladding else 0.04)
    if model.style == "school_bus":
        stripe, stripe_height, stripe_offsets = BLACK, 0.05, [0.12, 0.4, 0.68]
    else:
        stripe = TexelValue(sample_saturated_color(rng), specular_strength=0.8)
        stripe_height = 0.25
        stripe_offsets = [0.2] if model.is_bus else []
    for view in (side_view, front_view, rear_view):
        view.fill_rectangle(-half_length - half_width, 0, half_length + half_width, cladding_top, _PLASTIC)
        for offset in stripe_offsets:
            stripe_top = model.beltline_height - offset
            view.fill_rectangle(-half_length, stripe_top - stripe_height, half_length, stripe_top, stripe)
    plate = TexelValue((0.75, 0.5, 0.04) if rng.random() < 0.35 else 0.72, specular_strength=0.2, emission=0.35)
    _draw_side_view(side_view, model, glass_color, rng)
    _draw_front_view(front_view, model, glass_color, plate, rng)
    if not model.is_truck:
        _draw_rear_view(rear_view, side_view, model, glass_color, plate, rng)
    canvas.darken_with_noise(0.05, (24, 12), rng)
    return canvas.to_texels()


def _make_glossy_value(color: Vector | float, emission: Vector | float = 0.0) -> TexelValue:
    return TexelValue(color, specular_strength=1, emission=emission)


def _make_shaded_paint(tint: float) -> TexelValue:
    return TexelValue(tint=tint, specular_strength=0.9)


def _get_window_top(model: VehicleDimensions) -> float:
    if model.is_bus:
        return min(model.height - 0.5, model.beltline_height + 1.4)
    return min(model.height - 0.115, model.beltline_height + 0.7)


def _get_corner_x(model: VehicleDimensions, corner_index: int, z: float) -> float:
    return float(np.interp(z, model.cross_sections[:, 0], model.section_outlines[:, corner_index, 0]))


def _get_corner_y(model: VehicleDimensions, corner_index: int, z: float) -> float:
    return float(np.interp(z, model.cross_sections[:, 0], model.section_outlines[:, corner_index, 1]))


def _draw_side_view(
    view: TextureCanvas, model: VehicleDimensions, glass_color: np.ndarray, rng: np.random.Generator
) -> None:
    half_length = model.length / 2
    beltline_z, sill_z = model.beltline_height, model.sill_height
    window_bottom = beltline_z + 0.03
    door_rear_x, door_front_x = model.front_door_range
    is_panel_van = model.style == "van" and rng.random() < 0.6
    _draw_side_windows(view, model, glass_color, window_bottom, is_panel_van, rng)
    view.fill_rectangle(-half_length, beltline_z - 0.17, half_length, beltline_z - 0.15, _make_shaded_paint(0.7))
    if rng.random() < 0.4:
        view.fill_rectangle(model.axle_positions[-1], sill_z + 0.3, model.axle_positions[0], sill_z + 0.34, _PLASTIC)

    seam_positions = [door_front_x, door_rear_x]
    if not (model.is_bus or model.is_truck):
        seam_positions.append(door_rear_x - REAR_DOOR_LENGTH_M)
    for x in seam_positions:
        bottom_x = x + 0.1 if x < door_rear_x else x
        view.draw_polyline([(x, window_bottom), (x + 0.02, sill_z + 0.45), (bottom_x, sill_z + 0.08)], _SEAM)
        if x < door_front_x:
            handle = _CHROME if model.model_index % 3 else _PLASTIC
            view.fill_rectangle(x + 0.08, beltline_z - 0.14, x + 0.27, beltline_z - 0.1, handle)

    text_box = None
    if model.is_bus:
        text_box = (-2.0, _get_window_top(model) + 0.1, 2.0, _get_window_top(model) + 0.35)
    elif is_panel_van:
        text_box = (0.6 - half_length, window_bottom, door_rear_x - 0.3, window_bottom + 0.4)
    elif model.style == "taxi" or model.is_truck:
        left, bottom = door_rear_x + 0.1, beltline_z - 0.5
        text_box = (left, bottom, left + 0.9, bottom + 0.22)
    if text_box:
        view.draw_random_text(text_box, TexelValue(sample_saturated_color(rng) * 0.5, specular_strength=0.8), rng)

    wheel_arch = _PLASTIC if model.style == "suv" else _make_shaded_paint(0.75)
    for x in model.axle_positions:
        view.fill_ellipse(x, model.wheel_radius, model.wheel_radius + 0.11, wheel_arch)
        view.fill_ellipse(x, model.wheel_radius, model.wheel_radius + 0.06, BLACK)
    z = model.headlight_height
    corner_x = _get_corner_x(model, FRONT_CORNER_INDEX, z)
    lens = [(half_length, z - 0.06), (half_length, z + 0.06), (corner_x - 0.32, z + 0.07), (corner_x - 0.15, z - 0.04)]
    view.fill_polygon(lens, _make_glossy_value(0.3, emission=1.5))
    view.fill_ellipse(corner_x - 0.2, z + 0.02, 0.035, _AMBER_LENS)


def _draw_side_windows(
    view: TextureCanvas,
    model: VehicleDimensions,
    glass_color: np.ndarray,
    bottom: float,
    is_panel_van: bool,
    rng: np.random.Generator,
) -> None:
    top = _get_window_top(model)
    door_rear_x, _ = model.front_door_range
    has_wide_pillar = model.style in ("sedan", "taxi", "hatchback")
    rear_pillar_width = rng.uniform(0.14, 0.34) if has_wide_pillar else rng.uniform(0.08, 0.2)
    heights = (bottom, (bottom + top) / 2, top)
    front_edge = [(_get_corner_x(model, FRONT_CORNER_INDEX, z) - 0.1, z) for z in heights]
    if is_panel_van:
        rear_edge = [(door_rear_x, z) for z in heights[::-1]]
    else:
        rear_edge = [(_get_corner_x(model, REAR_CORNER_INDEX, z) + rear_pillar_width, z) for z in heights[::-1]]
    if not model.is_bus:
        rear_edge[-1] = (rear_edge[-1][0], bottom + rng.uniform(0, 0.1))
    outline = front_edge + rear_edge
    interior_light = (0.25, 0.27, 0.25) if model.is_bus else 0.0
    view.fill_polygon(outline, _make_glossy_value(glass_color, interior_light), corner_radius=0.12)
    if model.is_bus:
        pillar_spacing = 0.8 if model.style == "school_bus" else 1.4
        pillar_positions = np.arange(door_rear_x, 0.6 - model.length / 2, -pillar_spacing)
    else:
        pillar_positions = np.array([door_rear_x, door_rear_x - REAR_DOOR_LENGTH_M])
    pillar = _PAINT if model.style == "school_bus" else TexelValue(0.008, specular_strength=0.6)
    for x in pillar_positions[pillar_positions > rear_edge[0][0]]:
        # Glass is opaque, so the opposite window and a headrest are drawn on it.
        opposite_window = _make_glossy_value(glass_color * 2.6)
        view.fill_rectangle(x + 0.1, bottom + 0.14, x + 0.55, top - 0.07, opposite_window, corner_radius=0.08)
        view.fill_ellipse(x + 0.16, bottom + 0.16, 0.09, _HEADREST, y_scale=1.4)
        view.fill_rectangle(x - 0.045, bottom, x + 0.045, top, pillar)
    if rng.random() < 0.45 and not model.is_bus:
        view.draw_polyline([*outline, outline[0]], _CHROME)


def _draw_end_window(
    view: TextureCanvas,
    model: VehicleDimensions,
    corner_index: int,
    z_range: tuple[float, float],
    margin: float,
    glass_color: np.ndarray,
) -> None:
    """Draws a windshield or a rear window, with the opposite window and two headrests behind it."""
    bottom, top = z_range
    center = (0, (bottom + top) / 2)
    edge = [(_get_corner_y(model, corner_index, z) - margin, z) for z in (bottom, center[1], top)]
    outline = np.array(edge + [(-y, z) for y, z in edge[::-1]])
    glass = (outline - center) * (0.93, 0.84) + center
    opposite_window = (outline - center) * (0.7, 0.45) + center + (0, 0.03)
    view.fill_polygon(outline, _make_glossy_value(0.006), corner_radius=0.1)
    view.fill_polygon(glass, _make_glossy_value(glass_color), corner_radius=0.1)
    view.fill_polygon(opposite_window, _make_glossy_value(glass_color * 2.2), corner_radius=0.1)
    for y in (-0.36, 0.36):
        view.fill_rectangle(y - 0.11, bottom + 0.04, y + 0.11, bottom + 0.24, _HEADREST, corner_radius=0.06)


def _draw_license_plate(view: TextureCanvas, z: float, plate: TexelValue, rng: np.random.Generator) -> None:
    half_width, height = (0.155, 0.15) if rng.random() < 0.6 else (0.26, 0.11)
    view.fill_rectangle(-half_width - 0.02, z - 0.015, half_width + 0.02, z + height + 0.02, _SEAM)
    view.fill_rectangle(-half_width, z, half_width, z + height, plate)
    view.draw_random_text((-half_width, z + 0.02, half_width, z + height - 0.02), TexelValue(0.02), rng)


def _draw_front_view(
    view: TextureCanvas, model: VehicleDimensions, glass_color: np.ndarray, plate: TexelValue, rng: np.random.Generator
) -> None:
    half_width = model.width / 2
    light_z, sill_z = model.headlight_height, model.sill_height
    window_top = _get_window_top(model)
    windshield_range = (model.beltline_height + 0.02, window_top + 0.03)
    _draw_end_window(view, model, FRONT_CORNER_INDEX, windshield_range, 0.03, glass_color)
    if model.is_bus:
        if model.style == "school_bus":
            sign, text = _PAINT, BLACK
        else:
            sign, text = BLACK, TexelValue((0.8, 0.4, 0), emission=(3, 1.3, 0))
        view.fill_rectangle(-0.85, window_top + 0.1, 0.85, window_top + 0.36, sign)
        view.draw_random_text((-0.8, window_top + 0.14, 0.8, window_top + 0.32), text, rng, letter_count=9)

    grille_y = rng.uniform(0.38, 0.55) * half_width
    grille_bottom = light_z - rng.uniform(0.07, 0.28)
    grille_bottom_y = grille_y * rng.uniform(0.75, 1.15)
    grille_top = max(light_z + 0.04, model.hood_height - 0.1)
    if model.style not in ("city_bus", "coach"):
        top_edge = [(-grille_y, grille_top), (grille_y, grille_top)]
        bottom_edge = [(grille_bottom_y, grille_bottom), (-grille_bottom_y, grille_bottom)]
        view.fill_polygon(top_edge + bottom_edge, BLACK, corner_radius=0.06)
        slat = _CHROME if model.model_index % 2 else TexelValue(0.05)
        for z in np.arange(grille_bottom + 0.03, grille_top, rng.uniform(0.04, 0.08)):
            view.draw_polyline([(-grille_y * 0.85, z), (grille_y * 0.85, z)], slat)
        view.fill_ellipse(0, light_z - 0.02, 0.05, _CHROME)  # badge
    intake_left = -half_width * rng.uniform(0.45, 0.6)
    view.fill_rectangle(intake_left, sill_z + 0.07, half_width * 0.52, sill_z + 0.2, BLACK, corner_radius=0.05)

    inner_y = grille_y + rng.uniform(0.02, 0.08)
    half_height = rng.uniform(0.045, 0.085)
    slant = rng.uniform(0, 0.05)
    lens = [
        (inner_y, light_z - half_height),
        (half_width, light_z - half_height + slant),
        (half_width, light_z + half_height + slant),
        (inner_y + 0.06, light_z + half_height - slant),
    ]
    for y_sign in (-1, 1):
        edge_y = y_sign * half_width
        lens_value = _make_glossy_value(rng.choice([0.1, 0.35]), emission=2.0)
        view.fill_polygon(np.multiply(lens, (y_sign, 1)), lens_value, corner_radius=0.04)
        for y in (inner_y + 0.1, inner_y + 0.23):
            view.fill_ellipse(y_sign * y, light_z, half_height * 0.75, _HEADLIGHT_BULB)
        view.fill_rectangle(edge_y * 0.62, sill_z + 0.11, edge_y * 0.85, sill_z + 0.22, BLACK, corner_radius=0.04)
        view.fill_ellipse(edge_y * 0.74, sill_z + 0.165, 0.03, _CHROME)  # fog light
        hood_z = grille_top + 0.05
        view.draw_polyline([(0, hood_z), (y_sign * inner_y, hood_z), (edge_y * 0.75, model.beltline_height)], _SEAM)
    _draw_license_plate(view, sill_z + 0.17, plate, rng)


def _draw_rear_view(
    view: TextureCanvas,
    side_view: TextureCanvas,
    model: VehicleDimensions,
    glass_color: np.ndarray,
    plate: TexelValue,
    rng: np.random.Generator,
) -> None:
    """Draws the rear, and on `side_view` the part of the taillights that wraps around the corner."""
    half_width = model.width / 2
    light_z, sill_z = model.taillight_height, model.sill_height
    window_top = _get_window_top(model)
    has_rear_doors = model.style == "van" or model.is_bus
    if not has_rear_doors or rng.random() < 0.7:
        window_bottom = window_top - 0.7 if model.is_bus else model.beltline_height + rng.uniform(0.04, 0.09)
        margin = rng.uniform(0.03, 0.12) + (0.1 if has_rear_doors else 0)
        _draw_end_window(view, model, REAR_CORNER_INDEX, (window_bottom, window_top + 0.01), margin, glass_color)

    bumper_z = sill_z + rng.uniform(0.3, 0.4)
    valance_top = sill_z + rng.uniform(0.08, 0.2)
    view.fill_rectangle(-half_width * 0.8, 0, half_width * 0.8, valance_top, _PLASTIC, corner_radius=0.08)
    if has_rear_doors:
        view.fill_rectangle(-half_width, sill_z, half_width, sill_z + 0.22, _PLASTIC)
        view.draw_polyline([(0, bumper_z), (0, model.height - 0.12)], _SEAM, width_px=2)
    elif model.style == "pickup":
        view.fill_rectangle(-half_width, sill_z, half_width, sill_z + 0.22, _CHROME)
    view.draw_polyline([(-half_width, bumper_z), (half_width, bumper_z)], _SEAM)
    view.fill_rectangle(
        -half_width * 0.62, bumper_z + 0.01, half_width * 0.62, bumper_z + 0.04, _make_shaded_paint(0.5)
    )

    has_vertical_lights = (
        has_rear_doors or model.style == "pickup" or (model.rear_window_base_offset < 0.3 and rng.random() < 0.3)
    )
    if has_vertical_lights:
        inner_y = half_width - rng.uniform(0.2, 0.27)
        half_height = rng.uniform(0.16, 0.24)
        bulb_y = half_width - 0.19 + 0.05
    else:
        inner_y = half_width * rng.uniform(0.3, 0.58)
        half_height = rng.uniform(0.055, 0.1)
        bulb_y = half_width - 0.19
    slant = rng.uniform(0, 0.07)
    lens_bottom, lens_top = light_z - half_height, light_z + half_height
    lens = [
        (inner_y, lens_bottom + slant),
        (half_width, lens_bottom),
        (half_width, lens_top),
        (inner_y + slant, lens_top - slant / 2),
    ]
    indicator = _AMBER_LENS if has_rear_doors else _make_glossy_value(0.45)
    indicator_bottom, indicator_top = light_z - half_height * 0.6, light_z - half_height * 0.25
    reflector = _make_glossy_value((0.3, 0.01, 0.01))
    for y_sign in (-1, 1):
        edge_y = y_sign * half_width
        view.draw_polyline([(edge_y * 0.64, bumper_z), (edge_y * 0.72, model.beltline_height)], _SEAM)
        view.fill_polygon(np.multiply(lens, (y_sign, 1)), RED_LENS, corner_radius=0.04)
        view.fill_ellipse(y_sign * bulb_y, light_z + 0.02, 0.055, _TAILLIGHT_BULB, y_scale=0.8)
        view.fill_rectangle(
            y_sign * (inner_y + 0.04), indicator_bottom, y_sign * (inner_y + 0.17), indicator_top, indicator
        )
        view.fill_rectangle(edge_y * 0.62, sill_z + 0.19, edge_y * 0.82, sill_z + 0.215, reflector)
        if model.is_bus:
            view.fill_ellipse(edge_y * 0.72, model.height - 0.3, 0.085, _TAILLIGHT_BULB)
            view.fill_ellipse(edge_y * 0.52, model.height - 0.3, 0.085, _AMBER_LENS)
    if not has_vertical_lights and rng.random() < 0.45:
        strip = RED_LENS if model.model_index % 3 == 0 else _CHROME
        view.fill_rectangle(-inner_y, light_z + 0.01, inner_y, light_z + 0.04, strip)
    center_brake_light = _make_glossy_value((0.25, 0.01, 0.01), emission=(1, 0.02, 0.02))
    view.fill_rectangle(-0.14, window_top, 0.14, window_top + 0.025, center_brake_light)
    view.fill_ellipse(0, light_z + 0.07, 0.035, _CHROME)  # badge
    view.fill_ellipse(-half_width * 0.55, sill_z + 0.06, 0.035, _CHROME)  # exhaust
    plate_z = max(light_z - 0.17, bumper_z + 0.04) if rng.random() < 0.7 else bumper_z - 0.19
    _draw_license_plate(view, plate_z, plate, rng)

    corner_x = _get_corner_x(model, REAR_CORNER_INDEX, light_z)
    rear_x = -model.length / 2
    wrap_length = 0.06 if has_vertical_lights else rng.uniform(0.15, 0.4)
    side_lens = [
        (rear_x, lens_bottom),
        (corner_x + wrap_length / 2, light_z - half_height / 2),
        (corner_x + wrap_length, lens_top),
        (rear_x, lens_top),
    ]
    side_view.fill_polygon(side_lens, RED_LENS)
