import numpy as np
import pytest
import trimesh

from scenario_gen import InputError
from scenario_gen.assets.mesh_files.dependencies import DependencyReader
from scenario_gen.assets.mesh_files.gltf import read_gltf_surfaces
from scenario_gen.assets.user_mesh import read_mesh
from testing.gltf_builder import UNIT_TRIANGLE, GltfBuilder

QUARTER_TURN_ABOUT_X = [0.5**0.5, 0, 0, 0.5**0.5]
QUARTER_TURN_ABOUT_Z = [0, 0, 0.5**0.5, 0.5**0.5]


@pytest.fixture
def gltf():
    return GltfBuilder()


@pytest.fixture
def assert_triangles(gltf, tmp_path):
    def compare_triangles(*expected):
        surfaces = read_gltf_surfaces(gltf.write(tmp_path), DependencyReader())
        triangles = np.concatenate([surface.triangles for surface in surfaces])
        assert sorted((triangles.round(4) + 0).tolist()) == sorted(np.array(expected, float).tolist())

    return compare_triangles


def add_skinned_mesh(gltf, joints, weights, **primitive):
    attributes = {"JOINTS_0": gltf.add_accessor(joints, "uint8"), "WEIGHTS_0": gltf.add_accessor(weights)}
    return gltf.add_mesh(attributes=attributes, **primitive)


def test_node_applies_scale_then_rotation_then_translation_then_its_parent(gltf, assert_triangles):
    child = gltf.add(
        "nodes", mesh=gltf.add_mesh(), scale=[2, 1, 1], rotation=QUARTER_TURN_ABOUT_Z, translation=[1, 0, 0]
    )
    gltf.add("nodes", children=[child], matrix=[3, 0, 0, 0, 0, 3, 0, 0, 0, 0, 3, 0, 0, 0, 5, 1])
    assert_triangles([(3, 0, 5), (3, 6, 5), (0, 0, 5)])


def test_mesh_is_placed_once_per_node(gltf, assert_triangles):
    mesh = gltf.add_mesh()
    gltf.add("nodes", mesh=mesh)
    gltf.add("nodes", mesh=mesh, translation=[0, 0, 2])
    assert_triangles(UNIT_TRIANGLE, np.add(UNIT_TRIANGLE, (0, 0, 2)))


def test_mirrored_node_keeps_faces_outward(gltf, assert_triangles):
    gltf.add("nodes", mesh=gltf.add_mesh(), scale=[-1, 1, 1])
    assert_triangles([(0, 1, 0), (-1, 0, 0), (0, 0, 0)])


def test_only_default_scene_is_read(gltf, assert_triangles):
    gltf.add("scenes", nodes=[gltf.add("nodes", mesh=gltf.add_mesh(), translation=[9, 0, 0])])
    gltf.root["scene"] = gltf.add("scenes", nodes=[gltf.add("nodes", mesh=gltf.add_mesh())])
    assert_triangles(UNIT_TRIANGLE)


def test_invisible_node_hides_its_children(gltf, assert_triangles):
    child = gltf.add("nodes", mesh=gltf.add_mesh(), translation=[9, 0, 0])
    gltf.add("nodes", children=[child], extensions={"KHR_node_visibility": {"visible": False}})
    gltf.add("nodes", mesh=gltf.add_mesh())
    assert_triangles(UNIT_TRIANGLE)


def test_gpu_instances_are_placed_in_their_nodes_frame(gltf, assert_triangles):
    attributes = {
        "TRANSLATION": gltf.add_accessor([(0, 0, 0), (0, 0, 1)]),
        "ROTATION": gltf.add_accessor([(0, 0, 0, 32767), (0, 0, 23170, 23170)], "int16", normalized=True),
        "SCALE": gltf.add_accessor([(1, 1, 1), (3, 1, 1)]),
    }
    extensions = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
    gltf.add("nodes", mesh=gltf.add_mesh(), scale=[2, 2, 2], extensions=extensions)
    assert_triangles([(0, 0, 0), (2, 0, 0), (0, 2, 0)], [(0, 0, 2), (0, 6, 2), (-2, 0, 2)])


