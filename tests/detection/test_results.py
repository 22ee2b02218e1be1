import json
from pathlib import PurePath

import numpy as np
import pytest

from scenario_gen import InputError
from scenario_gen.detection.box_formats import BOX_FORMATS
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.results import read_results
from testing.detection_data import CATEGORY_IDS, make_street_labels
from testing.helpers import make_perfect_detections, write_json

CLASS_NAMES = {category_id: name for name, category_id in CATEGORY_IDS.items()}
COCO_IDS = {1: 1, 5: 3, 6: 8}


@pytest.fixture
def labels():
    return make_street_labels(2)


@pytest.fixture
def read_detections(tmp_path, labels):
    def read_with_labels(results, **options):
        ground_truth = read_ground_truth(write_json(tmp_path / "labels.json", labels), "")
        return read_results(write_json(tmp_path / "results.json", results), ground_truth, **options)

    return read_with_labels


@pytest.fixture
def results(labels):
    return make_perfect_detections(labels)


@pytest.fixture
def data_yaml(tmp_path):
    (tmp_path / "data.yaml").write_text(f"train: images\nnames: [{', '.join(CATEGORY_IDS)}]")
    return tmp_path / "data.yaml"


def assert_detections_equal_labels(detections, labels):
    annotations = [annotation for annotation in labels["annotations"] if not annotation["iscrowd"]]
    assert (detections.image_index + 1).tolist() == [annotation["image_id"] for annotation in annotations]
    assert (detections.class_index + 1).tolist() == [annotation["category_id"] for annotation in annotations]
    assert detections.bbox == pytest.approx(np.array([annotation["bbox"] for annotation in annotations]))


def get_path(labels, result):
    return PurePath(labels["images"][result["image_id"] - 1]["file_name"])


def convert_to_ultralytics(results, labels):
    paths = [get_path(labels, result) for result in results]
    return [
        result | {"image_id": int(path.stem) if path.stem.isnumeric() else path.stem, "file_name": path.name}
        for result, path in zip(results, paths, strict=True)
    ]


def offset_category_ids(results, offset):
    return [result | {"category_id": result["category_id"] + offset} for result in results]


def encode_boxes(results, box_format):
    def encode_box(x, y, width, height):
        formats = {
            "xywh": [x, y, width, height],
            "xyxy": [x, y, x + width, y + height],
            "cxcywh": [x + width / 2, y + height / 2, width, height],
        }
        scale = [800, 600, 800, 600] if box_format.endswith("-normalized") else 1
        return np.divide(formats[box_format.removesuffix("-normalized")], scale).tolist()

    return [result | {"bbox": encode_box(*result["bbox"])} for result in results]


@pytest.mark.parametrize(
    "make_reference",
    [
        lambda path: {"image_id": path.stem, "file_name": path.name},
        lambda path: {"image_id": path.stem},
        lambda path: {"image_id": path.name},
        lambda path: {"image_id": None, "file_name": f"/data/{path}"},
        lambda path: {"image_id": 1, "file_name": f"C:\\data\\{path.name.upper()}"},
        lambda path: {"image_id": 1, "file_name": f"{path.stem}.png"},
    ],
    ids=["ultralytics", "stem", "name_as_id", "absolute_path", "windows_path", "other_suffix"],
)
def test_image_is_matched_by_name(read_detections, labels, results, make_reference):
    detections = read_detections([result | make_reference(get_path(labels, result)) for result in results])
    assert_detections_equal_labels(detections, labels)
    assert detections.warnings == ()


@pytest.mark.parametrize("has_file_name", [True, False])
def test_numeric_stem_is_not_read_as_id(read_detections, labels, results, has_file_name):
    for image in labels["images"]:
        image["file_name"] = f"{image['id'] - 1:06d}.png"
    results = convert_to_ultralytics(results, labels)
    if not has_file_name:
        results = [result | {"file_name": None} for result in results]
    assert_detections_equal_labels(read_detections(results), labels)


@pytest.mark.parametrize("uses_stems", [True, False])
def test_value_that_is_both_id_and_stem_is_resolved_by_overlap(read_detections, labels, uses_stems):
    for image in labels["images"]:
        image["file_name"] = f"{5 - image['id']}.png"
    for annotation in labels["annotations"]:
        annotation["bbox"] = [100 * annotation["image_id"], 30 * annotation["id"], 20, 20]
    results = make_perfect_detections(labels)
    if uses_stems:
        results = [result | {"image_id": 5 - result["image_id"]} for result in results]
    detections = read_detections(results)
    assert_detections_equal_labels(detections, labels)
    assert bool(detections.warnings) == uses_stems


def test_equal_names_are_distinguished_by_directory(read_detections, labels, results):
    for image in labels["images"]:
        image["file_name"] = f"camera{image['id']}/rgb/1.png"
    results = [result | {"image_id": 1, "file_name": f"/data/{get_path(labels, result)}"} for result in results]
    assert_detections_equal_labels(read_detections(results), labels)


