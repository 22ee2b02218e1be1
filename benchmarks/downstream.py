"""Trains YOLO on each renderer's images of the same scenes, and tests it on ray-traced held-out scenes, without Ray.

python -m benchmarks.downstream OUTPUT_DIRECTORY [RENDERER]...
"""

import os
import sys
from pathlib import Path

import evaluation
import scenario_gen
from testing import held_out

TRAIN_SCENE_COUNT = 80
TEST_SCENE_COUNT = 30
TRAIN_SEED = held_out.SEED + 100
TEST_SEED = held_out.SEED + 101
TRAINING_OPTIONS = {"init": "imagenet", "steps": 600, "batch": 8, "image_px": 480, "crop_px": 192}


def generate_dataset(directory, renderer, scene_count, seed, split):
    plan = held_out.build_plan(renderer, scene_count, overrides=[f"seed={seed}", f"splits={{{split}: 1}}"])
    return scenario_gen.generate(plan.scenario, directory, executor="local", workers=os.cpu_count())


def main(output_directory, *renderers):
    output_directory = Path(output_directory).resolve()
    test_set = generate_dataset(output_directory / "test", "raytrace", TEST_SCENE_COUNT, TEST_SEED, "val")
    for renderer in renderers or ("raytrace", *held_out.DIFFUSION_RENDERERS):
        train_set = generate_dataset(output_directory / renderer, renderer, TRAIN_SCENE_COUNT, TRAIN_SEED, "train")
        verification_counts = train_set.manifest["counts"]["verification"] or {}
        print(renderer, {key: count for key, count in verification_counts.items() if "by_" not in key}, flush=True)
        run_directory = output_directory / f"yolo-{renderer}"
        report = evaluation.train(train_set.root, test_set.root, run_directory, **TRAINING_OPTIONS)
        print(f"{renderer}: mAP {report['map']:.4f}, mAP50 {report['map50']:.4f}", report["groups"], flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
