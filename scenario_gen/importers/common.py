"""The plan of an import, the frames that it skips, and the arguments that all importers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypedDict

from scenario_gen.core.errors import InputError
from scenario_gen.dataset.records import Sample
from scenario_gen.engine.stages import ModelStage

SOURCE_FINGERPRINT_KEY = "the source"


class SkipReason(StrEnum):
    """Why a frame is not imported. The values are stored as the keys of `skipped` in the manifest."""

    MISSING_IMAGE = "an image is missing"
    CORRUPT_IMAGE = "an image is cut off or damaged"
    WRONG_IMAGE_SIZE = "an image is not the size that its calibration gives"
    MISSING_POSE = "it has no pose"
    INVALID_POSE = "its row in poses.txt is not a rigid pose"

    OUTSIDE_WINDOWS = "it is in no labelled window"
    SHARED_BY_SPLITS = "the train and val splits share it"
    UNLABELED_CAR = "a car in it is known to have no label"
    MISSING_BOX_FILE = "its drive's box file is missing"
    CORRUPT_BOX_FILE = "a box file is cut off or damaged"
    MISSING_POINT_CLOUD = "a point cloud is missing"
    EMPTY_POINT_CLOUD = "a point cloud is empty"
    CORRUPT_POINT_CLOUD = "a point cloud is cut off, damaged or has no labels"
    UNKNOWN_CLASS_IDS = "a point cloud has other class ids than KITTI-360's"

    MISSING_CALIBRATION = "an image has no calibration file"
    MISSING_ANNOTATIONS = "it has no annotation file"
    CORRUPT_ANNOTATIONS = "its annotation file is corrupt"

    OUTSIDE_SPLITS = "its scene is in no official split"
    MISSING_SENSOR_RECORD = "a sensor has no record"
    CORRUPT_IMAGE_RECORD = "an image's record is damaged"
    CORRUPT_OCCUPANCY = "its occupancy grid is damaged or has other class ids"


class SkippedFrameError(Exception):
    """A frame cannot be imported because of `reason`; `example` identifies the frame or the file."""

    def __init__(self, reason: str, example: object) -> None:
        self.reason = str(reason)
        self.example = str(example)
        super().__init__(self.reason, self.example)


class SkipCount(TypedDict):
    frames: int
    example: str


@dataclass
class SkipCounter:
    """The number of skipped frames for each reason, with the first example."""

    counts: dict[str, SkipCount] = field(default_factory=dict)

    def record_skip(self, error: SkippedFrameError) -> None:
        """Counts one frame under the reason of `error`."""
        count = self.counts.setdefault(error.reason, SkipCount(frames=0, example=error.example))
        count["frames"] += 1


@dataclass(frozen=True)
class ImportPlan:
    """The frames to import. Each of `items` has an `id`, and `convert_item` converts one on any worker.

    `load_item` runs on the driver before that, and `model_stage` after it. `label_source` describes labels that are not
    derived from 3D ones. An item with a `source_checksum` must have that of its stored record.
    """

    fingerprint: dict[str, str]
    items: list[Any]
    convert_item: Callable[[Any], Sample]
    skip_counter: SkipCounter
    load_item: Callable[[Any], Any] = lambda item: item
    model_stage: ModelStage | None = None
    label_source: str | None = None


def try_convert_item(convert: Callable[[Any], Sample], item: Any) -> Sample | SkippedFrameError:
    """Returns `convert(item)`, or the SkippedFrameError that it raises."""
    try:
        return convert(item)
    except SkippedFrameError as error:
        # The original's traceback would keep the frame's arrays in memory.
        return SkippedFrameError(error.reason, error.example)


def require_directory(path: Path, expected_contents: str) -> None:
    """Raises InputError, naming `expected_contents`, unless `path` is a directory."""
    if not path.is_dir():
        raise InputError(f"{path}: no such directory; expected it to contain {expected_contents}.")


def parse_frame_filter(frames: str | None) -> Callable[[int], bool]:
    """Returns a predicate on frame indices for `frames`, such as "250-900,1200". None selects every frame."""
    if not frames:
        return lambda frame_index: True
    frame_ranges = []
    for term in frames.split(","):
        first, separator, last = term.partition("-")
        try:
            frame_ranges.append(range(int(first), int(last if separator else first) + 1))
        except ValueError:
            raise InputError(f"frames: expected numbers and ranges, as in 250-900,1200; got '{frames}'.") from None
    return lambda frame_index: any(frame_index in frame_range for frame_range in frame_ranges)
