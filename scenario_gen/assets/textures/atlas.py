"""One array that holds the mipmaps of every texture that this process has used."""

import numpy as np

from scenario_gen.assets import textures
from scenario_gen.assets.textures import buildings, ground, people, vehicle_bodies, vehicles
from scenario_gen.core.jit import jit
from scenario_gen.core.seeds import create_rng

_TEXTURE_GENERATORS = {
    textures.NOISE: ground.generate_noise_texture,
    textures.LANE: ground.generate_lane_texture,
    textures.VEHICLE: vehicle_bodies.generate_body_texture,
    textures.WHEEL: vehicles.generate_wheel_texture,
    textures.CARGO: vehicles.generate_cargo_texture,
    textures.FACADE: buildings.generate_facade_texture,
    textures.SHOP: buildings.generate_shop_texture,
    textures.SIGN: buildings.generate_sign_texture,
    textures.HEAD: people.generate_head_texture,
    textures.CLOTH: people.generate_cloth_texture,
}
_MIP_LEVEL_COUNT = 8
_CHANNEL_COUNT = 8
_MAX_TEXEL_COUNT = 48_000_000  # more than all textures together; memory is committed only when it is written


class TextureAtlas:
    """`texels` is (N, 8) uint8. `mip_offsets[texture_id, level]` is a mipmap's first texel, width and height."""

    def __init__(self) -> None:
        self.texels = np.zeros((_MAX_TEXEL_COUNT, _CHANNEL_COUNT), np.uint8)
        id_count = max(_TEXTURE_GENERATORS) + textures.IDS_PER_FAMILY
        self.mip_offsets = np.zeros((id_count, _MIP_LEVEL_COUNT, 3), np.int32)
        self._texel_count = 0

    def load_textures(self, texture_ids: np.ndarray) -> None:
        """Generates the noise texture and those of `texture_ids`, unless they are loaded. Id 0 is skipped."""
        requested_ids = np.append(texture_ids[texture_ids > 0], textures.NOISE)
        is_missing = self.mip_offsets[requested_ids, 0, 1] == 0
        for texture_id in np.unique(requested_ids[is_missing]).tolist():
            variant = texture_id % textures.IDS_PER_FAMILY
            generate_texture = _TEXTURE_GENERATORS[texture_id - variant]
            self._add_mipmaps(texture_id, generate_texture(variant, create_rng("skin", texture_id)))

    def _add_mipmaps(self, texture_id: int, texels: np.ndarray) -> None:
        for level in range(_MIP_LEVEL_COUNT):
            height, width = texels.shape[:2]
            start = self._texel_count
            self._texel_count += width * height
            self.mip_offsets[texture_id, level] = (start, width, height)
            self.texels[start : self._texel_count] = texels.reshape(-1, _CHANNEL_COUNT)
            texels = _downsample_texels(texels)


@jit(fastmath=True)
def _downsample_texels(texels: np.ndarray) -> np.ndarray:
    """Halves the resolution. Texels are square roots, so their squares are averaged, or distant lights would fade."""
    height, width, _ = texels.shape
    output = np.empty((max(height // 2, 1), max(width // 2, 1), _CHANNEL_COUNT), np.uint8)
    for row, column in np.ndindex(output.shape[:2]):
        upper, lower = texels[2 * row], texels[min(2 * row + 1, height - 1)]
        left, right = 2 * column, min(2 * column + 1, width - 1)
        for channel in range(_CHANNEL_COUNT):
            a, b = np.float32(upper[left, channel]), np.float32(upper[right, channel])
            c, d = np.float32(lower[left, channel]), np.float32(lower[right, channel])
            output[row, column, channel] = np.sqrt(a * a + b * b + c * c + d * d) * np.float32(0.5) + np.float32(0.5)
    return output


TEXTURE_ATLAS = TextureAtlas()
