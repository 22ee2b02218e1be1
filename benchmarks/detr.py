"""Scores DETR on the images of a COCO file, with scenario-eval and with pycocotools.

python -m benchmarks.detr COCO_FILE OUTPUT_DIRECTORY
"""

import json
import sys
from pathlib import Path

import evaluation
from testing.detection_data import run_cocoeval
from testing.detr import load_detr_class_names, run_detr


def write_detr_results(images, image_root, output_directory):
    """Returns the path of DETR's results for `images`, running DETR unless `output_directory` already has them."""
    path = output_directory / "detr.json"
    if not path.exists():
        output_directory.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run_detr(images, image_root)))
    return path


def main(labels_path, output_directory):
    labels = json.loads(labels_path.read_text())
    results_path = write_detr_results(labels["images"], labels_path.parent, output_directory)
    report = evaluation.score(labels_path, output_directory, predictions=results_path, classes="coco")

    class_names = load_detr_class_names()
    category_ids = {category["name"]: category["id"] for category in labels["categories"]}
    results = [
        result | {"category_id": category_ids[class_names[result["category_id"]]]}
        for result in json.loads(results_path.read_text())
        if class_names[result["category_id"]] in category_ids
    ]
    pairs = zip(report["coco"].values(), run_cocoeval(labels, results), strict=True)
    max_error = max(abs(actual - expected) for actual, expected in pairs if actual is not None)
    print(f"mAP {report['map']:.4f}, mAP50 {report['map50']:.4f}; the twelve metrics differ by at most {max_error:.1e}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
