"""Samples the lighting and the weather of a scene."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scenario_gen.core.seeds import create_rng
from scenario_gen.spec.schema import Conditions

# The ranges from which a value is sampled if the conditions do not set it.
_CLOUD_COVER = {"clear": (0, 0.55), "overcast": (0.93, 1), "rain": (0.95, 1), "fog": (1, 1), "snow": (0.9, 1)}
_VISIBILITY_M = {
    "clear": (4000, 20000),
    "overcast": (2500, 10000),
    "rain": (700, 3500),
    "fog": (40, 200),
    "snow": (400, 2500),
}
_SUN_ELEVATION_DEG = {"day": (18, 65), "dusk": (1, 6), "night": (20, 60)}

_OUTDOOR_LIGHT_INTENSITY = {"day": 0.0, "dusk": 0.45, "night": 1.0}
_INDOOR_LIGHT_INTENSITY = {"day": 1.0, "dusk": 0.55, "night": 0.16}
_OPTICAL_DEPTH_AT_VISIBILITY = 3  # the visibility is the range at which exp(-3), or 5%, of the contrast remains
# The rows of a (5, 3) sky palette.
_SUN, _AMBIENT, _HORIZON, _ZENITH, _CLOUD = range(5)


class Sky(NamedTuple):
    """Colors are (3,) float32 linear RGB, pre-exposed: a white surface under an illumination of 1 has radiance 1."""

    sun_direction: np.ndarray  # (3,) float32 unit vector toward the sun, or at night the moon
    sun_color: np.ndarray
    ambient_color: np.ndarray  # the illumination of an upward-facing surface
    ground_bounce_color: np.ndarray  # the illumination of a downward-facing surface
    horizon_color: np.ndarray  # also the color of fog
    zenith_color: np.ndarray
    cloud_color: np.ndarray
    cloud_cover: float  # in [0, 1]
    cloud_offset: float  # translates the cloud texture
    sun_radius_rad: float  # sets the width of penumbras
    extinction_per_m: float  # the atmosphere's extinction coefficient
    light_intensity: float  # scales the scene's lights and emission
    wetness: float  # in [0, 1]
    snow_cover: float  # in [0, 1]


@dataclass(frozen=True)
class Lighting:
    sky: Sky
    precipitation: str | None  # "rain" or "snow"
    seed: int


def sample_lighting(conditions: Conditions, seed: int, is_indoors: bool = False) -> Lighting:
    """Returns the lighting for `conditions`, with the values that they leave unset sampled from `seed`.

    The same random numbers are drawn in all conditions, so the samples of a sweep share their sun and clouds.
    Weather has no effect if `is_indoors`.
    """
    weather = "clear" if is_indoors else conditions.weather
    azimuth_quantile, elevation_quantile, cover_quantile, visibility_quantile, cloud_offset, variation, intensity = (
        create_rng(seed, "light").random(7)
    )
    azimuth = np.radians(_resolve_value(conditions.sun_azimuth_deg, azimuth_quantile, (0, 360)))
    elevation = np.radians(
        _resolve_value(conditions.sun_elevation_deg, elevation_quantile, _SUN_ELEVATION_DEG[conditions.time])
    )
    cloud_cover = _resolve_value(conditions.cloud_cover, cover_quantile, _CLOUD_COVER[weather])
    visibility_m = _resolve_value(conditions.visibility_m, visibility_quantile, _VISIBILITY_M[weather])
    sun_direction = np.array(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )

    overcast_weight = float(np.clip((cloud_cover - 0.55) / 0.4, 0, 1))
    if is_indoors:
        light_intensity = _INDOOR_LIGHT_INTENSITY[conditions.time]
        palette = np.array([0, 0.32, 0.1, 0.1, 0.1])[:, None] * np.full(3, light_intensity)
        ground_bounce_color = palette[_AMBIENT] * 0.8
    else:
        light_intensity = _OUTDOOR_LIGHT_INTENSITY[conditions.time]
        clear_palette, overcast_palette = _build_outdoor_palettes(conditions.time, sun_direction[2], variation)
        palette = clear_palette + (overcast_palette - clear_palette) * overcast_weight
        ground_albedo = 0.5 if weather == "snow" else 0.2
        ground_bounce_color = (palette[_AMBIENT] + palette[_SUN] * sun_direction[2]) * ground_albedo
    palette = palette.astype(np.float32)

    sky = Sky(
        sun_direction=sun_direction.astype(np.float32),
        sun_color=palette[_SUN],
        ambient_color=palette[_AMBIENT],
        ground_bounce_color=ground_bounce_color.astype(np.float32),
        horizon_color=palette[_HORIZON],
        zenith_color=palette[_ZENITH],
        cloud_color=palette[_CLOUD],
        cloud_cover=float(cloud_cover),
        cloud_offset=float(cloud_offset),
        sun_radius_rad=0.005 + 0.15 * overcast_weight,
        extinction_per_m=float(_OPTICAL_DEPTH_AT_VISIBILITY / visibility_m),
        light_intensity=light_intensity,
        wetness=float({"rain": 0.7 + 0.3 * intensity, "snow": 0.5, "fog": 0.15}.get(weather, 0)),
        snow_cover=float(0.55 + 0.45 * intensity) if weather == "snow" else 0.0,
    )
    return Lighting(sky, weather if weather in ("rain", "snow") else None, seed)


def _resolve_value(value: float | None, quantile: float, bounds: tuple[float, float]) -> float:
    """Returns `value`, or if it is None the `quantile` of the uniform distribution over `bounds`."""
    return bounds[0] + quantile * (bounds[1] - bounds[0]) if value is None else value


def _build_outdoor_palettes(time: str, elevation_sine: float, variation: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (5, 3) palettes of a clear and of an overcast sky. `variation`, in [0, 1), varies their colors."""
    if time == "night":
        skyglow = np.array([1, 0.8, 0.62]) * variation + np.array([0.6, 0.75, 1]) * (1 - variation)
        clear = np.array(
            [(0.006, 0.008, 0.012), 0.055 * skyglow, 0.012 * skyglow, (0.001, 0.0015, 0.004), 0.008 * skyglow]
        )
        return clear, np.outer([0, 0.065, 0.02, 0.008, 0.012], skyglow)

    sun_transmittance = np.exp(-np.array([0.035, 0.075, 0.15]) / max(elevation_sine, 0.07))
    overcast = np.array(
        [0.12 * sun_transmittance, (1.05, 1.09, 1.16), (0.95, 0.97, 1), (0.8, 0.85, 0.95), (1, 1.02, 1.08)]
    )
    overcast[_HORIZON:] *= 0.65 + 0.7 * variation
    if time == "dusk":
        overcast *= (0.24, 0.26, 0.34)
        overcast[_HORIZON:] *= 1.5
        sun_color = 1.3 * sun_transmittance
        return np.array([sun_color, (0.26, 0.27, 0.38), (0.8, 0.5, 0.36), (0.1, 0.17, 0.4), (0.6, 0.4, 0.4)]), overcast

    sun_color = (2.5 - 0.7 * elevation_sine) * sun_transmittance
    clear = np.array([sun_color, (0.46, 0.55, 0.7), (0.72, 0.82, 0.95), (0.1, 0.27, 0.75), (1.15, 1.15, 1.18)])
    clear[_ZENITH] += variation * 0.22
    return clear, overcast
