"""Plans an import of nuScenes through its devkit, and converts one keyframe."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.classes import CLASS_ID, GROUND_CLASS_IDS
from scenario_gen.core.errors import InputError, format_suggestion, summarize_exception
from scenario_gen.core.extras import require_extra
from scenario_gen.core.labels import Label
from scenario_gen.core.transforms import get_yaw_deg, make_pose_from_quaternion, transform_points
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
from scenario_gen.importers.hulls import build_hull_from_box
from scenario_gen.importers.samples import FrameMetadata, derive_labels, read_camera_image
from scenario_gen.io.paths import make_slug
from scenario_gen.raycast.range_map import RangeMap
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.scene.scene import Actor, Scene, SceneObject
from scenario_gen.scene.voxels import VoxelGrid
from scenario_gen.sources.grid_files import parse_grid, read_grid_bytes

if TYPE_CHECKING:
    from nuscenes import NuScenes

logger = logging.getLogger(__name__)

_TableRow = dict[str, Any]


class _ClassMapping(NamedTuple):
    class_name: str
    is_exact: bool = True  # False for a category that only resembles the class; its objects are ignore regions


class _GridFile(NamedTuple):
    path: Path
    format: str


CAMERA_NAMES = ("CAM_FRONT", "CAM_FRONT_RIGHT", "CAM_BACK_RIGHT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_FRONT_LEFT")
_LIDAR_NAME = "LIDAR_TOP"
_DEVKIT_SPLITS_BY_VERSION = {
    "v1.0-trainval": {"train": "train", "val": "val"},
    "v1.0-mini": {"train": "mini_train", "val": "mini_val"},
}
# The first matching prefix applies.
_CLASS_BY_CATEGORY_PREFIX = {
    "human.pedestrian.stroller": _ClassMapping("pram"),
    "human.pedestrian.wheelchair": _ClassMapping("wheelchair", is_exact=False),
    "human.pedestrian.personal_mobility": _ClassMapping("rider", is_exact=False),
    "human": _ClassMapping("person"),
    "vehicle.car": _ClassMapping("car"),
    "vehicle.emergency.police": _ClassMapping("car"),
    "vehicle.motorcycle": _ClassMapping("motorcycle"),
    "vehicle.bicycle": _ClassMapping("bicycle"),
    "vehicle.bus": _ClassMapping("bus"),
    "vehicle.truck": _ClassMapping("truck"),
    "vehicle": _ClassMapping("truck", is_exact=False),
    "movable_object.barrier": _ClassMapping("barrier"),
    "movable_object.trafficcone": _ClassMapping("cone"),
    "movable_object.pushable_pullable": _ClassMapping("trolley", is_exact=False),
    "static_object.bicycle_rack": _ClassMapping("bicycle", is_exact=False),
    "animal": _ClassMapping("dog", is_exact=False),
}
_LOWEST_VISIBILITY_LEVEL = "v0-40"
_MAX_IMAGE_SIZE_PX = 8192


@dataclass(frozen=True, eq=False)
class AnnotatedObject:
    """One 3D box annotation, in the keyframe's ego frame."""

    class_name: str
    is_reliable: bool
    is_mostly_occluded: bool
    has_rider: bool
    ego_from_box: np.ndarray  # (4, 4); the box frame's origin is its center
    size_m: np.ndarray  # (3,) length, width and height
    velocity_m_per_s: np.ndarray  # (3,)


@dataclass(frozen=True, eq=False)
class CameraCapture:
    """One image of a keyframe."""

    camera: Camera  # with its pose at `timestamp_us`, in the keyframe's ego frame
    image_path: Path
    timestamp_us: int


@dataclass(frozen=True, eq=False)
class Keyframe:
    """Everything that the conversion of one nuScenes sample needs from the tables."""

    metadata: FrameMetadata
    timestamp_us: int  # of the lidar scan, to which the boxes and the ego frame refer
    captures: list[CameraCapture]
    objects: list[AnnotatedObject]
    grid_file: _GridFile | None
    ego_from_lidar: np.ndarray  # (4, 4)

    @property
    def id(self) -> str:
        return self.metadata.sample_id


