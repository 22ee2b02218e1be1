from types import SimpleNamespace

import numpy as np
import pytest

import scenario_gen
from scenario_gen import InputError
from scenario_gen.core.classes import ACTOR_KINDS, ASSET_NAMES_BY_CLASS, BODY_POSE_NAMES
from scenario_gen.labeling.geometric import compute_view_labels
from testing.helpers import (
    compute_labels_by_actor,
    make_single_camera_rig_yaml,
    render_first_camera,
    sample_first_view,
    write_spec,
)

COMPONENT_CLASSES = {
    "cyclist": ["rider", "bicycle"],
    "motorcyclist": ["rider", "motorcycle"],
    "scooter_rider": ["rider", "scooter"],
    "wheelchair_user": ["person", "wheelchair"],
    "chain": ["chain", "bollard", "bollard"],
}
ASSET_CASES = [
    *((actor_type, "") for actor_type in ACTOR_KINDS),
    *(("person", f"pose: {pose},") for pose in BODY_POSE_NAMES),
    *((actor_type, f"asset: {name},") for actor_type, names in ASSET_NAMES_BY_CLASS.items() for name in names),
    ("car", "doors_deg: {front_left: 70, rear_right: 40},"),
    ("person", "age_years: 2,"),
]
IMAGE_SIZE_PX = 300
PINHOLE_RIG = make_single_camera_rig_yaml(f"{{model: pinhole, fov_deg: 60, size_px: {[IMAGE_SIZE_PX] * 2}}}")


def rasterize_mask(triangles):
    """Projects `triangles` through PINHOLE_RIG, independently of the product's lenses and ray tracer."""
    x, y, z = np.moveaxis(triangles - (0, 0, 1), 2, 0)
    projected = np.dstack([-y / x, -z / x]) * IMAGE_SIZE_PX / 2 / np.tan(np.radians(30)) + IMAGE_SIZE_PX / 2 - 0.5
    min_pixels = np.ceil(projected.min(axis=1)).astype(int)
    max_pixels = np.floor(projected.max(axis=1)).astype(int)
    mask = np.zeros((IMAGE_SIZE_PX, IMAGE_SIZE_PX), bool)
    for index in np.flatnonzero((min_pixels <= max_pixels).all(axis=1)):
        (left, top), (right, bottom) = min_pixels[index], max_pixels[index]
        v, u = np.ogrid[top : bottom + 1, left : right + 1]
        start_u, start_v = projected[index].T[..., None, None]
        edge_u, edge_v = (projected[index, [1, 2, 0]] - projected[index]).T[..., None, None]
        edge_functions = edge_u * (v - start_v) - edge_v * (u - start_u)
        mask[v, u] |= (edge_functions > 0).all(axis=0) | (edge_functions < 0).all(axis=0)
    return mask


@pytest.fixture(scope="module")
def background_image(tmp_path_factory):
    scenario = scenario_gen.load_scenario(write_spec(tmp_path_factory.mktemp("background"), PINHOLE_RIG))
    return render_first_camera(scenario)[0]


@pytest.fixture(
    scope="module",
    params=[pytest.param(case, id=" ".join(case).strip(), marks=pytest.mark.integration) for case in ASSET_CASES],
)
def asset(request, tmp_path_factory):
    """One asset, rendered alone."""
    actor_type, keys = request.param
    distance_m = {"car": 8, "truck": 24, "bus": 20}.get(actor_type, 3.5)
    text = f"{PINHOLE_RIG}edits: [{{add: {{class: {actor_type}, {keys} at: [{distance_m}, 0], yaw_deg: 60}}}}]"
    image, _, view = render_first_camera(scenario_gen.load_scenario(write_spec(tmp_path_factory.mktemp("asset"), text)))
    labels = compute_view_labels(view)
    (actor,) = view.accelerated_scene.scene.actors
    mask = np.any([label.mask.to_array() for label in labels], axis=0)
    return SimpleNamespace(actor_type=actor_type, keys=keys, actor=actor, image=image, labels=labels, mask=mask)


def test_asset_has_one_label_per_component(asset):
    assert [label.class_name for label in asset.labels] == COMPONENT_CLASSES.get(asset.actor_type, [asset.actor_type])


def test_components_share_a_group(asset):
    assert {label.group for label in asset.labels} == {1 if asset.actor_type in COMPONENT_CLASSES else None}


def test_asset_is_neither_occluded_nor_truncated(asset):
    assert {(label.visible_fraction, label.truncation) for label in asset.labels} == {(1, 0)}


