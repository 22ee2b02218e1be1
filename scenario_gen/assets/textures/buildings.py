"""Textures of facades, shop fronts and road signs. Each generator returns (H, W, 8) uint8 texels."""

import numpy as np

from scenario_gen.assets.textures.canvas import TexelValue, TextureCanvas, sample_saturated_color

FACADE_VARIANT_COUNT = 18
HOUSE_FACADE_COUNT = 6  # houses use only the first variants
FIRST_OFFICE_FACADE = 14
SHOP_VARIANT_COUNT = 8
SIGN_VARIANT_COUNT = 24
SIGN_STYLE_COUNT = 8  # a sign's shape and colors depend on its variant modulo this
BAYS_PER_TEXTURE = 4  # the columns and rows of windows in a facade, and the shops in a row
_ROOM_LIGHT_COLORS = ((1, 0.62, 0.25), (1, 0.75, 0.42), (0.7, 0.85, 1), (0.9, 0.4, 0.12))
_RAILING = TexelValue(0.015)


def generate_facade_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates a grid of windows, some of which are lit after dark."""
    canvas = TextureCanvas.create_filled(512, 512, TexelValue(tint=0.9))
    is_office = variant >= FIRST_OFFICE_FACADE
    if is_office:
        half_width, sill, top = rng.uniform((0.42, 0.15, 0.8), (0.5, 0.35, 0.95))
    else:
        half_width, sill, top = rng.uniform((0.15, 0.24, 0.72), (0.3, 0.34, 0.85))
    frame = TexelValue(rng.choice([0.7, 0.55, 0.03, 0.1]))
    trim = TexelValue(rng.uniform(0.1, 0.45), tint=0.35)
    glass_color = rng.uniform((0.01, 0.03, 0.05), (0.04, 0.08, 0.14)) if is_office else np.array([0.014, 0.017, 0.02])
    has_shutters, has_railings, has_floor_band, is_arched = rng.random(4) < (0.25, 0.3, 0.5, 0.2)
    pane_count = rng.integers(1, 4)
    shutter = TexelValue(sample_saturated_color(rng) * 0.3 + 0.02)
    for column, row in np.ndindex(BAYS_PER_TEXTURE, BAYS_PER_TEXTURE):
        bay = canvas.get_region(np.array([column, row, column + 1, row + 1]) / BAYS_PER_TEXTURE, (-0.5, 0, 0.5, 1))
        if has_floor_band:
            bay.fill_rectangle(-0.6, 0.02, 0.6, 0.07, trim)
            bay.draw_polyline([(-0.6, 0.015), (0.6, 0.015)], TexelValue(tint=0.3))
        if not is_office:
            trim_x = half_width + 0.04
            bay.fill_rectangle(-trim_x, sill - 0.05, trim_x, top + 0.07, trim, corner_radius=0.2 if is_arched else 0)
            bay.fill_rectangle(-trim_x, sill - 0.075, trim_x, sill - 0.05, TexelValue(tint=0.25))
        _draw_window(bay, half_width, sill, top, pane_count, frame, glass_color, rng)
        if has_shutters and not is_office:
            for x_sign in (-1, 1):
                bay.fill_rectangle(x_sign * (half_width + 0.02), sill, x_sign * (half_width + 0.15), top, shutter)
        if has_railings and column % 2:
            bay.fill_rectangle(-0.45, 0.08, 0.45, 0.12, _RAILING)
            for x in np.linspace(-0.45, 0.45, 14):
                bay.draw_polyline([(x, 0.1), (x, 0.42), (0, 0.42)], _RAILING)
        elif rng.random() < 0.12 and not is_office:
            bay.fill_rectangle(-0.1, sill, 0.1, sill + 0.13, TexelValue(0.45))  # air conditioner
    canvas.darken_with_noise(0.13, (48, 7), rng)
    return canvas.to_texels()


def _draw_window(
    bay: TextureCanvas,
    half_width: float,
    sill: float,
    top: float,
    pane_count: int | np.integer,
    frame: TexelValue,
    glass_color: np.ndarray,
    rng: np.random.Generator,
) -> None:
    emission = rng.choice(_ROOM_LIGHT_COLORS) * rng.uniform(0.1, 0.9)
    if rng.random() >= 0.22:
        emission = np.zeros(3)
    glass = TexelValue(glass_color * rng.uniform(0.4, 2), specular_strength=1, emission=emission)
    glass_x = half_width - 0.025
    bay.fill_rectangle(-half_width, sill, half_width, top, frame)
    bay.fill_rectangle(-glass_x, sill + 0.02, glass_x, top - 0.02, glass)
    if rng.random() < 0.45:
        blind_color = rng.uniform(0.1, 0.45) * np.array([1, 0.95, 0.85])
        blind = TexelValue(blind_color, specular_strength=0.8, emission=emission * 0.6)
        bay.fill_rectangle(-glass_x, rng.uniform(sill, top - 0.1), glass_x, top - 0.02, blind)
    for x in np.linspace(-half_width, half_width, pane_count + 1):
        bay.draw_polyline([(x, sill), (x, top)], frame, width_px=2)
    transom = sill * 0.4 + top * 0.6
    bay.draw_polyline([(-half_width, transom), (half_width, transom)], frame)
    bay.draw_polyline([(-half_width, sill), (-half_width, top), (half_width, top)], TexelValue(0.01), width_px=2)


def generate_shop_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates a row of shops, each with a sign above a display window or a roller shutter."""
    canvas = TextureCanvas.create_filled(1024, 256, TexelValue(tint=0.7))
    for shop_index in range(BAYS_PER_TEXTURE):
        shop = canvas.get_region((shop_index / BAYS_PER_TEXTURE, 0, (shop_index + 1) / BAYS_PER_TEXTURE, 1))
        sign_color = sample_saturated_color(rng) if rng.random() < 0.75 else np.full(3, 0.7)
        brightness = 1.0 if rng.random() < 0.55 else 0.0
        text_color = np.full(3, 0.8) if sign_color.sum() < 1.1 else sample_saturated_color(rng)
        sign = TexelValue(sign_color, specular_strength=0.2, emission=sign_color * 0.8 * brightness)
        text = TexelValue(text_color, emission=text_color * 3 * brightness)
        shop.fill_rectangle(0.04, 0.74, 0.96, 0.95, sign)
        shop.draw_random_text((0.1, 0.78, 0.9, 0.91), text, rng, letter_count=rng.integers(4, 11))
        if rng.random() < 0.2:
            _draw_roller_shutter(shop, rng)
        else:
            _draw_display_window(shop, brightness, rng)
    canvas.darken_with_noise(0.15, (40, 6), rng)
    return canvas.to_texels()


