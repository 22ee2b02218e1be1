import shutil

import numpy as np
import pytest
from PIL import Image
from pytest import approx

from scenario_gen import InputError
from scenario_gen.assets.user_mesh import list_mesh_paths
from testing.mesh_probes import measure_area, probe_color

RED, GREEN, BLUE = (1, 0, 0), (0, 1, 0), (0, 0, 1)
VERTICES = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
SQUARE = f"mtllib mesh.mtl\n{VERTICES}usemtl paint\nf 1/1 2/2 3/3 4/4\n"


@pytest.fixture
def write_obj(tmp_path):
    """Writes an OBJ file, and a library with the statements of its material `paint`, beside some textures."""
    (tmp_path / "maps").mkdir()
    Image.new("RGB", (1, 1), "red").save(tmp_path / "maps/my red.png")
    images = {
        "quadrants": [[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]],
        "gray_mask": [[255, 255, 255, 0]],
        "cutout": [[(9, 0, 0, 255), (9, 0, 0, 0)]],
    }
    for name, texels in images.items():
        Image.fromarray(np.uint8(texels)).save(tmp_path / f"{name}.png")

    def write_files(material="", obj=SQUARE):
        (tmp_path / "mesh.mtl").write_text(f"newmtl paint\n{material}\n")
        (tmp_path / "mesh.obj").write_text(obj)
        return tmp_path / "mesh.obj"

    return write_files


@pytest.mark.parametrize(
    "arguments",
    [
        "maps/my red.png",
        "maps\\my red.png",
        ".\\\\maps\\\\my red.png",
        "MAPS/My Red.PNG",
        '"maps/my red.png"',
        "C:\\Users\\author\\project\\maps\\my red.png",
        "/home/author/maps/my red.png",
        "-bm 0.5 -s 1 1 1 -o 0 0 -blendu off -mm 0 1 maps/my red.png",
    ],
)
def test_texture_path_is_resolved(write_obj, arguments):
    assert probe_color(write_obj(f"Kd 0.6 0.6 0.6\nmap_Kd {arguments}")) == RED


def test_texture_path_is_relative_to_its_library(write_obj, tmp_path):
    path = write_obj(obj=SQUARE.replace("mesh.mtl", "maps\\my library.mtl"))
    (tmp_path / "maps/my library.mtl").write_text("newmtl paint\nmap_Kd ../quadrants.png\n")
    assert list_mesh_paths(path) == [path, tmp_path / "maps/my library.mtl", tmp_path / "quadrants.png"]


@pytest.mark.parametrize("texture_name", ["../maps/my red.png", "{directory}/maps/my red.png"])
def test_dependencies_are_found_under_another_root(write_obj, tmp_path, texture_name):
    """A cluster's node holds each listed file at the driver's path, under a directory of its own."""
    write_obj(f"map_Kd {texture_name.format(directory=tmp_path)}")
    (tmp_path / "model").mkdir()
    for name in ("mesh.obj", "mesh.mtl"):
        shutil.move(tmp_path / name, tmp_path / "model")
    node_paths = []
    for path in list_mesh_paths(tmp_path / "model/mesh.obj"):
        node_paths.append(tmp_path / "node" / path.relative_to(path.anchor))
        node_paths[-1].parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, node_paths[-1])
    assert probe_color(node_paths[0]) == RED


def test_unused_textures_need_not_exist(write_obj):
    assert probe_color(write_obj("Kd 0 1 0\nmap_Bump absent.png\nnewmtl unused\nmap_Kd absent.png")) == GREEN


def test_one_statement_names_several_libraries(write_obj, tmp_path):
    (tmp_path / "first.mtl").write_text("newmtl other\nKd 1 0 0\n")
    assert probe_color(write_obj("Kd 0 1 0", SQUARE.replace("mesh.mtl", "first.mtl mesh.mtl"))) == GREEN


@pytest.mark.parametrize(
    ("options", "expected"), [("", BLUE), ("-o 0 0.5", RED), ("-s 2.5 3 1", GREEN), ("-o -1.5 -clamp on", BLUE)]
)
def test_texture_options_are_applied(write_obj, options, expected):
    assert probe_color(write_obj(f"map_Kd {options} quadrants.png"), 0.3, 0.22) == expected


@pytest.mark.parametrize(
    ("material", "expected_area"),
    [
        ("map_d gray_mask.png", 0.75),
        ("map_Kd cutout.png\nmap_d cutout.png", 0.5),
        ("map_Kd cutout.png", 1),
        ("map_Kd quadrants.png\nmap_d quadrants.png", 1),
        ("map_d -imfchan b quadrants.png", 0.5),
        ("d 1\nTr 1", 1),
    ],
)
def test_opacity_cuts_holes(write_obj, material, expected_area):
    assert measure_area(write_obj(material)) == approx(expected_area, abs=0.01)


