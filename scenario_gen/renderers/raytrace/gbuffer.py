"""Builds the G-buffer: the position, normals and material at each ray hit, with rain and snow applied."""

import numpy as np
from numba import float32 as f32

from scenario_gen.assets.textures.atlas import TEXTURE_ATLAS
from scenario_gen.assets.textures.canvas import MAX_EMISSION
from scenario_gen.assets.textures.ground import CLOUD_CHANNEL, STAIN_CHANNEL
from scenario_gen.raycast.intersector import RayHits
from scenario_gen.renderers.raytrace.environment import Sky
from scenario_gen.renderers.raytrace.kernel_types import GBuffer, jit_kernel
from scenario_gen.renderers.raytrace.materials import (
    NOISE_LAYERS,
    SPECULAR_STRENGTHS,
    WATER_POOLING,
    WATER_REPELLENT,
    WATER_RESPONSES,
)
from scenario_gen.renderers.raytrace.texture_sampling import get_bilinear_taps, sample_bilinear, sample_noise_texture
from scenario_gen.scene.mesh import Material, Mesh

_EMISSIVE = int(Material.EMISSIVE)
_METALLIC = int(Material.METALLIC)
_CLOTH = int(Material.CLOTH)
_EMISSIVE_RADIANCE = 14.0  # of a white emissive face at night
_ALWAYS_ON_EMISSION_MODE = 2
_SNOW_ALBEDO = 0.66
# A texel holds the square roots of albedo RGB, tint weight, emission RGB and specular strength.
_TINT_CHANNEL = 3
_EMISSION_CHANNEL = 4
_SPECULAR_CHANNEL = 7


def build_gbuffer(
    mesh: Mesh, origins_m: np.ndarray, rays: np.ndarray, hits: RayHits, pixel_angle_rad: float, sky: Sky
) -> GBuffer:
    """Returns the surfaces of `mesh` at the `hits` of the (N, 3) float32 `rays` from the (N, 3) `origins_m`.

    `pixel_angle_rad`, the angle between neighboring rays, selects the mip levels. `sky` gives the wetness, the snow
    cover and the intensity of emission.
    """
    gbuffer = GBuffer(*np.empty((5, len(rays), 3), np.float32), *np.empty((4, len(rays)), np.float32))
    doubled_areas_m2 = _compute_geometry(
        gbuffer, origins_m, rays, hits.face_indices, hits.range_m, hits.u, hits.v, mesh.triangles, mesh.normals
    )
    TEXTURE_ATLAS.load_textures(mesh.texture_ids[hits.face_indices])
    _compute_materials(
        gbuffer,
        rays,
        hits.face_indices,
        hits.u,
        hits.v,
        doubled_areas_m2,
        mesh.colors,
        mesh.materials,
        mesh.texture_ids,
        mesh.uvs,
        mesh.emission_modes,
        TEXTURE_ATLAS.texels,
        TEXTURE_ATLAS.mip_offsets,
        f32(pixel_angle_rad),
        f32(sky.light_intensity),
        f32(sky.wetness),
        f32(sky.snow_cover),
    )
    return gbuffer


