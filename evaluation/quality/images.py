"""Lists the images that the quality metrics compare, and pairs generated images with real ones."""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.dataset.dataset import Dataset, open_dataset
from scenario_gen.dataset.records import ImageRecord
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.io.images import read_image

ImageKey = tuple[str, ...]


@dataclass(frozen=True)
class ImageEntry:
    """One image. An image of a COCO file has only a `path`."""

    path: Path
    dataset: Dataset | None = None
    image_record: ImageRecord | None = None
    view_key: ImageKey = ()  # equal for images of the same scene, frame and camera
    sample_key: ImageKey = ()
    source_sample_key: ImageKey | None = None  # the `sample_key` of the stored sample that was rendered again

    def read_semantic_layer(self) -> np.ndarray | None:
        """Returns the (H, W) class ids, or None if the dataset does not store them."""
        if self.dataset is None or self.image_record is None or "semantic" not in self.image_record.layers:
            return None
        return self.dataset.read_layer(self.image_record, "semantic")

    def compute_valid_mask(self) -> np.ndarray:
        """Returns the (H, W) bool mask of the pixels that have a ray and do not show the ego vehicle."""
        assert self.image_record
        valid_mask = get_pixel_rays(self.image_record.to_camera().lens).get_valid_mask()
        if self.image_record.ego_mask:
            valid_mask = valid_mask & ~self.image_record.ego_mask.to_array()
        class_ids = self.read_semantic_layer()
        if class_ids is not None:
            valid_mask = valid_mask & (class_ids != CLASS_ID["ego"])
        return valid_mask

    def load_image(self, reference: "ImageEntry | None" = None) -> np.ndarray:
        """Returns the (H, W, 3) uint8 image at the size of `reference` (default: itself), black outside its mask."""
        image = read_image(self.path)
        reference = reference or self
        if reference.image_record is None:
            return image
        resized = cv2.resize(image, reference.image_record.size_px, interpolation=cv2.INTER_AREA)
        return resized * reference.compute_valid_mask()[..., None]


def list_images(data: Path) -> list[ImageEntry]:
    """Returns the images of `data`, a dataset directory or a COCO file, except those that failed verification."""
    if not data.is_dir():
        ground_truth = read_ground_truth(data, "")
        return [ImageEntry(ground_truth.get_image_path(index)) for index in range(len(ground_truth.images))]
    dataset = open_dataset(data)
    entries = []
    for record in dataset:
        # The scene id of a real drive covers several frames, so the key includes the frame.
        frame = record.source_sample or (record.id if record.renderer == "camera" else "")
        for image_record in record.pictures:
            if image_record.failed_verification:
                continue
            camera_key = (record.scene, image_record.camera)
            entries.append(
                ImageEntry(
                    dataset.resolve_path(image_record.file),
                    dataset,
                    image_record,
                    view_key=(*camera_key, frame, json.dumps(record.sweep)),
                    sample_key=(*camera_key, record.id),
                    source_sample_key=(*camera_key, frame) if record.source_sample else None,
                )
            )
    return entries


def pair_images(generated: list[ImageEntry], real: list[ImageEntry]) -> list[tuple[ImageEntry, ImageEntry]]:
    """Returns each of `generated` that has a `real` image of the same scene and camera, with that image."""
    real_by_key = {key: entry for entry in real for key in (entry.view_key, entry.sample_key)}
    pairs = []
    for entry in generated:
        real_entry = real_by_key.get(entry.source_sample_key or entry.view_key) or real_by_key.get(entry.view_key)
        if real_entry:
            pairs.append((entry, real_entry))
    return pairs
