"""The shading kernels against closed-form references."""

import numpy as np
import pytest

from scenario_gen.raycast.intersector import RayIntersector
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.renderers.raytrace.filters import SURFACE_PLANE, filter_edge_aware
from scenario_gen.renderers.raytrace.gbuffer import build_gbuffer
from scenario_gen.renderers.raytrace.indirect_lighting import (
    OCCLUSION_SAMPLE_COUNT,
    compute_ambient_and_emission,
    generate_occlusion_rays,
    generate_reflection_rays,
)
from scenario_gen.renderers.raytrace.kernel_types import GBuffer
from scenario_gen.renderers.raytrace.lights import LIGHT_SAMPLE_COUNT, build_light_grid, compute_direct_lighting
from scenario_gen.scene.lights import NO_LIGHTS, concatenate_lights, create_light
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.spec.schema import Conditions

ALBEDO = np.float32([0.6, 0.4, 0.2])
UP = (0, 0, 1)
DOWN = (0, 0, -1)
SKY = sample_lighting(Conditions(), seed=0).sky._replace(
    sun_direction=np.float32(UP), sun_color=np.float32([2, 3, 4]), sun_radius_rad=0.0
)
SUNLESS_SKY = SKY._replace(sun_color=np.zeros(3, np.float32))


def repeat_vector(vector, count):
    return np.full((count, 3), vector, np.float32)


def make_gbuffer(count=1, position_m=(0, 0, 0), normal=UP, specular_strength=0, range_m=1):
    return GBuffer(
        position_m=repeat_vector(position_m, count),
        shading_normal=repeat_vector(normal, count),
        geometric_normal=repeat_vector(normal, count),
        albedo=repeat_vector(ALBEDO, count),
        emission=repeat_vector(0, count),
        specular_strength=np.full(count, specular_strength, np.float32),
        metallic=np.zeros(count, np.float32),
        roughness=np.zeros(count, np.float32),
        range_m=np.full(count, range_m, np.float32),
    )


def shade_direct(gbuffer, sky, lights=NO_LIGHTS):
    """Returns the direct radiance of `gbuffer` seen from above, and its shadow rays."""
    count = len(gbuffer.range_m)
    radiance = np.zeros((count, 3), np.float32)
    sample_indices = (np.arange(count) % LIGHT_SAMPLE_COUNT).astype(np.int8)
    grid = build_light_grid(lights, 1.0, np.zeros(3))
    return radiance, compute_direct_lighting(radiance, gbuffer, repeat_vector(DOWN, count), sample_indices, sky, grid)


def make_direction(zenith_deg):
    return np.float32([np.sin(np.radians(zenith_deg)), 0, np.cos(np.radians(zenith_deg))])


@pytest.mark.parametrize("zenith_deg", [0, 30, 60, 85, 120])
def test_sunlight_follows_lamberts_cosine_law(zenith_deg):
    radiance, _ = shade_direct(make_gbuffer(), SKY._replace(sun_direction=make_direction(zenith_deg)))
    assert radiance[0] == pytest.approx(ALBEDO * SKY.sun_color * max(np.cos(np.radians(zenith_deg)), 0), abs=1e-6)


@pytest.mark.parametrize("height_m", [5, 6, 7])
def test_light_follows_inverse_square_law(height_m):
    radiance, _ = shade_direct(make_gbuffer(), SUNLESS_SKY, create_light((0, 0, height_m), DOWN, (100, 100, 100)))
    # The near-field regularization and the range window together remove 6% at these distances.
    assert radiance[0] == pytest.approx(ALBEDO * 100 / height_m**2, rel=0.07)


def test_light_does_not_shine_backward():
    radiance, _ = shade_direct(make_gbuffer(), SUNLESS_SKY, create_light((0, 0, 5), UP, (100, 100, 100)))
    assert not radiance.any()


def test_headlamp_is_cut_off_above_horizontal():
    headlamp = create_light((10, 0, 1), (-1, 0, 0), (100, 100, 100), spot_exponent=12)
    gbuffer = make_gbuffer(2, position_m=[(0, 0, 0.5), (0, 0, 1.5)], normal=(1, 0, 0))
    (below, above), _ = shade_direct(gbuffer, SUNLESS_SKY, headlamp)
    assert above / below == pytest.approx([0.06] * 3, rel=1e-3)


def test_sources_add_linearly():
    lights = [create_light((2, 0, 4), DOWN, (30, 20, 10)), create_light((-3, 1, 5), DOWN, (10, 20, 30))]
    gbuffer = make_gbuffer(specular_strength=0.9)
    expected = shade_direct(gbuffer, SKY)[0] + sum(shade_direct(gbuffer, SUNLESS_SKY, light)[0] for light in lights)
    assert shade_direct(gbuffer, SKY, concatenate_lights(lights))[0] == pytest.approx(expected, rel=1e-5)


