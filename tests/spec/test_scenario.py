import shutil
import unicodedata

import numpy as np
import pytest

from scenario_gen import InputError, load_scenario
from testing.helpers import write_spec

CHILD = "edits:\n  - add: {class: person, name: child, at: [{uniform: [4, 6]}, {normal: [1, 0.5]}]}\n"
SWEEPS = "time_s: {sweep: [0, 0.5]}\nconditions: {time: {sweep: [day, night]}}"


@pytest.fixture(scope="module")
def sampled_specs(tmp_path_factory):
    text = CHILD + "conditions: {time: {choice: [day, night], weights: [3, 1]}}"
    scenario = load_scenario(write_spec(tmp_path_factory.mktemp("spec"), text))
    return [scenario.sample_spec(index) for index in range(1000)]


def test_uniform_fills_its_bounds(sampled_specs):
    x = [spec.edits[0].add.at[0] for spec in sampled_specs]
    assert 4 <= min(x) < 4.05
    assert 5.95 < max(x) <= 6


def test_normal_has_its_mean_and_deviation(sampled_specs):
    y = np.array([spec.edits[0].add.at[1] for spec in sampled_specs])
    assert (y.mean(), y.std()) == pytest.approx((1, 0.5), abs=0.05)


def test_choice_follows_its_weights(sampled_specs):
    assert np.mean([spec.conditions.time == "night" for spec in sampled_specs]) == pytest.approx(0.25, abs=0.04)


def test_distributions_are_uncorrelated(sampled_specs):
    assert abs(np.corrcoef([spec.edits[0].add.at for spec in sampled_specs], rowvar=False)[0, 1]) < 0.1


def test_normal_is_resampled_outside_the_range_of_its_key(load_test_scenario):
    scenario = load_test_scenario("edits: [{add: {class: person, at: [5, 0], height_m: {normal: [0.5, 1]}}}]")
    assert min(scenario.sample_spec(index).edits[0].add.height_m for index in range(100)) > 0


def test_sweeps_and_appended_edits_do_not_change_other_samples(load_test_scenario):
    baseline = load_test_scenario(CHILD).sample_spec(4)
    scenario = load_test_scenario(CHILD + "  - remove: {within_m: {uniform: [1, 2]}}\n" + SWEEPS)
    specs = [scenario.sample_spec(4, combination) for combination in range(4)]
    assert {spec.edits[0] for spec in specs} == {baseline.edits[0]}
    assert len({spec.edits[1] for spec in specs}) == 1


def test_sweeps_multiply_in_file_order(load_test_scenario):
    scenario = load_test_scenario(SWEEPS)
    values = [tuple(scenario.get_swept_values(scenario.sample_spec(0, index)).values()) for index in range(4)]
    assert values == [(0, "day"), (0, "night"), (0.5, "day"), (0.5, "night")]


def test_override_replaces_an_entire_node(load_test_scenario):
    overrides = "conditions={time: day}", "edits.0.add.at=[1, 2]", "ego.speed_kmh=-4"
    spec = load_test_scenario(CHILD + "conditions: {time: night, prompt: wet}", *overrides).base_spec
    assert (spec.conditions.prompt, spec.edits[0].add.at, spec.ego.speed_kmh) == (None, (1, 2), -4)


@pytest.mark.parametrize(
    ("override", "message"),
    [("sede=1", "Did you mean 'seed'"), ("edits.5.add=1", "list of 1"), ("seed", "expected key.path=value")],
)
def test_invalid_override_is_named_in_the_error(load_test_scenario, override, message):
    with pytest.raises(InputError, match=f"^--set {override}: .*{message}"):
        load_test_scenario(CHILD, override)


def test_file_saved_on_windows_is_the_same_scenario(tmp_path):
    path = write_spec(tmp_path, "name: Straße café\n" + CHILD)
    pasted_text = path.read_text().replace("name: Stra", "name:\u00a0Stra").replace("é", "e\u0301")
    (tmp_path / "é b.YAML").write_text(pasted_text, encoding="utf-8-sig", newline="\r\n")
    assert load_scenario(tmp_path / "é b.YAML").to_resolved_dict() == load_scenario(path).to_resolved_dict()


def test_paths_written_on_another_system_are_resolved(real_data_directory, tmp_path):
    directory = tmp_path / unicodedata.normalize("NFD", "Caméra avant") / "Calibration"
    shutil.copytree(real_data_directory / "kitti360/calibration", directory, copy_function=shutil.copyfile)
    expected = load_scenario(write_spec(tmp_path, f"rig: {{calibration: '{directory}'}}\nconditions: {{time: night}}"))
    text = "\ufeffScene: {Layout: Empty}\r\nRIG: {Calibration: caméra avant\\calibration}\r\n"
    (tmp_path / "other.YML").write_bytes(text.encode())
    actual = load_scenario(tmp_path / "other.YML", ["Conditions.Time=Night", "name=spec"])
    assert actual.to_resolved_dict() == expected.to_resolved_dict()
