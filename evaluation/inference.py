"""Runs a Detector on a test set."""

from functools import cache, partial

from scenario_gen.core.logging import track_progress
from scenario_gen.detection.base import Detector
from scenario_gen.detection.class_map import ClassMapping
from scenario_gen.detection.ground_truth import GroundTruth
from scenario_gen.detection.results import CocoResult

_GPU_BATCH_SIZE = 8  # on a CPU, a single image already occupies all cores


def predict_detections(detector: Detector, test_set: GroundTruth, class_mapping: ClassMapping) -> list[CocoResult]:
    """Returns the detections of `detector` on `test_set`.

    `class_mapping` renames the detector's classes. Category ids are those of the test set, or -1 for other classes.
    """
    category_ids = {name: int(key) if key.isdecimal() else key for key, name in test_set.category_names.items()}
    resolve_class_name = cache(partial(class_mapping.resolve_class_name, ground_truth=test_set))
    batch_size = 1 if detector.device_name == "cpu" else _GPU_BATCH_SIZE
    image_indices = range(len(test_set.images))
    results = []
    with track_progress("test images", len(image_indices)) as advance:
        for start in image_indices[::batch_size]:
            batch_indices = image_indices[start : start + batch_size]
            batch_detections = detector.detect_objects([test_set.load_image(index) for index in batch_indices])
            for image_index, detections in zip(batch_indices, batch_detections, strict=True):
                image = test_set.images[image_index]
                for detection in detections:
                    class_name = resolve_class_name(detection.class_id, detection.class_name)
                    x, y, width, height = (round(value, 2) for value in detection.bbox)
                    results.append(
                        CocoResult(
                            image_id=image.id,
                            category_id=category_ids.get(class_name or "", -1),
                            bbox=(x, y, width, height),
                            score=round(detection.score, 5),
                            category_name=class_name,
                            file_name=image.file_name,
                        )
                    )
                advance()
    return results
