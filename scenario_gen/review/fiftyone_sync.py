"""Mirrors a dataset in FiftyOne, as one group per sample with a slice per camera and one for the panorama.

Import this module only through `fiftyone_app`, which configures FiftyOne first.
"""

from collections.abc import Iterator

import fiftyone as fo
import numpy as np
from fiftyone import ViewField as F

from scenario_gen.core.labels import Label
from scenario_gen.core.logging import track_progress
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.detection.ground_truth import GroundTruth
from scenario_gen.detection.results import Detections
from scenario_gen.exporters.coco import get_label_attributes
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.paths import make_slug

REJECTED_TAG = "rejected"
_FAINT_LEGIBILITY_THRESHOLD = 0.5
_WRITE_BATCH_SIZE = 25
_RECORD_FIELD_NAMES = ("scenario", "scene", "split", "renderer", "label_source", "time_s")
_LABEL_FIELD_NAMES_BY_TYPE = {
    fo.StringField: ("actor", "ignore", "verdict"),
    fo.IntField: ("group", "iscrowd"),
    fo.FloatField: ("visible_fraction", "legibility", "truncation", "range_m", "off_axis_deg", "box_3d_yaw_deg"),
}


def get_fiftyone_dataset_name(dataset: Dataset) -> str:
    """Returns a name derived from the id of `dataset`, so that its tags survive a move but not a regeneration."""
    scenario_name = dataset.manifest.get("spec", {}).get("name", "merged")
    return f"{make_slug(scenario_name)}-{dataset.manifest['id']}"


def sync_dataset(dataset: Dataset) -> fo.Dataset:
    """Adds the missing samples of `dataset` to FiftyOne and returns the result. Existing tags and edits are kept."""
    name = get_fiftyone_dataset_name(dataset)
    collection = fo.load_dataset(name) if fo.dataset_exists(name) else fo.Dataset(name, persistent=True)
    if collection.group_field is None:
        collection.add_group_field("group")
    loaded_paths: set[str] = set()
    if collection.group_slices:
        images = collection.select_group_slices()
        relative_paths = images.values("file")
        loaded_paths = set(relative_paths)
        absolute_paths = [str(dataset.resolve_path(path)) for path in relative_paths]
        if absolute_paths != images.values("filepath"):
            images.set_values("filepath", absolute_paths)
    pending_ids = [record.id for record in dataset if not loaded_paths.issuperset(_list_image_paths(record))]
    with track_progress("samples into FiftyOne", len(pending_ids)) as advance:
        for start in range(0, len(pending_ids), _WRITE_BATCH_SIZE):
            records = [dataset.read_record(sample_id) for sample_id in pending_ids[start : start + _WRITE_BATCH_SIZE]]
            samples = [sample for record in records for sample in _iter_group_samples(dataset, record)]
            collection.add_samples([sample for sample in samples if sample.file not in loaded_paths], progress=False)
            for _ in records:
                advance()
    _declare_fields(collection)
    _save_views(collection)
    return collection


def _list_image_paths(record: Record) -> list[str]:
    paths = [image_record.file for image_record in record.pictures]
    if "panorama" in record.assets:
        paths.append(record.assets["panorama"])
    return paths


def _iter_group_samples(dataset: Dataset, record: Record) -> Iterator[fo.Sample]:
    # The group id is derived from the sample id, so that a resumed load completes its groups.
    group = fo.Group(id=compute_sha256(record.id)[:24])
    record_fields = {name: getattr(record, name) for name in _RECORD_FIELD_NAMES}
    record_fields |= {"sample": record.id, **record.conditions}
    for key, value in record.sweep.items():
        record_fields[f"sweep_{key.replace('.', '_')}"] = value if isinstance(value, str | float | int) else str(value)
    for image_record in record.pictures:
        width, height = image_record.size_px
        detections = [_convert_label(label, image_record.size_px) for label in image_record.labels]
        sample = fo.Sample(
            filepath=str(dataset.resolve_path(image_record.file)),
            group=group.element(image_record.camera),
            metadata=fo.ImageMetadata(width=width, height=height, num_channels=3, mime_type="image/jpeg"),
            ground_truth=fo.Detections(detections=detections),
            file=image_record.file,
            camera=image_record.camera,
            **record_fields,
        )
        if image_record.source_file_name is not None:
            sample["source_file_name"] = image_record.source_file_name
            sample["labels_complete"] = image_record.labels_complete
        if image_record.verification:
            sample["verified"] = image_record.verification.passed
        yield sample
    if "panorama" in record.assets:
        path = record.assets["panorama"]
        is_name_taken = any(image_record.camera == "panorama" for image_record in record.pictures)
        group_element = group.element("360° panorama" if is_name_taken else "panorama")
        yield fo.Sample(filepath=str(dataset.resolve_path(path)), group=group_element, file=path, **record_fields)