def plan_import(
    root: Path, version: str | None, scenes: Sequence[str], frames: str | None, every: int, occupancy: Path | None
) -> ImportPlan:
    """Returns the plan that imports the tables of `version` under `root`, with the grids under `occupancy`.

    `scenes` are names or numbers; none selects all. `frames` and `every` select by the keyframe's index in its scene.
    """
    require_directory(root, "nuScenes' unpacked archives")
    version = version or next((name for name in _DEVKIT_SPLITS_BY_VERSION if (root / name).is_dir()), "v1.0-trainval")
    if version not in _DEVKIT_SPLITS_BY_VERSION:
        annotated_versions = " or ".join(_DEVKIT_SPLITS_BY_VERSION)
        raise InputError(f"version must be {annotated_versions}, which have boxes; got '{version}'.")
    require_directory(root / version, "nuScenes' tables")
    is_in_frames = parse_frame_filter(frames)
    grid_files = _index_grid_files(root, occupancy)
    require_extra("nuscenes", "nuscenes")
    from nuscenes import NuScenes

    logger.info("Reading the tables of %s.", version)
    skip_counter = SkipCounter()
    try:
        tables = NuScenes(version, str(root), verbose=False)
        keyframes = _read_keyframes(
            tables, scenes, lambda index: index % every == 0 and is_in_frames(index), grid_files, skip_counter
        )
    except InputError:
        raise
    except Exception as error:
        # The devkit reports invalid tables with assertions and bare exceptions.
        cause = f"{type(error).__name__}: {summarize_exception(error)}"
        raise InputError(f"{root / version}: its tables are missing, truncated or corrupt: {cause}") from None
    grid_format = next(iter(grid_files.values())).format if grid_files else "none"
    fingerprint = {SOURCE_FINGERPRINT_KEY: f"nuscenes {version}", "the occupancy": grid_format}
    return ImportPlan(fingerprint, keyframes, _convert_keyframe, skip_counter)


def _index_grid_files(root: Path, directory: Path | None) -> dict[str, _GridFile]:
    """Returns Occ3D's files by sample token, or else SurroundOcc's by the name of their lidar file."""
    directory = directory or next((root / name for name in ("gts", "nuscenes_occ") if (root / name).is_dir()), None)
    if directory is None:
        logger.warning("No occupancy was found, so no scenes are stored. Set occupancy to Occ3D's or SurroundOcc's.")
        return {}
    require_directory(directory, "the occupancy grids")
    grid_files = {path.parent.name: _GridFile(path, "occ3d") for path in directory.rglob("labels.npz")}
    if not grid_files:
        grid_files = {path.stem: _GridFile(path, "surroundocc") for path in directory.rglob("[!.]*.pcd.bin.npy")}
    if not grid_files:
        raise InputError(f"{directory}: contains neither Occ3D's labels.npz nor SurroundOcc's .pcd.bin.npy files.")
    return grid_files


def _select_scenes(tables: "NuScenes", scenes: Sequence[str]) -> list[_TableRow]:
    scenes_by_name = {scene["name"]: scene for scene in tables.scene}
    names = [f"scene-{int(name):04d}" if name.isdecimal() else name for name in scenes]
    for name in names:
        if name not in scenes_by_name:
            raise InputError(f"{tables.table_root}: has no '{name}'. {format_suggestion(name, scenes_by_name)}")
    return [scenes_by_name[name] for name in sorted(set(names or scenes_by_name))]


def _read_keyframes(
    tables: "NuScenes",
    scenes: Sequence[str],
    is_selected: Callable[[int], bool],
    grid_files: dict[str, _GridFile],
    skip_counter: SkipCounter,
) -> list[Keyframe]:
    from nuscenes.utils.splits import create_splits_scenes

    scenes_by_devkit_split = create_splits_scenes()
    split_by_scene_name = {
        name: split
        for split, devkit_split in _DEVKIT_SPLITS_BY_VERSION[tables.version].items()
        for name in scenes_by_devkit_split[devkit_split]
    }
    samples_by_scene_token = defaultdict(list)
    for sample in sorted(tables.sample, key=lambda sample: sample["timestamp"]):
        samples_by_scene_token[sample["scene_token"]].append(sample)

    keyframes = []
    for scene in _select_scenes(tables, scenes):
        name = scene["name"]
        samples = samples_by_scene_token[scene["token"]]
        for index in filter(is_selected, range(len(samples))):
            if name not in split_by_scene_name:
                skip_counter.record_skip(SkippedFrameError(SkipReason.OUTSIDE_SPLITS, name))
                continue
            metadata = FrameMetadata(
                sample_id=f"nuscenes-{make_slug(name)}-{index:03d}",
                source_name="nuScenes",
                scene_id=f"nuscenes-{name}",
                split=split_by_scene_name[name],
                conditions=parse_conditions(scene["description"]),
                time_s=(samples[index]["timestamp"] - samples[0]["timestamp"]) / 1e6,
            )
            try:
                keyframes.append(_read_keyframe(tables, samples[index], metadata, grid_files))
            except SkippedFrameError as error:
                skip_counter.record_skip(error)
    return keyframes


