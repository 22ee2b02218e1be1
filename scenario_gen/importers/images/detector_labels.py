"""Labels imported images with a detector. The result is model-labelled."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from scenario_gen.core.labels import Label
from scenario_gen.dataset.dataset import decode_array
from scenario_gen.dataset.records import ImageRecord, Sample
from scenario_gen.detection.base import Detection, Detector
from scenario_gen.detection.loading import DetectorSource, load_detector
from scenario_gen.importers.images.classes import BACKGROUND, ClassResolver
from scenario_gen.importers.images.frames import replace_image_records
from scenario_gen.importers.images.regions import clip_box

logger = logging.getLogger(__name__)

# A detection with at least this fraction of `min_score` is an ignore region.
IGNORE_SCORE_RATIO = 0.25
_DUPLICATE_IOU = 0.7
_IGNORED_DUPLICATE_IOU = 0.5
_MAX_EGO_FRACTION = 0.5
# Detectors take the bodywork for a car with a low score. As an ignore region, it would erase most of the image.
_MAX_IGNORED_WIDTH_FRACTION = 0.8


@dataclass
class DetectorLabeler:
    """Implements `BatchModel`: adds the detections of `source` with at least `min_score` to samples as labels."""

    source: DetectorSource
    class_resolver: ClassResolver
    min_score: float
    _detector: Detector = field(init=False, repr=False, compare=False)
    _unknown_names: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def load(self, thread_count: int | None) -> str:
        if thread_count:
            import torch

            torch.set_num_threads(thread_count)
        self._detector = load_detector(self.source)
        return self._detector.device_name

    def process_batch(self, values: Sequence[Any]) -> list[Any]:
        """Labels each Sample among `values`. The others are skipped frames, and are returned unchanged."""
        samples = [value for value in values if isinstance(value, Sample)]
        images = [
            decode_array(image_record.file, sample.files[image_record.file])
            for sample in samples
            for image_record in sample.record.pictures
        ]
        detections = iter(self._detector.detect_objects(images) if images else ())

        def label_sample(sample: Sample) -> Sample:
            image_records = [self._label_image(entry, next(detections)) for entry in sample.record.pictures]
            return Sample(replace_image_records(sample.record, image_records), sample.files)

        return [label_sample(value) if isinstance(value, Sample) else value for value in values]

    def _label_image(self, image_record: ImageRecord, detections: Sequence[Detection]) -> ImageRecord:
        ego_mask = image_record.ego_mask.to_array() if image_record.ego_mask else None
        labels: list[Label] = []
        is_complete = True
        for detection in sorted(detections, key=lambda detection: -detection.score):
            bbox = clip_box(detection.bbox, image_record.size_px)
            if bbox is None or detection.score < IGNORE_SCORE_RATIO * self.min_score:
                continue
            is_confident = detection.score >= self.min_score
            class_name = self.class_resolver.resolve_class(detection.class_name, detection.class_id)
            if class_name is None and is_confident:
                is_complete = False
                self._warn_unknown_class(detection.class_name)
            if class_name is None or class_name == BACKGROUND:
                continue
            score = round(float(detection.score), 4)
            label = Label.from_2d(
                class_name, bbox, bbox[2] * bbox[3], ignore=None if is_confident else "unsure", score=score
            )
            is_ego = ego_mask is not None and ego_mask[label.bbox_slices].mean() > _MAX_EGO_FRACTION
            is_ego |= not is_confident and bbox[2] > _MAX_IGNORED_WIDTH_FRACTION * image_record.size_px[0]
            if not is_ego and not _is_duplicate(label, labels):
                labels.append(label)
        return replace(image_record, labels=tuple(labels), labels_complete=is_complete)

    def _warn_unknown_class(self, name: str) -> None:
        if name not in self._unknown_names:
            self._unknown_names.add(name)
            logger.warning(
                "The detector's class '%s' is unknown, so its images have incomplete labels. Map it with classes.", name
            )


def _is_duplicate(label: Label, higher_scored_labels: Sequence[Label]) -> bool:
    """Non-maximum suppression within the class of `label`, which detectors such as DETR do not apply."""
    boxes = [other.bbox for other in higher_scored_labels if other.class_name == label.class_name]
    if not boxes:
        return False
    ious = coco_mask.iou(np.array([label.bbox]), np.array(boxes), [0] * len(boxes))
    return bool(ious.max() > (_IGNORED_DUPLICATE_IOU if label.ignore else _DUPLICATE_IOU))
