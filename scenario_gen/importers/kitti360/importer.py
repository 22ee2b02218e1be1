"""Plans an import of KITTI-360, and converts one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from scenario_gen.cameras.calibration.kitti360 import FISHEYE_CAMERA_NAMES, load_fisheye_cameras, load_front_camera
from scenario_gen.cameras.calibration.rigs import list_calibration_paths
from scenario_gen.cameras.ego_masks import read_ego_mask
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Label
from scenario_gen.dataset.records import Sample
from scenario_gen.importers.common import (
    SOURCE_FINGERPRINT_KEY,
    ImportPlan,
    SkipCounter,
    SkippedFrameError,
    SkipReason,
    parse_frame_filter,
    require_directory,
)
from scenario_gen.importers.kitti360.accumulation import load_accumulated_point_cloud
from scenario_gen.importers.kitti360.agreement import compute_agreement
from scenario_gen.importers.kitti360.boxes import get_box_file_path
from scenario_gen.importers.kitti360.ego_mask import build_default_ego_mask
from scenario_gen.importers.kitti360.files import (
    SEMANTICS_DIRECTORY,
    DriveWindow,
    format_drive_name,
    read_poses,
    read_timestamps_us,
    read_windows,
)
from scenario_gen.importers.kitti360.objects import build_actor
from scenario_gen.importers.samples import FrameMetadata, derive_labels, read_camera_image
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.scene.scene import Scene

_NOMINAL_FRAME_INTERVAL_S = 0.1
# A moving car has no box in the earlier frames (kitti360Scripts issue 40).
_FIRST_LABELED_FRAME_BY_DRIVE = {0: 250}
_REQUIRED_DIRECTORIES = {
    "calibration": "the calibration files",
    "data_poses": "the vehicle poses",
    "data_2d_raw": "the fisheye images",
    "data_3d_bboxes": "the 3D boxes",
    SEMANTICS_DIRECTORY: "the accumulated point clouds",
}


@dataclass(frozen=True, eq=False)
class Kitti360Frame:
    """One frame to import, with the windows that provide its geometry."""

    window: DriveWindow
    neighbor_windows: tuple[DriveWindow, ...]
    frame_index: int
    world_from_ego: np.ndarray  # (4, 4)
    time_s: float  # since the drive's frame 0
    timestamps_us: dict[str, int | None]  # by camera name

    @property
    def id(self) -> str:
        return f"kitti360-{self.window.drive:04d}-{self.frame_index:010d}"


def plan_import(
    root: Path, drives: Sequence[int], frames: str | None, every: int, ego_masks: Mapping[str, Path]
) -> ImportPlan:
    """Returns the plan that imports `drives`, or all drives if it is empty, from the archives under `root`.

    `frames` and `every` select by frame index. `ego_masks` replaces the default masks, by camera name.
    """
    require_directory(root, "KITTI-360's unpacked archives")
    for directory, contents in _REQUIRED_DIRECTORIES.items():
        require_directory(root / directory, f"KITTI-360's archive of {contents}")
    calibration_directory = root / "calibration"
    cameras = _load_masked_cameras(calibration_directory, ego_masks)
    front_camera = load_front_camera(calibration_directory) if (root / "data_2d_semantics").is_dir() else None
    windows = read_windows(root)
    is_in_frames = parse_frame_filter(frames)

    skip_counter = SkipCounter()
    planned_frames = []
    for drive in _select_drives(root, drives):
        drive_windows = [window for window in windows if window.drive == drive]
        frame_indices = [
            index for index in _list_frame_indices(root, drive) if is_in_frames(index) and index % every == 0
        ]
        poses_path = root / "data_poses" / format_drive_name(drive) / "poses.txt"
        poses = read_poses(poses_path) if drive_windows and frame_indices and poses_path.is_file() else {}
        timestamps_us = {
            name: read_timestamps_us(_get_image_directory(root, drive, name).with_name("timestamps.txt"))
            for name in FISHEYE_CAMERA_NAMES
        }
        for frame_index in frame_indices:
            try:
                planned_frames.append(_plan_frame(root, drive, frame_index, drive_windows, poses, timestamps_us))
            except SkippedFrameError as error:
                skip_counter.record_skip(error)

    checksums = "".join(map(compute_file_sha256, list_calibration_paths(calibration_directory)))
    masks = "".join(str(camera.ego_mask) for camera in cameras)
    fingerprint = {
        SOURCE_FINGERPRINT_KEY: "kitti360",
        "the calibration or the ego masks": compute_sha256(checksums + masks)[:16],
    }
    return ImportPlan(fingerprint, planned_frames, partial(_convert_frame, root, cameras, front_camera), skip_counter)


def _load_masked_cameras(calibration_directory: Path, ego_masks: Mapping[str, Path]) -> list[Camera]:
    for name in sorted(ego_masks):
        if name not in FISHEYE_CAMERA_NAMES:
            raise InputError(f"ego_masks: the camera must be {' or '.join(FISHEYE_CAMERA_NAMES)}; got '{name}'.")
    cameras = []
    for camera in load_fisheye_cameras(calibration_directory):
        mask_path = ego_masks.get(camera.name)
        ego_mask = read_ego_mask(mask_path, camera.lens) if mask_path else build_default_ego_mask(camera)
        cameras.append(replace(camera, ego_mask=ego_mask))
    return cameras


def _select_drives(root: Path, drives: Sequence[int]) -> list[int]:
    directories = (root / "data_2d_raw").glob("2013_05_28_drive_[0-9][0-9][0-9][0-9]_sync")
    available_drives = sorted(int(directory.name.split("_")[-2]) for directory in directories)
    for drive in sorted(drives):
        if drive not in available_drives:
            directory = root / "data_2d_raw" / format_drive_name(drive)
            raise InputError(f"{directory}: no such directory. drives must be among {available_drives}; got {drive}.")
    return sorted(set(drives or available_drives))


def _get_image_directory(root: Path, drive: int, camera_name: str) -> Path:
    return root / "data_2d_raw" / format_drive_name(drive) / camera_name / "data_rgb"


def _list_frame_indices(root: Path, drive: int) -> list[int]:
    directories = [_get_image_directory(root, drive, name) for name in FISHEYE_CAMERA_NAMES]
    return sorted({int(path.stem) for directory in directories for path in directory.glob("[0-9]" * 10 + ".png")})


def _plan_frame(
    root: Path,
    drive: int,
    frame_index: int,
    windows: list[DriveWindow],
    poses: dict[int, np.ndarray | None],
    timestamps_us: dict[str, dict[int, int]],
) -> Kitti360Frame:
    description = f"drive {drive}, frame {frame_index}"
    containing_windows = [window for window in windows if window.contains_frame(frame_index)]
    if windows and frame_index not in poses:
        raise SkippedFrameError(SkipReason.MISSING_POSE, description)
    if not containing_windows:
        raise SkippedFrameError(SkipReason.OUTSIDE_WINDOWS, description)
    if len({window.split for window in containing_windows}) > 1:
        raise SkippedFrameError(SkipReason.SHARED_BY_SPLITS, description)
    if frame_index < _FIRST_LABELED_FRAME_BY_DRIVE.get(drive, 0):
        raise SkippedFrameError(SkipReason.UNLABELED_CAR, description)
    box_path = get_box_file_path(root, drive)
    if not box_path.is_file():
        raise SkippedFrameError(SkipReason.MISSING_BOX_FILE, box_path)
    world_from_ego = poses[frame_index]
    if world_from_ego is None:
        raise SkippedFrameError(SkipReason.INVALID_POSE, description)
    window = containing_windows[0]
    neighbor_windows = tuple(other for other in windows if other != window and other.overlaps_window(window))
    time_s = _compute_time_s(frame_index, timestamps_us[FISHEYE_CAMERA_NAMES[0]])
    frame_timestamps_us = {name: timestamps.get(frame_index) for name, timestamps in timestamps_us.items()}
    return Kitti360Frame(window, neighbor_windows, frame_index, world_from_ego, time_s, frame_timestamps_us)


def _compute_time_s(frame_index: int, timestamps_us: dict[int, int]) -> float:
    if 0 in timestamps_us and frame_index in timestamps_us:
        return (timestamps_us[frame_index] - timestamps_us[0]) / 1e6
    return round(frame_index * _NOMINAL_FRAME_INTERVAL_S, 1)


def _convert_frame(root: Path, cameras: list[Camera], front_camera: Camera | None, frame: Kitti360Frame) -> Sample:
    window = frame.window
    filename = f"{frame.frame_index:010d}.png"
    source_paths = (window.get_point_cloud_path(root, "static"), get_box_file_path(root, window.drive))
    modified_ns = max(path.stat().st_mtime_ns for path in source_paths if path.exists())
    cloud = load_accumulated_point_cloud(root, window, frame.neighbor_windows, modified_ns)
    source_images = [
        read_camera_image(_get_image_directory(root, window.drive, camera.name) / filename, camera)
        for camera in cameras
    ]
    objects = cloud.get_frame_objects(frame.frame_index, frame.world_from_ego)
    actors = tuple(
        build_actor(box, annotated_object, frame.world_from_ego) for box, annotated_object in objects.items()
    )
    scene = AcceleratedScene(Scene((), actors))
    unreliable_ids = {box.instance_id for box, annotated_object in objects.items() if not annotated_object.is_reliable}

    def derive_camera_labels(camera: Camera) -> list[Label]:
        occluders = cloud.build_occluders(frame.world_from_ego, camera.ego_from_camera[:3, 3])
        return derive_labels(View(scene, camera, occluders), unreliable_ids)

    agreement = None
    mask_path = root / "data_2d_semantics/train" / format_drive_name(window.drive) / "image_00/instance" / filename
    if front_camera and mask_path.is_file():
        agreement = compute_agreement(mask_path, front_camera, derive_camera_labels(front_camera))
    metadata = FrameMetadata(
        sample_id=frame.id,
        source_name="KITTI-360",
        scene_id=f"kitti360-{window.drive:04d}-{window.first_frame:010d}",
        split=window.split,
        conditions={"time": "day"},  # Every drive was recorded by day. The weather is not annotated.
        time_s=frame.time_s,
    )
    image_records = [
        metadata.build_image_record(
            camera, source.image, derive_camera_labels(camera), frame.timestamps_us[camera.name]
        )
        for camera, source in zip(cameras, source_images, strict=True)
    ]
    voxels = cloud.build_occupancy(objects, frame.world_from_ego)
    return metadata.build_sample(image_records, source_images, voxels, actors, agreement)
