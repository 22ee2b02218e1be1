"""Times `scenario-eval score` with all slices against COCOeval's overall mAP, by default on 100,000 images.

python -m benchmarks.scoring [IMAGE_COUNT]
"""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scenario_gen.core.classes import CLASS_ID, OBJECT_CLASSES

DETECTIONS_PER_IMAGE = 10
OBJECTS_PER_IMAGE = 7
# The overall mAP needs only one area range and one detection limit.
COCOEVAL_PROGRAM = """
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
ground_truth = COCO("labels.json")
evaluator = COCOeval(ground_truth, ground_truth.loadRes("results.json"), "bbox")
evaluator.params.areaRng = evaluator.params.areaRng[:1]
evaluator.params.maxDets = [100]
evaluator.evaluate()
evaluator.accumulate()
precision = evaluator.eval["precision"]
open("cocoeval.txt", "w").write(str(precision[precision > -1].mean()))
"""


def make_image_entry(index):
    return {
        "id": index + 1,
        "file_name": f"{index}.jpg",
        "scene": f"scene {index // 8}",
        "scenario": f"scenario {index // 8 % 5}",
        "camera": f"camera {index % 4}",
        "sweep": {"time_s": index // 4 % 3},
        "conditions": {"time": ("day", "night")[index // 4 % 2], "weather": ("clear", "rain", "fog")[index // 8 % 3]},
    }


def write_input_files(directory, image_count):
    """Writes labels with the attributes and mask sizes of a generated dataset, and noisy results."""
    rng = np.random.default_rng(0)
    detection_count = image_count * DETECTIONS_PER_IMAGE
    origins = rng.uniform(0, 500, (detection_count, 2))
    boxes = np.hstack([origins, np.exp(rng.uniform(2, 5, (detection_count, 2)))]).round(1)
    detected_boxes = (boxes + rng.normal(0, 0.07, boxes.shape) * boxes[:, [2, 3, 2, 3]]).round(1).tolist()
    category_ids = rng.integers(1, 8, detection_count).tolist()
    uniform_samples = rng.random((detection_count, 4)).round(4).tolist()
    annotations = []
    results = []
    for index, bbox in enumerate(boxes.tolist()):
        score, visible_fraction, range_fraction, angle_fraction = uniform_samples[index]
        image_index, object_index = divmod(index, DETECTIONS_PER_IMAGE)
        ids = {"image_id": image_index + 1, "category_id": category_ids[index]}
        is_object = object_index < OBJECTS_PER_IMAGE
        results.append(ids | {"bbox": detected_boxes[index], "score": score if is_object else score / 2})
        if not is_object:
            continue
        annotations.append(
            {
                **ids,
                "id": index + 1,
                "bbox": bbox,
                "area": bbox[2] * bbox[3],
                "iscrowd": int(visible_fraction < 0.1),
                "segmentation": {"size": [640, 640], "counts": "0" * 200},
                "attributes": {
                    "actor": "child" if object_index == 0 else None,
                    "visible_fraction": visible_fraction,
                    "range_m": 50 * range_fraction,
                    "off_axis_deg": 100 * angle_fraction,
                },
            }
        )
    labels = {
        "info": {},
        "images": [make_image_entry(index) for index in range(image_count)],
        "annotations": annotations,
        "categories": [{"id": CLASS_ID[name], "name": name} for name in OBJECT_CLASSES],
    }
    (directory / "labels.json").write_text(json.dumps(labels))
    (directory / "results.json").write_text(json.dumps(results))


def measure_command(command, directory):
    """Returns the wall time and the peak memory of `command`, as text."""
    start_time = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return f"{time.perf_counter() - start_time:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def main(image_count):
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        # In this process, the memory would count toward the child processes' peaks.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_input_files, directory, image_count).result()
        arguments = ["score", "--test", "labels.json", "--predictions", "results.json", "-o", "out"]
        cost = measure_command([Path(sys.executable).with_name("scenario-eval"), *arguments], directory)
        report = json.loads((directory / "out/report.json").read_text())
        print(f"scenario-eval: {cost}, {len(report['slices'])} slices, mAP {report['map']:.8f}", flush=True)
        cost = measure_command([sys.executable, "-c", COCOEVAL_PROGRAM], directory)
        print(f"COCOeval: {cost}, mAP {float((directory / 'cocoeval.txt').read_text()):.8f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