@jit_kernel
def _compute_geometry(
    gbuffer: GBuffer,
    origins_m: np.ndarray,
    rays: np.ndarray,
    face_indices: np.ndarray,
    hit_range_m: np.ndarray,
    barycentric_u: np.ndarray,
    barycentric_v: np.ndarray,
    triangles: np.ndarray,
    vertex_normals: np.ndarray,
) -> np.ndarray:
    """Sets the positions, normals and ranges of `gbuffer`. Returns twice the area of each ray's triangle, (N,)."""
    position_m = gbuffer.position_m
    shading_normal = gbuffer.shading_normal
    geometric_normal = gbuffer.geometric_normal
    range_m = gbuffer.range_m
    doubled_areas_m2 = np.empty(len(rays), np.float32)
    previous_face = -1
    nx = ny = nz = doubled_area_m2 = f32(0)
    for i in range(len(rays)):
        face = face_indices[i]
        range_m[i] = hit_range_m[i] if face >= 0 else -1
        if face < 0:
            continue
        if face != previous_face:
            ax = triangles[face, 1, 0] - triangles[face, 0, 0]
            ay = triangles[face, 1, 1] - triangles[face, 0, 1]
            az = triangles[face, 1, 2] - triangles[face, 0, 2]
            bx = triangles[face, 2, 0] - triangles[face, 0, 0]
            by = triangles[face, 2, 1] - triangles[face, 0, 1]
            bz = triangles[face, 2, 2] - triangles[face, 0, 2]
            nx, ny, nz = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
            doubled_area_m2 = np.sqrt(nx * nx + ny * ny + nz * nz + f32(1e-30))
            nx, ny, nz = nx / doubled_area_m2, ny / doubled_area_m2, nz / doubled_area_m2
            previous_face = face
        sign = f32(-1) if nx * rays[i, 0] + ny * rays[i, 1] + nz * rays[i, 2] > 0 else f32(1)
        face_normal = (sign * nx, sign * ny, sign * nz)
        u = barycentric_u[i]
        v = barycentric_v[i]
        squared_length = f32(0)
        alignment = f32(0)
        for axis in range(3):
            component = (
                f32(vertex_normals[face, 0, axis]) * (f32(1) - u - v)
                + f32(vertex_normals[face, 1, axis]) * u
                + f32(vertex_normals[face, 2, axis]) * v
            )
            shading_normal[i, axis] = component
            geometric_normal[i, axis] = face_normal[axis]
            squared_length += component * component
            alignment += component * face_normal[axis]
            offset_m = f32(3e-3) + f32(3e-5) * hit_range_m[i]
            position_m[i, axis] = origins_m[i, axis] + rays[i, axis] * hit_range_m[i] + face_normal[axis] * offset_m
        scale = (f32(1) if alignment > 0 else f32(-1)) / np.sqrt(squared_length + f32(1e-9))
        for axis in range(3):
            # The int8 vertex normals of a flat-shaded face are all 0.
            shading_normal[i, axis] = shading_normal[i, axis] * scale if squared_length > 1 else face_normal[axis]
        doubled_areas_m2[i] = doubled_area_m2
    return doubled_areas_m2


