"""Reads the polygons of a Wavefront OBJ file."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from scenario_gen.assets.mesh_files.dependencies import (
    DependencyReader,
    decode_texture,
    find_dependency,
    require_dependency,
)
from scenario_gen.assets.mesh_files.mtl import MtlMaterial, read_mtl_materials
from scenario_gen.assets.mesh_files.obj_statements import iter_statements, parse_numbers
from scenario_gen.assets.mesh_files.polygons import triangulate_polygons
from scenario_gen.assets.mesh_files.surface import Surface, decode_srgb, validate_face_count
from scenario_gen.core.errors import InputError

# What exporters write after usemtl for faces that have no material.
_PLACEHOLDER_MATERIAL_NAMES = ("", "(null)", "none", "default")
_UNSUPPORTED_KEYWORDS = {"surf": "free-form surfaces", "call": "included files"}
_NO_COLOR = [np.nan] * 3


class _ObjContent:
    """The statements of an OBJ file, with zero-based indices."""

    def __init__(self) -> None:
        self.positions: list[list[float]] = []
        self.colors: list[list[float]] = []
        self.uvs: list[list[float]] = []
        self.library_names: list[str] = []
        # Position and UV indices, alternating, by material name, whether there are UVs, and vertex count.
        self.polygons: dict[tuple[str, bool], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._material_name = ""
        self._face_count = 0

    def add_statement(self, keyword: str, arguments: str) -> None:
        """Raises ValueError if the statement is invalid. Statements that affect only shading are ignored."""
        if keyword == "v":
            numbers = parse_numbers(arguments, (3, 4, 6, 7))
            self.positions.append(numbers[:3])
            self.colors.append(numbers[3:6] if len(numbers) >= 6 else _NO_COLOR)
        elif keyword == "vt":
            self.uvs.append([*parse_numbers(arguments, (1, 2, 3)), 0][:2])
        elif keyword in ("f", "fo"):
            self._add_polygon(arguments.partition("#")[0].split())
        elif keyword == "usemtl":
            self._material_name = arguments
        elif keyword == "mtllib":
            self.library_names.append(arguments)
        elif keyword in _UNSUPPORTED_KEYWORDS:
            raise ValueError(f"is not supported. Export {_UNSUPPORTED_KEYWORDS[keyword]} as polygons")

    def _add_polygon(self, references: list[str]) -> None:
        if len(references) < 3:
            raise ValueError(f"needs at least 3 vertices; got {len(references)}")
        indices = []
        has_uvs = True
        for reference in references:
            position_field, uv_field = f"{reference}/".split("/")[:2]
            indices.append(_parse_index(position_field, len(self.positions), "v"))
            indices.append(_parse_index(uv_field, len(self.uvs), "vt") if uv_field else 0)
            has_uvs = has_uvs and uv_field != ""
        self.polygons[self._material_name, has_uvs][len(references)] += indices
        self._face_count += len(references) - 2
        validate_face_count(self._face_count)


def _parse_index(text: str, element_count: int, keyword: str) -> int:
    """Converts a one-based index, or a negative one that counts from the last of `element_count`, to zero-based."""
    try:
        index = int(text)
    except ValueError:
        raise ValueError(f"needs integer indices; got {text!r}") from None
    if not 0 < abs(index) <= element_count:
        raise ValueError(f"refers to {keyword} {index}, but {element_count} are defined before it")
    return index - 1 if index > 0 else element_count + index


def read_obj_surfaces(path: Path, reader: DependencyReader) -> list[Surface]:
    """Returns the surfaces of the OBJ file `path`, with the materials of the MTL files that it names."""
    content = _ObjContent()
    for line_number, keyword, arguments in iter_statements(reader.read_file(path), path.name):
        try:
            content.add_statement(keyword, arguments)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"line {line_number}: {keyword} {error}.") from None
    positions = np.array(content.positions)
    uvs = np.array(content.uvs)
    colors = np.array(content.colors)
    is_8_bit = (colors > 1.5).any()  # some scanners write vertex colors from 0 to 255
    colors = decode_srgb(colors / 255 if is_8_bit else colors)
    materials = _read_materials(path.parent, content, reader)

    @cache
    def load_texture(texture_path: Path) -> np.ndarray:
        return decode_texture(reader.read_file(texture_path), texture_path.name)

    surfaces = []
    for (material_name, has_uvs), indices_by_vertex_count in content.polygons.items():
        triangle_groups = []
        for vertex_count, flat_indices in indices_by_vertex_count.items():
            polygons = np.reshape(flat_indices, (-1, vertex_count, 2))
            corners = triangulate_polygons(positions[polygons[..., 0]])
            triangle_groups.append(polygons[np.arange(len(polygons))[:, None, None], corners].reshape(-1, 3, 2))
        position_indices, uv_indices = np.moveaxis(np.concatenate(triangle_groups), 2, 0)
        face_uvs = uvs[uv_indices] if has_uvs else None
        material = materials[material_name]
        surfaces.append(
            material.build_surface(positions[position_indices], face_uvs, colors[position_indices], load_texture)
        )
    return surfaces


def _read_materials(directory: Path, content: _ObjContent, reader: DependencyReader) -> dict[str, MtlMaterial]:
    """Returns a material for every name that a face uses."""
    library_names = []
    for arguments in content.library_names:
        # One statement may name several files, or one file whose name contains spaces.
        names = arguments.split()
        is_list = all(name.lower().endswith(".mtl") for name in names) and not find_dependency(directory, arguments)
        library_names += names if is_list else [arguments.strip('"')]
    used_names = list(dict.fromkeys(name for name, _ in content.polygons))
    required_names = [name for name in used_names if name.lower() not in _PLACEHOLDER_MATERIAL_NAMES]
    materials: dict[str, MtlMaterial] = {}
    for library_name in library_names:
        if required_names or find_dependency(directory, library_name):
            library_path = require_dependency(directory, library_name, "material library")
            materials = read_mtl_materials(library_path, reader) | materials  # the first definition takes precedence
    for name in required_names:
        if library_names and name not in materials:
            raise InputError(f"material '{name}' is not defined in {', '.join(library_names)}.")
    return {name: materials.get(name, MtlMaterial()) for name in used_names}