def _normalize_box(bbox: tuple[float, ...] | np.ndarray, size_px: tuple[int, int]) -> list[float]:
    return np.divide(bbox, (*size_px, *size_px)).tolist()


def _convert_label(label: Label, size_px: tuple[int, int]) -> fo.Detection:
    attributes = get_label_attributes(label)
    # FiftyOne reserves `instance` for one of its types, and filters only on flat fields.
    attributes["index"] = attributes.pop("instance")
    attributes |= {f"box_3d_{key}": value for key, value in (attributes.pop("box_3d") or {}).items()}
    return fo.Detection(
        label=label.class_name,
        bounding_box=_normalize_box(label.bbox, size_px),
        mask=np.ascontiguousarray(label.crop_mask()) if label.mask else None,
        confidence=attributes.pop("score", None),
        iscrowd=int(label.ignore is not None),
        **{key: list(value) if isinstance(value, tuple) else value for key, value in attributes.items()},
    )


def _declare_fields(collection: fo.Dataset) -> None:
    """Declares the label attributes, since the app filters only on declared fields."""
    for field_type, names in _LABEL_FIELD_NAMES_BY_TYPE.items():
        for name in names:
            collection.add_sample_field(f"ground_truth.detections.{name}", field_type)
    collection.add_sample_field("verified", fo.BooleanField)


def _save_views(collection: fo.Dataset) -> None:
    images = collection.select_group_slices()
    is_faint = F("legibility") < _FAINT_LEGIBILITY_THRESHOLD
    views = {
        "flagged": (images.filter_labels("ground_truth", F("iscrowd") == 1), "Objects that are ignore regions."),
        "faint": (images.filter_labels("ground_truth", is_faint), "Objects with low legibility."),
        "failed verification": (images.match({"verified": False}), "Images that disagree with their labels."),
        REJECTED_TAG: (images.match_tags(REJECTED_TAG), "Images whose sample an export omits."),
    }
    for name, (view, description) in views.items():
        if not collection.has_saved_view(name):
            collection.save_view(name, view, description)


def add_predictions(
    collection: fo.Dataset, ground_truth: GroundTruth, detections: Detections, split: str, min_score: float
) -> None:
    """Replaces the predictions of `collection`, and runs FiftyOne's COCO evaluation on `split`.

    `detections` index the images and classes of `ground_truth`. Those below `min_score` are omitted.
    """
    if collection.has_evaluation("eval"):
        collection.delete_evaluation("eval")
    if collection.has_sample_field("predictions"):
        collection.delete_sample_field("predictions")
    view = collection.select_group_slices().match({"split": split, "verified": {"$ne": False}}).exists("camera")
    paths, widths, heights = view.values(["file", "metadata.width", "metadata.height"])
    size_by_path = dict(zip(paths, zip(widths, heights, strict=True), strict=True))
    predictions_by_path: dict[str, list[fo.Detection]] = {path: [] for path in paths}
    for index in np.flatnonzero(detections.score >= min_score):
        path = ground_truth.images[detections.image_index[index]].file_name
        prediction = fo.Detection(
            label=ground_truth.class_names[detections.class_index[index]],
            bounding_box=_normalize_box(detections.bbox[index], size_by_path[path]),
            confidence=float(detections.score[index]),
        )
        predictions_by_path[path].append(prediction)
    view.set_values("predictions", [fo.Detections(detections=predictions_by_path[path]) for path in paths])
    view.evaluate_detections("predictions", "ground_truth", eval_key="eval", method="coco", progress=False)
    # FiftyOne counts an unmatched ignore region as a false negative, unlike COCO and `scenario-eval score`.
    is_false_negative = F("eval") == "fn"
    corrected_result = (is_false_negative & (F("iscrowd") == 1)).if_else("ignored", F("eval"))
    view.set_field("ground_truth.detections.eval", corrected_result).save("ground_truth")
    view.set_field("eval_fn", F("ground_truth.detections").filter(is_false_negative).length()).save("eval_fn")
    if collection.has_sample_field("labels_complete"):
        incomplete_view = view.match({"labels_complete": False})
        corrected_result = (F("eval") == "fp").if_else("ignored", F("eval"))
        incomplete_view.set_field("predictions.detections.eval", corrected_result).save("predictions")
        incomplete_view.set_field("eval_fp", 0).save("eval_fp")


def get_rejected_sample_ids(collection: fo.Dataset) -> set[str]:
    """Returns the ids of the samples of `collection` that have REJECTED_TAG on any image, in any letter case."""
    sample_ids, tag_lists = collection.select_group_slices().values(["sample", "tags"])
    return {
        sample_id for sample_id, tags in zip(sample_ids, tag_lists, strict=True) if REJECTED_TAG in map(str.lower, tags)
    }
