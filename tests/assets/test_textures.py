import numpy as np
import pytest

from scenario_gen.assets import textures
from scenario_gen.assets.textures import buildings, ground, people, vehicles
from scenario_gen.assets.textures.atlas import TextureAtlas
from scenario_gen.assets.vehicle_dimensions import MODEL_STYLES

VARIANT_COUNTS = {
    textures.VEHICLE: len(MODEL_STYLES),
    textures.WHEEL: vehicles.WHEEL_VARIANT_COUNT,
    textures.CARGO: vehicles.CARGO_VARIANT_COUNT,
    textures.FACADE: buildings.FACADE_VARIANT_COUNT,
    textures.SHOP: buildings.SHOP_VARIANT_COUNT,
    textures.SIGN: buildings.SIGN_VARIANT_COUNT,
    textures.LANE: ground.LANE_VARIANT_COUNT,
    textures.HEAD: people.HEAD_VARIANT_COUNT,
    textures.CLOTH: people.CLOTH_VARIANT_COUNT,
}


@pytest.mark.integration
def test_atlas_holds_every_texture_at_once():
    texture_ids = np.concatenate([family + np.arange(count) for family, count in VARIANT_COUNTS.items()])
    atlas = TextureAtlas()
    atlas.load_textures(texture_ids)
    for texture_id in texture_ids:
        start, width, height = atlas.mip_offsets[texture_id, 0]
        assert atlas.texels[start : start + width * height : 7].std(axis=0).max() > 3, f"{texture_id} is blank"
