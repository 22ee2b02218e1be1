"""Checks that a refactoring changes no output, by comparing SHA-256 hashes with those of tools/output_hashes.json.

python -m tools.hash_outputs [CASE...] [--record] [--directory DIR]

Floating-point results depend on the processor type, so record the hashes before the change on the machine that checks.
"""

import argparse
import hashlib
import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import evaluation
import scenario_gen

HASH_FILE = Path(__file__).with_name("output_hashes.json")
FIXTURES = Path(__file__).parents[1] / "tests/fixtures/format_v1"
GEOMETRIC_FIELDS = ("class_name", "mask", "bbox", "area", "instance", "visible_fraction", "truncation", "box_3d")


def hash_json(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def hash_dataset(directory):
    """Hashes every file but the manifest, which holds timings, and separately the geometric labels."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file() and path.name != "manifest.json")
    files = {str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}
    labels = [
        [label[field] for field in GEOMETRIC_FIELDS]
        for path in sorted(directory.glob("records/*.json"))
        for image in json.loads(path.read_text())["pictures"]
        for label in image["labels"]
    ]
    return {"files": hash_json(files), "geometric_labels": hash_json(labels)}


def hash_quickstart(renderer, directory, *overrides):
    scenario = scenario_gen.load_scenario("quickstart", overrides, renderer=renderer)
    return hash_dataset(scenario_gen.generate(scenario, directory / "dataset", executor="local").root)


def hash_controlnet(directory):
    """Uses tiny random weights, since the public ones take minutes per image on a CPU."""
    import torch

    from testing import random_weights

    torch.manual_seed(0)
    unet = random_weights.write_stable_diffusion(directory / "checkpoint", random_weights.TINY_CONFIG)
    for name in ("segmentation", "depth"):
        random_weights.write_controlnet(directory / name, unet)
    overrides = [f"renderer.{name}={directory / name}" for name in ("checkpoint", "segmentation", "depth")]
    overrides += ["renderer.name=controlnet", "renderer.steps=1", "renderer.verify=false", "samples=1"]
    return hash_quickstart(None, directory, *overrides, "conditions.time=day")


def hash_import(directory):
    from testing import synthetic_kitti360

    synthetic_kitti360.write_drive(directory / "drive", 4, {(1, 8): "train", (9, 14): "val"}, (5, 12), width_px=350)
    return hash_dataset(scenario_gen.import_kitti360(directory / "drive", directory / "dataset", executor="local").root)


def hash_report(directory):
    report = evaluation.score(FIXTURES / "dataset", directory, predictions=FIXTURES / "results.json")
    return {"metrics": hash_json([report[key] for key in ("map", "map50", "coco", "slices", "gate")])}


CASES = {name: partial(hash_quickstart, name) for name in ("raytrace", "syntheocc-fe", "mivifi")}
CASES |= {"controlnet": hash_controlnet, "import": hash_import, "report": hash_report}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--record", action="store_true", help="Store the hashes instead of comparing them.")
    parser.add_argument("--directory", type=Path, help="Keep the outputs in this directory.")
    options = parser.parse_args()
    expected = json.loads(HASH_FILE.read_text()) if HASH_FILE.exists() else {}
    actual = {}
    with TemporaryDirectory() as temporary_directory:
        for name in options.cases:
            actual[name] = CASES[name]((options.directory or Path(temporary_directory)) / name)
            for key, value in actual[name].items():
                print(f"{name} {key}: {'unchanged' if value == expected.get(name, {}).get(key) else 'CHANGED'}")
    if options.record:
        HASH_FILE.write_text(json.dumps(expected | actual, indent=2) + "\n")
    elif any(hashes != expected.get(name) for name, hashes in actual.items()):
        sys.exit(1)


if __name__ == "__main__":
    main()
