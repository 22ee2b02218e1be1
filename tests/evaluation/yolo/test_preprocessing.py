import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evaluation.yolo.preprocessing import write_preprocessed_dataset
from scenario_gen import open_dataset
from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.exporters.yolo_example import FILL_GRAY_LEVEL, YoloObject, build_yolo_example, list_yolo_objects
from testing.detection_data import SQUARE_SIZE_PX, write_square_dataset
from testing.helpers import write_json

VERSION_1_DATASET = Path(__file__).parents[2] / "fixtures/format_v1/dataset"


def test_ignore_region_is_erased_around_labeled_box(tmp_path):
    path = write_square_dataset(tmp_path / "squares", 0, 1)
    labels = json.loads(path.read_text())
    source_bytes = (tmp_path / "squares/1.png").read_bytes()
    x, y = labels["annotations"][0]["bbox"][:2]
    labels["annotations"].append({"id": 2, "image_id": 1, "category_id": 3, "bbox": [0, 0, 64, 64], "iscrowd": 1})
    write_preprocessed_dataset(read_ground_truth(write_json(path, labels), ""), ["bus", "car"], 64, tmp_path / "copy")
    pixels = np.array(Image.open(tmp_path / "copy/images/0000000.jpg"), int)
    assert pixels[y + 2 : y + SQUARE_SIZE_PX - 2, x + 2 : x + SQUARE_SIZE_PX - 2].min() > 225
    assert pixels[-2:] == pytest.approx(FILL_GRAY_LEVEL, abs=8)
    expected_text = f"1 {(x + 14) / 64:.6f} {(y + 14) / 64:.6f} 0.437500 0.437500\n"
    assert (tmp_path / "copy/labels/0000000.txt").read_text() == expected_text
    assert (tmp_path / "squares/1.png").read_bytes() == source_bytes


def test_training_examples_equal_those_of_dataset_export(tmp_path):
    dataset = open_dataset(shutil.copytree(VERSION_1_DATASET, tmp_path / "dataset"))
    labels_path = dataset.root / "annotations/instances_train.json"
    labels = json.loads(labels_path.read_text())
    # An ignore region that covers the image makes the result depend on each object's mask.
    ignore_region = {"category_id": 1, "bbox": [0, 0, 4096, 4096], "iscrowd": 1}
    labels["annotations"] += [ignore_region | {"image_id": image["id"]} for image in labels["images"]]
    ground_truth = read_ground_truth(write_json(labels_path, labels), "")
    write_preprocessed_dataset(ground_truth, list(OBJECT_CLASSES), 4096, tmp_path / "copy")
    image_records = {image_record.file: image_record for record in dataset for image_record in record.pictures}
    for index, image in enumerate(ground_truth.images):
        objects = [*list_yolo_objects(image_records[image.file_name]), YoloObject(0, (0, 0, 4096, 4096), True)]
        expected_pixels, expected_text = build_yolo_example(ground_truth.load_image(index), objects)
        Image.fromarray(expected_pixels).save(tmp_path / "expected.jpg", quality=95)
        assert (tmp_path / f"copy/images/{index:07d}.jpg").read_bytes() == (tmp_path / "expected.jpg").read_bytes()
        assert (tmp_path / f"copy/labels/{index:07d}.txt").read_text() == expected_text
