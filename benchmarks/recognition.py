"""Measures the recall of DETR, which was trained on real images, on clearly visible vehicles and people.

python -m benchmarks.recognition OUTPUT_DIRECTORY COCO_FILE [IMAGE_ROOT]
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from scipy.optimize import linear_sum_assignment

from benchmarks.detr import write_detr_results
from scenario_gen.core.classes import CLASS_GROUPS
from testing.detr import load_detr_class_names

MIN_SCORE = 0.5
MIN_IOU = 0.5
MIN_HEIGHT_PX = 40
MIN_VISIBLE_FRACTION = 0.5


def is_clearly_visible(annotation):
    """Real labels have no visible fraction, so all but crowds pass. Generated ignore regions are single objects."""
    visible_fraction = annotation.get("attributes", {}).get("visible_fraction", 1 - annotation["iscrowd"])
    return annotation["bbox"][3] >= MIN_HEIGHT_PX and visible_fraction >= MIN_VISIBLE_FRACTION


def iter_matches(ground_truth, results, group_classes):
    """Yields (annotation, whether it has a one-to-one match in `results`) for the objects of `group_classes`."""
    class_names = load_detr_class_names()
    boxes_by_image = defaultdict(list)
    for result in results:
        if result["score"] >= MIN_SCORE and class_names[result["category_id"]] in group_classes:
            boxes_by_image[result["image_id"]].append(result["bbox"])
    for image_id in ground_truth.imgs:
        annotations = [
            annotation
            for annotation in ground_truth.imgToAnns[image_id]
            if ground_truth.cats[annotation["category_id"]]["name"] in group_classes and is_clearly_visible(annotation)
        ]
        boxes = boxes_by_image[image_id]
        is_matched = np.zeros(len(annotations), bool)
        if annotations and boxes:
            label_boxes = [annotation["bbox"] for annotation in annotations]
            is_overlapping = coco_mask.iou(label_boxes, boxes, np.zeros(len(boxes))) >= MIN_IOU
            rows, columns = linear_sum_assignment(is_overlapping, maximize=True)
            is_matched[rows] = is_overlapping[rows, columns]
        yield from zip(annotations, is_matched, strict=True)


def main(output_directory, labels_path, image_root=None):
    ground_truth = COCO(labels_path)
    results_path = write_detr_results(
        ground_truth.dataset["images"], image_root or labels_path.parent, output_directory
    )
    results = json.loads(results_path.read_text())
    for group in ("vehicle", "person"):
        matches = list(iter_matches(ground_truth, results, CLASS_GROUPS[group]))
        all_outcomes = [is_matched for _, is_matched in matches]
        scored_outcomes = [is_matched for annotation, is_matched in matches if not annotation["iscrowd"]]
        print(
            f"{group}: {np.mean(scored_outcomes):.1%} of {len(scored_outcomes)}; "
            f"with ignore regions {np.mean(all_outcomes):.1%} of {len(all_outcomes)}"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
