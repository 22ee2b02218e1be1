"""Measures what generated images teach YOLO about Cityscapes, beside as many real images and beside both.

python -m benchmarks.transfer CITYSCAPES OUTPUT [--images N] [--steps N] [--seeds N]

CITYSCAPES holds the COCO files train.json and val.json, with their images at 512 x 256.
"""

import argparse
import json
import os
from pathlib import Path

import evaluation
import scenario_gen

# front-camera by day, through a camera like Cityscapes'.
OVERRIDES = [
    "rig.cameras.0.lens={model: pinhole, fov_deg: 49, size_px: [512, 256]}",
    "rig.cameras.0.position_m=[2.1, 0, 1.3]",
    "rig.cameras.0.pitch_deg=2.3",
    "conditions={time: day, weather: {choice: [clear, overcast]}}",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cityscapes", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--images", type=int, default=1500)
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()

    scenario = scenario_gen.load_scenario("front-camera", OVERRIDES, samples=options.images)
    scenario_gen.generate(scenario, options.output / "generated", executor="local", workers=os.cpu_count())
    report = evaluation.train(
        options.output / "generated",
        options.cityscapes / "val.json",
        options.output / "yolo",
        real=options.cityscapes / "train.json",
        seeds=options.seeds,
        init="imagenet",
        steps=options.steps,
        batch=8,
        image_px=512,
        crop_px=256,
    )
    print(json.dumps(report["comparison"]))