@jit_kernel
def _compute_materials(
    gbuffer: GBuffer,
    rays: np.ndarray,
    face_indices: np.ndarray,
    barycentric_u: np.ndarray,
    barycentric_v: np.ndarray,
    doubled_areas_m2: np.ndarray,
    colors: np.ndarray,
    materials: np.ndarray,
    texture_ids: np.ndarray,
    uvs: np.ndarray,
    emission_modes: np.ndarray,
    texels: np.ndarray,
    mip_offsets: np.ndarray,
    pixel_angle_rad: float,
    light_intensity: float,
    wetness: float,
    snow_cover: float,
) -> None:
    """Sets the albedo, emission, specular strength, metallic and roughness of `gbuffer`, whose geometry is set."""
    position_m = gbuffer.position_m
    shading_normal = gbuffer.shading_normal
    geometric_normal = gbuffer.geometric_normal
    albedo = gbuffer.albedo
    emission = gbuffer.emission
    specular_strengths = gbuffer.specular_strength
    metallic = gbuffer.metallic
    roughnesses = gbuffer.roughness
    range_m = gbuffer.range_m
    one = f32(1)
    for i in range(len(rays)):
        face = face_indices[i]
        if face < 0:
            continue
        material = materials[face]
        texture_id = texture_ids[face]
        nx, ny, nz = geometric_normal[i, 0], geometric_normal[i, 1], geometric_normal[i, 2]
        incidence_cosine = abs(nx * rays[i, 0] + ny * rays[i, 1] + nz * rays[i, 2])
        footprint_m = range_m[i] * pixel_angle_rad / np.sqrt(incidence_cosine + f32(0.02))
        specular_strength = SPECULAR_STRENGTHS[material]
        tint_weight = one  # the weight of the face's color under its texture
        roughness = f32(0)
        if emission_modes[face] < _ALWAYS_ON_EMISSION_MODE:
            emission_scale = light_intensity * f32(emission_modes[face])
        else:
            emission_scale = max(light_intensity, f32(0.4))
        for c in range(3):
            albedo[i, c] = colors[face, c]
            emission[i, c] = colors[face, c] * emission_scale * f32(_EMISSIVE_RADIANCE) if material == _EMISSIVE else 0
        if texture_id:
            du1, dv1 = uvs[face, 1, 0] - uvs[face, 0, 0], uvs[face, 1, 1] - uvs[face, 0, 1]
            du2, dv2 = uvs[face, 2, 0] - uvs[face, 0, 0], uvs[face, 2, 1] - uvs[face, 0, 1]
            texel_count = f32(mip_offsets[texture_id, 0, 1] * mip_offsets[texture_id, 0, 2])
            texels_per_m = np.sqrt(abs(du1 * dv2 - du2 * dv1) * texel_count / doubled_areas_m2[i])
            u = uvs[face, 0, 0] + du1 * barycentric_u[i] + du2 * barycentric_v[i]
            v = uvs[face, 0, 1] + dv1 * barycentric_u[i] + dv2 * barycentric_v[i]
            taps = get_bilinear_taps(mip_offsets, texture_id, u, v, texels_per_m * footprint_m)
            texel_scale = f32(1 / 255**2)
            tint_weight = sample_bilinear(texels, taps, _TINT_CHANNEL) ** 2 * texel_scale
            specular_strength = sample_bilinear(texels, taps, _SPECULAR_CHANNEL) ** 2 * texel_scale
            for c in range(3):
                albedo[i, c] = sample_bilinear(texels, taps, c) ** 2 * texel_scale + tint_weight * colors[face, c]
                if emission_scale > 0:
                    texel_emission = sample_bilinear(texels, taps, _EMISSION_CHANNEL + c) ** 2 * texel_scale
                    emission[i, c] = texel_emission * f32(MAX_EMISSION) * emission_scale

        # Noise is mapped by world position, so that all cameras see the same pattern.
        x, y, z = position_m[i, 0], position_m[i, 1], position_m[i, 2]
        if abs(nz) > 0.8:
            u, v = x, y
        elif abs(ny) > abs(nx):
            u, v = x, z
        else:
            u, v = y, z
        albedo_scale = one
        for layer_index in range(2):
            layer = NOISE_LAYERS[material, layer_index]
            if layer["amplitude"] > 0:
                frequency = one / layer["period_m"]
                noise = sample_noise_texture(texels, mip_offsets, layer["channel"], u, v, frequency, footprint_m)
                albedo_scale += layer["amplitude"] * noise * tint_weight

        water_response = WATER_RESPONSES[material]
        normal_z = shading_normal[i, 2]
        snow_fraction = f32(0)
        if (wetness > 0 or snow_cover > 0) and normal_z > 0.55 and material != _CLOTH:
            is_pooling = water_response == WATER_POOLING
            stretched_x = x * f32(0.6) if is_pooling else x
            coarse_noise = sample_noise_texture(
                texels, mip_offsets, CLOUD_CHANNEL, stretched_x, y, f32(1 / 14), footprint_m
            )
            if water_response != WATER_REPELLENT and nz > 0.9:
                puddle_fraction = f32(0)
                if is_pooling:
                    puddle_fraction = min(max(coarse_noise * f32(2) + f32(4) * wetness - f32(5), f32(0)), one)
                albedo_scale *= one - wetness * (f32(0.45) + f32(0.2) * puddle_fraction)
                specular_strength = max(specular_strength, wetness * (f32(0.55) + f32(0.4) * puddle_fraction))
                roughness = one - f32(0.85) * puddle_fraction
            if snow_cover > 0:
                # Traffic clears the road, and snow slides off steep or polished surfaces.
                if is_pooling:
                    snow_bias = f32(-1.5)
                elif specular_strength > 0.7:
                    snow_bias = f32(-0.9)
                else:
                    snow_bias = f32(0.3)
                fine_noise = sample_noise_texture(texels, mip_offsets, STAIN_CHANNEL, x, y, f32(1 / 3), footprint_m)
                snow_depth = (
                    snow_cover * f32(1.6)
                    + snow_bias
                    + f32(5) * (normal_z - one)
                    - coarse_noise * f32(0.45)
                    + fine_noise * f32(0.2)
                )
                snow_fraction = min(max(snow_depth * f32(2), f32(0)), one)
        albedo_scale = max(albedo_scale, f32(0.1))
        for c in range(3):
            snow_term = (f32(_SNOW_ALBEDO) - albedo[i, c] * albedo_scale) * snow_fraction
            albedo[i, c] += snow_term + albedo[i, c] * (albedo_scale - one)
        specular_strengths[i] = specular_strength * (one - snow_fraction)
        roughnesses[i] = roughness
        metallic[i] = f32(0.55) * tint_weight * (one - snow_fraction) if material == _METALLIC else 0
