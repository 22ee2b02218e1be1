"""The annotation files are synthetic, in the format that the scripts of valeoai/WoodScape read."""

import shutil

import pytest

import scenario_gen
from testing.helpers import write_json


def make_rectangle(tag, x, y, width, height, z_order=1, **fields):
    corners = [[x, y], [x + width, y], [x + width, y + height], [x, y + height]]
    return {"id": f"{tag}-{x}", "tags": [tag], "segmentation": corners, "z_order": z_order, "states": {}, **fields}


POLYGONS = [
    make_rectangle("ego_vehicle", 0, 800, 1280, 166, z_order=0),
    make_rectangle("person", 120, 300, 20, 80, z_order=9),
    make_rectangle("van", 100, 300, 100, 50),
    make_rectangle("car", 300, 300, 40, 50, group_id="a"),
    make_rectangle("car", 360, 300, 40, 50, group_id="a"),
    make_rectangle("rider", 500, 300, 20, 40, group_id="b"),
    make_rectangle("bicycle", 490, 340, 40, 30, group_id="b"),
    make_rectangle("person", 600, 300, 20, 40, states={"depiction": {"id": "depiction-yes"}}),
    make_rectangle("grouped_pedestrian_and_animals", 700, 300, 90, 40),
    make_rectangle("road_surface", 0, 400, 1280, 400),
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, real_data_directory):
    """One valid image, one with a truncated annotation file, one without any, and one of the test set."""
    root = tmp_path_factory.mktemp("woodscape") / "source"
    for name in ("rgb_images/rgb_images", "rgb_images/rgb_images(test_set)", "calibration_data/calibration"):
        (root / name).mkdir(parents=True)
    (root / "instance_annotations").mkdir()
    for stem in ("00164_FV", "00165_MVL", "00166_MVR"):
        shutil.copy(real_data_directory / f"woodscape/{stem}.png", root / "rgb_images/rgb_images")
        shutil.copy(real_data_directory / f"woodscape/{stem}.json", root / "calibration_data/calibration")
    (root / "rgb_images/rgb_images(test_set)/00164_FV.png").touch()
    content = {"annotation": POLYGONS, "image_width": 1280, "image_height": 966, "image_channels": 3}
    write_json(root / "instance_annotations/00164_FV.json", {"00164_FV.json": content})
    (root / "instance_annotations/00165_MVL.json").write_text('{"00165_MVL.json": {')
    return scenario_gen.import_woodscape(root, root.with_name("out"), executor="local")


def index_labels(dataset):
    return {(label.class_name, label.bbox[0]): label for label in dataset[0].pictures[0].labels}


def test_image_is_a_valid_test_sample_with_an_ego_mask(dataset):
    (record,) = dataset
    (image_record,) = record.pictures
    assert (record.split, image_record.camera, image_record.source_file_name) == ("val", "FV", "00164_FV.png")
    assert image_record.ego_mask.to_array().sum() == 1280 * 166
    assert scenario_gen.check(dataset.root) == []


def test_missing_and_corrupt_annotations_are_counted(dataset):
    assert set(dataset.manifest["skipped"]) == {"it has no annotation file", "its annotation file is corrupt"}


def test_polygon_with_a_higher_z_order_occludes_the_mask(dataset):
    label = index_labels(dataset)["car", 100]
    assert (label.bbox, label.area) == ((100, 300, 100, 50), 80 * 50)


def test_group_ids_merge_parts_and_link_a_rider(dataset):
    labels = index_labels(dataset)
    assert (labels["car", 300].bbox, labels["car", 300].area) == ((300, 300, 100, 50), 80 * 50)
    assert labels["rider", 500].group == labels["bicycle", 490].group is not None


def test_depictions_and_groups_are_ignore_regions(dataset):
    assert {key: label.ignore for key, label in index_labels(dataset).items() if label.ignore} == {
        ("person", 600): "unsure",
        ("person", 700): "crowd",
        ("rider", 700): "crowd",
    }