def test_highlight_peaks_in_mirror_direction():
    tilts_deg = np.arange(41)
    gbuffer = make_gbuffer(41, normal=[make_direction(tilt_deg) for tilt_deg in tilts_deg], specular_strength=0.9)
    gbuffer.albedo[:] = 0
    radiance, _ = shade_direct(gbuffer, SKY._replace(sun_direction=make_direction(40)))
    assert tilts_deg[radiance[:, 0].argmax()] == 20


def test_shadow_ray_points_at_sun():
    _, shadow_rays = shade_direct(make_gbuffer(), SKY._replace(sun_direction=make_direction(40)))
    assert shadow_rays.directions[0] == pytest.approx(make_direction(40))


def test_shadow_ray_ends_before_light():
    _, shadow_rays = shade_direct(make_gbuffer(), SUNLESS_SKY, create_light((3, 0, 4), DOWN, (50, 50, 50)))
    assert shadow_rays.max_distances_m == pytest.approx([4.8])


def test_shadow_rays_select_sources_in_proportion_to_radiance():
    gbuffer = make_gbuffer(LIGHT_SAMPLE_COUNT)
    light = create_light((3, 0, 4), DOWN, (50, 50, 50))
    light_radiance = shade_direct(gbuffer, SUNLESS_SKY, light)[0][0]
    _, shadow_rays = shade_direct(gbuffer, SKY._replace(sun_color=2 * light_radiance / ALBEDO), light)
    assert (shadow_rays.max_distances_m < 5).sum() == LIGHT_SAMPLE_COUNT // 3


@pytest.mark.parametrize("gbuffer", [make_gbuffer(normal=DOWN), make_gbuffer(range_m=-1)], ids=["unlit", "miss"])
def test_no_shadow_ray_without_direct_light(gbuffer):
    assert len(shade_direct(gbuffer, SKY)[1].surface_indices) == 0


@pytest.mark.parametrize(("normal", "sky_fraction"), [(UP, 1), ((1, 0, 0), 0.5), (DOWN, 0)])
def test_ambient_light_blends_sky_and_ground(normal, sky_fraction):
    ambient, emission = np.zeros((2, 1, 3), np.float32)
    compute_ambient_and_emission(ambient, emission, make_gbuffer(normal=normal), SKY)
    expected = ALBEDO * (sky_fraction * SKY.ambient_color + (1 - sky_fraction) * SKY.ground_bounce_color)
    assert ambient[0] == pytest.approx(expected, rel=1e-5)


def test_occlusion_rays_are_cosine_weighted():
    sample_indices = np.arange(OCCLUSION_SAMPLE_COUNT, dtype=np.int8)
    rays = generate_occlusion_rays(make_gbuffer(OCCLUSION_SAMPLE_COUNT), sample_indices, 5.0)
    assert rays.directions.mean(axis=0) == pytest.approx([0, 0, 2 / 3], abs=0.03)


def reflect_ray(zenith_deg, specular_strength=1):
    ray = repeat_vector(-make_direction(zenith_deg), 1)
    return generate_reflection_rays(make_gbuffer(specular_strength=specular_strength), ray, np.zeros(1, np.int8))


def test_reflection_angle_equals_incidence_angle():
    assert reflect_ray(50)[0].directions[0] == pytest.approx(make_direction(-50), abs=1e-6)


@pytest.mark.parametrize("zenith_deg", [0, 60, 80])
def test_reflectance_follows_schlick_approximation(zenith_deg):
    expected = 0.06 + 0.85 * (1 - np.cos(np.radians(zenith_deg))) ** 5
    assert reflect_ray(zenith_deg)[1][0] == pytest.approx([expected] * 3, rel=1e-5)


def test_diffuse_surface_casts_no_reflection_ray():
    assert len(reflect_ray(50, specular_strength=0.1)[0].surface_indices) == 0


@pytest.mark.parametrize(
    ("field", "expected"),
    [("position_m", (0, 0, 0.003)), ("geometric_normal", UP), ("shading_normal", UP), ("albedo", ALBEDO)],
)
def test_gbuffer_describes_back_face_of_triangle(field, expected):
    triangle = np.float32([[(-5, -5, 0), (0, 5, 0), (5, -5, 0)]])  # its normal points down
    origins_m = repeat_vector((0, 0, 2), 1)
    rays = repeat_vector(DOWN, 1)
    hits = RayIntersector(triangle).intersect_rays(origins_m, rays)
    gbuffer = build_gbuffer(Mesh.from_triangles(triangle, ALBEDO, Material.DIFFUSE), origins_m, rays, hits, 0.01, SKY)
    assert getattr(gbuffer, field)[0] == pytest.approx(expected, abs=1e-4)


def test_filter_averages_only_coplanar_neighbors():
    planes = np.zeros(4, SURFACE_PLANE)
    planes["normal"] = UP
    planes["tolerance_m"] = 0.1
    planes["position_m"][2:, 2] = 1
    filtered = filter_edge_aware(np.float32([0, 1, 0, -1]), planes, np.arange(4).reshape(1, 4), 3)
    assert filtered.tolist() == [0.5, 0.5, 0, -1]
