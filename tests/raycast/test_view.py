import numpy as np
import pytest

from scenario_gen.core.classes import CLASS_ID
from testing.helpers import sample_first_view


@pytest.fixture
def view(load_test_scenario):
    """A level camera 1 m above an empty road."""
    return sample_first_view(load_test_scenario())


def compute_depression_sines(view):
    return view.ray_grid.to_image(view.ray_grid.rays[:, 1], np.nan)


def test_range_is_measured_along_ray(view):
    sines = compute_depression_sines(view)
    np.testing.assert_allclose(view.render_range_pass()[sines > 0.01], 1 / sines[sines > 0.01], rtol=1e-3)


def test_sky_has_infinite_range(view):
    assert np.isinf(view.render_range_pass()[compute_depression_sines(view) < 0]).all()


def test_pixel_without_ray_has_nan_range(view):
    assert np.isnan(view.render_range_pass()[0, 0])


def test_semantic_pass_has_classes_of_empty_scene(view):
    assert set(np.unique(view.render_semantic_pass())) == {CLASS_ID[name] for name in ("sky", "road", "no_ray")}
