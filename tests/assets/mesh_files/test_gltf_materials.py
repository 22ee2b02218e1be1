import numpy as np
import pytest
from PIL import Image
from pytest import approx

from scenario_gen import InputError
from scenario_gen.scene.mesh import Material
from testing.gltf_builder import UNIT_SQUARE_UVS, GltfBuilder
from testing.mesh_probes import measure_area, probe_color, read_planar_mesh

RED, GREEN, BLUE, WHITE = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)
QUADRANT_TEXELS = np.multiply([[RED, GREEN], [BLUE, WHITE]], 255)


@pytest.fixture
def gltf():
    return GltfBuilder()


def make_material(factor=(1, 1, 1, 1), texture=None, **properties):
    pbr = {"baseColorFactor": factor}
    if texture is not None:
        pbr["baseColorTexture"] = texture
    return {"pbrMetallicRoughness": pbr, **properties}


def test_factor_texture_and_vertex_color_multiply_in_linear_space(gltf, tmp_path):
    texture = {"index": gltf.add_texture([[(188, 255, 255)]])}  # sRGB 188 is linear 0.503
    colors = gltf.add_accessor([(255, 255, 51, 255)] * 6, "uint8", normalized=True)
    gltf.add_square(make_material((1, 0.4, 1, 1), texture), COLOR_0=colors)
    assert probe_color(gltf.write(tmp_path)) == approx((0.503, 0.4, 0.2), abs=1e-3)


def test_vertex_colors_are_interpolated(gltf, tmp_path):
    gltf.add("nodes", mesh=gltf.add_mesh(attributes={"COLOR_0": gltf.add_accessor([RED, GREEN, BLUE])}))
    assert probe_color(gltf.write(tmp_path), 0.7, 0.1) == approx((0.2, 0.7, 0.1), abs=0.03)


def test_specular_glossiness_material_gives_its_diffuse_color(gltf, tmp_path):
    diffuse = {"diffuseFactor": [0.5, 1, 1, 1], "diffuseTexture": {"index": gltf.add_texture([[(255, 0, 255)]])}}
    gltf.add_square({"extensions": {"KHR_materials_pbrSpecularGlossiness": diffuse}})
    assert probe_color(gltf.write(tmp_path)) == approx((0.5, 0, 1))


def test_black_emissive_material_gives_its_emission(gltf, tmp_path):
    texture = {"index": gltf.add_texture([[(0, 255, 0)]])}
    gltf.add_square(make_material((0, 0, 0, 1), emissiveFactor=[1, 1, 1], emissiveTexture=texture))
    assert probe_color(gltf.write(tmp_path)) == GREEN


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({}, RED),
        ({"offset": [0.5, 0]}, GREEN),
        ({"scale": [1, 3]}, BLUE),
        ({"rotation": np.pi / 2}, BLUE),  # (u, v) becomes (v, -u)
        ({"offset": [0.5, 0], "rotation": np.pi / 2, "scale": [3, 1]}, GREEN),
    ],
)
def test_texture_transform_is_applied(gltf, tmp_path, transform, expected):
    texture = {"index": gltf.add_texture(QUADRANT_TEXELS), "extensions": {"KHR_texture_transform": transform}}
    gltf.add_square(make_material(texture=texture))
    assert probe_color(gltf.write(tmp_path), 0.26, 0.77) == expected


@pytest.mark.parametrize("selection", [{"texCoord": 1}, {"extensions": {"KHR_texture_transform": {"texCoord": 1}}}])
def test_texture_uses_selected_coordinate_set(gltf, tmp_path, selection):
    texture = {"index": gltf.add_texture(QUADRANT_TEXELS), **selection}
    gltf.add_square(make_material(texture=texture), TEXCOORD_1=gltf.add_accessor([(0.75, 0.25)] * 6))
    assert probe_color(gltf.write(tmp_path)) == GREEN


def test_missing_coordinate_set_is_rejected_by_name(gltf, tmp_path):
    gltf.add_square(make_material(texture={"index": gltf.add_texture(QUADRANT_TEXELS), "texCoord": 1}))
    with pytest.raises(InputError, match="TEXCOORD_1"):
        probe_color(gltf.write(tmp_path))


