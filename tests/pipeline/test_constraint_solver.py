import pytest

from scenario_gen import RunError
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.pipeline.variants import SceneVariants
from testing.helpers import compute_labels_by_actor

TIME_SWEEP = """
edits:
  - add: {class: person, name: child, at: [{uniform: [3, 9]}, -1], yaw_deg: 0, speed_kmh: 3.6}
time_s: {sweep: [0, 1, 2]}
require:
  - {actor: child, range_m: [%s]}
"""
REQUIREMENT_SWEEP = """
edits:
  - add:
      class: person
      name: child
      height_m: {uniform: [1, 1.4]}
      pose: {choice: [stand, walk, crouch]}
      at: [{uniform: [3, 9]}, 0]
      yaw_deg: {uniform: [0, 360]}
  - add: {class: cone, at: [4, {uniform: [2, 3]}]}
require:
  - {actor: child, range_m: {sweep: [[3, 4], [7, 8]]}}
"""


def sample_combinations(scenario, index=0):
    return [sample_scene(scenario, index, combination) for combination in range(len(scenario.combinations))]


def compute_child_label(sample):
    return compute_labels_by_actor(sample.views[0])["child"]


@pytest.mark.parametrize("index", range(3))
def test_time_sweep_has_one_path_that_meets_the_requirement(load_test_scenario, index):
    samples = sample_combinations(load_test_scenario(TIME_SWEEP % "5, 8"), index)
    assert len({sample.spec.edits for sample in samples}) == 1
    assert all(5 <= compute_child_label(sample).range_m <= 8 for sample in samples)


def test_requirement_that_no_common_draw_meets_is_rejected(load_test_scenario):
    with pytest.raises(RunError, match="spec.yaml:5: .*all sweep combinations.*time_s"):
        sample_scene(load_test_scenario(TIME_SWEEP % "5, 6"), 0)


@pytest.mark.parametrize("index", range(3))
def test_swept_requirement_changes_only_the_position(load_test_scenario, index):
    near, far = sample_combinations(load_test_scenario(REQUIREMENT_SWEEP), index)
    assert 3 <= compute_child_label(near).range_m <= 4
    assert 7 <= compute_child_label(far).range_m <= 8
    assert near.spec.edits[0].add.model_dump(exclude={"at"}) == far.spec.edits[0].add.model_dump(exclude={"at"})
    assert near.spec.edits[1] == far.spec.edits[1]


def test_swept_requirement_moves_swept_edits_separately_if_needed(load_test_scenario):
    scenario = load_test_scenario("""
        edits:
          - add: {class: person, name: child, at: [{sweep: [3, 9]}, {uniform: [0, 10]}], pose: {choice: [stand, sit]}}
        require:
          - {actor: child, off_axis_deg: {sweep: [[0, 25], [35, 50]]}}
    """)
    samples = sample_combinations(scenario)
    assert [compute_child_label(sample).off_axis_deg > 30 for sample in samples] == [False, True, False, True]
    assert len({sample.spec.edits[0].add.pose for sample in samples}) == 1


def test_swept_requirement_redraws_the_shape_if_the_pose_is_fixed(load_test_scenario):
    scenario = load_test_scenario("""
        edits:
          - fill: {class: fence, min_m: [3, -2, 0], max_m: [3.1, 2, 1]}
          - add: {class: person, name: child, at: [4, 0], height_m: {uniform: [1.05, 2]}}
        require:
          - {actor: child, visible_fraction: {sweep: [[0.01, 0.25], [0.4, 1]]}}
    """)
    short, tall = (sample.spec.edits[1].add.height_m for sample in sample_combinations(scenario))
    assert short < tall


@pytest.mark.parametrize("text", [TIME_SWEEP % "5, 8", REQUIREMENT_SWEEP], ids=["time", "requirement"])
def test_result_is_independent_of_order_and_cache(load_test_scenario, text):
    expected = [sample.spec for sample in sample_combinations(load_test_scenario(text))]
    for combination in reversed(range(len(expected))):
        assert sample_scene(load_test_scenario(text), 0, combination).spec == expected[combination]


def test_non_geometric_sweeps_add_no_checks(load_test_scenario, monkeypatch):
    checked_specs = []
    find_violation = SceneVariants.find_violation

    def record_check(variants, spec, requirement_indices):
        checked_specs.append(spec)
        return find_violation(variants, spec, requirement_indices)

    monkeypatch.setattr(SceneVariants, "find_violation", record_check)
    options = list(range(50))
    sweeps = (
        f"conditions: {{sun_azimuth_deg: {{sweep: {options}}}}}\nsensor: {{jpeg_quality: {{sweep: {options[1:]}}}}}"
    )
    scenario = load_test_scenario(TIME_SWEEP % "0, 99" + sweeps)
    for combination in (0, 1234, 7000):
        sample_scene(scenario, 0, combination)
    assert len(checked_specs) == 3
