import itertools

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy.spatial.transform import Rotation

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.labels import Mask
from scenario_gen.labeling.geometric import compute_actor_labels, compute_view_labels
from testing.cuboids import make_cuboid_edit_yaml
from testing.helpers import compute_labels_by_actor, make_single_camera_rig_yaml, sample_first_view, write_spec

MEI_LENS = "{model: mei, size_px: [700, 700], focal_px: [668, 668], xi: 2.21, k: [0.017, 1.65], p: [0.001, -0.001]}"
EQUIDISTANT_LENS = "{model: equidistant, fov_deg: 200, size_px: [640, 640]}"


def sample_cuboid_surface(position_m, size_m, yaw_deg):
    """Returns dense points on the faces of a cuboid, in the ego frame."""
    u, v = np.meshgrid(np.linspace(-0.5, 0.5, 300), np.linspace(-0.5, 0.5, 300))
    faces = [
        np.roll(np.stack([u, v, np.full_like(u, offset)], -1), axis, -1)
        for axis, offset in itertools.product(range(3), (-0.5, 0.5))
    ]
    rotation = Rotation.from_euler("z", yaw_deg, degrees=True)
    return rotation.apply(np.reshape(faces, (-1, 3)) * size_m) + (*position_m, size_m[2] / 2)


@pytest.mark.parametrize("lens", [MEI_LENS, EQUIDISTANT_LENS], ids=["mei", "equidistant"])
@pytest.mark.parametrize(("position_m", "yaw_deg"), [((8, 3), 0), ((3, -2), 40), ((0.5, 4), 90), ((-1, -5), 10)])
def test_cuboid_label_matches_projected_surface(load_test_scenario, lens, position_m, yaw_deg):
    edits = "edits:\n" + make_cuboid_edit_yaml("target", position_m, yaw_deg=yaw_deg)
    view = sample_first_view(load_test_scenario(make_single_camera_rig_yaml(lens) + edits))
    x, y, z = (sample_cuboid_surface(position_m, (4, 2, 1.5), yaw_deg) - (0, 0, 1)).T
    pixels, is_valid = view.camera.lens.project(np.column_stack([-y, -z, x]))
    label = compute_labels_by_actor(view)["target"]
    left, top, width, height = label.bbox
    expected = [*pixels[is_valid].min(axis=0) + 0.5, *pixels[is_valid].max(axis=0) + 0.5]
    assert [left, top, left + width, top + height] == pytest.approx(expected, abs=1)
    assert label.visible_fraction == 1
    assert (label.truncation == 0) == is_valid.all()


@pytest.fixture(scope="module")
def cuboid_labels(tmp_path_factory):
    text = (
        make_single_camera_rig_yaml("{model: pinhole, fov_deg: 90, size_px: [800, 600]}")
        + "edits:\n"
        + make_cuboid_edit_yaml("half_occluded", (10, 0), (0.02, 4, 1.5))
        + make_cuboid_edit_yaml("wall", (5, 1.5), (0.02, 3, 3))
        + make_cuboid_edit_yaml("occluded", (12, 4), (1, 1, 1))
        + make_cuboid_edit_yaml("half_truncated", (6, -6), (0.02, 1, 2), yaw_deg=-45)
    )
    return compute_labels_by_actor(sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("boxes"), text))))


def test_fully_occluded_object_has_no_label(cuboid_labels):
    assert set(cuboid_labels) == {"half_occluded", "wall", "half_truncated"}


@pytest.mark.parametrize(
    ("actor", "field", "expected"),
    [
        ("half_occluded", "visible_fraction", pytest.approx(0.5, abs=0.01)),
        ("half_occluded", "bbox", (400, 280, 80, 60)),
        ("half_occluded", "amodal_bbox", (320, 280, 160, 60)),
        ("half_occluded", "range_m", pytest.approx(np.hypot(10, 0.25), abs=1e-3)),
        ("half_truncated", "truncation", pytest.approx(0.5, abs=0.02)),
        ("half_truncated", "off_axis_deg", pytest.approx(45)),
    ],
)
def test_label_field_matches_closed_form(cuboid_labels, actor, field, expected):
    assert getattr(cuboid_labels[actor], field) == expected


def test_box_3d_is_in_ego_frame(cuboid_labels):
    box = cuboid_labels["half_occluded"].box_3d
    assert (box.center_m, box.size_m) == ((10, 0, 0.75), (0.02, 4, 1.5))


@pytest.fixture(scope="module")
def street_view(tmp_path_factory):
    text = "scene: {layout: residential}\nrig: {preset: kitti360, width_px: 500}"
    view = sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("street"), text)))
    assert len(compute_view_labels(view)) > 5
    return view


def test_every_visible_instance_has_label(street_view):
    expected = set(np.unique(street_view.render_instance_pass())) - {0}
    assert {label.instance for label in compute_view_labels(street_view)} == expected


def test_every_object_pixel_has_instance_id(street_view):
    class_ids = street_view.render_semantic_pass()
    assert np.array_equal(street_view.render_instance_pass() > 0, (class_ids > 0) & (class_ids < 64))


def test_masks_match_instance_and_semantic_passes(street_view):
    instance_ids = street_view.render_instance_pass()
    class_ids = street_view.render_semantic_pass()
    for label in compute_view_labels(street_view):
        assert np.array_equal(label.mask.to_array(), instance_ids == label.instance)
        assert (class_ids[label.mask.to_array()] == CLASS_ID[label.class_name]).all()


def test_actor_labels_equal_view_labels(street_view):
    actors = street_view.accelerated_scene.scene.actors
    labels = [label for actor in actors for label in compute_actor_labels(street_view, actor)]
    assert labels == compute_view_labels(street_view)


@pytest.mark.parametrize("density", [0.02, 0.5, 1])
def test_mask_encoding_matches_pycocotools(density):
    mask = np.random.default_rng(0).random((37, 53)) < density
    expected = coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert Mask.from_pixels(*np.nonzero(mask), 37, 53).counts == expected
