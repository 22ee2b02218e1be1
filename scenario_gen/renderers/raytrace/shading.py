"""Shades a view.

Each pixel casts one primary ray and one shadow ray. A glossy pixel adds a reflection ray, every fourth pixel an
ambient-occlusion ray, and an edge pixel four subpixel rays. Neighbors use different samples, which `filters` averages.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scenario_gen.assets.textures.atlas import TEXTURE_ATLAS
from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.raytrace import filters
from scenario_gen.renderers.raytrace.atmosphere import add_light_bloom_sources, add_precipitation
from scenario_gen.renderers.raytrace.environment import Lighting, Sky
from scenario_gen.renderers.raytrace.gbuffer import build_gbuffer
from scenario_gen.renderers.raytrace.indirect_lighting import (
    compute_ambient_and_emission,
    generate_occlusion_rays,
    generate_reflection_rays,
)
from scenario_gen.renderers.raytrace.kernel_types import RayBatch
from scenario_gen.renderers.raytrace.lights import LightGrid, build_light_grid, compute_direct_lighting
from scenario_gen.renderers.raytrace.sky import shade_sky
from scenario_gen.scene.mesh import Material
from scenario_gen.sensor.tonemap import apply_bloom, tonemap_to_srgb

_CHUNK_RAY_COUNT = 1 << 14  # keeps the temporary arrays in the processor's cache
_OUTDOOR_OCCLUSION_DISTANCE_M = 5.0
_INDOOR_OCCLUSION_DISTANCE_M = 1.2
_REFLECTION_FOOTPRINT_SCALE = 4  # reflection rays read coarser mip levels
_MAX_REFLECTED_RADIANCE = 12
_LENS_BLOOM_STRENGTH = 0.12
_MAX_FOG_BLOOM_STRENGTH = 0.3


class RenderPasses(NamedTuple):
    """Float32 surface properties at the primary rays, without antialiasing. They are 0 where a ray hits nothing."""

    albedo: np.ndarray  # (H, W, 3) linear RGB
    normal: np.ndarray  # (H, W, 3) unit shading normals in the world frame
    shadow_visibility: np.ndarray  # (H, W) unoccluded fraction of the direct light; 1 if no source faces the surface


class RaytraceOutput(NamedTuple):
    radiance: np.ndarray  # (H, W, 3) float32 linear RGB, unclipped, 0 where the lens has no ray
    bloom_strength: float  # for the sensor model; fog increases it
    passes: RenderPasses | None


class _SamplePattern(NamedTuple):
    light_sample_indices: np.ndarray  # (N,) int8 position in a 3 × 3 tile of pixels
    occlusion_sample_indices: np.ndarray  # (N,) int8 position in a 4 × 4 tile of even pixels; -1 at other pixels
    pixel_angle_rad: float  # on the optical axis


class _ShadedRays(NamedTuple):
    """The unfiltered shading of a view's N primary rays."""

    components: filters.RadianceComponents
    shadow_visibility: np.ndarray  # (N,) 0 or 1; -1 without a shadow ray
    ambient_visibility: np.ndarray  # (N,) 0 or 1; -1 without an occlusion ray
    planes: np.ndarray  # (N,) SURFACE_PLANE
    range_m: np.ndarray  # (N,) -1 for a miss
    roughness: np.ndarray  # (N,)
    albedo: np.ndarray | None  # (N, 3), undefined for a miss


def raytrace_view(view: View, lighting: Lighting, with_passes: bool = False) -> RaytraceOutput:
    """Returns the linear radiance of `view` under `lighting`, and its render passes if `with_passes` is true."""
    sky = lighting.sky
    pattern = _build_sample_pattern(view.camera.lens)
    shaded = _shade_primary_rays(view, sky, pattern, with_albedo=with_passes)
    ray_index_map = view.ray_grid.ray_index_map
    shadow_visibility = filters.filter_edge_aware(shaded.shadow_visibility, shaded.planes, ray_index_map, 3)
    even_ray_index_map = np.ascontiguousarray(ray_index_map[::2, ::2])
    ambient_visibility = filters.filter_edge_aware(shaded.ambient_visibility, shaded.planes, even_ray_index_map, 4)
    radiance = filters.combine_lighting(
        shaded.components,
        shadow_visibility,
        ambient_visibility,
        shaded.planes,
        shaded.range_m,
        shaded.roughness,
        ray_index_map,
        np.float32(sky.extinction_per_m),
        sky.horizon_color,
    )
    _antialias_view(radiance, view)
    add_precipitation(radiance, view, lighting, pattern.pixel_angle_rad)
    add_light_bloom_sources(radiance, view, lighting, pattern.pixel_angle_rad)
    return RaytraceOutput(
        radiance=radiance,
        bloom_strength=_LENS_BLOOM_STRENGTH + min(8 * sky.extinction_per_m, _MAX_FOG_BLOOM_STRENGTH),
        passes=_build_passes(view, shaded, shadow_visibility) if with_passes else None,
    )