def test_mask_matches_reference_rasterizer(asset):
    expected = rasterize_mask(asset.actor.mesh.triangles)
    assert expected.sum() > 50
    assert (asset.mask != expected).sum() <= 2 + 0.002 * expected.sum()


def test_box_is_tight_around_mask(asset):
    for label in asset.labels:
        rows, columns = np.nonzero(label.mask.to_array())
        assert label.bbox == (columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1)


def test_asset_changes_pixels_of_its_mask(asset, background_image):
    assert (asset.image != background_image).any(axis=2)[asset.mask].mean() > 0.97


def test_asset_stands_on_ground(asset):
    assert asset.actor.mesh.bounds[0, 2] == pytest.approx(0.28 if "ball" in asset.keys else 0, abs=0.02)


@pytest.fixture
def sample_actor(load_test_scenario):
    def sample_first_actor(keys, index=0):
        scenario = load_test_scenario(f"edits: [{{add: {{at: [5, 0], {keys}}}}}]")
        return sample_first_view(scenario, index).accelerated_scene.scene.actors[0]

    return sample_first_actor


def measure_size(actor):
    return np.ptp(actor.bounds, axis=0)


@pytest.mark.parametrize("actor_type", ACTOR_KINDS)
def test_height_follows_spec(sample_actor, actor_type):
    assert measure_size(sample_actor(f"class: {actor_type}, height_m: 1.3"))[2] == pytest.approx(1.3, abs=1e-3)


def test_size_follows_spec(sample_actor):
    actor = sample_actor("class: car, size_m: [4.316, 1.79, 1.48]")
    assert measure_size(actor) == pytest.approx((4.316, 1.79, 1.48), abs=1e-3)


@pytest.mark.parametrize(("age_years", "height_m"), [(2, 0.87), (6, 1.16), (12, 1.5), (40, 1.72)])
def test_height_follows_age(sample_actor, age_years, height_m):
    assert measure_size(sample_actor(f"class: person, age_years: {age_years}"))[2] == pytest.approx(height_m, rel=0.12)


@pytest.mark.parametrize(
    ("pose", "axis", "min_m", "max_m"), [("lie", 0, 1.75, 2.1), ("lie", 2, 0, 0.5), ("crouch", 2, 0.8, 1.3)]
)
def test_height_of_posed_person_is_standing_height(sample_actor, pose, axis, min_m, max_m):
    assert min_m < measure_size(sample_actor(f"class: person, height_m: 1.8, pose: {pose}"))[axis] < max_m


def test_cars_vary_between_samples(sample_actor):
    assert len({tuple(measure_size(sample_actor("class: car", index)).round(2)) for index in range(10)}) >= 8


@pytest.mark.parametrize("index", range(8))
def test_lying_person_rests_on_torso(sample_actor, index):
    x, y, z = sample_actor("class: person, pose: lie, height_m: 1.8", index).mesh.triangles.reshape(-1, 3).T
    head_y = np.median(y[x > x.max() - 0.05])
    assert z[(abs(x - 5.2) < 0.3) & (abs(y - head_y) < 0.12)].min() < 0.03


@pytest.fixture
def closed_and_open_door_labels(load_test_scenario):
    text = "edits: [{add: {class: car, name: car, size_m: [4.4, 1.8, 1.5], at: [7, 0], doors_deg: {front_left: %d}}}]"
    views = [sample_first_view(load_test_scenario(PINHOLE_RIG + text % angle_deg)) for angle_deg in (0, 70)]
    return [compute_labels_by_actor(view)["car"] for view in views]


def test_open_door_widens_label(closed_and_open_door_labels):
    closed, opened = closed_and_open_door_labels
    assert opened.bbox[0] < closed.bbox[0] - 12
    assert 2.5 < opened.box_3d.size_m[1] < 3


def test_open_door_does_not_move_car(closed_and_open_door_labels):
    closed, opened = closed_and_open_door_labels
    assert opened.bbox[0] + opened.bbox[2] == closed.bbox[0] + closed.bbox[2]
    assert opened.box_3d.size_m[0] == closed.box_3d.size_m[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("class: bus, asset: sedan", "sedan"),
        ("class: dog, pose: sit", "class: person"),
        ("class: bus, doors_deg: {front_left: 30}", "car"),
    ],
)
def test_key_of_another_class_is_rejected_with_its_line(load_test_scenario, keys, message):
    with pytest.raises(InputError, match=f"spec.yaml:2: .*{message}"):
        load_test_scenario(f"edits:\n  - add: {{at: [5, 0], {keys}}}")
