import numpy as np
import pytest

from scenario_gen.core.labels import Mask
from scenario_gen.exporters.yolo_example import FILL_GRAY_LEVEL, YoloObject, build_yolo_example

IMAGE = np.zeros((40, 80, 3), np.uint8)


def make_box_mask(x, y, width, height):
    mask = np.zeros(IMAGE.shape[:2], bool)
    mask[y : y + height, x : x + width] = True
    return mask


def compute_erased_mask(*objects):
    image, _ = build_yolo_example(IMAGE, objects)
    return (image == FILL_GRAY_LEVEL).all(axis=2)


def test_only_labeled_objects_get_a_line():
    objects = [YoloObject(4, (20, 10, 20, 10), is_ignored=False), YoloObject(0, (0, 0, 4, 4), is_ignored=True)]
    assert build_yolo_example(IMAGE, objects)[1] == "4 0.375000 0.375000 0.250000 0.250000\n"


@pytest.mark.parametrize(
    ("bbox", "expected_text"),
    [((-20, 20, 40, 40), "0 0.125000 0.750000 0.250000 0.500000\n"), ((90, 0, 5, 5), ""), ((5, 5, 0, 5), "")],
)
def test_boxes_are_clipped_to_the_image(bbox, expected_text):
    assert build_yolo_example(IMAGE, [YoloObject(0, bbox, is_ignored=False)])[1] == expected_text


@pytest.mark.parametrize(
    ("bbox", "expected_box"),
    [((2.5, 3.5, 4, 4), (2, 3, 5, 5)), ((-5, -5, 8, 8), (0, 0, 3, 3)), ((-9, -9, 4, 4), (0, 0, 0, 0))],
)
def test_every_pixel_under_an_ignore_box_is_erased(bbox, expected_box):
    assert np.array_equal(compute_erased_mask(YoloObject(0, bbox, is_ignored=True)), make_box_mask(*expected_box))


def test_ignored_object_is_erased_around_the_mask_of_a_labeled_one():
    car_mask = make_box_mask(10, 20, 40, 10) | make_box_mask(10, 10, 10, 20)
    car = YoloObject(4, (10, 10, 40, 20), is_ignored=False, mask=Mask.from_array(car_mask))
    occluded_car = YoloObject(4, (15, 10, 35, 18), is_ignored=True)
    assert np.array_equal(compute_erased_mask(car, occluded_car), make_box_mask(15, 10, 35, 18) & ~car_mask)


def test_labeled_box_without_a_mask_is_kept_inside_a_crowd():
    erased_mask = compute_erased_mask(YoloObject(0, (0, 0, 30, 30), True), YoloObject(0, (5, 5, 8, 16), False))
    assert np.array_equal(erased_mask, make_box_mask(0, 0, 30, 30) & ~make_box_mask(5, 5, 8, 16))


def test_small_ignore_box_is_erased_inside_a_labeled_box_without_a_mask():
    erased_mask = compute_erased_mask(YoloObject(6, (0, 0, 60, 30), False), YoloObject(0, (5, 5, 3, 6), True))
    assert np.array_equal(erased_mask, make_box_mask(5, 5, 3, 6))


def test_input_image_is_not_modified():
    compute_erased_mask(YoloObject(0, (0, 0, 30, 30), is_ignored=True))
    assert not IMAGE.any()
