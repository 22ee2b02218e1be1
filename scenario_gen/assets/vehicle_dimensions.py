"""The dimensions of each vehicle model, which its mesh and its texture share."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from scenario_gen.core.seeds import create_rng

# A model's index is part of its texture id, which scene files store, so append new styles at the end.
_MODEL_COUNTS = {
    "hatchback": 12,
    "sedan": 16,
    "estate": 6,
    "suv": 16,
    "taxi": 4,
    "van": 8,
    "pickup": 5,
    "box_truck": 6,
    "semi": 3,
    "tipper": 3,
    "city_bus": 6,
    "school_bus": 2,
    "coach": 3,
    "ego": 1,
}
MODEL_STYLES = [style for style, count in _MODEL_COUNTS.items() for _ in range(count)]
TRUCK_STYLES = ("box_truck", "semi", "tipper")
BUS_STYLES = ("city_bus", "school_bus", "coach")
REAR_DOOR_LENGTH_M = 0.95
# The points of `section_outlines` that are at the centers of the rounded corners.
FRONT_CORNER_INDEX = 4
REAR_CORNER_INDEX = 13


@dataclass(frozen=True)
class VehicleDimensions:
    """Lengths in meters, of a body that is centered on x = 0 and y = 0. For a truck they describe only the cab."""

    length: float
    width: float
    height: float
    sill_height: float
    hood_height: float  # at the hood's front edge
    beltline_height: float  # the bottom of the side windows
    windshield_base_offset: float  # from the front
    windshield_top_offset: float
    rear_window_base_offset: float  # from the rear
    rear_window_top_offset: float
    roof_width_ratio: float  # the roof's width divided by `width`
    corner_radius: float  # in plan view
    wheel_radius: float
    front_overhang: float  # from the front to the front axle
    rear_overhang: float  # from the rear to the rear axle
    style: str = "ego"
    model_index: int = 0

    @property
    def is_truck(self) -> bool:
        return self.style in TRUCK_STYLES

    @property
    def is_bus(self) -> bool:
        return self.style in BUS_STYLES

    @property
    def axle_positions(self) -> tuple[float, ...]:
        """The x of each axle, from front to rear. A truck's cab has only the front axle."""
        front_x = self.length / 2 - self.front_overhang
        return (front_x,) if self.is_truck else (front_x, self.rear_overhang - self.length / 2)

    @property
    def headlight_height(self) -> float:
        return min(self.hood_height - 0.07, self.sill_height + 0.62)

    @property
    def taillight_height(self) -> float:
        return min(self.beltline_height - 0.13, 1.12)

    @property
    def front_door_range(self) -> tuple[float, float]:
        """The x of the front door's rear and front edges."""
        front_x = self.length / 2 - self.windshield_base_offset - 0.22
        return max(front_x - 1.12, 0.1 - self.length / 2), front_x

    @cached_property
    def cross_sections(self) -> np.ndarray:
        """K horizontal sections from the sill to the roof, as (K, 4) rows of z, front x, rear x and half width."""
        sill_z, hood_z, beltline_z, roof_z = self.sill_height, self.hood_height, self.beltline_height, self.height
        front_base, front_top = self.windshield_base_offset, self.windshield_top_offset
        rear_base, rear_top = self.rear_window_base_offset, self.rear_window_top_offset
        hood_edge = min(0.12, front_base)
        roof_ratio = self.roof_width_ratio
        beltline_ratio = (1 + roof_ratio) / 2 + (0.04 if roof_ratio < 0.9 else 0)
        # z, offset from the front, offset from the rear, and fraction of the width.
        rows = [
            (sill_z, 0.14, 0.2, 0.93),
            (sill_z + 0.09, 0.03, 0.05, 0.98),
            (sill_z * 0.45 + hood_z * 0.55, 0, 0, 1),
            (hood_z - 0.11, 0.025, 0.035, 1),
            (hood_z, hood_edge, 0.05, 0.99),
            (hood_z * 0.45 + beltline_z * 0.55, hood_edge + 0.28 * (front_base - hood_edge), 0.06, 0.98),
            (
                beltline_z - 0.015,
                hood_edge + 0.75 * (front_base - hood_edge),
                max(0.08, rear_base * 0.2),
                0.98 * 0.6 + beltline_ratio * 0.4,
            ),
            (beltline_z + 0.025, front_base, rear_base, beltline_ratio),
            (
                (beltline_z + roof_z) / 2 - 0.03,
                front_base * 0.56 + front_top * 0.44,
                rear_base * 0.56 + rear_top * 0.44,
                beltline_ratio * 0.55 + roof_ratio * 0.45,
            ),
            (roof_z - 0.09, front_top, rear_top, roof_ratio),
            (roof_z - 0.03, front_top + 0.18, rear_top + 0.16, roof_ratio - 0.09),
            (roof_z, front_top + 0.45, rear_top + 0.4, roof_ratio - 0.35),
        ]
        return np.array(rows) * (1, -1, 1, self.width / 2) + (0, self.length / 2, -self.length / 2, 0)

    @cached_property
    def section_outlines(self) -> np.ndarray:
        """The (K, 18, 2) x and y of the left half of each cross section, from the front to the rear."""
        _, front_x, rear_x, half_width = self.cross_sections.T[:, :, None]
        radius_factors = np.array([1.0] * 7 + [0.75, 0.62, 0.6, 0.6, 0.6])[:, None]
        radius = np.minimum(self.corner_radius * radius_factors, half_width * 0.8)
        radius = np.minimum(radius, (front_x - rear_x) / 3)
        angles = np.radians([12, 30, 48, 68, 90])
        # The front and the rear have the same seven points, from the centerline around the corner.
        end_y = np.hstack([(half_width - radius) * [0, 0.55], half_width - radius + radius * np.sin(angles)])
        end_inset = np.hstack([0 * end_y[:, :2], radius * (1 - np.cos(angles))])
        end_inset = end_inset + 0.35 * radius * (end_y / half_width) ** 2
        door_rear_x, door_front_x = self.front_door_range
        pillars = [door_front_x, door_rear_x, door_rear_x - REAR_DOOR_LENGTH_M, door_rear_x / 2 - 0.5 - self.length / 4]
        pillar_x = np.clip(sorted(pillars, reverse=True), rear_x + end_inset[:, -1:], front_x - end_inset[:, -1:])
        x = np.hstack([front_x - end_inset, pillar_x, (rear_x + end_inset)[:, ::-1]])
        y = np.hstack([end_y, half_width.repeat(len(pillars), axis=1), end_y[:, ::-1]])
        return np.dstack([x, y])


