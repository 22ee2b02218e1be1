"""A PyTorch dataset in the form that torchvision's detection models take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch.utils import data

from scenario_gen.api.image_sources import ImageSource, RenderedImageSource, StoredImageSource
from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.core.errors import InputError
from scenario_gen.dataset.dataset import Dataset, is_dataset, open_dataset
from scenario_gen.dataset.records import ImageRecord
from scenario_gen.exporters.local_copy import local_copy
from scenario_gen.exporters.yolo_example import build_yolo_example, list_yolo_objects
from scenario_gen.pipeline.loading import ScenarioSource, resolve_scenario

Target = dict[str, Any]


class TorchDataset(data.Dataset):
    """One `(image, target)` per camera and sample of `source`, which is a dataset or a scenario to render on demand.

    `image` is a (3, H, W) float32 tensor in [0, 1]. `target` has `boxes` as (x0, y0, x1, y1), `labels` as COCO category
    ids, `iscrowd`, `area`, `image_id`, which is the index, and with `masks` an (N, H, W) uint8 tensor of that name.
    `split` is None for all splits. `transforms` maps an image and a target to new ones.

    With `ignore_regions="erase"`, an ignore region has no box and is filled with gray, since torchvision's models would
    train on it as an object. With `"crowd"`, it has `iscrowd` 1. The default is `"crowd"` for a held-out split.
    `"erase"` also omits images with incomplete labels. With `"crowd"`, their target has `labels_complete` False.
    """

    class_names = ("background", *OBJECT_CLASSES)  # indexed by label

    def __init__(
        self,
        source: Dataset | ScenarioSource,
        split: str | None = "train",
        *,
        transforms: Callable[[torch.Tensor, Target], tuple[Any, Any]] | None = None,
        masks: bool = False,
        ignore_regions: Literal["erase", "crowd"] | None = None,
    ) -> None:
        if ignore_regions not in (None, "erase", "crowd"):
            raise InputError(f"ignore_regions must be 'erase' or 'crowd'; got {ignore_regions!r}.")
        self.ignore_regions = ignore_regions or ("erase" if split in (None, "train") else "crowd")
        self.image_source = _open_image_source(source, split, is_training=self.ignore_regions == "erase")
        if not len(self.image_source):
            raise InputError(
                f"split {split!r} has no images, or none with complete labels. "
                "Use more scenes or another split, or None for all."
            )
        self.transforms = transforms
        self.masks = masks

    def __len__(self) -> int:
        return len(self.image_source)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        index = range(len(self))[index]
        pixels, image_record = self.image_source.load_image(index)
        if self.ignore_regions == "erase":
            pixels, _ = build_yolo_example(pixels, list_yolo_objects(image_record))
        image = torch.from_numpy(pixels).permute(2, 0, 1).contiguous() / 255
        target = self._build_target(image_record) | {"image_id": index}
        return self.transforms(image, target) if self.transforms else (image, target)

    @staticmethod
    def collate_batch(batch: Sequence[tuple[Any, Any]]) -> tuple[list[Any], list[Any]]:
        """Returns the images and the targets of `batch` as two lists. It is a DataLoader's `collate_fn`."""
        return [image for image, _ in batch], [target for _, target in batch]

    def _build_target(self, image_record: ImageRecord) -> Target:
        objects: list[tuple[Any, bool]] = [(label, False) for label in image_record.labels if not label.ignore]
        if self.ignore_regions == "crowd":
            objects += [(label, True) for label in image_record.labels if label.ignore]
            objects += [(region, True) for region in image_record.hallucinated_objects]
        boxes = torch.tensor([label.bbox for label, _ in objects], dtype=torch.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        category_ids = [self.class_names.index(label.class_name) for label, _ in objects]
        target: Target = {
            "boxes": boxes,
            "labels": torch.tensor(category_ids, dtype=torch.int64),
            "iscrowd": torch.tensor([is_crowd for _, is_crowd in objects], dtype=torch.int64),
            "area": torch.tensor([label.area for label, _ in objects], dtype=torch.float32),
        }
        if not image_record.labels_complete:
            target["labels_complete"] = False
        if self.masks:
            if any(label.mask is None for label, _ in objects):
                raise InputError(f"masks is True, but {image_record.file} has a label without a mask.")
            width, height = image_record.size_px
            masks = np.array([label.mask.to_array() for label, _ in objects], np.uint8)
            target["masks"] = torch.from_numpy(masks.reshape(-1, height, width))
        return target


def _open_image_source(source: Dataset | ScenarioSource, split: str | None, is_training: bool) -> ImageSource:
    if isinstance(source, Dataset):
        source = str(source.store)
    if isinstance(source, str | Path) and (is_dataset(source) or Path(source).is_dir()):
        # Each epoch would otherwise download a remote dataset again.
        return StoredImageSource(open_dataset(local_copy(source)), split, is_training)
    return RenderedImageSource(resolve_scenario(source), split)
