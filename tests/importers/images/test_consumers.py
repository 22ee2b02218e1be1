"""The other commands on labels without masks and 3D attributes, and on images with incomplete labels."""

import json
import shutil

import pytest

import evaluation
import scenario_gen
from scenario_gen import InputError
from scenario_gen.dataset.records import RECORD_ADAPTER
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.io.images import read_image
from testing.helpers import render_sample, write_json
from testing.image_imports import RED_BOX, find_red_box, run_import, write_coco, write_images


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Two training images with one car each. The labels of the second are incomplete."""
    directory = tmp_path_factory.mktemp("imported")
    write_images(directory / "source", "1.jpg", "2.jpg")
    content = json.loads(write_coco(directory / "coco.json", {"1.jpg": [{}], "2.jpg": [{}]}).read_text())
    content["images"][1]["labels_complete"] = False
    return run_import(directory, labels=write_json(directory / "coco.json", content))


def test_yolo_export_omits_incomplete_images(dataset):
    assert (dataset.root / "train.txt").read_text().split() == [f"./{dataset[0].pictures[0].file}"]
    assert len(list(dataset.root.glob("labels/train/*"))) == 1


def test_training_ground_truth_omits_incomplete_images(dataset):
    ground_truth = read_ground_truth(dataset.root, "train", is_training=True)
    assert [image.file_name for image in ground_truth.images] == [dataset[0].pictures[0].file]
    assert len(ground_truth.annotations.bbox) == 1


def test_torch_dataset_omits_incomplete_images_only_for_training(dataset):
    assert [target["boxes"].tolist() for _, target in scenario_gen.TorchDataset(dataset)] == [[[8, 12, 32, 28]]]
    examples = scenario_gen.TorchDataset(dataset, ignore_regions="crowd")
    assert [target.get("labels_complete", True) for _, target in examples] == [True, False]
    with pytest.raises(InputError, match="without a mask"):
        scenario_gen.TorchDataset(dataset, masks=True)[0]


@pytest.mark.integration
@pytest.mark.parametrize(("image_id", "expected"), [(1, (2 / 3, 2 / 3, 1)), (2, (1, 1, 0))])
def test_false_positive_counts_only_in_an_image_with_complete_labels(dataset, tmp_path, image_id, expected):
    results = [{"image_id": index, "category_id": 5, "bbox": RED_BOX, "score": 0.8} for index in (1, 2)]
    results.append({"image_id": image_id, "category_id": 5, "bbox": [60, 30, 20, 20], "score": 0.9})
    predictions = write_json(tmp_path / "results.json", results)
    report = evaluation.score(dataset.root, tmp_path / "report", predictions=predictions, test_split="train")
    assert (report["map"], report["precision"], report["fppi"]) == pytest.approx(expected, abs=1e-3)
    assert (report["recall"], report["test"]["incomplete_images"]) == (1, 1)


def test_merge_keeps_names_and_completeness(dataset, tmp_path):
    merged = scenario_gen.merge([dataset.root], tmp_path / "merged")
    assert list(merged) == list(dataset)


@pytest.mark.integration
def test_generated_records_have_none_of_the_import_fields(load_test_scenario):
    scenario = load_test_scenario("edits: [{add: {class: car, at: [8, 0]}}]")
    content = RECORD_ADAPTER.dump_json(render_sample(scenario)[0].record).decode()
    assert '"class_name":"car"' in content
    assert not [key for key in ("score", "source_file_name", "labels_complete", "source_checksum") if key in content]


@pytest.mark.integration
def test_panorama_and_viewer_show_a_box_without_a_mask(dataset, tmp_path):
    root = shutil.copytree(dataset.root, tmp_path / "copy")
    scenario_gen.panorama(root, root, height_px=64)
    assets = scenario_gen.open_dataset(root)[0].assets
    (label,) = json.loads((root / assets["panorama_labels"]).read_text())["labels"]
    assert (label["segmentation"], label["center_m"]) == (None, None)
    image = read_image(root / assets["panorama"])
    image[read_image(root / assets["invented"], "L") > 0] = 0
    assert label["bbox"] == pytest.approx(find_red_box(image), abs=2)
    assert scenario_gen.view(root, tmp_path / "viewer").is_file()