@pytest.mark.parametrize("material", ["d 0", "Tr 1"])
def test_transparent_faces_are_removed(write_obj, material):
    obj = f"mtllib mesh.mtl\n{VERTICES}f 1 2 3\nusemtl paint\nf 1 3 4\n"
    assert measure_area(write_obj(material, obj)) == approx(0.5)


@pytest.mark.parametrize("color", ["1 0.737 0", "255 188 0"])
def test_vertex_colors_are_srgb_and_replace_diffuse_color(write_obj, color):
    obj = SQUARE.replace(" 0\nv", f" 0 {color}\nv", 4)
    assert probe_color(write_obj("Kd 0.8 0.8 0.8", obj)) == approx((1, 0.5, 0), abs=0.01)


@pytest.mark.parametrize("first_index", range(8))
@pytest.mark.parametrize("step", [1, -1])
def test_concave_polygon_keeps_its_outline(write_obj, first_index, step):
    outline = [(0, 0), (4, 0), (4, 4), (3, 4), (3, 1), (1, 1), (1, 4), (0, 4)]
    indices = np.roll(np.arange(1, 9), first_index)[::step]
    obj = "".join(f"v {x} {y} 0\n" for x, y in outline) + f"f {' '.join(map(str, indices))}\n"
    assert measure_area(write_obj(obj=obj)) == approx(10 / 16)


@pytest.mark.parametrize("face", ["f -4 -3 -2 -1", "f 1//1 2//1 3//1 4//1", "f 1/1/1 2/2/1 \\\n3/3/1\t4/4/1 # lid"])
def test_face_syntax_is_read(write_obj, face):
    assert measure_area(write_obj(obj=f"{VERTICES}vn 0 0 1\n{face}\n")) == approx(1)


def test_material_names_in_legacy_encoding_are_matched(write_obj, tmp_path):
    path = write_obj()
    path.write_bytes(SQUARE.replace("paint", "Grün #2").replace("\n", "\r\n").encode("cp1252"))
    (tmp_path / "mesh.mtl").write_bytes("newmtl Grün #2\nKd 0 1 0\nnewmtl Grän #2\nKd 1 0 0\n".encode("cp1252"))
    assert probe_color(path) == GREEN


@pytest.mark.parametrize(("scale", "offset"), [(1e-5, 0), (1, 5e7)])
def test_units_and_origin_do_not_affect_geometry(write_obj, scale, offset):
    points = np.array([(0, 0), (1, 0), (0.3, 0.7)]) * scale + offset
    obj = "".join(f"v {x} {y} 0\n" for x, y in points) + "f 1 2 3\n"
    assert measure_area(write_obj(obj=obj)) == approx(0.35)


@pytest.mark.parametrize(
    ("material", "obj", "message"),
    [
        ("map_Kd maps/absent.png", SQUARE, "mesh.mtl:2: map_Kd texture 'maps/absent.png' is not a file"),
        ("map_Kd mesh.obj", SQUARE, "texture 'mesh.obj' is not in a supported image format"),
        ("map_Kd -mm 0.2 1 quadrants.png", SQUARE, "option -mm 0.2 1 is not supported"),
        ("Kd spectral steel.rfl", SQUARE, "mesh.mtl:2: Kd needs 1 or 3 finite numbers; got 'spectral"),
        ("Kd 255 0 0", SQUARE, r"Kd must be in \[0, 1\]; got 255 0 0"),
        ("", SQUARE.replace("mesh.mtl", "absent.mtl"), "material library 'absent.mtl' is not a file"),
        ("", SQUARE.replace("paint", "chrome"), "material 'chrome' is not defined in mesh.mtl"),
        ("", "v 0,5 0 0\n", "line 1: v needs .* numbers; got '0,5 0 0'"),
        ("", f"{VERTICES}f 1 2 9\n", "line 9: f refers to v 9, but 4 are defined"),
        ("", f"{VERTICES}f 1 2\n", "line 9: f needs at least 3 vertices"),
        ("", f"{SQUARE}surf 0 1 0 1 1 2 3 4\n", "surf is not supported"),
        ("", "v 0 0 0\nv 1 0 0\nv 0 0 1\nf 1 2 3\n", r"no height along mesh_up \(\+y\)"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(write_obj, material, obj, message):
    with pytest.raises(InputError, match=f"mesh.obj: .*{message}"):
        probe_color(write_obj(material, obj))
