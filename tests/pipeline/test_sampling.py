import json

import pytest

import scenario_gen
from scenario_gen.cli.summary import iter_summary_lines
from scenario_gen.pipeline.sampling import get_sample_split, sample_scene
from testing.helpers import make_single_camera_rig_yaml, write_spec


def test_layouts_with_one_seed_have_different_ids(load_test_scenario):
    scenario = load_test_scenario("scene: {layout: {sweep: [garage, empty]}, traffic: 0}")
    assert sample_scene(scenario, 0, 0).scene_id != sample_scene(scenario, 0, 1).scene_id


@pytest.mark.parametrize(
    "override",
    ["scene.traffic=2", "conditions.time=night", "rig={preset: dashcam}", "edits=[{add: {class: cone, at: [9, 0]}}]"],
)
def test_scene_id_is_independent_of_other_keys(load_test_scenario, override):
    assert sample_scene(load_test_scenario("", override), 0).scene_id == sample_scene(load_test_scenario(), 0).scene_id


def test_quickstart_has_both_splits():
    scenario = scenario_gen.load_scenario("quickstart")
    assert {get_sample_split(scenario, index) for index in range(scenario.base_spec.samples)} == {"train", "val"}


@pytest.fixture(scope="module")
def garage_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("garage")
    rig = make_single_camera_rig_yaml("{model: pinhole, fov_deg: 90, size_px: [48, 32]}")
    text = """
samples: 1
splits: {val: 1}
scene: {layout: garage, traffic: 0}
conditions: {weather: {sweep: [rain, snow, fog]}}
edits:
  - add: {class: person, name: ahead, at: [5, 0]}
  - add: {class: person, name: behind, at: [-5, 0]}
"""
    return scenario_gen.generate(write_spec(directory, text + rig), directory / "dataset", executor="local", workers=1)


@pytest.mark.integration
def test_indoor_samples_have_no_weather_label(garage_dataset):
    coco = json.loads((garage_dataset.root / "annotations/instances_val.json").read_text())
    labels = [(record.conditions, record.sweep, record.caption) for record in garage_dataset]
    assert len(coco["images"]) == 3
    for weather in ("rain", "snow", "fog"):
        assert weather not in json.dumps([labels, coco["images"]])


@pytest.mark.integration
def test_summary_counts_unseen_named_actors(garage_dataset):
    lines = [line for line in iter_summary_lines(garage_dataset) if "no camera" in line]
    assert lines == ["spec: 'behind' is visible in no camera in 3 of 3 samples."]