def test_ambiguous_name_is_rejected(read_detections, labels, results):
    for image in labels["images"]:
        image["file_name"] = f"camera{image['id']}/1.png"
    with pytest.raises(InputError, match="matches both 'camera1/1.png' and 'camera2/1.png'"):
        read_detections(convert_to_ultralytics(results, labels))


def test_results_for_unverified_image_are_dropped(read_detections, labels, results):
    labels["images"][0] |= {"verified": False, "renderer": "mivifi"}
    assert len(read_detections(convert_to_ultralytics(results, labels)).score) == len(results) - 5


@pytest.fixture
def coco_file(labels, results):
    """The results as a COCO file whose image and category ids differ from those of the labels."""
    return {
        "images": [image | {"id": image["id"] - 1} for image in labels["images"]],
        "categories": [{"id": 9 - category_id, "name": name.title()} for category_id, name in CLASS_NAMES.items()],
        "annotations": [
            result | {"image_id": result["image_id"] - 1, "category_id": 9 - result["category_id"]}
            for result in results
        ],
    }


def test_coco_file_is_matched_by_names(read_detections, labels, coco_file):
    assert_detections_equal_labels(read_detections(coco_file), labels)


def test_coco_file_of_resized_images_is_rejected(read_detections, coco_file):
    coco_file["images"][0] |= {"width": 400, "height": 300}
    with pytest.raises(InputError, match=r"size \(400, 300\)"):
        read_detections(coco_file)


def test_coco_file_without_scores_is_rejected(read_detections, labels):
    with pytest.raises(InputError, match="missing required field `score`"):
        read_detections(labels)


@pytest.mark.parametrize("box_format", BOX_FORMATS)
def test_box_format_is_converted(read_detections, labels, results, box_format):
    assert_detections_equal_labels(read_detections(encode_boxes(results, box_format), box_format=box_format), labels)


@pytest.mark.parametrize("box_format", ["xyxy", "xywh-normalized", "xyxy-normalized", "cxcywh-normalized"])
@pytest.mark.parametrize("selection", [slice(None), slice(3, 4)], ids=["all", "one"])
def test_undeclared_box_format_is_rejected(read_detections, results, box_format, selection):
    with pytest.raises(InputError, match=f"box_format .*'{box_format}'"):
        read_detections(encode_boxes(results[selection], box_format))


def test_corners_near_origin_get_warning(read_detections, labels):
    labels["annotations"][0]["bbox"] = [10, 10, 200, 200]
    detections = read_detections(encode_boxes(make_perfect_detections(labels)[:1], "xyxy"))
    assert "'xyxy'" in detections.warnings[0]


def test_undeclared_centers_get_warning(read_detections, results):
    assert "'cxcywh'" in read_detections(encode_boxes(results, "cxcywh")).warnings[0]


def test_normalized_boxes_need_image_sizes(read_detections, labels, results):
    del labels["images"][0]["width"]
    with pytest.raises(InputError, match="needs each image's width"):
        read_detections(encode_boxes(results, "xywh-normalized"), box_format="xywh-normalized")


@pytest.mark.parametrize("has_data_yaml", [True, False])
def test_ultralytics_category_ids_count_from_one(read_detections, labels, results, data_yaml, has_data_yaml):
    detections = read_detections(convert_to_ultralytics(results, labels), classes=data_yaml if has_data_yaml else None)
    assert_detections_equal_labels(detections, labels)


def test_other_category_ids_count_from_zero_in_data_yaml(read_detections, labels, results, data_yaml):
    assert_detections_equal_labels(read_detections(offset_category_ids(results, -1), classes=data_yaml), labels)


def test_offset_from_data_yaml_is_rejected(read_detections, results, data_yaml):
    with pytest.raises(InputError, match="one higher than expected"):
        read_detections(results, classes=data_yaml)


@pytest.mark.parametrize("category_ids", [{1: 0, 5: 4, 6: 5}, {1: 2, 5: 6, 6: 7}, COCO_IDS, {1: 0, 5: 2, 6: 7}])
def test_other_numbering_is_rejected_with_working_classes(read_detections, labels, results, category_ids):
    results = [result | {"category_id": category_ids[result["category_id"]]} for result in results]
    with pytest.raises(InputError, match="set classes to") as error:
        read_detections(results)
    suggested_classes = str(error.value).split("set classes to '")[1].split("'")[0]
    assert_detections_equal_labels(read_detections(results, classes=suggested_classes), labels)


def test_offset_of_single_class_gets_warning(read_detections, results):
    cars = [result for result in results if result["category_id"] == 5]
    assert "'4=car'" in read_detections(offset_category_ids(cars, -1)).warnings[0]


def test_offset_despite_explicit_pairs_gets_warning(read_detections, results):
    assert "one higher than expected" in read_detections(results, classes="0=person,4=car,5=truck").warnings[0]


