"""The COCO export: one instances file per split, written in constant memory."""

import json
import shutil
from collections.abc import Iterable, Iterator
from typing import IO, Any

from scenario_gen.core.classes import CLASS_ID, OBJECT_CLASSES
from scenario_gen.core.labels import Label
from scenario_gen.dataset.records import HallucinatedObject, ImageRecord, Record
from scenario_gen.exporters.base import DEFAULT_SPLITS, ExportContext, ExportedFile

COCO_CATEGORIES = [{"id": CLASS_ID[name], "name": name, "supercategory": "object"} for name in OBJECT_CLASSES]
_ATTRIBUTE_NAMES = (
    "actor",
    "instance",
    "group",
    "visible_fraction",
    "legibility",
    "truncation",
    "range_m",
    "off_axis_deg",
    "amodal_bbox",
    "ignore",
    "verdict",
)


def get_coco_path(split: str) -> str:
    """Returns the relative path of the COCO file of `split`."""
    return f"annotations/instances_{split}.json"


def build_coco_image(record: Record, image_record: ImageRecord) -> dict[str, Any]:
    """Returns the COCO `images` entry, without an id, for `image_record` of `record`."""
    width, height = image_record.size_px
    entry = {
        "file_name": image_record.file,
        "width": width,
        "height": height,
        "scenario": record.scenario,
        "sample": record.id,
        "scene": record.scene,
        "camera": image_record.camera,
        "conditions": record.conditions,
        "time_s": record.time_s,
        "timestamp_us": image_record.timestamp_us,
        "caption": record.get_image_caption(image_record),
        "sweep": record.sweep,
        "renderer": record.renderer,
        "label_source": record.label_source,
        "verified": image_record.verification and image_record.verification.passed,
        "calibration": {"lens": image_record.lens, "camera_to_ego": image_record.camera_to_ego},
    }
    if image_record.source_file_name is not None:
        entry["source_file_name"] = image_record.source_file_name
    if image_record.source_file_name is not None or not image_record.labels_complete:
        entry["labels_complete"] = image_record.labels_complete
    return entry


def get_label_attributes(label: Label) -> dict[str, Any]:
    """Returns the COCO `attributes` of `label`."""
    attributes = {name: getattr(label, name) for name in _ATTRIBUTE_NAMES}
    attributes["box_3d"] = dict(vars(label.box_3d)) if label.box_3d else None
    if label.score is not None:
        attributes["score"] = label.score
    return attributes


def _build_annotation(region: Label | HallucinatedObject) -> dict[str, Any]:
    attributes = get_label_attributes(region) if isinstance(region, Label) else {"ignore": "invented"}
    return {
        "category_id": CLASS_ID[region.class_name],
        "bbox": region.bbox,
        "area": region.area,
        "iscrowd": int(attributes["ignore"] is not None),
        **({"segmentation": region.mask.to_coco()} if region.mask else {}),
        "attributes": attributes,
    }


class _JsonArrayWriter:
    """Writes the elements of a JSON array to `stream`, with ids from 1."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.last_id = 0

    def append_entry(self, entry: dict[str, Any]) -> int:
        separator = b",\n" if self.last_id else b"\n"
        self.last_id += 1
        # The text is ASCII, since pycocotools reads it in the locale's encoding.
        self.stream.write(separator + json.dumps({"id": self.last_id, **entry}).encode())
        return self.last_id


class _SplitWriter:
    """Builds the COCO file of `split`. Annotations are buffered in a second file, since they follow all images."""

    def __init__(self, split: str, context: ExportContext) -> None:
        self.images = _JsonArrayWriter(context.create_temporary_file())
        self.annotations = _JsonArrayWriter(context.create_temporary_file())
        header = {
            "info": {"description": f"scenario-gen dataset, {split} split"},
            "licenses": [],
            "categories": COCO_CATEGORIES,
        }
        self.images.stream.write(json.dumps(header).removesuffix("}").encode() + b', "images": [')

    def add_record(self, record: Record) -> None:
        for image_record in record.pictures:
            image_id = self.images.append_entry(build_coco_image(record, image_record))
            for region in image_record.labels + image_record.hallucinated_objects:
                self.annotations.append_entry({"image_id": image_id, **_build_annotation(region)})

    def finish(self) -> IO[bytes]:
        output = self.images.stream
        output.write(b'\n], "annotations": [')
        with self.annotations.stream as annotations:
            annotations.seek(0)
            shutil.copyfileobj(annotations, output)
        output.write(b"\n]}\n")
        output.seek(0)
        return output


class CocoExporter:
    """Implements `Exporter` for COCO instances, with ignore regions as `iscrowd` annotations."""

    def __init__(self, context: ExportContext) -> None:
        self.context = context
        self.writers = {split: _SplitWriter(split, context) for split in DEFAULT_SPLITS}

    def add_record(self, record: Record) -> Iterable[ExportedFile]:
        if record.split not in self.writers:
            self.writers[record.split] = _SplitWriter(record.split, self.context)
        self.writers[record.split].add_record(record)
        return ()

    def finish(self) -> Iterator[ExportedFile]:
        for split, writer in self.writers.items():
            yield get_coco_path(split), writer.finish()