def _draw_roller_shutter(shop: TextureCanvas, rng: np.random.Generator) -> None:
    shop.fill_rectangle(0.06, 0, 0.94, 0.7, TexelValue(rng.uniform(0.15, 0.4)))
    for z in np.linspace(0, 0.7, 30):
        shop.draw_polyline([(0.06, z), (0.94, z)], TexelValue(0.08))
    shop.draw_random_text((0.15, 0.1, 0.8, 0.4), TexelValue(sample_saturated_color(rng)), rng, letter_count=4)


def _draw_display_window(shop: TextureCanvas, brightness: float, rng: np.random.Generator) -> None:
    room_light = rng.choice(_ROOM_LIGHT_COLORS) * rng.uniform(0.15, 0.8) * brightness
    frame = TexelValue(rng.choice([0.02, 0.1, 0.5]))
    shop.fill_rectangle(0.06, 0.06, 0.94, 0.7, TexelValue(0.015, specular_strength=1, emission=room_light * 0.5))
    for _ in range(rng.integers(6, 30)):
        x = rng.uniform(0.07, 0.8)
        z = rng.uniform(0.08, 0.55)
        product_color = sample_saturated_color(rng) * 0.4 + rng.random() * 0.2
        product = TexelValue(product_color, specular_strength=1, emission=room_light * product_color * 4)
        shop.fill_rectangle(x, z, x + rng.uniform(0.02, 0.13), z + rng.uniform(0.02, 0.14), product)
    for x in np.linspace(0.06, 0.94, rng.integers(3, 7)):
        shop.draw_polyline([(x, 0), (x, 0.7), (0.5, 0.7)], frame, width_px=3)
    shop.draw_polyline([(0.06, 0.56), (0.94, 0.56)], frame, width_px=2)


def get_sign_edge_count(variant: int) -> int:
    """Returns the number of edges in the outline of sign `variant`."""
    return (16, 16, 8, 3, 4, 4, 4, 4)[variant % SIGN_STYLE_COUNT]


def _make_retroreflective_value(color: tuple[float, ...] | np.ndarray) -> TexelValue:
    """Approximates retroreflection by a weak emission after dark."""
    return TexelValue(color, specular_strength=0.2, emission=np.multiply(color, 0.25))


def generate_sign_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates a road sign with a border and up to three rows of text."""
    red = _make_retroreflective_value((0.6, 0.02, 0.02))
    white = _make_retroreflective_value((0.8, 0.8, 0.8))
    blue = _make_retroreflective_value((0.02, 0.1, 0.5))
    green = _make_retroreflective_value((0.01, 0.2, 0.09))
    yellow = _make_retroreflective_value((0.85, 0.6, 0.02))
    random_color = _make_retroreflective_value(sample_saturated_color(rng))
    black = TexelValue(0.01)
    style = variant % SIGN_STYLE_COUNT
    border = (red, white, white, red, black, white, black, white)[style]
    background = (white, blue, red, white, yellow, green, white, random_color)[style]
    edge_count = get_sign_edge_count(variant)
    radius = (0.38 if border is red else 0.47) * {3: 0.85, 4: 1.41}.get(edge_count, 1)
    canvas = TextureCanvas.create_filled(128, 128, border)
    canvas.fill_ellipse(0.5, 0.5, radius, background, edge_count=edge_count)
    text = black if background in (white, yellow) else white
    if style > 4:
        for bottom, top in ((0.1, 0.35), (0.4, 0.6), (0.65, 0.9)):
            canvas.draw_random_text((0.15, bottom, 0.85, top), text, rng, letter_count=rng.integers(4, 9))
    elif edge_count > 3:
        canvas.draw_random_text((0.15, 0.35, 0.85, 0.65), text, rng, letter_count=2)
    return canvas.to_texels()
