"""The YOLO export: one label file per image, one image list per split, and `data.yaml`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import numpy as np
import yaml

from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.dataset.records import ImageRecord, Record
from scenario_gen.exporters.base import DEFAULT_SPLITS, ExportContext, ExportedFile
from scenario_gen.exporters.masked_image import MaskedImage
from scenario_gen.exporters.yolo_example import YoloObject, format_yolo_labels, list_yolo_objects
from scenario_gen.io.images import encode_image

_MASKED_DIRECTORY = "masked"
_PLACEHOLDER_DIRECTORY = "no_val"
_ULTRALYTICS_SPLITS = ("train", "val", "test")


class YoloExporter:
    """Implements `Exporter` for Ultralytics' detection format.

    The image lists omit images that failed verification, and name a masked copy of each image with ignore regions.
    """

    def __init__(self, context: ExportContext) -> None:
        self.context = context
        self.image_lists = {split: context.create_temporary_file() for split in DEFAULT_SPLITS}

    def add_record(self, record: Record) -> Iterator[ExportedFile]:
        if record.split not in self.image_lists:
            self.image_lists[record.split] = self.context.create_temporary_file()
        for image_record in record.pictures:
            # A trainer would learn the unlabeled objects as background.
            if image_record.labels_complete:
                yield from self._export_image(record, image_record)

    def _export_image(self, record: Record, image_record: ImageRecord) -> Iterator[ExportedFile]:
        objects = list_yolo_objects(image_record)
        label_path = _get_label_path(record, image_record)
        labels = format_yolo_labels(objects, image_record.size_px).encode()
        yield label_path, labels
        if image_record.failed_verification:
            return
        image_path = image_record.file
        if any(yolo_object.is_ignored for yolo_object in objects):
            # Ultralytics finds an image's labels by replacing the last "images" component of its path with "labels".
            masked_image = MaskedImage(self.context.dataset, image_path, record.digests[image_path], objects)
            image_path = f"{_MASKED_DIRECTORY}/{image_path}"
            yield image_path, masked_image
            yield f"{_MASKED_DIRECTORY}/{label_path}", labels
        self._list_image(record.split, image_path)

    def _list_image(self, split: str, relative_path: str) -> None:
        # Ultralytics resolves "./" against the directory of the list, so the dataset is relocatable.
        self.image_lists[split].write(f"./{relative_path}\n".encode())

    def finish(self) -> Iterator[ExportedFile]:
        has_val_images = self.image_lists["val"].tell() > 0
        for split, image_list in self.image_lists.items():
            image_list.seek(0)
            yield f"{split}.txt", image_list
        sources = {split: f"{split}.txt" for split in self.image_lists if split in _ULTRALYTICS_SPLITS}
        placeholder = None
        if not has_val_images:
            # Ultralytics requires a val image. A blank one scores 0, whereas training images would inflate the score.
            sources["val"] = _PLACEHOLDER_DIRECTORY
            placeholder = encode_image(np.zeros((32, 32), np.uint8), "BMP")
        yield f"{_PLACEHOLDER_DIRECTORY}/blank.bmp", placeholder
        config = sources | {"names": dict(enumerate(OBJECT_CLASSES))}
        yield "data.yaml", yaml.safe_dump(config, sort_keys=False).encode()


class UnmaskedYoloExporter(YoloExporter):
    """The export of release 0.1.0, in which ignore regions have boxes. `check` compares its datasets with this."""

    def _export_image(self, record: Record, image_record: ImageRecord) -> Iterator[ExportedFile]:
        if not image_record.failed_verification:
            self._list_image(record.split, image_record.file)
        objects = [
            YoloObject(OBJECT_CLASSES.index(label.class_name), label.bbox, is_ignored=not label.is_rendered)
            for label in image_record.labels
        ]
        yield _get_label_path(record, image_record), format_yolo_labels(objects, image_record.size_px).encode()


def _get_label_path(record: Record, image_record: ImageRecord) -> str:
    return f"labels/{record.split}/{PurePosixPath(image_record.file).stem}.txt"