def test_skinned_mesh_ignores_its_nodes_transform(gltf, assert_triangles):
    joint = gltf.add("nodes")
    inverse_bind_matrix = [1, 0, 0, 0, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1]
    skin = gltf.add("skins", joints=[joint], inverseBindMatrices=gltf.add_accessor([inverse_bind_matrix]))
    mesh = add_skinned_mesh(gltf, [(0, 0, 0, 0)] * 3, [(1, 0, 0, 0)] * 3)
    gltf.add("nodes", rotation=QUARTER_TURN_ABOUT_X, children=[joint, gltf.add("nodes", mesh=mesh, skin=skin)])
    assert_triangles(UNIT_TRIANGLE)


def test_skin_blends_its_joints(gltf, assert_triangles):
    skin = gltf.add("skins", joints=[gltf.add("nodes"), gltf.add("nodes", translation=[0, 0, 4])])
    mesh = add_skinned_mesh(gltf, [(0, 1, 0, 0)] * 3, [(1, 0, 0, 0), (0.75, 0.25, 0, 0), (0, 1, 0, 0)])
    gltf.add("nodes", mesh=mesh, skin=skin)
    assert_triangles([(0, 0, 0), (1, 0, 1), (0, 1, 4)])


def test_skin_reads_second_joint_set(gltf, assert_triangles):
    skin = gltf.add("skins", joints=[gltf.add("nodes"), gltf.add("nodes", translation=[0, 0, 4])])
    mesh = add_skinned_mesh(gltf, [(0, 0, 0, 0)] * 3, [(0.5, 0, 0, 0)] * 3)
    gltf.root["meshes"][mesh]["primitives"][0]["attributes"] |= {
        "JOINTS_1": gltf.add_accessor([(1, 0, 0, 0)] * 3, "uint8"),
        "WEIGHTS_1": gltf.add_accessor([(0.5, 0, 0, 0)] * 3),
    }
    gltf.add("nodes", mesh=mesh, skin=skin)
    assert_triangles(np.add(UNIT_TRIANGLE, (0, 0, 2)))


@pytest.mark.parametrize(("node_properties", "expected_z"), [({}, 1), ({"weights": [0.25]}, 0.5)])
def test_morph_weights_of_node_override_those_of_mesh(gltf, assert_triangles, node_properties, expected_z):
    mesh = gltf.add_mesh(targets=[{"POSITION": gltf.add_accessor([(0, 0, 0), (0, 0, 0), (0, 0, 2)])}])
    gltf.root["meshes"][mesh]["weights"] = [0.5]
    gltf.add("nodes", mesh=mesh, **node_properties)
    assert_triangles([(0, 0, 0), (1, 0, 0), (0, 1, expected_z)])


def test_sparse_morph_target_is_applied_before_skin(gltf, assert_triangles):
    sparse = {
        "count": 1,
        "indices": {"bufferView": gltf.add_buffer_view(np.uint16([1])), "componentType": 5123},
        "values": {"bufferView": gltf.add_buffer_view(np.float32([2, 0, 0]))},
    }
    target = gltf.add("accessors", componentType=5126, count=3, type="VEC3", sparse=sparse)
    mesh = add_skinned_mesh(gltf, [(0, 0, 0, 0)] * 3, [(1, 0, 0, 0)] * 3, targets=[{"POSITION": target}])
    skin = gltf.add("skins", joints=[gltf.add("nodes", rotation=QUARTER_TURN_ABOUT_Z)])
    gltf.add("nodes", mesh=mesh, skin=skin, weights=[1])
    assert_triangles([(0, 0, 0), (0, 3, 0), (-1, 0, 0)])


def test_quantized_interleaved_positions_are_read(gltf, assert_triangles):
    rows = np.int16([(9, 0, 0, 0), (9, 32767, 0, 0), (9, 0, -32768, 0)])
    view = gltf.add_buffer_view(rows, byteStride=8)
    positions = gltf.add(
        "accessors", bufferView=view, byteOffset=2, componentType=5122, normalized=True, count=3, type="VEC3"
    )
    gltf.root["extensionsRequired"] = ["KHR_mesh_quantization"]
    gltf.add("nodes", mesh=gltf.add_mesh(attributes={"POSITION": positions}))
    assert_triangles([(0, 0, 0), (1, 0, 0), (0, -1, 0)])


@pytest.mark.parametrize(("mode", "faces"), [(5, [(0, 1, 2), (1, 3, 2)]), (6, [(1, 2, 0), (2, 3, 0)])])
def test_strips_and_fans_are_triangulated(gltf, assert_triangles, mode, faces):
    positions = np.array([*UNIT_TRIANGLE, (1, 1, 1)])
    gltf.add("nodes", mesh=gltf.add_mesh(positions, mode=mode))
    assert_triangles(*positions[faces])


