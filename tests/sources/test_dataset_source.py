"""Stored datasets as the scene source of new ones."""

import pytest

import scenario_gen
from scenario_gen import InputError
from scenario_gen.pipeline.sampling import sample_scene
from testing.datasets import copy_fixture_dataset, edit_json
from testing.helpers import SMALL_RIG, compute_labels_by_actor, sample_first_view

MOVING_EGO_SPEC = """
samples: 1
ego: {speed_kmh: 18, turn_radius_m: 10}
time_s: 1
outputs: [scene]
edits: [{add: {class: car, name: car, at: [14, 4]}}]
"""


@pytest.fixture
def val_source_spec(street_dataset):
    return f"scene: {{source: dataset, path: {street_dataset.root}, split: val}}\nrig: {SMALL_RIG}\nseed: 9\n"


@pytest.fixture
def source_directory(tmp_path):
    return copy_fixture_dataset(tmp_path / "source")


@pytest.mark.integration
def test_stored_scenes_keep_their_identity_and_split(street_dataset, val_source_spec, load_test_scenario):
    expected = {(record.scene, "val") for record in street_dataset if record.split == "val"}
    scenario = load_test_scenario(val_source_spec)
    scenes = [sample_scene(scenario, index) for index in range(2 * len(expected))]
    assert {(scene.scene_id, scene.split) for scene in scenes} == expected


@pytest.mark.integration
def test_stored_scene_reproduces_its_masks(street_dataset, val_source_spec, load_test_scenario):
    scene = sample_scene(load_test_scenario(val_source_spec), 0)
    record = next(record for record in street_dataset if record.scene == scene.scene_id)
    stored_label = next(label for label in record.pictures[0].labels if label.actor == "child")
    assert compute_labels_by_actor(scene.views[0])["child"].mask == stored_label.mask


@pytest.mark.integration
def test_stored_actor_can_be_removed_by_name(val_source_spec, load_test_scenario):
    scenario = load_test_scenario(val_source_spec + "edits: [{remove: {name: child}}]")
    assert "child" not in compute_labels_by_actor(sample_first_view(scenario))


@pytest.mark.integration
def test_scene_stored_after_ego_motion_is_edited_in_the_ego_frame(load_test_scenario, tmp_path):
    original = load_test_scenario(MOVING_EGO_SPEC)
    scenario_gen.generate(original, tmp_path / "source", executor="local")
    expected_bbox = compute_labels_by_actor(sample_first_view(original))["car"].bbox
    spec = "scene: {source: dataset, path: source}\nedits: [{add: {class: cone, name: cone, at: [5, 2]}}]"
    labels = compute_labels_by_actor(sample_first_view(load_test_scenario(spec)))
    assert labels["car"].bbox == expected_bbox
    assert labels["cone"].box_3d.center_m[:2] == pytest.approx((5, 2), abs=1e-3)


@pytest.mark.usefixtures("source_directory")
@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("scene: {source: dataset, path: .}", "not a dataset"),
        ("scene: {source: dataset, path: source, split: test}", "split 'test'"),
        ("scene: {source: dataset, path: source}\nsplits: {train: 1}", "keeps the split"),
    ],
)
def test_invalid_source_is_rejected(load_test_scenario, spec, message):
    with pytest.raises(InputError, match=message):
        load_test_scenario(spec)


def test_source_without_scenes_is_rejected(source_directory, load_test_scenario):
    for path in source_directory.glob("records/*"):
        edit_json(path, lambda record: record.update(scene_file=None))
    with pytest.raises(InputError, match=r"stores no scenes.*outputs: \[scene\]"):
        load_test_scenario("scene: {source: dataset, path: source}")


def test_modified_scene_file_is_rejected(source_directory, load_test_scenario):
    for path in source_directory.glob("scenes/*/*.npz"):
        path.write_bytes(b"truncated")
    with pytest.raises(InputError, match="npz: .*scenario-gen check"):
        sample_scene(load_test_scenario("scene: {source: dataset, path: source}"), 0)