def raytrace_srgb_image(view: View, lighting: Lighting) -> np.ndarray:
    """Returns the (H, W, 3) uint8 sRGB image of `view` under `lighting`, as an ideal sensor records it."""
    output = raytrace_view(view, lighting)
    return tonemap_to_srgb(apply_bloom(output.radiance, output.bloom_strength), view.ray_grid.get_valid_mask())


def _build_passes(view: View, shaded: _ShadedRays, shadow_visibility: np.ndarray) -> RenderPasses:
    assert shaded.albedo is not None
    is_hit = shaded.range_m >= 0
    return RenderPasses(
        albedo=view.ray_grid.to_image(np.where(is_hit[:, None], shaded.albedo, 0)),
        normal=view.ray_grid.to_image(np.where(is_hit[:, None], shaded.planes["normal"], 0)),
        shadow_visibility=view.ray_grid.to_image(np.where(shadow_visibility < 0, is_hit, shadow_visibility)),
    )


def _shade_primary_rays(view: View, sky: Sky, pattern: _SamplePattern, with_albedo: bool) -> _ShadedRays:
    scene = view.accelerated_scene
    light_grid = _build_scene_light_grid(scene, sky.light_intensity)
    pixel_angle_rad = pattern.pixel_angle_rad
    occlusion_distance_m = _INDOOR_OCCLUSION_DISTANCE_M if scene.scene.is_indoors else _OUTDOOR_OCCLUSION_DISTANCE_M
    ray_count = len(view.rays)
    components = filters.RadianceComponents(*np.zeros((4, ray_count, 3), np.float32))
    shadow_visibility, ambient_visibility = np.full((2, ray_count), -1, np.float32)
    range_m, roughness = np.empty((2, ray_count), np.float32)
    planes = np.empty(ray_count, filters.SURFACE_PLANE)
    albedo = np.empty((ray_count, 3), np.float32) if with_albedo else None
    origins_m = np.tile(view.origin_m.astype(np.float32), (_CHUNK_RAY_COUNT, 1))

    for start in range(0, ray_count, _CHUNK_RAY_COUNT):
        chunk = slice(start, start + _CHUNK_RAY_COUNT)
        rays = view.rays[chunk]
        hits = view.hits[chunk]
        sample_indices = pattern.light_sample_indices[chunk]
        gbuffer = build_gbuffer(scene.mesh, origins_m, rays, hits, pixel_angle_rad, sky)
        emission = components.emission[chunk]
        compute_ambient_and_emission(components.ambient[chunk], emission, gbuffer, sky)
        shade_sky(
            emission, rays, hits.face_indices, sky, pixel_angle_rad, TEXTURE_ATLAS.texels, TEXTURE_ATLAS.mip_offsets
        )

        shadow_rays = compute_direct_lighting(components.direct[chunk], gbuffer, rays, sample_indices, sky, light_grid)
        shadow_visibility[start + shadow_rays.surface_indices] = _trace_visibility(scene, shadow_rays)
        occlusion_rays = generate_occlusion_rays(gbuffer, pattern.occlusion_sample_indices[chunk], occlusion_distance_m)
        ambient_visibility[start + occlusion_rays.surface_indices] = _trace_visibility(scene, occlusion_rays)
        reflection_rays, reflectances = generate_reflection_rays(gbuffer, rays, sample_indices)
        components.reflection[start + reflection_rays.surface_indices] = reflectances * _shade_reflections(
            scene, reflection_rays, pixel_angle_rad * _REFLECTION_FOOTPRINT_SCALE, sky, light_grid
        )

        filters.copy_tangent_planes(planes[chunk], gbuffer)
        range_m[chunk] = gbuffer.range_m
        roughness[chunk] = gbuffer.roughness
        if albedo is not None:
            albedo[chunk] = gbuffer.albedo
    planes["tolerance_m"] = 0.02 + 3 * pixel_angle_rad * range_m
    roughness[range_m < 0] = 0
    return _ShadedRays(components, shadow_visibility, ambient_visibility, planes, range_m, roughness, albedo)


