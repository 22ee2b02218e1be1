import itertools

import pytest

from scenario_gen import load_scenario
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.scene.collision import compute_actor_box


def test_training_mix_has_no_sweep():
    assert not load_scenario("training-mix").sweep_lengths


def test_training_mix_has_training_resolution():
    assert load_scenario("training-mix").base_spec.rig.width_px >= 640


@pytest.mark.integration
@pytest.mark.parametrize("preset", ["surround4", "kitti360", "nuscenes", "dashcam"])
def test_training_mix_supports_every_rig_preset(preset):
    scenario = load_scenario("training-mix", [f"rig={{preset: {preset}, width_px: 160}}"])
    assert sum(len(compute_view_labels(view)) for view in sample_scene(scenario, 0).views) > 5


@pytest.mark.integration
@pytest.mark.parametrize("name", ["training-mix", "front-camera"])
def test_added_actors_do_not_overlap(name):
    scenario = load_scenario(name, ["scene={layout: empty}"])
    for index in range(40):
        boxes = map(compute_actor_box, sample_scene(scenario, index).scene.actors)
        assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
