"""The shading parameters of each material."""

import numpy as np

from scenario_gen.assets.textures import ground
from scenario_gen.scene.mesh import Material

# How a material responds to rain: it stays unchanged, darkens, or darkens and forms puddles.
WATER_REPELLENT, WATER_ABSORBENT, WATER_POOLING = range(3)
# A surface with a higher specular strength has a narrow highlight and casts a reflection ray.
GLOSSY_SPECULAR_STRENGTH = 0.3

# A noise layer modulates the albedo by `amplitude` times one channel of the noise texture.
_NOISE_LAYER = np.dtype([("channel", np.int32), ("period_m", np.float32), ("amplitude", np.float32)])
_NO_NOISE = (0, 1, 0)

NOISE_LAYERS = np.zeros((len(Material), 2), _NOISE_LAYER)
SPECULAR_STRENGTHS = np.zeros(len(Material), np.float32)
WATER_RESPONSES = np.full(len(Material), WATER_REPELLENT, np.int32)

for _material, _layers in {
    Material.ASPHALT: [(ground.CRACK_CHANNEL, 17, 0.17), (ground.SPECKLE_CHANNEL, 3, 0.16)],
    Material.MARKING: [(ground.STAIN_CHANNEL, 5, 0.16), (ground.SPECKLE_CHANNEL, 3, 0.14)],
    Material.PAVING: [(ground.STAIN_CHANNEL, 13, 0.09), (ground.SLAB_CHANNEL, 4, 0.1)],
    Material.CONCRETE: [(ground.STAIN_CHANNEL, 7, 0.12), (ground.SPECKLE_CHANNEL, 2, 0.08)],
    Material.GRASS: [(ground.STAIN_CHANNEL, 19, 0.22), (ground.GRASS_CHANNEL, 3, 0.25)],
    Material.FOLIAGE: [(ground.GRASS_CHANNEL, 7, 0.35), _NO_NOISE],
    Material.WALL: [(ground.STAIN_CHANNEL, 11, 0.055), (ground.SPECKLE_CHANNEL, 3, 0.04)],
    Material.BRICK: [(ground.STAIN_CHANNEL, 11, 0.09), (ground.BRICK_CHANNEL, 2.3, 0.22)],
    Material.TILES: [(ground.STAIN_CHANNEL, 9, 0.15), (ground.TILE_CHANNEL, 4.5, 0.2)],
    Material.METAL: [(ground.STAIN_CHANNEL, 3, 0.1), _NO_NOISE],
}.items():
    NOISE_LAYERS[_material] = _layers

SPECULAR_STRENGTHS[Material.PAVING] = 0.05
SPECULAR_STRENGTHS[[Material.CONCRETE, Material.TILES]] = 0.1
SPECULAR_STRENGTHS[[Material.ASPHALT, Material.MARKING]] = 0.12
SPECULAR_STRENGTHS[Material.METAL] = 0.28
SPECULAR_STRENGTHS[[Material.PAINT, Material.METALLIC, Material.GLASS, Material.EMISSIVE]] = 0.9

WATER_RESPONSES[[Material.PAVING, Material.CONCRETE]] = WATER_ABSORBENT
WATER_RESPONSES[[Material.ASPHALT, Material.MARKING]] = WATER_POOLING
