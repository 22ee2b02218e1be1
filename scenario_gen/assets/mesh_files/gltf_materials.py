"""Applies the base color and the alpha of a glTF material to a primitive."""

from collections.abc import Callable

import numpy as np

from scenario_gen.assets.mesh_files.gltf_document import GltfDocument, JsonObject, get_extension
from scenario_gen.assets.mesh_files.surface import (
    BLEND_ALPHA_CUTOFF,
    DEFAULT_ALBEDO,
    MIN_VISIBLE_OPACITY,
    Surface,
    TextureLayer,
    WrapMode,
)
from scenario_gen.core.errors import InputError

_WRAP_MODES: dict[int, WrapMode] = {10497: "repeat", 33071: "clamp", 33648: "mirror"}
_DEFAULT_WRAP_MODE = 10497
_MIN_TRANSMISSIVE_OPACITY = 0.02  # clear glass still reflects

# Returns the (F, 3, D) values of a vertex attribute at each face's vertices, or None if the primitive lacks it.
AttributeReader = Callable[[str], np.ndarray | None]


def build_surface(
    document: GltfDocument, material_index: int | None, triangles: np.ndarray, read_attribute: AttributeReader
) -> Surface:
    """Builds the surface of the (F, 3, 3) `triangles` with material `material_index`, which may be None."""
    material = {} if material_index is None else document.get_element("materials", material_index)
    factor, texture_info = _get_base_color(material)
    vertex_colors = read_attribute("COLOR_0")
    if vertex_colors is None:
        vertex_colors = np.array([DEFAULT_ALBEDO] * 3 + [1]) if material_index is None else np.ones(4)
    elif vertex_colors.shape[2] == 3:
        vertex_colors = np.dstack([vertex_colors, np.ones(vertex_colors.shape[:2])])
    layers = () if texture_info is None else (_build_layer(document, texture_info, read_attribute),)

    alpha_mode = material.get("alphaMode", "OPAQUE")
    alpha_cutoff = 0.0
    opacity = 1.0
    if alpha_mode == "MASK":
        alpha_cutoff = material.get("alphaCutoff", 0.5)
    elif alpha_mode == "BLEND":
        alpha_cutoff = BLEND_ALPHA_CUTOFF
        opacity = factor[3]
        factor[3] = 1 if opacity >= MIN_VISIBLE_OPACITY else 0
    elif alpha_mode != "OPAQUE":
        raise InputError(f"materials[{material_index}].alphaMode must be OPAQUE, MASK or BLEND; got {alpha_mode}.")
    transmission = get_extension(material, "KHR_materials_transmission")
    if "transmissionTexture" not in transmission:
        opacity *= max(1 - transmission.get("transmissionFactor", 0), _MIN_TRANSMISSIVE_OPACITY)
    return Surface(triangles, vertex_colors * factor, layers, alpha_cutoff, opacity)


def _get_base_color(material: JsonObject) -> tuple[np.ndarray, JsonObject | None]:
    """Returns the linear RGBA factor of `material` and the `textureInfo` that it multiplies, if any."""
    if legacy := get_extension(material, "KHR_materials_pbrSpecularGlossiness"):
        return np.array(legacy.get("diffuseFactor", (1, 1, 1, 1)), float), legacy.get("diffuseTexture")
    pbr = material.get("pbrMetallicRoughness", {})
    factor = np.array(pbr.get("baseColorFactor", (1, 1, 1, 1)), float)
    if not factor[:3].any() and "baseColorTexture" not in pbr and "emissiveFactor" in material:
        # Scans and other prelit models store their color as the emission of a black material.
        return np.array([*material["emissiveFactor"], factor[3]]), material.get("emissiveTexture")
    return factor, pbr.get("baseColorTexture")


def _build_layer(document: GltfDocument, texture_info: JsonObject, read_attribute: AttributeReader) -> TextureLayer:
    texture_index = texture_info["index"]
    texture = document.get_element("textures", texture_index)
    image_index = get_extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
    if image_index is None:
        extensions = ", ".join(texture.get("extensions", {})) or "no source"
        raise InputError(f"textures[{texture_index}] has {extensions}, but no PNG, JPEG or WebP image.")
    transform = get_extension(texture_info, "KHR_texture_transform")
    attribute_name = f"TEXCOORD_{transform.get('texCoord', texture_info.get('texCoord', 0))}"
    uvs = read_attribute(attribute_name)
    if uvs is None:
        raise InputError(f"textures[{texture_index}] is mapped by {attribute_name}, which a primitive lacks.")
    cosine, sine = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    rotation = np.array([[cosine, sine], [-sine, cosine]])
    uvs = (uvs * transform.get("scale", (1, 1))) @ rotation.T + transform.get("offset", (0, 0))
    sampler = document.get_element("samplers", texture["sampler"]) if "sampler" in texture else {}
    wrap_u, wrap_v = (_WRAP_MODES[sampler.get(key, _DEFAULT_WRAP_MODE)] for key in ("wrapS", "wrapT"))
    return TextureLayer(document.read_image(image_index), uvs, (wrap_u, wrap_v))