@pytest.mark.parametrize("seed", range(20))
def test_random_detector_is_accepted(read_detections, results, seed):
    rng = np.random.default_rng(seed)
    random_results = []
    for _ in range(rng.choice([1, 3, 200])):
        result = results[rng.integers(len(results))]
        bbox = np.abs(result["bbox"] + rng.normal(0, rng.choice([3, 200]), 4)).tolist()
        random_results.append(result | {"category_id": int(rng.integers(1, 7)), "bbox": bbox, "score": rng.random()})
    assert len(read_detections(random_results).score) == len(random_results)


@pytest.mark.parametrize(
    "change",
    [
        {"category_id": 5},
        {"category_id": 4},
        {"bbox": [0, 0, 1, 1]},
        {"bbox": [0, 0, 800, 600]},
        {"bbox": [90, 90, 790, 590]},
    ],
    ids=["always_car", "always_motorcycle", "first_pixel", "entire_image", "overflowing"],
)
def test_constant_detector_is_accepted(read_detections, results, change):
    assert len(read_detections([result | change for result in results]).score) == len(results)


@pytest.mark.parametrize(
    ("classes", "has_names"),
    [("0=Car, 1=person,2=truck", False), ("walker=person", True), ({1: "person"}, True), ("names.yaml", False)],
)
def test_detector_classes_are_mapped(read_detections, labels, results, tmp_path, monkeypatch, classes, has_names):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.yaml").write_text("train: images\nnames: [car, Person, truck]")
    categories = {5: (0, "CAR"), 1: (1, "walker"), 6: (2, "Truck"), 2: (5, "tram")}
    results.append({"image_id": 1, "category_id": 2, "bbox": [0, 0, 9, 9], "score": 1})
    for result in results:
        result["category_id"], name = categories[result["category_id"]]
        if has_names:
            result["category_name"] = name
    detections = read_detections(results, classes=classes)
    assert_detections_equal_labels(detections, labels)
    assert detections.unmatched_class_counts == {"tram" if has_names else "id 5": 1}


@pytest.mark.parametrize("classes", ["coco,person=pedestrian", " Person = Pedestrian, COCO"])
def test_coco_ids_are_renamed(read_detections, labels, results, classes):
    labels["categories"][0]["name"] = "Pedestrian"
    results = [result | {"category_id": COCO_IDS[result["category_id"]]} for result in results]
    assert_detections_equal_labels(read_detections(results, classes=classes), labels)


def test_class_file_is_renamed(read_detections, labels, results, data_yaml):
    labels["categories"][0]["name"] = "Pedestrian"
    detections = read_detections(offset_category_ids(results, -1), classes=f"{data_yaml},person=pedestrian")
    assert_detections_equal_labels(detections, labels)


def test_category_name_outranks_coco_id(read_detections, labels, results):
    results = [result | {"category_id": 2, "category_name": CLASS_NAMES[result["category_id"]]} for result in results]
    assert_detections_equal_labels(read_detections(results, classes="coco"), labels)


@pytest.mark.parametrize("classes", ["missing.yaml", "coco,coco", "1=car=bus", "1=", "1=car,1=bus", ""])
def test_invalid_classes_are_rejected(read_detections, classes):
    with pytest.raises(InputError, match=f"classes must .* got '{classes}'"):
        read_detections([], classes=classes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 999}, "image_id '999'"),
        ({"file_name": "other.jpg"}, "file_name 'other.jpg'"),
        ({"image_id": None}, "`image_id` or `file_name`"),
        ({"category_id": None}, "`category_id` or `category_name`"),
        ({"bbox": [1, 2, 3]}, r"\$\[0\].bbox"),
        ({"bbox": [9, 9, -3, 1]}, "width and height of at least 0"),
        ({"score": None}, r"\$\[0\].score"),
        ({"score": float("nan")}, "results.json:1: .*at 'NaN"),
    ],
)
def test_invalid_entry_is_rejected(read_detections, results, change, message):
    with pytest.raises(InputError, match=message):
        read_detections([results[0] | change])


def test_foreign_types_in_labels_are_accepted(read_detections, labels, results):
    labels["images"][0] |= {"conditions": "rain", "camera": {"fx": 1}, "scene": ["a"], "sweep": 3, "renderer": 2}
    labels["annotations"][0]["attributes"] = {"ignore": False}
    assert_detections_equal_labels(read_detections(results), labels)


def test_windows_files_with_numbers_as_text_are_read(labels, results, tmp_path):
    results = [result | {key: str(result[key]) for key in ("image_id", "category_id", "score")} for result in results]
    for name, content in (("labels.json", labels), ("results.json", results)):
        (tmp_path / name).write_text(json.dumps(content, indent=1), encoding="utf-8-sig", newline="\r\n")
    detections = read_results(tmp_path / "results.json", read_ground_truth(tmp_path / "labels.json", ""))
    assert_detections_equal_labels(detections, labels)
