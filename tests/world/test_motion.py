import numpy as np
import pytest

from scenario_gen.pipeline.sampling import sample_scene
from testing.helpers import compute_labels_by_actor, sample_first_view


@pytest.mark.parametrize(("time_s", "runner_m", "target_m"), [(0, (12, -3), (10, 3)), (0.5, (12.5, -0.5), (10.5, 3))])
def test_time_moves_ego_and_actors(load_test_scenario, time_s, runner_m, target_m):
    scenario = load_test_scenario(f"""
        edits:
          - add: {{class: car, name: target, at: [10, 3], yaw_deg: 90}}
          - add: {{class: person, name: runner, relative_to: target, at: [-6, -2], speed_kmh: 18}}
        ego: {{speed_kmh: -3.6}}
        time_s: {time_s}
    """)
    labels = compute_labels_by_actor(sample_first_view(scenario))
    assert labels["runner"].box_3d.center_m[:2] == pytest.approx(runner_m, abs=1e-3)
    assert labels["target"].box_3d.center_m[:2] == pytest.approx(target_m, abs=1e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_ego_turns_along_a_circle(load_test_scenario, sign):
    scenario = load_test_scenario(f"ego: {{speed_kmh: 18, turn_radius_m: {10 * sign}}}\ntime_s: {np.pi}")
    expected = np.array([[0, -sign, 0, 10], [sign, 0, 0, 10 * sign], [0, 0, 1, 0], [0, 0, 0, 1]])
    assert sample_scene(scenario, 0).scene.world_from_ego == pytest.approx(expected, abs=1e-6)


def test_added_actor_displaces_street_light(load_test_scenario):
    layout = "scene: {layout: residential}\n"
    before = sample_scene(load_test_scenario(layout), 0).scene
    street_light = next(prop for prop in before.world if len(prop.mesh.lights) and prop.collision_bounds is not None)
    x, y, _ = street_light.collision_bounds.mean(axis=0)
    after = sample_scene(load_test_scenario(f"{layout}edits: [{{add: {{class: person, at: [{x}, {y}]}}}}]"), 0).scene
    assert set(before.world) - set(after.world) == {street_light}