@pytest.mark.parametrize(("wrap_mode", "expected"), [(10497, RED), (33071, WHITE), (33648, BLUE)])
def test_sampler_wrap_mode_is_applied(gltf, tmp_path, wrap_mode, expected):
    texels = np.multiply([[GREEN, RED, BLUE, WHITE]], 255)
    texture = {"index": gltf.add_texture(texels, sampler=gltf.add("samplers", wrapS=wrap_mode))}
    gltf.add_square(make_material(texture=texture), uvs=[(1.4, 0.5)] * 6)
    assert probe_color(gltf.write(tmp_path)) == expected


@pytest.mark.parametrize("uri", ["maps/my%20red.png", "maps/my red.png", "Maps\\MY RED.PNG"])
def test_image_uri_is_resolved(gltf, tmp_path, uri):
    (tmp_path / "maps").mkdir()
    Image.new("RGB", (1, 1), "red").save(tmp_path / "maps/my red.png")
    gltf.add_square(make_material(texture={"index": gltf.add("textures", source=gltf.add("images", uri=uri))}))
    assert probe_color(gltf.write(tmp_path)) == RED


def test_missing_image_is_rejected_by_name(gltf, tmp_path):
    gltf.add_square(make_material(texture={"index": gltf.add("textures", source=gltf.add("images", uri="absent.png"))}))
    with pytest.raises(InputError, match="texture 'absent.png' is not a file"):
        probe_color(gltf.write(tmp_path))


@pytest.mark.parametrize(
    ("properties", "expected_area"),
    [
        ({}, 1),
        ({"alphaMode": "MASK"}, 0.5),
        ({"alphaMode": "MASK", "alphaCutoff": 0.2}, 0.75),
        ({"alphaMode": "BLEND"}, 0.5),
    ],
)
def test_texture_alpha_cuts_holes(gltf, tmp_path, properties, expected_area):
    texture = {"index": gltf.add_texture([[(255, 0, 0, alpha) for alpha in (255, 0, 100, 200)]])}
    gltf.add_square(make_material(texture=texture, **properties), uvs=np.add(UNIT_SQUARE_UVS, 0.0123))
    assert measure_area(gltf.write(tmp_path)) == approx(expected_area, abs=0.01)


def test_vertex_alpha_cuts_holes(gltf, tmp_path):
    colors = gltf.add_accessor([(1, 1, 1, u) for u, _ in UNIT_SQUARE_UVS])
    gltf.add_square(make_material(alphaMode="MASK", alphaCutoff=0.3), COLOR_0=colors)
    assert measure_area(gltf.write(tmp_path)) == approx(0.7, abs=0.01)


def test_color_inside_hole_does_not_bleed(gltf, tmp_path):
    texture = {"index": gltf.add_texture([[(255, 0, 0, 255), (0, 255, 0, 0), (255, 0, 0, 255)]])}
    gltf.add_square(make_material(texture=texture, alphaMode="MASK"))
    mesh, _ = read_planar_mesh(gltf.write(tmp_path))
    assert np.unique(mesh.colors, axis=0).tolist() == [list(RED)]


@pytest.mark.parametrize(
    "material",
    [
        make_material((1, 1, 1, 0.25), alphaMode="BLEND"),
        make_material(extensions={"KHR_materials_transmission": {"transmissionFactor": 1}}),
    ],
)
def test_translucent_material_becomes_glass(gltf, tmp_path, material):
    gltf.add_square(material)
    mesh, _ = read_planar_mesh(gltf.write(tmp_path))
    assert mesh.materials.tolist() == [Material.GLASS] * 2


def test_fully_transparent_mesh_is_rejected(gltf, tmp_path):
    gltf.add_square(make_material((1, 1, 1, 0), alphaMode="BLEND"))
    with pytest.raises(InputError, match="only transparent faces"):
        probe_color(gltf.write(tmp_path))
