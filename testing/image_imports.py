"""Small source files for the tests of `import images`."""

import json

import numpy as np
from PIL import Image

import scenario_gen

SIZE_PX = (96, 64)
RED_BOX = [8, 12, 24, 16]


def make_pixels(level=90):
    """Returns a gray image of SIZE_PX with a red RED_BOX."""
    pixels = np.full((SIZE_PX[1], SIZE_PX[0], 3), level, np.uint8)
    x, y, width, height = RED_BOX
    pixels[y : y + height, x : x + width] = (255, 0, 0)
    return pixels


def write_images(directory, *names):
    """Writes a different image for each of `names`, and returns `directory`."""
    for index, name in enumerate(names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make_pixels(20 + 4 * index)).save(directory / name)
    return directory


def write_rig(path, camera_names=("front",), size_px=SIZE_PX):
    cameras = [
        {
            "name": name,
            "position_m": [1, 0, 2],
            "yaw_deg": 180 * index,
            "lens": {"model": "pinhole", "size_px": size_px, "fov_deg": 90},
        }
        for index, name in enumerate(camera_names)
    ]
    path.write_text(f"ego_body: false\ncameras: {json.dumps(cameras)}")
    return path


def write_coco(path, annotations_by_name, categories=("car", "person"), size_px=SIZE_PX):
    """Writes a COCO file. An annotation defaults to RED_BOX and the first of `categories`."""
    images = [
        {"id": index, "file_name": name, "width": size_px[0], "height": size_px[1]}
        for index, name in enumerate(annotations_by_name, 1)
    ]
    annotations = [
        {"image_id": index, "category_id": 1, "bbox": RED_BOX, **annotation}
        for index, entries in enumerate(annotations_by_name.values(), 1)
        for annotation in entries
    ]
    category_entries = [{"id": index, "name": name} for index, name in enumerate(categories, 1)]
    path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": category_entries}))
    return path


def run_import(directory, source="source", output="out", **options):
    """Imports `directory / source` locally, by default with a one-camera rig."""
    options = {"executor": "local", **options}
    if "calibration" not in options:
        options["calibration"] = write_rig(directory / "rig.yaml")
    return scenario_gen.import_images(directory / source, directory / output, **options)


def index_image_records(dataset):
    return {image_record.source_file_name: image_record for record in dataset for image_record in record.pictures}


def find_red_box(image):
    rows, columns = np.nonzero((image[..., 0] > 180) & (image[..., 1] < 80))
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


def detect_red_box(image):
    """Returns a confident detection, its duplicate, an uncertain one, bodywork, noise and a background class."""
    x, y, width, height = map(float, find_red_box(image))
    return [
        {"bbox": [x, y, width, height], "score": 0.95, "category_name": "car"},
        {"bbox": [x + 1, y, width, height], "score": 0.8, "category_name": "car"},
        {"bbox": [80, 40, 30, 10], "score": 0.3, "category_name": "person"},
        {"bbox": [0, 20, 96, 44], "score": 0.4, "category_name": "car"},
        {"bbox": [50, 5, 10, 10], "score": 0.01, "category_name": "person"},
        {"bbox": [50, 30, 10, 10], "score": 0.9, "category_name": "traffic light"},
    ]