def parse_conditions(description: str) -> dict[str, str]:
    """Returns the `time` and `weather` that a scene's `description` names; the default is a clear day."""
    text = description.lower()
    if "after rain" in text:
        weather = "overcast"
    elif re.search(r"\brain", text):
        weather = "rain"
    else:
        weather = "clear"
    return {"time": "night" if re.search(r"\bnight", text) else "day", "weather": weather}


def _parse_pose(row: _TableRow) -> np.ndarray:
    # nuScenes stores quaternions as w, x, y, z.
    return make_pose_from_quaternion(row["translation"], np.roll(row["rotation"], -1))


def _read_keyframe(
    tables: "NuScenes", sample: _TableRow, metadata: FrameMetadata, grid_files: dict[str, _GridFile]
) -> Keyframe:
    sensor_data = {}
    for name in (_LIDAR_NAME, *CAMERA_NAMES):
        if name not in sample["data"]:
            raise SkippedFrameError(SkipReason.MISSING_SENSOR_RECORD, f"{name} of {metadata.sample_id}")
        sensor_data[name] = tables.get("sample_data", sample["data"][name])
    try:
        poses = {name: _parse_pose(tables.get("ego_pose", row["ego_pose_token"])) for name, row in sensor_data.items()}
    except KeyError:
        raise SkippedFrameError(SkipReason.MISSING_POSE, metadata.sample_id) from None
    ego_from_world = np.linalg.inv(poses[_LIDAR_NAME])
    captures = [_read_capture(tables, name, sensor_data[name], ego_from_world @ poses[name]) for name in CAMERA_NAMES]
    objects = list(_iter_objects(tables, sample, ego_from_world))
    lidar_data = sensor_data[_LIDAR_NAME]
    grid_file = grid_files.get(sample["token"]) or grid_files.get(Path(lidar_data["filename"]).name)
    ego_from_lidar = _parse_pose(tables.get("calibrated_sensor", lidar_data["calibrated_sensor_token"]))
    return Keyframe(metadata, lidar_data["timestamp"], captures, objects, grid_file, ego_from_lidar)


def _read_capture(tables: "NuScenes", name: str, row: _TableRow, ego_from_capture_ego: np.ndarray) -> CameraCapture:
    relative_path = Path(row["filename"])
    size_px = (row["width"], row["height"])
    if ".." in relative_path.parts or relative_path.is_absolute() or max(size_px) > _MAX_IMAGE_SIZE_PX:
        raise SkippedFrameError(SkipReason.CORRUPT_IMAGE_RECORD, row["filename"])
    calibration = tables.get("calibrated_sensor", row["calibrated_sensor_token"])
    (fx, _, cx), (_, fy, cy), _ = calibration["camera_intrinsic"]
    lens = make_lens("pinhole", size_px, focal_px=(fx, fy), center_px=(cx, cy))
    camera = Camera(name, lens, ego_from_capture_ego @ _parse_pose(calibration))
    return CameraCapture(camera, Path(tables.dataroot) / relative_path, row["timestamp"])


def _map_category(category: str) -> _ClassMapping | None:
    return next((mapping for prefix, mapping in _CLASS_BY_CATEGORY_PREFIX.items() if category.startswith(prefix)), None)


def _iter_objects(tables: "NuScenes", sample: _TableRow, ego_from_world: np.ndarray) -> Iterator[AnnotatedObject]:
    for annotation_token in sample["anns"]:
        box = tables.get("sample_annotation", annotation_token)
        mapping = _map_category(box["category_name"])
        if mapping is None:
            continue
        visibility = tables.get("visibility", box["visibility_token"])["level"] if box["visibility_token"] else None
        attributes = [tables.get("attribute", token)["name"] for token in box["attribute_tokens"]]
        width_m, length_m, height_m = box["size"]
        yield AnnotatedObject(
            class_name=mapping.class_name,
            is_reliable=mapping.is_exact and box["num_lidar_pts"] + box["num_radar_pts"] > 0,
            is_mostly_occluded=visibility == _LOWEST_VISIBILITY_LEVEL,
            has_rider="cycle.with_rider" in attributes,
            ego_from_box=ego_from_world @ _parse_pose(box),
            size_m=np.array([length_m, width_m, height_m]),
            velocity_m_per_s=ego_from_world[:3, :3] @ np.nan_to_num(tables.box_velocity(annotation_token)),
        )


