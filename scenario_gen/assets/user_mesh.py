"""Loads a user's glTF or OBJ file as a mesh."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from scenario_gen.assets.mesh_files.baking import bake_surfaces
from scenario_gen.assets.mesh_files.dependencies import DependencyReader
from scenario_gen.assets.mesh_files.gltf import read_gltf_surfaces
from scenario_gen.assets.mesh_files.obj import read_obj_surfaces
from scenario_gen.core.errors import InputError
from scenario_gen.scene.mesh import Mesh

_SURFACE_READERS = {".glb": read_gltf_surfaces, ".gltf": read_gltf_surfaces, ".obj": read_obj_surfaces}
_MIN_RELATIVE_HEIGHT = 1e-4


@dataclass(frozen=True)
class _LoadedMesh:
    mesh: Mesh
    file_versions: dict[Path, tuple[int, int] | None]


def read_mesh(path: Path, front_axis: str, up_axis: str) -> Mesh:
    """Reads `path`, rotated so that its `front_axis` and `up_axis`, such as `-z` and `+y`, become +x and +z.

    The mesh has the file's proportions, at an arbitrary position and scale. Raises InputError if it cannot be used.
    """
    front, up = _parse_axis(front_axis), _parse_axis(up_axis)
    rotation = np.eye(4)
    rotation[:3, :3] = (front, np.cross(up, front), up)
    mesh = _get_current_mesh(path).mesh.transform(rotation)
    size = np.ptp(mesh.bounds, axis=0)
    if size[2] < _MIN_RELATIVE_HEIGHT * size.max():
        raise InputError(f"{path}: has no height along mesh_up ({up_axis}). Set mesh_up to the file's up axis.")
    return mesh


def list_mesh_paths(path: Path) -> list[Path]:
    """Returns `path` and the buffers, material libraries and textures that reading it needs."""
    return list(_get_current_mesh(path).file_versions)


def _parse_axis(axis: str) -> np.ndarray:
    sign, name = axis[0], axis[1]
    return np.eye(3)["xyz".index(name)] * (-1 if sign == "-" else 1)


def _get_file_version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _get_current_mesh(path: Path) -> _LoadedMesh:
    """Returns the cached mesh of `path`, unless one of its files has changed since it was read."""
    loaded = _load_mesh(path)
    if any(_get_file_version(dependency) != version for dependency, version in loaded.file_versions.items()):
        _load_mesh.cache_clear()
        return _load_mesh(path)
    return loaded


@lru_cache(maxsize=16)
def _load_mesh(path: Path) -> _LoadedMesh:
    if path.suffix.lower() not in _SURFACE_READERS or not path.is_file():
        raise InputError(f"{path}: mesh must be a .glb, .gltf or .obj file.")
    reader = DependencyReader()
    try:
        mesh = bake_surfaces(_SURFACE_READERS[path.suffix.lower()](path, reader))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return _LoadedMesh(mesh, {dependency: _get_file_version(dependency) for dependency in reader.paths})
