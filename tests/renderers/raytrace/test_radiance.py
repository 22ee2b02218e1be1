"""The radiance and the passes of a box on a ground plane, against closed-form references."""

from dataclasses import replace

import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_srgb_image, raytrace_view
from scenario_gen.sensor.simulation import simulate_sensor
from scenario_gen.spec.schema import Conditions, SensorSpec
from testing.helpers import make_single_camera_rig_yaml, sample_first_view, write_spec

BOX = "edits: [{add: {class: barrier, asset: box, size_m: [1, 1, 2], at: [0, 0]}}]\n"
TOP_DOWN_RIG = make_single_camera_rig_yaml(
    "{model: pinhole, fov_deg: 70, size_px: [200, 200]}", "position_m: [0, 0, 10], pitch_deg: 90"
)
COLOR_FIELDS = ("sun_color", "ambient_color", "ground_bounce_color", "horizon_color", "zenith_color", "cloud_color")


def make_lighting(**sky_fields):
    """The sun is behind the ego at an elevation of 45°, so the box's shadow ends at x = 2.5 m."""
    lighting = sample_lighting(Conditions(sun_azimuth_deg=180, sun_elevation_deg=45, cloud_cover=0), seed=0)
    return replace(lighting, sky=lighting.sky._replace(**{"extinction_per_m": 0.0} | sky_fields))


@pytest.fixture(scope="module")
def top_down_view(tmp_path_factory):
    return sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("top_down"), TOP_DOWN_RIG + BOX)))


@pytest.fixture(scope="module")
def fisheye_view(tmp_path_factory):
    """Faces the sun and the box's shadowed side."""
    rig = make_single_camera_rig_yaml(
        "{model: equidistant, fov_deg: 180, size_px: [200, 200]}", "position_m: [4, 0, 1], yaw_deg: 180"
    )
    return sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("fisheye"), rig + BOX)))


@pytest.fixture(scope="module")
def ground_points_m(top_down_view):
    """The (H, W, 3) world position of each pixel."""
    return top_down_view.ray_grid.to_image(
        top_down_view.origin_m + top_down_view.rays * top_down_view.hits.range_m[:, None]
    )


def test_passes_are_computed_only_on_request(top_down_view):
    assert raytrace_view(top_down_view, make_lighting()).passes is None


def test_passes_do_not_change_radiance(fisheye_view):
    expected = raytrace_view(fisheye_view, make_lighting()).radiance
    assert np.array_equal(raytrace_view(fisheye_view, make_lighting(), with_passes=True).radiance, expected)


def test_shadow_pass_is_projection_of_box(top_down_view, ground_points_m):
    visibility = raytrace_view(top_down_view, make_lighting(), with_passes=True).passes.shadow_visibility
    x, y, z = np.moveaxis(ground_points_m, 2, 0)
    signed_distance_m = np.maximum(np.abs(x - 1) - 1.5, np.abs(y) - 0.5)
    is_tested = (np.abs(signed_distance_m) > 0.12) & (z < 0.01)
    assert np.array_equal(visibility[is_tested], signed_distance_m[is_tested] > 0)


def test_radiance_is_product_of_passes_and_sunlight(top_down_view, ground_points_m):
    black = np.zeros(3, np.float32)
    lighting = make_lighting(ambient_color=black, ground_bounce_color=black)
    radiance, _, passes = raytrace_view(top_down_view, lighting, with_passes=True)
    irradiance = (passes.normal @ lighting.sky.sun_direction * passes.shadow_visibility)[..., None]
    expected = passes.albedo * irradiance * lighting.sky.sun_color
    # The difference is the road's weak specular lobe. Pixels next to the box are antialiased.
    is_tested = np.abs(ground_points_m[..., :2]).max(axis=2) > 0.9
    np.testing.assert_allclose(radiance[is_tested], expected[is_tested], atol=0.02)


def test_normal_pass_is_in_world_frame(fisheye_view):
    normal = raytrace_view(fisheye_view, make_lighting(), with_passes=True).passes.normal
    assert normal[[100, 180], 100] == pytest.approx(np.array([(1, 0, 0), (0, 0, 1)]), abs=1e-5)


@pytest.mark.parametrize("name", ["albedo", "normal", "shadow_visibility"])
def test_pass_is_zero_without_hit(fisheye_view, name):
    values = getattr(raytrace_view(fisheye_view, make_lighting(), with_passes=True).passes, name)
    assert not values[~np.isfinite(fisheye_view.render_range_pass())].any()


def test_radiance_is_linear_in_illumination(fisheye_view):
    lighting = make_lighting(extinction_per_m=0.01)
    dim_sky = lighting.sky._replace(**{name: getattr(lighting.sky, name) / 8 for name in COLOR_FIELDS})
    dim_radiance = raytrace_view(fisheye_view, replace(lighting, sky=dim_sky)).radiance
    np.testing.assert_allclose(8 * dim_radiance, raytrace_view(fisheye_view, lighting).radiance, rtol=1e-5, atol=1e-6)


def test_sun_is_not_clipped(fisheye_view):
    assert raytrace_view(fisheye_view, make_lighting()).radiance.max() > 100


def test_fog_follows_beer_lambert_law(top_down_view, ground_points_m):
    clear = raytrace_view(top_down_view, make_lighting()).radiance
    foggy = raytrace_view(top_down_view, make_lighting(extinction_per_m=0.05)).radiance
    transmittance = np.exp(-0.05 * top_down_view.render_range_pass())[..., None]
    expected = clear * transmittance + make_lighting().sky.horizon_color * (1 - transmittance)
    is_tested = np.abs(ground_points_m[..., :2]).max(axis=2) > 0.9
    np.testing.assert_allclose(foggy[is_tested], expected[is_tested], atol=2e-3)


def test_srgb_image_equals_default_sensor_output(fisheye_view):
    output = raytrace_view(fisheye_view, make_lighting())
    expected = simulate_sensor(output.radiance, fisheye_view.camera.lens, SensorSpec(), 0, output.bloom_strength).image
    assert np.array_equal(raytrace_srgb_image(fisheye_view, make_lighting()), expected)
