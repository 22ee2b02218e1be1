"""Reads Occ3D and SurroundOcc files as voxel grids with this project's class ids."""

import re
from pathlib import Path

import numpy as np

from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import make_pose
from scenario_gen.io.arrays import CORRUPT_ARRAY_ERRORS, load_arrays
from scenario_gen.io.files import read_bytes
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.scene.voxels import VoxelGrid
from scenario_gen.sources.lidar_pose import estimate_lidar_pose

MAX_GRID_BYTES = 100_000_000
_GRID_SHAPE = (200, 200, 16)
# In order of nuScenes class id. Construction vehicles and trailers map to truck, and "other flat" to terrain.
_CLASS_NAMES = (
    "other barrier bicycle bus car truck motorcycle person cone truck truck "
    "road terrain sidewalk terrain building vegetation sky"
)
_CLASS_ID_BY_NUSCENES_ID = np.array([CLASS_ID[name] for name in _CLASS_NAMES.split()], np.uint8)
_FREE_SPACE_ID = 17
_SURROUNDOCC_LIDAR_FROM_GRID = make_pose((-50, -50, -5))


def list_grid_files(path: Path, grid_format: str) -> list[Path]:
    """Returns `path` if it is a file, and otherwise the sorted files of `grid_format` in its directory tree."""
    if path.is_file():
        return [path]
    pattern = "*.npz" if grid_format == "occ3d" else "*.npy"
    grid_paths = sorted(grid_path for grid_path in path.rglob(pattern) if not grid_path.name.startswith("."))
    if not grid_paths:
        raise InputError(f"{path}: contains no {pattern} file.")
    return grid_paths


def get_grid_scene_id(path: Path) -> str:
    """Returns the scene id of the grid at `path`: its drive if the path names one, and otherwise a content hash."""
    if re.fullmatch(r"scene-\d+", path.parent.parent.name):
        return f"nuscenes-{path.parent.parent.name}"
    if match := re.match(r"(n\d{3}-[\d+-]+)__LIDAR_TOP__", path.name):
        return f"nuscenes-{match[1]}"
    return f"grid-{compute_file_sha256(path)[:16]}"


def read_grid_bytes(path: Path) -> bytes:
    """Returns the content of `path`. Raises InputError if it exceeds `MAX_GRID_BYTES`."""
    if path.is_file() and path.stat().st_size > MAX_GRID_BYTES:
        raise InputError(f"{path}: size {path.stat().st_size} bytes exceeds the limit of {MAX_GRID_BYTES // 10**6} MB.")
    return read_bytes(path)


def parse_grid(
    content: bytes, path: str | Path, grid_format: str, ego_from_lidar: np.ndarray | None = None
) -> VoxelGrid:
    """Parses `content`, the bytes of `path`, into voxels in the file's ego frame, whose z = 0 may not be the ground.

    A SurroundOcc grid is in the lidar's frame. Without the (4, 4) calibration `ego_from_lidar`, that is estimated.
    """
    try:
        loaded = load_arrays(content, path, MAX_GRID_BYTES)
        keys = None if isinstance(loaded, np.ndarray) else list(loaded)
        array = loaded if isinstance(loaded, np.ndarray) else loaded.get("semantics")
    except InputError:
        raise
    except CORRUPT_ARRAY_ERRORS:
        raise InputError(f"{path}: not a valid NumPy file: it is truncated, or contains pickled objects.") from None
    if grid_format == "occ3d":
        return _parse_occ3d(path, array, keys)
    lidar_grid = _parse_surroundocc(path, array, keys)
    return lidar_grid.transform(estimate_lidar_pose(lidar_grid, path) if ego_from_lidar is None else ego_from_lidar)


def _parse_occ3d(path: str | Path, semantics: np.ndarray | None, keys: list[str] | None) -> VoxelGrid:
    if semantics is None or semantics.shape != _GRID_SHAPE or semantics.dtype.kind not in "iu":
        raise InputError(
            f"{path}: not an Occ3D grid, which is an .npz with integer 'semantics' of shape {_GRID_SHAPE}; "
            f"got {_describe_array(semantics, keys)}."
        )
    if {"flow", "instances"} & set(keys or ()) or semantics.min() < 0 or semantics.max() != _FREE_SPACE_ID:
        raise InputError(
            f"{path}: its class ids range from {semantics.min()} to {semantics.max()} and are not Occ3D's, in which "
            f"{_FREE_SPACE_ID} is free space. OpenOcc files have the same key and shape but other ids."
        )
    return VoxelGrid(_CLASS_ID_BY_NUSCENES_ID[semantics], 0.4, make_pose((-40, -40, -1)))


def _parse_surroundocc(path: str | Path, rows: np.ndarray | None, keys: list[str] | None) -> VoxelGrid:
    if keys is not None or rows is None or rows.ndim != 2 or rows.shape[1] != 4 or rows.dtype.kind not in "iuf":
        raise InputError(
            f"{path}: not a SurroundOcc grid, which is an .npy of (N, 4) rows of x, y and z index and class; "
            f"got {_describe_array(rows, keys)}."
        )
    is_valid = ((rows >= 0) & (rows < (*_GRID_SHAPE, _FREE_SPACE_ID)) & (rows == np.round(rows))).all(axis=1)
    if not is_valid.all():
        raise InputError(
            f"{path}: SurroundOcc rows must be integer indices into {_GRID_SHAPE}, not meters, and a class below "
            f"{_FREE_SPACE_ID}; got {rows[~is_valid][0].tolist()}."
        )
    x, y, z, nuscenes_ids = rows.astype(int).T
    class_ids = np.zeros(_GRID_SHAPE, np.uint8)
    class_ids[x, y, z] = _CLASS_ID_BY_NUSCENES_ID[nuscenes_ids]
    return VoxelGrid(class_ids, 0.5, _SURROUNDOCC_LIDAR_FROM_GRID)


def _describe_array(array: np.ndarray | None, keys: list[str] | None) -> str:
    return f"an .npz with the keys {keys}" if array is None else f"{array.dtype} of shape {array.shape}"
