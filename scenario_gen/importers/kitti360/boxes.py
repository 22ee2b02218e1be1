"""Reads the 3D boxes of a KITTI-360 drive."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from scenario_gen.core.transforms import orthonormalize_pose, transform_points
from scenario_gen.importers.common import SkippedFrameError, SkipReason
from scenario_gen.importers.kitti360.classes import INSTANCES_PER_CLASS, OBJECT_CLASSES
from scenario_gen.importers.kitti360.files import format_drive_name

_SEMANTIC_ID_BY_KITTI_ID = {entry.kitti_id: semantic_id for semantic_id, entry in OBJECT_CLASSES.items()}
_SEMANTIC_ID_BY_LABEL = {entry.label: semantic_id for semantic_id, entry in OBJECT_CLASSES.items()} | {"pedestrian": 24}
_BOX_MARGIN_M = 0.05


@dataclass(frozen=True, eq=False)
class BoxAnnotation:
    """The box of a static object, or of a moving object in one frame."""

    instance_id: int
    frame_index: int  # STATIC_FRAME_INDEX for a static object
    first_frame: int  # of the window in which it was annotated
    last_frame: int
    world_from_box: np.ndarray  # (4, 4) rigid; the box frame's origin is its bottom center
    size_m: np.ndarray  # (3,)

    @property
    def is_static(self) -> bool:
        return self.frame_index < 0

    @property
    def semantic_id(self) -> int:
        return self.instance_id // INSTANCES_PER_CLASS

    @property
    def class_name(self) -> str:
        return OBJECT_CLASSES[self.semantic_id].class_name

    def crop_points(self, world_points: np.ndarray) -> np.ndarray:
        """Returns those of the (N, 3) `world_points` that are inside the box, in the box's frame."""
        points = transform_points(np.linalg.inv(self.world_from_box), world_points)
        offsets_m = np.abs(points - (0, 0, self.size_m[2] / 2))
        return points[(offsets_m <= self.size_m / 2 + _BOX_MARGIN_M).all(axis=1)]


def get_box_file_path(root: Path, drive: int) -> Path:
    """Returns the path of the box file of `drive` under `root`, which may not exist."""
    # `train` has priority: drive 4's `train_full` lacks the ids that link boxes to point clouds.
    directories = ("train", "train_full")
    paths = [root / "data_3d_bboxes" / directory / f"{format_drive_name(drive)}.xml" for directory in directories]
    return next((path for path in paths if path.is_file()), paths[0])


def read_boxes(path: Path) -> list[BoxAnnotation]:
    """Returns the boxes of `OBJECT_CLASSES` in the XML file at `path`. Raises SkippedFrameError if it is corrupt."""
    result = _try_parse_boxes(path, path.stat().st_mtime_ns)
    if isinstance(result, str):
        raise SkippedFrameError(SkipReason.CORRUPT_BOX_FILE, f"{path}: {result}")
    return result


@lru_cache(maxsize=1)
def _try_parse_boxes(path: Path, modified_ns: int) -> list[BoxAnnotation] | str:
    """Returns an error as its message, so that it is cached too. `modified_ns` is only a cache key."""
    boxes = []
    try:
        for element in ElementTree.parse(path).getroot():
            semantic_id = _parse_semantic_id(element)
            if semantic_id is not None and element.find("transform") is not None:
                boxes.append(_parse_box(element, semantic_id))
    except (OSError, ElementTree.ParseError, ValueError) as error:
        return str(error)
    return boxes


def _parse_semantic_id(element: ElementTree.Element) -> int | None:
    kitti_id = element.findtext("semanticId")
    if kitti_id:
        return _SEMANTIC_ID_BY_KITTI_ID.get(int(kitti_id))
    return _SEMANTIC_ID_BY_LABEL.get(element.findtext("label", "").strip().lower())


def _parse_matrix(element: ElementTree.Element, name: str, shape: tuple[int, int]) -> np.ndarray:
    return np.array(element.findtext(f"{name}/data", "").split(), float).reshape(shape)


def _parse_box(element: ElementTree.Element, semantic_id: int) -> BoxAnnotation:
    if element.find("instanceId") is None:
        raise ValueError(f"<{element.tag}> has no instanceId. Use the file in data_3d_bboxes/train")
    transform = _parse_matrix(element, "transform", (4, 4))
    vertices = _parse_matrix(element, "vertices", (-1, 3))
    min_corner = vertices.min(axis=0)
    max_corner = vertices.max(axis=0)
    scale = np.linalg.norm(transform[:3, :3], axis=0)
    if not (np.isfinite(transform).all() and scale.all()):
        raise ValueError(f"the transform of <{element.tag}> must be finite with a nonzero scale; got scale {scale}")
    center_m = transform[:3, :3] @ (min_corner + max_corner) / 2 + transform[:3, 3]
    size_m = scale * (max_corner - min_corner)

    # Some boxes are upside down or mirrored, so z is flipped upward and y is derived from x and z.
    x_axis = transform[:3, 0] / scale[0]
    z_axis = transform[:3, 2] / scale[2]
    if z_axis[2] < 0:
        z_axis = -z_axis
    world_from_box = np.eye(4)
    world_from_box[:3] = np.column_stack([x_axis, np.cross(z_axis, x_axis), z_axis, center_m - z_axis * size_m[2] / 2])
    return BoxAnnotation(
        instance_id=INSTANCES_PER_CLASS * semantic_id + int(element.findtext("instanceId", "")) % INSTANCES_PER_CLASS,
        frame_index=int(element.findtext("timestamp", "")),
        first_frame=int(element.findtext("start_frame", "")),
        last_frame=int(element.findtext("end_frame", "")),
        world_from_box=orthonormalize_pose(world_from_box),
        size_m=size_m,
    )
