"""2D drawing on the eight channels of a texture."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from scenario_gen.core.transforms import Vector

MAX_EMISSION = 16.0  # the emission that a texel value of 255 encodes
_SUBPIXEL_BITS = 4
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX)
_SATURATED_COLORS = (
    (0.6, 0.02, 0.02),
    (0.02, 0.08, 0.45),
    (0.02, 0.25, 0.08),
    (0.8, 0.55, 0.02),
    (0.75, 0.18, 0.02),
    (0.03, 0.3, 0.55),
    (0.22, 0.02, 0.25),
    (0.02, 0.02, 0.03),
)

Points = Sequence[Vector] | np.ndarray
Extent = tuple[float, float, float, float]  # left, bottom, right, top


@dataclass(frozen=True, eq=False)
class TexelValue:
    """The linear material parameters of a texel. Its albedo is `color` plus `tint` times the face's color."""

    color: Vector | float = 0.0
    tint: float = 0.0
    specular_strength: float = 0.0
    emission: Vector | float = 0.0

    def encode_planes(self) -> list[list[float]]:
        """Returns the four values of each plane, in [0, 255]. They are square roots, for precision in dark tones."""
        values = np.empty(8)
        values[:3] = self.color
        values[3] = self.tint
        values[4:7] = np.divide(self.emission, MAX_EMISSION)
        values[7] = self.specular_strength
        return (255 * np.sqrt(values.clip(0, 1))).reshape(2, 4).tolist()


@dataclass(frozen=True)
class TextureCanvas:
    """A texture, or a region of one. Coordinates increase to the right and upward, and cover `extent`."""

    planes: tuple[np.ndarray, ...]  # two (H, W, 4) uint8 arrays: color and tint; emission and specular strength
    extent: Extent = (0, 0, 1, 1)

    @classmethod
    def create_filled(
        cls, width: int, height: int, value: TexelValue, extent: Extent = (0, 0, 1, 1)
    ) -> "TextureCanvas":
        """Creates a canvas of `width` by `height` texels that all have `value`."""
        packed_values = np.array(value.encode_planes()).astype(np.uint8).view(np.uint32)
        return cls(tuple(np.full((height, width, 1), packed).view(np.uint8) for packed in packed_values), extent)

    def get_region(self, box: Vector, extent: Extent = (0, 0, 1, 1)) -> "TextureCanvas":
        """Returns a view of `box` (left, bottom, right, top), whose own coordinates cover `extent`."""
        (left, bottom), (right, top) = np.rint(self._to_pixels(np.reshape(box, (2, 2))) + 0.5).astype(int)
        return TextureCanvas(tuple(plane[top:bottom, left:right] for plane in self.planes), extent)

    def to_texels(self) -> np.ndarray:
        """Returns both planes as one (H, W, 8) uint8 array."""
        # Copying four bytes at a time is several times as fast.
        return np.dstack([plane.view(np.uint32) for plane in self.planes]).view(np.uint8)

    def _to_pixels(self, points: Points) -> np.ndarray:
        left, bottom, right, top = self.extent
        height, width = self.planes[0].shape[:2]
        return (np.asarray(points) - (left, top)) * (width / (right - left), height / (bottom - top)) - 0.5

    def _to_fixed_point(self, points: Points) -> np.ndarray:
        return (self._to_pixels(points) * (1 << _SUBPIXEL_BITS)).astype(np.int32)

    def fill_polygon(self, points: Points, value: TexelValue, corner_radius: float = 0.0) -> None:
        """Fills the polygon of the (N, 2) `points` with `value`, with corners rounded by `corner_radius`."""
        vertices = np.array(points, float)
        if corner_radius:
            vertices = _round_corners(vertices, corner_radius)
        for plane, values in zip(self.planes, value.encode_planes(), strict=True):
            cv2.fillPoly(plane, [self._to_fixed_point(vertices)], values, cv2.LINE_AA, _SUBPIXEL_BITS)

    def fill_rectangle(
        self, left: float, bottom: float, right: float, top: float, value: TexelValue, corner_radius: float = 0.0
    ) -> None:
        self.fill_polygon([(left, bottom), (right, bottom), (right, top), (left, top)], value, corner_radius)

    def fill_ellipse(
        self, x: float, y: float, radius: float, value: TexelValue, y_scale: float = 1.0, edge_count: int = 20
    ) -> None:
        """Fills a regular polygon of `edge_count` edges around `x`, `y`, whose height is scaled by `y_scale`."""
        angles = (np.arange(edge_count) + 0.5) * (2 * np.pi / edge_count)
        self.fill_polygon(np.column_stack([x + radius * np.sin(angles), y + radius * y_scale * np.cos(angles)]), value)

    def draw_polyline(self, points: Points, value: TexelValue, width_px: int = 1) -> None:
        for plane, values in zip(self.planes, value.encode_planes(), strict=True):
            cv2.polylines(plane, [self._to_fixed_point(points)], False, values, width_px, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_random_text(
        self, box: Vector, value: TexelValue, rng: np.random.Generator, letter_count: int | np.integer = 6
    ) -> None:
        """Draws `letter_count` random characters, as large as fits in `box` (left, bottom, right, top)."""
        (left, bottom), (right, top) = self._to_pixels(np.reshape(box, (2, 2)))
        text = "".join(rng.choice(list("AEIO" if index % 2 else "BDKLMNRTV257")) for index in range(letter_count))
        font = _FONTS[rng.integers(len(_FONTS))]
        (width, height), _ = cv2.getTextSize(text, font, 1, 2)
        scale = min(abs(right - left) / width, abs(bottom - top) / height)
        origin = (int((left + right - scale * width) / 2), int((bottom + top + scale * height) / 2))
        for plane, values in zip(self.planes, value.encode_planes(), strict=True):
            cv2.putText(plane, text, origin, font, scale, values, max(round(scale * 2.6), 1), cv2.LINE_AA)

    def darken_with_noise(self, strength: float, cell_counts: tuple[int, int], rng: np.random.Generator) -> None:
        """Scales color and tint down by up to `strength`, with value noise of `cell_counts` columns and rows."""
        noise = 1 - strength * rng.random(cell_counts[::-1], np.float32)
        height, width = self.planes[0].shape[:2]
        factors = cv2.resize(np.dstack([noise] * 4), (width, height))
        np.multiply(self.planes[0], factors, out=self.planes[0], casting="unsafe")


def _round_corners(vertices: np.ndarray, radius: float) -> np.ndarray:
    """Replaces each of the (N, 2) `vertices` by three points of an arc."""

    def get_edge_offsets(shift: int) -> np.ndarray:
        edges = np.roll(vertices, shift, axis=0) - vertices
        return edges * np.minimum(radius / (np.linalg.norm(edges, axis=1, keepdims=True) + 1e-9), 0.5)

    to_previous = get_edge_offsets(1)
    to_next = get_edge_offsets(-1)
    arcs = [vertices + to_previous, vertices + (to_previous + to_next) / 4, vertices + to_next]
    return np.stack(arcs, axis=1).reshape(-1, 2)


def sample_saturated_color(rng: np.random.Generator) -> np.ndarray:
    """Samples a (3,) linear albedo for a sign, a logo or a garment."""
    return rng.choice(_SATURATED_COLORS) * rng.uniform(0.6, 1.15, 3)
