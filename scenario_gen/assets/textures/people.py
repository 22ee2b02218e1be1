"""Textures of faces and garments. Each generator returns (H, W, 8) uint8 texels."""

import numpy as np

from scenario_gen.assets.textures.canvas import TexelValue, TextureCanvas, sample_saturated_color

HEAD_VARIANT_COUNT = 6
CLOTH_VARIANT_COUNT = 16
SOLID_CLOTH_COUNT = 6  # the first variants have only folds, so they also suit trousers
_BEARD_VARIANT = 1
_SUNGLASSES_VARIANT = 2
_CLOTH_PATTERNS = ("stripes", "quilting", "open_front", "v_neck", "text")


def generate_head_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates the front view of a head, from the chin to the top."""
    canvas = TextureCanvas.create_filled(64, 64, TexelValue(tint=1, specular_strength=0.15))
    if variant == _BEARD_VARIANT:
        beard = [(0.1, 0.4), (0.5, 0.27), (0.9, 0.4), (0.8, 0), (0.2, 0)]
        canvas.fill_polygon(beard, TexelValue(0.01, tint=0.3), corner_radius=0.1)
    for x in (0.32, 0.68):
        canvas.fill_ellipse(x, 0.52, 0.12, TexelValue(tint=0.62), y_scale=0.45)  # eye socket
        canvas.fill_ellipse(x, 0.51, 0.07, TexelValue(0.4), y_scale=0.3)  # sclera
        if variant == _SUNGLASSES_VARIANT:
            canvas.fill_ellipse(x, 0.51, 0.15, TexelValue(0.012), y_scale=0.55)
        else:
            canvas.fill_ellipse(x, 0.51, 0.03, TexelValue(0.012), y_scale=0.7)  # pupil
        eyebrow = [(x - 0.1, 0.585), (x, 0.605), (x + 0.1, 0.585)]
        canvas.draw_polyline(eyebrow, TexelValue(0.01, tint=0.15), width_px=1 + variant % 2)
    canvas.fill_ellipse(0.5, 0.32, 0.08, TexelValue(tint=0.55), y_scale=0.2)  # nostrils
    canvas.fill_ellipse(0.5, 0.2, 0.13, TexelValue((0.08, 0, 0), tint=0.45), y_scale=0.22)  # lips
    return canvas.to_texels()


def generate_cloth_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates the front view of a garment with folds, and a pattern unless `variant` is a solid one."""
    canvas = TextureCanvas.create_filled(128, 128, TexelValue(tint=1))
    accent = TexelValue(rng.choice([sample_saturated_color(rng), np.full(3, 0.7)]), tint=0.1)
    if variant >= SOLID_CLOTH_COUNT:
        _draw_cloth_pattern(canvas, _CLOTH_PATTERNS[(variant - SOLID_CLOTH_COUNT) % len(_CLOTH_PATTERNS)], accent, rng)
    for _ in range(36):
        start = rng.random(2)
        step = rng.normal(0, (0.1, 0.05))
        fold = [start, start + step, start + step * (2, 1.2)]
        canvas.draw_polyline(fold, TexelValue(tint=rng.uniform(0.4, 0.85)), width_px=2)
    canvas.darken_with_noise(0.22, (14, 10), rng)
    return canvas.to_texels()


def _draw_cloth_pattern(canvas: TextureCanvas, pattern: str, accent: TexelValue, rng: np.random.Generator) -> None:
    if pattern in ("stripes", "quilting"):
        value, width_px = (accent, 3) if pattern == "stripes" else (TexelValue(tint=0.35), 1)
        for y in np.linspace(0, 1, rng.integers(9, 16)):
            canvas.draw_polyline([(0, y), (1, y)], value, width_px)
    elif pattern == "open_front":
        canvas.fill_polygon([(0.43, 1), (0.57, 1), (0.55, 0), (0.45, 0)], accent)
    elif pattern == "v_neck":
        canvas.fill_polygon([(0.4, 1), (0.6, 1), (0.5, 0.55)], accent)
    else:
        canvas.draw_random_text((0.32, 0.55, 0.68, 0.75), accent, rng, letter_count=4)
