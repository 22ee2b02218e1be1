"""Reads KITTI-360's annotation windows, poses, timestamps and point clouds from its unpacked archives."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import numpy as np

from scenario_gen.cameras.calibration.kitti360 import EGO_FROM_POSE
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import is_rigid, orthonormalize_pose
from scenario_gen.importers.common import SkippedFrameError, SkipReason
from scenario_gen.importers.kitti360.classes import INSTANCES_PER_CLASS, MAX_SEMANTIC_ID
from scenario_gen.io.files import read_bytes, read_text

SEMANTICS_DIRECTORY = "data_3d_semantics/train"
STATIC_FRAME_INDEX = -1
_MAX_PLY_HEADER_BYTES = 4096
_DTYPE_BY_PLY_TYPE = {
    "float": "<f4",
    "float32": "<f4",
    "double": "<f8",
    "float64": "<f8",
    "uchar": "u1",
    "uint8": "u1",
    "short": "<i2",
    "ushort": "<u2",
    "int": "<i4",
    "int32": "<i4",
    "uint": "<u4",
}


def format_drive_name(drive: int) -> str:
    """Returns the directory name of `drive`."""
    return f"2013_05_28_drive_{drive:04d}_sync"


@dataclass(frozen=True, order=True)
class DriveWindow:
    """A range of a drive's frames that was annotated as a unit. Both ends are included."""

    drive: int
    first_frame: int
    last_frame: int
    split: str

    def contains_frame(self, frame_index: float) -> bool:
        """Returns whether `frame_index` is in the window."""
        return self.first_frame <= frame_index <= self.last_frame

    def overlaps_window(self, other: "DriveWindow") -> bool:
        """Returns whether `other`, a window of the same drive, has a frame in common with this one."""
        return other.first_frame <= self.last_frame and self.first_frame <= other.last_frame

    def get_point_cloud_path(self, root: Path, cloud_type: Literal["static", "dynamic"]) -> Path:
        """Returns the path under `root` of the window's point cloud of `cloud_type`."""
        filename = f"{self.first_frame:010d}_{self.last_frame:010d}.ply"
        return root / SEMANTICS_DIRECTORY / format_drive_name(self.drive) / cloud_type / filename


def read_windows(root: Path) -> list[DriveWindow]:
    """Returns the sorted windows of the official split lists under `root`."""
    windows = set()
    for split in ("train", "val"):
        path = root / SEMANTICS_DIRECTORY / f"2013_05_28_drive_{split}.txt"
        if not path.is_file():
            raise InputError(f"{path}: is missing. This split list is in the archive of accumulated point clouds.")
        for line_number, line in enumerate(read_text(path).splitlines(), 1):
            match = re.search(r"drive_(\d{4})_sync.static.(\d{10})_(\d{10})\.ply", line)
            if match:
                windows.add(DriveWindow(int(match[1]), int(match[2]), int(match[3]), split))
            elif line.strip():
                raise InputError(f"{path}:{line_number}: expected the path of a static point cloud; got {line[:80]!r}.")
    return sorted(windows)


def read_poses(path: Path) -> dict[int, np.ndarray | None]:
    """Returns the (4, 4) `world_from_ego` by frame index from the poses.txt at `path`, or None for an invalid row.

    Frames in which the vehicle was stationary have no row.
    """
    poses = {}
    for line in _read_lines(path):
        fields = line.split()
        if fields and fields[0].isdecimal():
            poses[int(fields[0])] = _parse_pose(fields[1:])
    return poses


def _parse_pose(values: list[str]) -> np.ndarray | None:
    try:
        world_from_pose = np.array([*values, 0, 0, 0, 1], float).reshape(4, 4)
    except ValueError:
        return None
    if not (np.isfinite(world_from_pose).all() and is_rigid(world_from_pose)):
        return None
    return orthonormalize_pose(world_from_pose) @ np.linalg.inv(EGO_FROM_POSE)


def read_timestamps_us(path: Path) -> dict[int, int]:
    """Returns the Unix time in microseconds by frame index from the timestamps.txt at `path`, read as UTC.

    A missing file gives no timestamps, and an invalid line gives none for its frame.
    """
    timestamps_us = {}
    for frame_index, line in enumerate(_read_lines(path) if path.is_file() else []):
        with suppress(ValueError):
            elapsed = datetime.fromisoformat(f"{line.strip()}Z") - datetime.fromtimestamp(0, UTC)
            timestamps_us[frame_index] = elapsed // timedelta(microseconds=1)
    return timestamps_us


