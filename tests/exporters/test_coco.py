from collections import Counter

import numpy as np
import pytest
from pycocotools.coco import COCO

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def coco_by_split(street_dataset):
    return {split: COCO(street_dataset.root / f"annotations/instances_{split}.json") for split in ("train", "val")}


@pytest.fixture(params=["train", "val"])
def coco(coco_by_split, request):
    return coco_by_split[request.param]


def test_category_ids_are_stable(coco):
    names = [category["name"] for category in coco.loadCats(range(1, 8))]
    assert names == ["person", "rider", "bicycle", "motorcycle", "car", "truck", "bus"]


def test_ids_start_at_one(coco):
    assert (min(coco.imgs), min(coco.anns)) == (1, 1)


def test_annotations_agree_with_layers(street_dataset, coco):
    for image in coco.loadImgs(list(coco.imgs)[:8]):
        record = street_dataset[image["sample"]]
        image_record = next(candidate for candidate in record.pictures if candidate.camera == image["camera"])
        assert image_record.file == image["file_name"]
        assert street_dataset.image(image_record).shape == (image["height"], image["width"], 3)
        layers = {name: street_dataset.read_layer(image_record, name) for name in image_record.layers}
        for annotation in coco.imgToAnns[image["id"]]:
            mask = coco.annToMask(annotation) > 0
            assert np.array_equal(mask, layers["instance"] == annotation["attributes"]["instance"])
            assert (layers["semantic"][mask] == annotation["category_id"]).all()
            assert np.isfinite(layers["range"][mask]).all()


def test_splits_share_no_scene(coco_by_split):
    train_scenes, val_scenes = ({image["scene"] for image in coco.imgs.values()} for coco in coco_by_split.values())
    assert train_scenes.isdisjoint(val_scenes)


def test_instance_keeps_its_3d_box_across_cameras_and_sweeps(coco):
    boxes = {}
    annotation_counts = Counter()
    for annotation in coco.anns.values():
        attributes = annotation["attributes"]
        key = coco.imgs[annotation["image_id"]]["scene"], attributes["instance"]
        assert boxes.setdefault(key, attributes["box_3d"]) == attributes["box_3d"]
        annotation_counts[key] += 1
    assert max(annotation_counts.values()) >= 4
