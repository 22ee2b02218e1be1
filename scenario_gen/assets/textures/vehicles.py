"""Textures of wheels and cargo boxes, and what they share with vehicle bodies.

Each generator returns (H, W, 8) uint8 texels.
"""

import numpy as np

from scenario_gen.assets.textures.canvas import TexelValue, TextureCanvas, sample_saturated_color

WHEEL_VARIANT_COUNT = 12
TRUCK_WHEEL_VARIANT_COUNT = 2  # the first variants
CARGO_VARIANT_COUNT = 32
UNBRANDED_CARGO_INTERVAL = 4  # multiples of this variant have no logo or text
# The left, bottom, right and top of each view in the texture of a body or a cargo box.
SIDE_UV_BOUNDS = (0, 0.5, 1, 1)
FRONT_UV_BOUNDS = (0, 0, 0.5, 0.5)
REAR_UV_BOUNDS = (0.5, 0, 1, 0.5)
BLACK = TexelValue(0.004)
RED_LENS = TexelValue((0.28, 0.006, 0.008), specular_strength=1, emission=(2.2, 0.05, 0.03))


def generate_wheel_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates the side view of a tire on a steel or alloy rim."""
    canvas = TextureCanvas.create_filled(128, 128, TexelValue(0.016), extent=(-1, -1, 1, 1))
    is_truck_wheel = variant < TRUCK_WHEEL_VARIANT_COUNT
    rim_radius = 0.58 if is_truck_wheel else rng.uniform(0.62, 0.74)
    rim = TexelValue(0.05 if variant % 6 == 5 else rng.uniform(0.35, 0.65), specular_strength=0.25)
    canvas.fill_ellipse(0, 0, 0.86, TexelValue(0.024))
    canvas.fill_ellipse(0, 0, rim_radius, rim, edge_count=32)
    is_steel_rim = variant < 4
    spoke_count = 8 if is_steel_rim else rng.choice([5, 5, 6, 7, 10])
    spoke_fraction = 0.75 if is_steel_rim else rng.uniform(0.2, 0.45)
    hole_radii = np.array([0.55 if is_steel_rim else 0.25, 0.88, 0.92, 0.88]) * rim_radius
    for spoke_index in range(spoke_count):
        hole_phases = spoke_index + np.array([0.5, spoke_fraction / 2, 0.5, 1 - spoke_fraction / 2])
        angles = hole_phases * 2 * np.pi / spoke_count
        canvas.fill_polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * hole_radii[:, None], BLACK)
    canvas.fill_ellipse(0, 0, 0.2 if is_truck_wheel else 0.08, TexelValue(0.06))
    return canvas.to_texels()


def generate_cargo_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates the side, front and rear views of a truck's cargo box."""
    canvas = TextureCanvas.create_filled(512, 256, TexelValue(tint=1, specular_strength=0.2))
    side_view, front_view, rear_view = map(canvas.get_region, (SIDE_UV_BOUNDS, FRONT_UV_BOUNDS, REAR_UV_BOUNDS))
    brand = TexelValue(sample_saturated_color(rng))
    for x in np.linspace(0, 1, rng.choice([2, 8, 30])):
        side_view.draw_polyline([(x, 0), (x, 1)], TexelValue(tint=0.65))
    has_roller_door = variant % 2 == 1
    if has_roller_door:
        for z in np.linspace(0, 1, 9):
            rear_view.draw_polyline([(0, z), (1, z)], TexelValue(tint=0.5))
    else:
        for x in (0.2, 0.4, 0.5, 0.6, 0.8):
            rear_view.draw_polyline([(x, 0), (x, 1)], TexelValue(0.12), width_px=2)
    if variant % UNBRANDED_CARGO_INTERVAL:
        logo = TexelValue(sample_saturated_color(rng))
        side_view.fill_ellipse(0.17, 0.58, 0.08, logo, y_scale=2.5, edge_count=rng.choice([3, 4, 20]))
        side_view.draw_random_text((0.28, 0.45, 0.92, 0.8), brand, rng, letter_count=rng.integers(4, 8))
        side_view.draw_random_text((0.28, 0.22, 0.9, 0.36), TexelValue(0.03), rng, letter_count=14)
        rear_view.draw_random_text((0.15, 0.55, 0.85, 0.8), brand, rng, letter_count=5)
    for view in (side_view, front_view, rear_view):
        view.draw_polyline([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)], TexelValue(0.3, specular_strength=0.2), width_px=9)
    for x in (0.08, 0.44, 0.5, 0.56, 0.92):
        rear_view.fill_ellipse(x, 0.96, 0.015, RED_LENS)
    canvas.darken_with_noise(0.14, (40, 8), rng)
    return canvas.to_texels()
