import numpy as np
import pytest
import trimesh
from PIL import Image

import scenario_gen
from scenario_gen import InputError
from scenario_gen.assets.user_mesh import list_mesh_paths, read_mesh
from scenario_gen.pipeline.fingerprint import compute_fingerprint
from scenario_gen.pipeline.plan import Plan
from testing.gltf_builder import GltfBuilder
from testing.helpers import (
    compute_labels_by_actor,
    make_single_camera_rig_yaml,
    render_first_camera,
    sample_first_view,
    write_spec,
)

PINHOLE_RIG = make_single_camera_rig_yaml("{model: pinhole, fov_deg: 60, size_px: [200, 200]}")


def write_wedge(path):
    """Writes a textured wedge in centimeters, with a tall blue rear and a low red front at +z."""
    texture = Image.new("RGB", (8, 8), (220, 10, 10))
    texture.paste((10, 10, 220), (0, 0, 4, 8))
    points = np.array([(x, y, z) for x in (-50, 50) for y, z in ((0, -100), (150, -100), (0, 100))], float)
    mesh = trimesh.Trimesh(points).convex_hull
    uvs = np.column_stack([mesh.vertices[:, 2] / 250 + 0.5, np.full(len(mesh.vertices), 0.5)])
    material = trimesh.visual.material.SimpleMaterial(texture, diffuse=(255, 255, 255))
    mesh.visual = trimesh.visual.TextureVisuals(uvs, material)
    mesh.export(path)


def make_mesh_spec(mesh_path, keys="height_m: 1.5, yaw_deg: 90"):
    return f"{PINHOLE_RIG}edits: [{{add: {{class: barrier, name: it, mesh: {mesh_path}, at: [5, 0], {keys}}}}}]"


@pytest.fixture(scope="module", params=["wedge é.glb", "wedge.gltf", "wedge.obj"])
def rendered_wedge(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wedge")
    write_wedge(directory / request.param)
    image, labels, _ = render_first_camera(
        scenario_gen.load_scenario(write_spec(directory, make_mesh_spec(request.param)))
    )
    return image, labels["it"]


def test_mesh_has_class_of_spec(rendered_wedge):
    _, label = rendered_wedge
    assert label.class_name == "barrier"


def test_mesh_is_scaled_uniformly(rendered_wedge):
    _, label = rendered_wedge
    assert label.box_3d.size_m == pytest.approx((2, 1, 1.5))


def test_mesh_keeps_its_heading(rendered_wedge):
    _, label = rendered_wedge
    mask = label.mask.to_array()
    assert mask[:, 103:].sum() > 2 * mask[:, :97].sum()


def test_mesh_keeps_its_texture(rendered_wedge):
    image, label = rendered_wedge
    mask = label.mask.to_array()
    halves = (np.s_[:97], np.s_[103:])
    assert [image[:, columns][mask[:, columns]].mean(axis=0).argmax() for columns in halves] == [0, 2]


@pytest.mark.parametrize("pattern", ["*.obj", "*.mtl", "*.png"])
def test_fingerprint_depends_on_each_file(load_test_scenario, tmp_path, pattern):
    write_wedge(tmp_path / "wedge.obj")
    scenario = load_test_scenario(make_mesh_spec("wedge.obj"))
    before = compute_fingerprint(Plan.from_scenario(scenario))
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(path.read_bytes() + b"\n")
    assert compute_fingerprint(Plan.from_scenario(scenario)) != before


def test_changed_texture_is_read_again(tmp_path):
    write_wedge(tmp_path / "wedge.obj")
    *_, texture_path = list_mesh_paths(tmp_path / "wedge.obj")
    Image.new("RGB", (1, 1), (0, 255, 0)).save(texture_path)
    assert (read_mesh(tmp_path / "wedge.obj", "+z", "+y").colors == (0, 1, 0)).all()


def test_transparent_plane_gives_neither_pixels_nor_label(load_test_scenario, tmp_path):
    gltf = GltfBuilder()
    gltf.add("nodes", mesh=gltf.add_mesh(trimesh.creation.box((0.4, 0.7, 0.4)).triangles.reshape(-1, 3)))
    scenario = load_test_scenario(make_mesh_spec(gltf.write(tmp_path), "height_m: 0.7"))
    expected_image, expected_labels, _ = render_first_camera(scenario)
    plane = gltf.add_square({"alphaMode": "BLEND", "pbrMetallicRoughness": {"baseColorFactor": [0, 0, 0, 0]}})
    gltf.root["nodes"][plane]["scale"] = [3, 3, 3]
    gltf.write(tmp_path)
    image, labels, _ = render_first_camera(scenario)
    np.testing.assert_array_equal(image, expected_image)
    assert labels["it"].bbox == expected_labels["it"].bbox
    assert labels["it"].box_3d.size_m == pytest.approx((0.4, 0.4, 0.7))


def test_real_character_has_human_proportions(load_test_scenario, real_data_directory):
    path = real_data_directory / "people/Female_Adult_02_idle.glb"
    view = sample_first_view(load_test_scenario(make_mesh_spec(path, "height_m: 1.7")))
    assert compute_labels_by_actor(view)["it"].box_3d.size_m == pytest.approx((0.4, 0.55, 1.7), abs=0.15)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("mesh: truncated.glb, height_m: 1", "truncated.glb: is truncated"),
        ("mesh: empty.obj, height_m: 1", "has no triangles"),
        ("mesh: spec.yaml, height_m: 1", "mesh must be a .glb"),
        ("mesh: empty.obj", "size_m or height_m"),
        ("mesh: empty.obj, height_m: 1, mesh_up: z", "different axes"),
    ],
)
def test_invalid_mesh_is_rejected_with_its_line(load_test_scenario, tmp_path, keys, message):
    (tmp_path / "truncated.glb").write_bytes(trimesh.creation.box().export(file_type="glb")[:200])
    (tmp_path / "empty.obj").write_text("v 0 0 0\n")
    with pytest.raises(InputError, match=f"spec.yaml:2: .*{message}"):
        load_test_scenario(f"edits:\n  - add: {{class: car, at: [5, 0], {keys}}}")