def _read_lines(path: Path) -> list[str]:
    """Replaces undecodable bytes, so that they invalidate only their own line."""
    return read_bytes(path).decode("utf-8-sig", errors="replace").splitlines()


@dataclass(frozen=True)
class PointCloud:
    """Labeled points."""

    points: np.ndarray  # (N, 3) float32, in meters
    semantic_ids: np.ndarray  # (N,) uint8
    instance_ids: np.ndarray  # (N,) int32
    frame_indices: np.ndarray  # (N,) int32; STATIC_FRAME_INDEX in a static cloud

    def __getitem__(self, mask: np.ndarray) -> "PointCloud":
        return PointCloud(*(np.compress(mask, array, axis=0) for array in vars(self).values()))

    @classmethod
    def concatenate(cls, clouds: list["PointCloud"]) -> "PointCloud":
        """Returns one cloud with the points of all `clouds`."""
        return cls(*map(np.concatenate, zip(*(vars(cloud).values() for cloud in clouds), strict=True)))


def read_point_cloud(path: Path, origin_m: np.ndarray) -> PointCloud:
    """Returns the finite points of the PLY file at `path`, relative to the (3,) world position `origin_m`.

    Raises SkippedFrameError if the file is missing or corrupt, or does not have KITTI-360's labels.
    """
    if not path.is_file():
        raise SkippedFrameError(SkipReason.MISSING_POINT_CLOUD, path)
    try:
        vertices = _read_ply_vertices(path)
        # Releases differ in their property names, such as `semantic` and `semanticID`.
        properties = {name.lower().removesuffix("id"): vertices[name] for name in vertices.dtype.names or ()}
        points = np.empty((len(vertices), 3), np.float32)
        for axis, name in enumerate("xyz"):
            points[:, axis] = properties[name] - origin_m[axis]
        semantic_ids = properties["semantic"].astype(np.int32)
        instance_ids = properties["instance"].astype(np.int32)
    except (IndexError, KeyError, ValueError):
        raise SkippedFrameError(SkipReason.CORRUPT_POINT_CLOUD, path) from None
    if len(points) and not _are_kitti360_ids(semantic_ids, instance_ids):
        raise SkippedFrameError(SkipReason.UNKNOWN_CLASS_IDS, path)
    frame_indices = properties.get("timestamp", np.full(len(points), STATIC_FRAME_INDEX, np.int32)).astype(np.int32)
    cloud = PointCloud(points, semantic_ids.clip(0).astype(np.uint8), instance_ids, frame_indices)
    if np.isfinite(points.sum(dtype=float)):
        return cloud
    return cloud[np.isfinite(points.sum(axis=1))]


def _read_ply_vertices(path: Path) -> np.ndarray:
    """Returns a structured array with the layout that the header declares, which differs between releases."""
    with path.open("rb") as stream:
        header_bytes, terminator, _ = stream.read(_MAX_PLY_HEADER_BYTES).partition(b"end_header\n")
    header = header_bytes.decode("latin-1")
    offset = len(header_bytes) + len(terminator)
    vertex_count = int(re.findall(r"element vertex (\d+)", header)[0])
    properties = re.findall(r"property (\w+) (\w+)", header)
    dtype = np.dtype([(name, _DTYPE_BY_PLY_TYPE[ply_type]) for ply_type, name in properties])
    if "binary_little_endian" not in header or path.stat().st_size < offset + vertex_count * dtype.itemsize:
        raise ValueError("expected a complete little-endian binary PLY file")
    return np.fromfile(path, dtype, vertex_count, offset=offset)


def _are_kitti360_ids(semantic_ids: np.ndarray, instance_ids: np.ndarray) -> bool:
    if semantic_ids.min() < -1 or semantic_ids.max() > MAX_SEMANTIC_ID:
        return False
    has_instance = instance_ids % INSTANCES_PER_CLASS > 0
    mismatch_count = np.count_nonzero(has_instance & (instance_ids // INSTANCES_PER_CLASS != semantic_ids))
    return bool(mismatch_count <= 0.5 * np.count_nonzero(has_instance))
