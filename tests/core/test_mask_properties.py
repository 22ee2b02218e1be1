import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from scenario_gen.core.labels import Mask
from testing.strategies import PROPERTY_SETTINGS, make_float_strategy


@PROPERTY_SETTINGS
@given(st.integers(1, 40), st.integers(1, 40), make_float_strategy(0.01, 1), st.integers(0, 999))
def test_mask_encoding_matches_pycocotools(height, width, density, seed):
    array = np.random.default_rng(seed).random((height, width)) < density
    assume(array.any())
    mask = Mask.from_pixels(*np.nonzero(array), height, width)
    assert mask.counts == coco_mask.encode(np.asfortranarray(array, np.uint8))["counts"].decode()
    assert np.array_equal(mask.to_array(), array)