# The columns are the fields of VehicleDimensions, in order.
_TYPICAL_DIMENSIONS = {
    "hatchback": (4.1, 1.76, 1.47, 0.19, 0.72, 0.97, 0.95, 1.72, 0.13, 0.55, 0.74, 0.36, 0.31, 0.85, 0.7),
    "sedan": (4.7, 1.82, 1.44, 0.19, 0.71, 0.98, 1.2, 2.0, 0.62, 1.35, 0.72, 0.38, 0.33, 0.92, 1.03),
    "estate": (4.7, 1.81, 1.48, 0.19, 0.72, 0.97, 1.2, 1.95, 0.13, 0.52, 0.75, 0.34, 0.32, 0.92, 1.03),
    "suv": (4.65, 1.88, 1.72, 0.27, 0.93, 1.15, 1.15, 1.83, 0.11, 0.42, 0.77, 0.32, 0.37, 0.92, 0.98),
    "van": (5.1, 1.96, 2.05, 0.25, 0.95, 1.22, 0.8, 1.55, 0.09, 0.17, 0.84, 0.26, 0.34, 0.92, 1.0),
    "pickup": (5.6, 2.0, 1.88, 0.36, 1.1, 1.3, 1.35, 1.95, 1.8, 1.95, 0.8, 0.22, 0.41, 0.97, 1.2),
    "box_truck": (1.9, 2.1, 2.35, 0.45, 1.15, 1.38, 0.1, 0.32, 0.07, 0.09, 0.9, 0.18, 0.41, 1.1, 0),
    "semi": (2.3, 2.48, 3.4, 0.42, 1.7, 2.05, 0.08, 0.25, 0.07, 0.09, 0.92, 0.2, 0.51, 1.35, 0),
    "tipper": (3.1, 2.35, 2.7, 0.55, 1.5, 1.75, 1.4, 1.7, 0.07, 0.09, 0.86, 0.24, 0.5, 0.9, 0),
    "city_bus": (11.8, 2.52, 3.05, 0.3, 1.0, 1.2, 0.07, 0.2, 0.07, 0.12, 0.95, 0.2, 0.48, 2.6, 3.2),
    "school_bus": (10.5, 2.42, 2.95, 0.55, 1.45, 1.78, 1.4, 1.6, 0.07, 0.12, 0.9, 0.2, 0.49, 0.95, 3.0),
    "coach": (12.4, 2.53, 3.6, 0.33, 1.3, 1.9, 0.1, 0.45, 0.07, 0.15, 0.93, 0.24, 0.51, 2.7, 3.3),
    # Fits inside the prisms of an EgoBody of the default size.
    "ego": (4.58, 1.84, 1.49, 0.31, 0.73, 0.9, 1.25, 1.98, 0.22, 0.7, 0.76, 0.25, 0.33, 0.91, 0.91),
}
_TYPICAL_DIMENSIONS["taxi"] = _TYPICAL_DIMENSIONS["sedan"]


@cache
def get_vehicle_dimensions(model_index: int) -> VehicleDimensions:
    """Returns the dimensions of model `model_index` of `MODEL_STYLES`: a fixed variation of its style's."""
    style = MODEL_STYLES[model_index]
    cab_style = "tipper" if style == "box_truck" and model_index % 2 else style
    typical = VehicleDimensions(*_TYPICAL_DIMENSIONS[cab_style], style=style, model_index=model_index)
    if style == "ego":
        return typical
    rng = create_rng("design", model_index)
    length_factor = rng.uniform(0.92, 1.06)
    height_factor = rng.uniform(0.96, 1.05)
    factors = dict.fromkeys(("length", "front_overhang", "rear_overhang", "windshield_base_offset"), length_factor)
    factors["width"] = rng.uniform(0.96, 1.02)
    for name in ("windshield_top_offset", "rear_window_base_offset", "rear_window_top_offset"):
        factors[name] = length_factor * rng.uniform(0.95, 1.07)
    for name in ("height", "hood_height", "beltline_height", "wheel_radius"):
        factors[name] = height_factor * rng.uniform(0.975, 1.025)
    factors["roof_width_ratio"] = rng.uniform(0.97, 1.03)
    factors["corner_radius"] = rng.uniform(0.7, 1.25)
    if style == "van":
        factors["height"] *= rng.choice([0.92, 1, 1.22])
    return replace(typical, **{name: getattr(typical, name) * factor for name, factor in factors.items()})
