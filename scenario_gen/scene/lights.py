"""The spot lights that a mesh carries, such as street lights and headlamps."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from scenario_gen.core.transforms import Vector


class Lights(NamedTuple):
    """L spot lights, as C-contiguous float32 arrays. It is a named tuple so that numba kernels accept it.

    `len(lights)` is therefore the number of fields: use `light_count` for L.
    """

    position_m: np.ndarray  # (L, 3)
    direction: np.ndarray  # (L, 3) unit vector along the beam's axis
    intensity: np.ndarray  # (L, 3) linear RGB irradiance on the axis at 1 m
    spot_exponent: np.ndarray  # (L,) off the axis, intensity falls as cos(angle) ** spot_exponent

    @property
    def light_count(self) -> int:
        return len(self.spot_exponent)

    def select(self, selection: np.ndarray | slice) -> "Lights":
        """Returns the lights that `selection` picks: an (L,) boolean mask, an index array or a slice."""
        return Lights(*(np.ascontiguousarray(field[selection]) for field in self))


NO_LIGHTS = Lights(
    position_m=np.zeros((0, 3), np.float32),
    direction=np.zeros((0, 3), np.float32),
    intensity=np.zeros((0, 3), np.float32),
    spot_exponent=np.zeros(0, np.float32),
)


def create_light(position_m: Vector, direction: Vector, intensity: Vector, spot_exponent: float = 1) -> Lights:
    """Creates one light, which is on after dark. `direction` need not be normalized."""
    return Lights(
        position_m=np.array([position_m], np.float32),
        direction=np.array([np.divide(direction, np.linalg.norm(direction))], np.float32),
        intensity=np.array([intensity], np.float32),
        spot_exponent=np.array([spot_exponent], np.float32),
    )


def concatenate_lights(light_sets: Iterable[Lights]) -> Lights:
    """Joins `light_sets` in order."""
    non_empty_sets = [lights for lights in light_sets if lights.light_count]
    if not non_empty_sets:
        return NO_LIGHTS
    return Lights(*(np.concatenate(arrays) for arrays in zip(*non_empty_sets, strict=True)))