def _build_actor(annotation: AnnotatedObject) -> Actor:
    class_name = annotation.class_name
    size_m = annotation.size_m
    if annotation.has_rider:
        # nuScenes has no rider class: a cycle's box includes its rider.
        hulls = [build_hull_from_box(size_m, "rider"), build_hull_from_box(size_m, class_name, "ridden_cycle")]
    else:
        hulls = [build_hull_from_box(size_m, class_name)]
    position_m = transform_points(annotation.ego_from_box, (0, 0, -size_m[2] / 2))
    yaw_deg = get_yaw_deg(annotation.ego_from_box)
    return Actor(class_name, tuple(map(SceneObject, hulls)), tuple(position_m.tolist()), yaw_deg)


def _build_occluders(voxels: VoxelGrid, origin_m: np.ndarray) -> RangeMap:
    """Returns the range from `origin_m` to the scenery of `voxels` that is above the ground."""
    is_occluder = (voxels.class_ids >= CLASS_ID["road"]) & ~np.isin(voxels.class_ids, GROUND_CLASS_IDS)
    points = ((np.argwhere(is_occluder) + 0.5) * voxels.voxel_m).astype(np.float32)
    radii_m = np.full(len(points), 0.55 * voxels.voxel_m, np.float32)
    return RangeMap.from_points(points, radii_m, voxels.frame_from_grid, origin_m)


def _read_voxels(keyframe: Keyframe) -> VoxelGrid | None:
    if keyframe.grid_file is None:
        return None
    path, grid_format = keyframe.grid_file
    try:
        return parse_grid(read_grid_bytes(path), path, grid_format, keyframe.ego_from_lidar)
    except InputError as error:
        raise SkippedFrameError(SkipReason.CORRUPT_OCCUPANCY, error) from None


def _derive_capture_labels(
    keyframe: Keyframe, capture: CameraCapture, scene: Scene, voxels: VoxelGrid | None
) -> list[Label]:
    # The boxes refer to the lidar's timestamp, and each camera has its own.
    delay_s = (capture.timestamp_us - keyframe.timestamp_us) / 1e6
    actors = []
    objects_by_instance_id = {}
    for actor, annotation in zip(scene.actors, keyframe.objects, strict=True):
        actors.append(replace(actor, position_m=tuple(actor.position_m + annotation.velocity_m_per_s * delay_s)))
        for component_index in range(len(actor.components)):
            objects_by_instance_id[actor.instance_id + component_index] = annotation
    unreliable_ids = {
        instance_id for instance_id, annotation in objects_by_instance_id.items() if not annotation.is_reliable
    }
    occluders = _build_occluders(voxels, capture.camera.ego_from_camera[:3, 3]) if voxels else None
    view = View(AcceleratedScene(replace(scene, actors=tuple(actors))), capture.camera, occluders)
    labels = []
    for label in derive_labels(view, unreliable_ids):
        # nuScenes' visibility level contradicts the geometry if an occluder is missing from the scene.
        has_unknown_occluder = (
            objects_by_instance_id[label.instance].is_mostly_occluded and (label.visible_fraction or 0) > 0.5
        )
        labels.append(replace(label, ignore="unsure") if has_unknown_occluder else label)
    return labels


def _convert_keyframe(keyframe: Keyframe) -> Sample:
    voxels = _read_voxels(keyframe)
    source_images = [read_camera_image(capture.image_path, capture.camera) for capture in keyframe.captures]
    scene = Scene(()).with_actors(*map(_build_actor, keyframe.objects))
    image_records = []
    for capture, source in zip(keyframe.captures, source_images, strict=True):
        labels = _derive_capture_labels(keyframe, capture, scene, voxels)
        image_records.append(
            keyframe.metadata.build_image_record(capture.camera, source.image, labels, capture.timestamp_us)
        )
    return keyframe.metadata.build_sample(image_records, source_images, voxels, scene.actors)