def test_lines_are_skipped(gltf, assert_triangles):
    gltf.add("nodes", mesh=gltf.add_mesh(mode=3), scale=[9, 9, 9])
    gltf.add("nodes", mesh=gltf.add_mesh())
    assert_triangles(UNIT_TRIANGLE)


def test_placement_agrees_with_trimesh(tmp_path):
    scene = trimesh.Scene()
    parent = trimesh.transformations.euler_matrix(0.3, 0.5, 0.7)
    scene.add_geometry(trimesh.creation.cone(1, 3), node_name="parent", transform=parent)
    child = trimesh.transformations.compose_matrix(scale=(1, 2, 3), translate=(4, 0, 1))
    scene.add_geometry(trimesh.creation.box(), parent_node_name="parent", transform=child)
    scene.export(tmp_path / "scene.glb")
    surfaces = read_gltf_surfaces(tmp_path / "scene.glb", DependencyReader())
    coordinates = np.concatenate([surface.triangles for surface in surfaces]).reshape(-1, 3)
    np.testing.assert_allclose(np.sort(coordinates, axis=0), np.sort(scene.triangles.reshape(-1, 3), axis=0), atol=1e-5)


@pytest.mark.parametrize(
    "name", ["KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_texture_basisu", "VENDOR_unknown"]
)
def test_unsupported_required_extension_is_rejected_by_name(gltf, tmp_path, name):
    gltf.add("nodes", mesh=gltf.add_mesh())
    gltf.root["extensionsRequired"] = [name]
    with pytest.raises(InputError, match=f"requires the glTF extension {name}"):
        read_mesh(gltf.write(tmp_path), "+z", "+y")


def test_draco_primitive_without_fallback_is_rejected_by_name(gltf, tmp_path):
    positions = gltf.add("accessors", componentType=5126, count=3, type="VEC3")
    extensions = {"KHR_draco_mesh_compression": {"bufferView": 0, "attributes": {"POSITION": 0}}}
    gltf.add("nodes", mesh=gltf.add_mesh(attributes={"POSITION": positions}, extensions=extensions))
    gltf.add("nodes", mesh=gltf.add_mesh())
    with pytest.raises(InputError, match="KHR_draco_mesh_compression"):
        read_mesh(gltf.write(tmp_path), "+z", "+y")


@pytest.mark.parametrize(
    ("collection", "changes", "message"),
    [
        ("nodes", {"children": [0]}, r"nodes\[0\] is in or under a cycle"),
        ("nodes", {"mesh": 7}, r"refers to meshes\[7\], but has 1"),
        ("nodes", {"scale": [0, 0, 0]}, "no triangles with an area"),
        ("nodes", {"translation": [float("nan"), 0, 0]}, "NaN or infinite"),
        ("nodes", {"matrix": [1, 2]}, "is not valid glTF 2.0"),
        ("accessors", {"count": 6}, r"bufferViews\[0\] is too small for 6 elements"),
        ("accessors", {"count": 10**12}, "the maximum is 3,000,000"),
        ("bufferViews", {"byteLength": 99}, r"buffers\[0\] is truncated"),
        ("buffers", {"uri": "absent.bin"}, "buffer 'absent.bin' is not a file"),
        ("buffers", {"uri": "https://example.invalid/mesh.bin"}, "is a URL"),
    ],
)
def test_invalid_element_is_rejected(gltf, tmp_path, collection, changes, message):
    gltf.add("nodes", mesh=gltf.add_mesh())
    gltf.root[collection][0] |= changes
    with pytest.raises(InputError, match=f"mesh.gltf: .*{message}"):
        read_mesh(gltf.write(tmp_path), "+z", "+y")


def test_instances_count_toward_face_limit(gltf, tmp_path):
    attributes = {"TRANSLATION": gltf.add_accessor(np.zeros((2000, 3)))}
    mesh = gltf.add_mesh(np.zeros((3000, 3)))
    gltf.add("nodes", mesh=mesh, extensions={"EXT_mesh_gpu_instancing": {"attributes": attributes}})
    with pytest.raises(InputError, match="2,000,000 triangles; the maximum is 1,000,000"):
        read_mesh(gltf.write(tmp_path), "+z", "+y")
