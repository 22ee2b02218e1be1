"""Synthetic COCO files, and a reference scorer, for the evaluation's tests and benchmarks."""

import copy
import json

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import evaluation

CATEGORY_IDS = {"person": 1, "rider": 2, "bicycle": 3, "motorcycle": 4, "car": 5, "truck": 6}
SQUARE_SIZE_PX = 28


def run_cocoeval(labels, results, **parameters):
    """Returns pycocotools' twelve metrics of `results` on the COCO content `labels`, with COCOeval's `parameters`."""
    ground_truth = COCO()
    ground_truth.dataset = {"info": {}, **copy.deepcopy(labels)}
    ground_truth.createIndex()
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(copy.deepcopy(results)), "bbox")
    vars(evaluator.params).update(parameters)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return evaluator.stats.tolist()


def score_results(directory, labels, results, output="report", **options):
    """Writes `labels` and `results` into `directory`, and returns their report, which goes to `directory / output`."""
    (directory / "labels.json").write_text(json.dumps(labels))
    (directory / "results.json").write_text(json.dumps(results))
    return evaluation.score(
        directory / "labels.json", directory / output, predictions=directory / "results.json", **options
    )


def make_street_labels(scene_count=12):
    """Returns COCO content with a day and a night image per scene, each with a named child, an adult and two cars.

    The images of scene 0 also have a truck, and each night image has an ignored person.
    """
    images = []
    annotations = []
    for scene_index in range(scene_count):
        for time in ("day", "night"):
            image_id = len(images) + 1
            images.append(
                {
                    "id": image_id,
                    "file_name": f"images/val/street-{scene_index}-{time}.jpg",
                    "width": 800,
                    "height": 600,
                    "scene": f"scene {scene_index}",
                    "conditions": {"time": time},
                }
            )
            objects = [
                ("person", [40, 300, 20, 50], {"actor": "child", "range_m": 4}),
                ("person", [140, 280, 30, 90], {"range_m": 4}),
                ("car", [300, 320, 120, 70], {"range_m": 12}),
                ("car", [620, 400, 150, 110], {"range_m": 7}),
            ]
            if scene_index == 0:
                objects.append(("truck", [450, 100, 140, 120], {"range_m": 15}))
            if time == "night":
                objects.append(("person", [700, 100, 10, 25], {"range_m": 30, "ignore": "faint"}))
            for class_name, bbox, attributes in objects:
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": CATEGORY_IDS[class_name],
                        "bbox": bbox,
                        "area": bbox[2] * bbox[3],
                        "iscrowd": int("ignore" in attributes),
                        "attributes": attributes,
                    }
                )
    categories = [{"id": category_id, "name": name} for name, category_id in CATEGORY_IDS.items()]
    return {"images": images, "annotations": annotations, "categories": categories}


def make_edge_case_detections(seed):
    """Returns COCO labels and results with ties in IoU and score, crowds, and over 100 detections in one image."""
    rng = np.random.default_rng(seed)
    images = [
        {
            "id": image_id,
            "file_name": "none.jpg",
            "scene": f"s{image_id % 30:02d}",
            "camera": f"c{image_id % 2}",
            "sweep": {"time_s": image_id % 3 / 2},
        }
        for image_id in rng.permutation(np.arange(1, 61)).tolist()
    ]
    annotations = []
    results = []
    for annotation_id in range(1, 400):
        bbox = [*(rng.integers(0, 8, 2) * 16).tolist(), *rng.choice([16, 32, 64, 96, 128], 2).tolist()]
        ids = {"image_id": int(rng.integers(1, 56)), "category_id": int(rng.choice([2, 5, 9]))}
        properties = {"iscrowd": int(rng.random() < 0.15), "attributes": {"range_m": rng.uniform(0, 30)}}
        area = bbox[2] * bbox[3] * rng.choice([1, 0.6])
        annotations.append({"id": annotation_id, "bbox": bbox, "area": area, **ids, **properties})
        for _ in range(rng.integers(4)):
            jittered_bbox = np.add(bbox, rng.integers(-2, 3, 4) * 4).tolist()
            results.append({"bbox": jittered_bbox, "score": round(rng.random(), 1), **ids})
    for image_id in [*np.full(150, 3).tolist(), *rng.integers(1, 61, 200).tolist()]:
        bbox = rng.integers(0, 128, 4).tolist()
        results.append({"image_id": image_id, "category_id": 5, "bbox": bbox, "score": rng.random()})
    names = {9: "Car", 2: "person", 5: "truck", 7: "bus"}
    categories = [{"id": category_id, "name": name} for category_id, name in names.items()]
    return {"images": images, "annotations": annotations, "categories": categories}, results


def write_square_dataset(directory, seed, image_count, class_name="Car"):
    """Writes `image_count` images of a bright square on noise into `directory`, and returns their COCO file."""
    rng = np.random.default_rng(seed)
    images = []
    annotations = []
    directory.mkdir()
    for image_id in range(1, image_count + 1):
        pixels = rng.integers(0, 60, (64, 64, 3), np.uint8)
        x, y = rng.integers(2, 30, 2).tolist()
        pixels[y : y + SQUARE_SIZE_PX, x : x + SQUARE_SIZE_PX] = 240
        Image.fromarray(pixels).save(directory / f"{image_id}.png")
        images.append({"id": image_id, "file_name": f"{image_id}.png"})
        bbox = [x, y, SQUARE_SIZE_PX, SQUARE_SIZE_PX]
        annotations.append({"id": image_id, "image_id": image_id, "category_id": 3, "bbox": bbox})
    path = directory / f"{directory.name}.json"
    categories = [{"id": 3, "name": class_name}]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return path
