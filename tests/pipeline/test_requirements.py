import pytest

from scenario_gen import RunError
from scenario_gen.pipeline.sampling import sample_scene
from testing.helpers import compute_labels_by_actor

OCCLUDED_CHILD = """
edits:
  - add: {class: car, name: car, asset: box, size_m: [1, 2, 2], at: [{uniform: [3, 3.1]}, 1]}
  - add: {class: person, name: child, height_m: 1.15, at: [5, %s]}
require:
  - {actor: child, visible_fraction: [0.3, 0.7]}
"""


def test_requirement_is_met(load_test_scenario):
    scenario = load_test_scenario(OCCLUDED_CHILD % "{uniform: [-0.5, 0.5]}")
    for index in range(8):
        assert 0.3 <= compute_labels_by_actor(sample_scene(scenario, index).views[0])["child"].visible_fraction <= 0.7


def test_requirement_redraws_only_its_actor(load_test_scenario):
    scenario = load_test_scenario(OCCLUDED_CHILD % "{uniform: [-0.5, 0.5]}")
    pairs = [(sample_scene(scenario, index).spec.edits, scenario.sample_spec(index).edits) for index in range(8)]
    assert all(final[0] == initial[0] for final, initial in pairs)
    assert any(final[1] != initial[1] for final, initial in pairs)


@pytest.mark.parametrize(
    ("child_y", "message"), [("{uniform: [-3, -2]}", "100 attempts.*from 1 to 1"), ("1", "1 attempt.*not visible")]
)
def test_unmet_requirement_reports_line_and_measurements(load_test_scenario, child_y, message):
    with pytest.raises(RunError, match=rf"spec.yaml:5: .*'child' needs visible_fraction in \[0.3, 0.7\].*{message}"):
        sample_scene(load_test_scenario(OCCLUDED_CHILD % child_y), 0)
