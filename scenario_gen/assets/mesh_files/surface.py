"""The format-independent content of a mesh file: placed triangles and their materials."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from scenario_gen.core.errors import InputError

MAX_FACE_COUNT = 1_000_000
DEFAULT_ALBEDO = 0.33  # of faces for which a file gives no color

WrapMode = Literal["repeat", "clamp", "mirror"]


def decode_srgb(values: np.ndarray) -> np.ndarray:
    """Converts sRGB `values` in [0, 1] to linear values."""
    return np.where(values <= 0.04045, values / 12.92, ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4)


_LINEAR_FROM_SRGB_BYTE = decode_srgb(np.arange(256) / 255)


@dataclass(frozen=True, eq=False)
class TextureLayer:
    """An image and its mapping onto the F faces of a surface."""

    texels: np.ndarray  # (H, W, 4) uint8: sRGB color and linear alpha
    uvs: np.ndarray  # (F, 3, 2), with the origin at the top left corner of the image
    wrap_modes: tuple[WrapMode, WrapMode] = ("repeat", "repeat")  # for u and v

    def sample(self, uvs: np.ndarray) -> np.ndarray:
        """Returns the linear RGBA of the nearest texel for each of the (..., 2) `uvs`."""
        height, width = self.texels.shape[:2]
        columns = _wrap_coordinates(uvs[..., 0], width, self.wrap_modes[0])
        rows = _wrap_coordinates(uvs[..., 1], height, self.wrap_modes[1])
        texels = self.texels[rows, columns]
        return np.concatenate([_LINEAR_FROM_SRGB_BYTE[texels[..., :3]], texels[..., 3:] / 255], axis=-1)


def _wrap_coordinates(coordinates: np.ndarray, texel_count: int, wrap_mode: WrapMode) -> np.ndarray:
    if wrap_mode == "repeat":
        coordinates = coordinates % 1
    elif wrap_mode == "mirror":
        coordinates = 1 - np.abs(coordinates % 2 - 1)
    return np.clip(coordinates * texel_count, 0, texel_count - 1).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Surface:
    """F triangles with one material. The RGBA of a point is the product of `vertex_colors` and of all `layers`."""

    triangles: np.ndarray  # (F, 3, 3) float64, in the file's axes and units
    vertex_colors: np.ndarray  # linear RGBA, broadcastable to (F, 3, 4)
    layers: tuple[TextureLayer, ...] = ()
    alpha_cutoff: float = 0.0  # there is a hole wherever alpha is below this
    opacity: float = 1.0  # of what is not a hole; below 1 the surface is translucent


# With alpha blending, alpha that varies across a surface is a cutout, and constant alpha is translucency.
BLEND_ALPHA_CUTOFF = 0.5
MIN_VISIBLE_OPACITY = 0.05


def validate_face_count(face_count: int) -> None:
    """Raises InputError if `face_count` exceeds `MAX_FACE_COUNT`."""
    if face_count > MAX_FACE_COUNT:
        raise InputError(f"has at least {face_count:,} triangles; the maximum is {MAX_FACE_COUNT:,}.")
