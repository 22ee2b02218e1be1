"""Builds the sample of a real frame from its images and its objects' hulls."""

import io
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenario_gen.cameras.rig import Camera
from scenario_gen.core.labels import Label
from scenario_gen.dataset.captions import build_template_caption
from scenario_gen.dataset.records import ImageRecord, Record, Sample, build_sample_path
from scenario_gen.importers.common import SkippedFrameError, SkipReason
from scenario_gen.labeling.geometric import compute_actor_labels
from scenario_gen.labeling.ignore_rules import finalize_label, get_geometric_ignore_reason
from scenario_gen.raycast.view import View
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import Actor, Scene, SceneObject
from scenario_gen.scene.storage import serialize_scene
from scenario_gen.scene.voxels import VoxelGrid
from scenario_gen.sensor.simulation import SensorOutput
from scenario_gen.spec.schema import LabelRules

LABEL_SOURCE_TEMPLATE = "derived from {}'s 3D labels; not official 2D labels"
_JPEG_QUALITY = 95


class SourceImage(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    jpeg: bytes


def read_camera_image(path: Path, camera: Camera) -> SourceImage:
    """Reads the image of `camera` at `path`, and encodes it as JPEG unless it is one already.

    Raises SkippedFrameError if the file is missing or corrupt, or if its size differs from the calibration's.
    """
    if not path.is_file():
        raise SkippedFrameError(SkipReason.MISSING_IMAGE, path)
    try:
        content = path.read_bytes()
        with Image.open(io.BytesIO(content)) as image:
            if image.size != camera.lens.size_px:
                raise SkippedFrameError(SkipReason.WRONG_IMAGE_SIZE, path)
            rgb_image = image if image.mode == "RGB" else image.convert("RGB")
            if image.format != "JPEG":
                buffer = io.BytesIO()
                rgb_image.save(buffer, "JPEG", quality=_JPEG_QUALITY)
                content = buffer.getvalue()
            return SourceImage(np.asarray(rgb_image), content)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise SkippedFrameError(SkipReason.CORRUPT_IMAGE, path) from None


def derive_labels(view: View, unreliable_instance_ids: Set[int]) -> list[Label]:
    """Returns the labels of the actors in `view`. Those of `unreliable_instance_ids` are `unsure` ignore regions."""
    labels = (label for actor in view.accelerated_scene.scene.actors for label in compute_actor_labels(view, actor))
    return [replace(label, ignore="unsure") if label.instance in unreliable_instance_ids else label for label in labels]


@dataclass(frozen=True)
class FrameMetadata:
    """The identity, split and conditions that a source dataset gives one frame."""

    sample_id: str
    source_name: str
    scene_id: str
    split: str
    conditions: dict[str, str]
    time_s: float

    def build_image_record(
        self, camera: Camera, image: np.ndarray, labels: Iterable[Label], timestamp_us: int | None = None
    ) -> ImageRecord:
        """Returns the record of `camera`'s (H, W, 3) uint8 `image`, with the default ignore rules on `labels`."""
        rules = LabelRules()
        final_labels = []
        for label in labels:
            label = replace(label, ignore=get_geometric_ignore_reason(label, rules, None))
            final_labels.append(finalize_label(label, SensorOutput(image), 0, None, rules.min_legibility))
        return ImageRecord.from_camera(camera, self.split, self.sample_id, final_labels, timestamp_us=timestamp_us)

    def build_sample(
        self,
        image_records: list[ImageRecord],
        source_images: Sequence[SourceImage],
        voxels: VoxelGrid | None,
        actors: Iterable[Actor],
        agreement: tuple[tuple[float, float], ...] | None = None,
    ) -> Sample:
        """Returns the sample of `image_records` and their `source_images`, with the record's `agreement` field.

        If there are `voxels`, they are stored with `actors` as the sample's scene.
        """
        files = {record.file: source.jpeg for record, source in zip(image_records, source_images, strict=True)}
        scene_path = None
        if voxels:
            world = SceneObject(Mesh.from_triangles(np.zeros((0, 3, 3)), 0), voxels)
            scene_path = build_sample_path("scenes", self.split, self.sample_id, ".npz")
            files[scene_path] = serialize_scene(Scene((world,), tuple(actors), is_reconstructed=True))
        record = Record(
            id=self.sample_id,
            scenario=self.source_name,
            scene=self.scene_id,
            split=self.split,
            renderer="camera",
            label_source=LABEL_SOURCE_TEMPLATE.format(self.source_name),
            conditions=self.conditions,
            caption=build_template_caption(self.conditions, image_records),
            time_s=self.time_s,
            sweep={},
            unmatched_edits=(),
            pictures=tuple(image_records),
            scene_file=scene_path,
            digests={},
            agreement=agreement,
        )
        return Sample.with_checksums(record, files)
