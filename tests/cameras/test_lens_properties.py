import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scenario_gen import make_lens
from testing.strategies import PROPERTY_SETTINGS, make_dict_strategy, make_float_strategy


def make_coefficient_strategy(*bounds):
    return st.tuples(*(make_float_strategy(low, high) for low, high in bounds))


TANGENTIAL = make_coefficient_strategy((-0.002, 0.002), (-0.002, 0.002))
MODEL_FIELDS = st.one_of(
    make_dict_strategy(model="equidistant"),
    make_dict_strategy(
        model="kannala_brandt",
        k=make_coefficient_strategy((-0.03, 0.03), (-0.03, 0.03), (-0.003, 0.003), (-5e-4, 5e-4)),
    ),
    make_dict_strategy(
        model="mei", xi=make_float_strategy(0, 2.5), k=make_coefficient_strategy((-0.3, 0.1), (0, 1.5)), p=TANGENTIAL
    ),
    make_dict_strategy(model="pinhole", k=make_coefficient_strategy((-0.4, 0.1), (-0.05, 0.2)), p=TANGENTIAL),
    make_dict_strategy(model="double_sphere", xi=make_float_strategy(-0.3, 0.3), alpha=make_float_strategy(0.3, 0.7)),
    make_dict_strategy(
        model="extended_unified", alpha=make_float_strategy(0.3, 0.8), beta=make_float_strategy(0.7, 1.5)
    ),
)
LENSES = st.builds(
    lambda fields, focal_px, size_px: make_lens(size_px=size_px, focal_px=(focal_px, focal_px * 1.01), **fields),
    MODEL_FIELDS,
    make_float_strategy(60, 900),
    st.tuples(st.integers(64, 2000), st.integers(64, 2000)),
)


def sample_valid_pixels(lens):
    pixels = np.random.default_rng(0).random((500, 2)) * lens.size_px - 0.5
    rays, is_valid = lens.unproject(pixels)
    return pixels[is_valid], rays[is_valid]


@PROPERTY_SETTINGS
@given(LENSES)
def test_project_inverts_unproject(lens):
    pixels, rays = sample_valid_pixels(lens)
    projected, is_valid = lens.project(rays)
    assert np.allclose(np.linalg.norm(rays, axis=1), 1)
    assert np.allclose(projected[is_valid], pixels[is_valid], atol=0.02)
    assert (~is_valid).sum() <= 5


@PROPERTY_SETTINGS
@given(LENSES, st.integers(16, 4000))
def test_resizing_preserves_normalized_coordinates(lens, width_px):
    _, rays = sample_valid_pixels(lens)
    projected, is_valid = lens.project(rays)
    resized_lens = lens.with_resolution(width_px)
    resized_pixels, _ = resized_lens.project(rays[is_valid])
    expected = (projected[is_valid] + 0.5) / lens.size_px
    assert np.allclose((resized_pixels + 0.5) / resized_lens.size_px, expected, atol=1e-6)


@PROPERTY_SETTINGS
@given(LENSES)
def test_lens_round_trips_through_dict(lens):
    assert make_lens(**lens.to_dict()) == lens