def _trace_visibility(scene: AcceleratedScene, rays: RayBatch) -> np.ndarray:
    return ~scene.intersector.is_occluded(rays.origins_m, rays.directions, rays.max_distances_m)


def _shade_reflections(
    scene: AcceleratedScene, batch: RayBatch, pixel_angle_rad: float, sky: Sky, light_grid: LightGrid
) -> np.ndarray:
    """Returns the (M, 3) radiance along the rays of `batch`. Constants replace shadow and occlusion rays."""
    rays = batch.directions
    hits = scene.intersector.intersect_rays(batch.origins_m, rays)
    gbuffer = build_gbuffer(scene.mesh, batch.origins_m, rays, hits, pixel_angle_rad, sky)
    direct, ambient, emission = np.zeros((3, len(rays), 3), np.float32)
    compute_ambient_and_emission(ambient, emission, gbuffer, sky)
    compute_direct_lighting(direct, gbuffer, rays, np.zeros(len(rays), np.int8), sky, light_grid)
    surface_radiance = 0.6 * np.minimum(direct, 2) + 0.75 * ambient + emission
    transmittance = np.exp(np.float32(-sky.extinction_per_m) * gbuffer.range_m[:, None])
    radiance = sky.horizon_color + (surface_radiance - sky.horizon_color) * transmittance
    shade_sky(radiance, rays, hits.face_indices, sky, pixel_angle_rad, TEXTURE_ATLAS.texels, TEXTURE_ATLAS.mip_offsets)
    return np.minimum(radiance, _MAX_REFLECTED_RADIANCE)


def _antialias_view(radiance: np.ndarray, view: View) -> None:
    ray_index_map = view.ray_grid.ray_index_map
    face_surface_ids = _compute_face_surface_ids(view.accelerated_scene)
    surface_ids = face_surface_ids[view.hits.face_indices]
    edge_pixels, subpixel_rays = filters.generate_edge_rays(surface_ids, view.rays, ray_index_map)
    subpixel_faces = view.accelerated_scene.intersector.intersect_faces(view.origin_m, subpixel_rays)
    filters.antialias_edges(radiance, edge_pixels, face_surface_ids[subpixel_faces], surface_ids, ray_index_map)


@lru_cache(maxsize=1)
def _compute_face_surface_ids(scene: AcceleratedScene) -> np.ndarray:
    """Returns (F + 1,) ids that are equal for faces of one color, texture, material and instance; -1 for a miss."""
    mesh = scene.mesh
    color_ids = np.where(mesh.materials == Material.FOLIAGE, 0, mesh.colors @ np.array([7e3, 3e4, 1e5]))
    appearance_ids = (color_ids.astype(np.int64) << 16 | mesh.texture_ids) << 8 | mesh.materials
    return np.append(appearance_ids << 16 | scene.face_instances[:-1], -1)


@lru_cache(maxsize=1)
def _build_scene_light_grid(scene: AcceleratedScene, light_intensity: float) -> LightGrid:
    return build_light_grid(scene.mesh.lights, light_intensity, scene.scene.world_from_ego[:3, 3])


@lru_cache(maxsize=16)
def _build_sample_pattern(lens: Lens) -> _SamplePattern:
    rows, columns = np.divmod(get_pixel_rays(lens).pixel_indices, lens.size_px[0])
    light_sample_indices = rows % 3 * 3 + columns % 3
    occlusion_sample_indices = np.where((rows | columns) & 1, -1, rows // 2 % 4 * 4 + columns // 2 % 4)
    step_rad = 1e-3
    step_px = np.ptp(lens.project(np.array([[0, 0, 1], [step_rad, 0, 1]]))[0][:, 0])
    return _SamplePattern(
        light_sample_indices.astype(np.int8), occlusion_sample_indices.astype(np.int8), float(step_rad / step_px)
    )
