"""Simulates how often the gate fails or is inconclusive for two equally good detectors, by the size of the test set.

scenario-gen generate child-behind-parked-cars --set rig.width_px=480 -o out/gate
python -m benchmarks.gate out/gate [--scenes 20 100 400]

The first test set is the dataset's `val` split. The others repeat all of its scenes up to `--scenes`, as new scenes
with independent detector errors. Each detector is gated against every other one.
"""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit

from evaluation.scoring.baseline import parse_baseline
from evaluation.scoring.folds import index_scenes
from evaluation.scoring.gate import evaluate_gate
from evaluation.scoring.metrics import build_report, score_slices
from evaluation.scoring.scorer import Scorer
from evaluation.scoring.slices import Slicer
from scenario_gen.detection import MIN_SCORE
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.results import Detections

TOLERANCES = (0.02, 0.05, 0.1)
SCENE_VARIANCE_FRACTION = 0.3  # of a detector's individual noise, which is common to one scene
BOX_ERROR_FRACTION = 0.06  # the standard deviation of each coordinate, relative to the box size
BACKGROUND_BOXES_PER_IMAGE = 3  # background regions that may become false positives
LOST_CHILD_FRACTION = 0.25  # of the child's night detections, for the regressed detector


def write_repeated_labels(dataset_directory, scene_count, path):
    """Writes a COCO file of `scene_count` scenes, cycling through those of every split of `dataset_directory`."""
    images_by_scene = defaultdict(list)
    for labels_path in sorted(dataset_directory.glob("annotations/instances_*.json")):
        labels = json.loads(labels_path.read_text())
        annotations_by_image = defaultdict(list)
        for annotation in labels["annotations"]:
            annotations_by_image[annotation["image_id"]].append(annotation | {"segmentation": None})
        for image in labels["images"]:
            images_by_scene[image["scene"]].append((image, annotations_by_image[image["id"]]))
    scenes = list(images_by_scene.values())
    images = []
    annotations = []
    for scene_index in range(scene_count):
        for image, image_annotations in scenes[scene_index % len(scenes)]:
            images.append(image | {"id": len(images) + 1, "scene": str(scene_index), "calibration": None})
            annotations += [annotation | {"image_id": len(images)} for annotation in image_annotations]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": labels["categories"]}))
    return path


def simulate_detector(test_set, correlation, seed):
    """Returns one detector of a family whose score logits and box errors have the pairwise `correlation`.

    The expected logit rises with an object's size and visible fraction. The detections begin with one per annotation.
    """
    annotations = test_set.annotations
    common_rng = np.random.default_rng(0)
    individual_rng = np.random.default_rng([1, seed])
    background_images = np.repeat(np.arange(len(test_set.images)), BACKGROUND_BOXES_PER_IMAGE)
    templates = common_rng.integers(len(annotations.area), size=len(background_images))
    background_boxes = annotations.bbox[templates]
    background_boxes[:, :2] = common_rng.random((len(templates), 2)) * test_set.images[0].size_px
    image_index = np.concatenate([annotations.image_index, background_images])
    boxes = np.concatenate([annotations.bbox, background_boxes])

    scene_indices = index_scenes(test_set)
    scene_noise = individual_rng.normal(size=(scene_indices.max() + 1, 5))[scene_indices[image_index]]
    individual_noise = np.sqrt(SCENE_VARIANCE_FRACTION) * scene_noise
    individual_noise += np.sqrt(1 - SCENE_VARIANCE_FRACTION) * individual_rng.normal(size=scene_noise.shape)
    common_noise = common_rng.normal(size=scene_noise.shape)
    noise = np.sqrt(correlation) * common_noise + np.sqrt(1 - correlation) * individual_noise

    object_logits = np.log(np.sqrt(annotations.area) / 8) + 2 * (annotations.visible_fraction - 0.6)
    logits = np.concatenate([object_logits, np.full(len(templates), -3.5)]) + 1.5 * noise[:, 0]
    boxes = boxes + BOX_ERROR_FRACTION * noise[:, 1:] * boxes[:, [2, 3, 2, 3]]
    class_index = np.concatenate([annotations.class_index, annotations.class_index[templates]])
    return Detections(image_index, class_index, boxes, expit(logits), {})


def lose_children_at_night(detections, test_set, seed):
    """Returns `detections` with a score of 0 for LOST_CHILD_FRACTION of the child's night labels."""
    annotations = test_set.annotations
    is_night = np.array([image.conditions["time"] == "night" for image in test_set.images])
    is_lost = (annotations.actor == "child") & is_night[annotations.image_index]
    is_lost &= np.random.default_rng([2, seed]).random(len(is_lost)) < LOST_CHILD_FRACTION
    scores = detections.score.copy()
    scores[np.flatnonzero(is_lost)] = 0
    return replace(detections, score=scores)


def compute_status_rates(scores, baselines, slicer, tolerance):
    """Returns the frequency of each gate status when each detector's `scores` are gated against the other baselines."""
    statuses = Counter(
        evaluate_gate(scores[index], slicer, baselines[baseline_index], tolerance=tolerance)["status"]
        for baseline_index, index in permutations(range(len(scores)), 2)
    )
    return {status: statuses[status] / statuses.total() for status in ("failed", "inconclusive", "passed")}


def print_status_rates(test_set, correlation, detector_count):
    slicer = Slicer(test_set)
    baselines = []
    equal_scores = []
    regressed_scores = []
    for seed in range(detector_count):
        detections = simulate_detector(test_set, correlation, seed)
        scorer = Scorer(test_set, detections, MIN_SCORE)
        equal_scores.append(score_slices(scorer, slicer))
        report = build_report(scorer, equal_scores[-1], "simulated")
        baselines.append(parse_baseline(report, slicer, Path("simulated")))
        regressed_scorer = Scorer(test_set, lose_children_at_night(detections, test_set, seed), MIN_SCORE)
        regressed_scores.append(score_slices(regressed_scorer, slicer))
    child_count = report["slices"].get("actor=child,time=night", {}).get("objects", 0)
    print(
        f"{index_scenes(test_set).max() + 1} scenes, {len(test_set.images)} images, {child_count} children at night, "
        f"{len(report['slices'])} slices, correlation {correlation}, mAP {report['map']:.2f}, "
        f"recall {report['recall']:.2f}, fppi {report['fppi']:.2f}"
    )
    for tolerance in TOLERANCES:
        rates = compute_status_rates(equal_scores, baselines, slicer, tolerance)
        power = compute_status_rates(regressed_scores, baselines, slicer, tolerance)["failed"]
        summary = ", ".join(f"{status} {rate:.0%}" for status, rate in rates.items())
        print(f"  tolerance {tolerance}: equal detectors {summary}; regressed detector failed {power:.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--scenes", type=int, nargs="*", default=[20, 100, 400])
    parser.add_argument("--correlations", type=float, nargs="+", default=[0.9, 0.99])
    parser.add_argument("--detectors", type=int, default=12)
    options = parser.parse_args()
    test_sets = [read_ground_truth(options.dataset, "val")]
    with TemporaryDirectory() as directory:
        for scene_count in options.scenes:
            path = write_repeated_labels(options.dataset, scene_count, Path(directory) / "labels.json")
            test_sets.append(read_ground_truth(path, ""))
    for test_set in test_sets:
        for correlation in options.correlations:
            print_status_rates(test_set, correlation, options.detectors)


if __name__ == "__main__":
    main()
