import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import scenario_gen
from scenario_gen import InputError
from testing.image_imports import RED_BOX, index_image_records, run_import, write_coco, write_images


def import_labels(tmp_path, annotations, **options):
    write_images(tmp_path / "source", "1.jpg")
    labels = write_coco(tmp_path / "coco.json", {"1.jpg": annotations}, options.pop("categories", ["car"]))
    return run_import(tmp_path, labels=labels, **options)


def test_box_only_label_has_no_invented_values(tmp_path):
    dataset = import_labels(tmp_path, [{"bbox": [8.25, 12.5, 24.1, 16], "segmentation": []}])
    coco = COCO(dataset.root / "annotations/instances_train.json")
    (annotation,) = coco.anns.values()
    assert (coco.imgs[1]["source_file_name"], coco.imgs[1]["labels_complete"]) == ("1.jpg", True)
    assert annotation["bbox"] == [8.25, 12.5, 24.1, 16]
    assert "segmentation" not in annotation
    assert {key for key, value in annotation["attributes"].items() if value is not None} == {"instance"}
    assert scenario_gen.check(dataset.root) == []


def test_masks_equal_those_of_pycocotools(tmp_path):
    pixels = np.zeros((64, 96), np.uint8, order="F")
    pixels[12:28, 8:30] = 1
    segmentations = [
        [[8, 12, 32, 12, 20.5, 28], [40, 40, 50, 40, 50, 50]],
        {"size": [64, 96], "counts": coco_mask.encode(pixels)["counts"].decode()},
        {"size": [64, 96], "counts": [70, 10, 54, 12, 64 * 96 - 146]},
    ]
    annotations = [{"id": index, "segmentation": entry} for index, entry in enumerate(segmentations, 1)]
    dataset = import_labels(tmp_path, annotations)
    coco = COCO(tmp_path / "coco.json")
    for label, annotation in zip(dataset[0].pictures[0].labels, coco.anns.values(), strict=True):
        assert np.array_equal(label.mask.to_array(), coco.annToMask(annotation))
    assert scenario_gen.check(dataset.root) == []


def test_boxes_are_clipped_and_crowds_are_ignore_regions(tmp_path):
    dataset = import_labels(tmp_path, [{"bbox": [-4, 60, 10, 10]}, {"bbox": [100, 0, 5, 5]}, {"iscrowd": 1}])
    labels = dataset[0].pictures[0].labels
    assert [(label.bbox, label.ignore) for label in labels] == [((0, 60, 6, 4), None), (tuple(RED_BOX), "crowd")]


def test_unknown_category_is_an_error_until_it_is_mapped(tmp_path):
    categories = ["Pedestrian", "Traffic Light", "vehicle"]
    annotations = [{"category_id": category_id} for category_id in (1, 2, 3)]
    with pytest.raises(InputError, match=r"unknown categories: 'vehicle' \(1 labels\)"):
        import_labels(tmp_path, annotations, categories=categories)
    dataset = import_labels(tmp_path, annotations, categories=categories, classes="vehicle=car")
    assert [label.class_name for label in dataset[0].pictures[0].labels] == ["person", "car"]


def test_only_listed_images_have_complete_labels(tmp_path):
    write_images(tmp_path / "source", "a/1.jpg", "b/1.jpg", "b/2.jpg")
    labels = write_coco(tmp_path / "coco.json", {"C:\\data\\A\\1.JPG": [{}], "2.png": []})
    image_records = index_image_records(run_import(tmp_path, labels=labels))
    assert {name: (entry.labels_complete, len(entry.labels)) for name, entry in image_records.items()} == {
        "a/1.jpg": (True, 1),
        "b/1.jpg": (False, 0),
        "b/2.jpg": (True, 0),
    }


def test_ambiguous_file_name_is_refused(tmp_path):
    write_images(tmp_path / "source", "a/1.jpg", "b/1.jpg")
    with pytest.raises(InputError, match="'1.jpg' matches both 'a/1.jpg' and 'b/1.jpg'"):
        run_import(tmp_path, labels=write_coco(tmp_path / "coco.json", {"1.jpg": [{}]}))


def test_labels_of_another_directory_are_not_applied(tmp_path):
    write_images(tmp_path, "other/1.jpg", "source/1.jpg")
    with pytest.raises(InputError, match="lists none of the images"):
        run_import(tmp_path, labels=write_coco(tmp_path / "coco.json", {"other/1.jpg": [{}]}))
