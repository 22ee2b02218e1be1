import numpy as np
import pytest

from scenario_gen import RunError
from scenario_gen.pipeline.sampling import sample_scene

EGO_RIG = "rig: {preset: surround4, width_px: 32}"
SEDAN = "add: {class: car, name: a, asset: sedan, size_m: [4.6, 1.8, 1.5], at: [9, 0]}"
BUILDING = "fill: {class: building, min_m: [6, -9, 0], max_m: [16, -3, 8]}"
APPROACHING_EGO = "ego: {speed_kmh: 3.6}\ntime_s: 2"  # the front bumper reaches x = 5.68


def format_spec(edits, settings=""):
    """Returns a spec whose edit at index i is on line i + 2."""
    return "\n".join(["edits:", *(f"  - {edit}" for edit in edits), settings, EGO_RIG])


@pytest.mark.parametrize(
    ("edits", "settings", "message"),
    [
        ([BUILDING, "add: {class: person, at: [10, -6]}"], "", "intersects scenery of class 'building'"),
        ([BUILDING, "add: {class: car, at: [10, -2.7]}"], "", "intersects scenery of class 'building'"),
        (["add: {class: bus, at: [12, 0]}"], "scene: {layout: garage, traffic: 0}", "class 'building'"),
        ([SEDAN, "add: {class: car, at: [9, 0.4]}"], "", "intersects the car 'a'"),
        ([SEDAN, "add: {class: person, at: [8.5, 0]}"], "", "intersects the car 'a'"),
        ([SEDAN, "add: {class: dog, relative_to: a, at: [0, 0]}"], "", "intersects the car 'a'"),
        (["add: {class: person, at: [8, 0]}"] * 2, "", "intersects the person"),
        ([SEDAN, "add: {class: cone, name: b, at: [9, 5]}", "move: {name: b, to: [9, 0]}"], "", "the car 'a'"),
        (["add: {class: person, at: [1, 0]}"], "", "intersects the ego"),
        (["add: {class: car, asset: sedan, at: [6.5, 0]}"], APPROACHING_EGO, "contains camera 'front' at time_s 2"),
        (["add: {class: person, at: [4.6, 0.5]}"], APPROACHING_EGO, "intersects the ego at time_s 2"),
    ],
)
def test_fixed_conflict_is_rejected_by_line(load_test_scenario, edits, settings, message):
    with pytest.raises(RunError, match=f"spec.yaml:{len(edits) + 1}: edits.{len(edits) - 1}.*{message}"):
        sample_scene(load_test_scenario(format_spec(edits, settings)), 0)


@pytest.mark.parametrize(
    ("edits", "settings"),
    [
        ([SEDAN, "add: {class: tow_bar, asset: ball, at: [6.68, 0]}"], ""),
        (["add: {class: tow_bar, at: [-1.5, 0]}"], ""),
        (["add: {class: bicycle, at: [8, 0]}", "add: {class: person, at: [7.9, 0]}"], ""),
        (["add: {class: person, name: a, at: [8, 0]}", "add: {class: pram, relative_to: a, at: [0.3, 0]}"], ""),
        (["add: {class: person, at: [5.6, 0.5]}"], APPROACHING_EGO),
        ([SEDAN, "add: {class: car, size_m: [4.6, 1.8, 1.5], at: [13.6, 0]}"], ""),
        ([SEDAN.replace("at:", "doors_deg: {front_left: 70}, at:"), "add: {class: person, at: [8.6, 1.4]}"], ""),
        ([SEDAN, "add: {class: person, at: [8.5, 0], allow_overlap: true}"], ""),
        (["add: {class: car, asset: sedan, at: [12, 0]}"], "scene: {layout: garage, traffic: 0}"),
    ],
    ids=["hitch", "trailer", "rider", "attached", "collision", "bumpers", "open-door", "allow_overlap", "low-car"],
)
def test_intended_contact_is_accepted(load_test_scenario, edits, settings):
    assert len(sample_scene(load_test_scenario(format_spec(edits, settings)), 0).scene.actors) == len(edits)


@pytest.mark.parametrize("is_first", [False, True])
def test_random_position_is_redrawn(load_test_scenario, is_first):
    person = "add: {class: person, name: p, at: [10, {uniform: [-6, -1]}]}"
    scenario = load_test_scenario(format_spec([person, BUILDING] if is_first else [BUILDING, person]))
    assert all(sample_scene(scenario, index).scene.find_actor("p").position_m[1] > -3 for index in range(6))


def test_earlier_random_actor_is_redrawn_for_a_fixed_one(load_test_scenario):
    scenario = load_test_scenario(format_spec(["add: {class: person, name: p, at: [9, {uniform: [0, 1.6]}]}", SEDAN]))
    assert all(sample_scene(scenario, index).scene.find_actor("p").position_m[1] > 0.75 for index in range(6))


def test_fixed_conflict_fails_only_its_combination(load_test_scenario):
    edits = [
        BUILDING,
        "add: {class: cone, at: [10, {sweep: [-6, 0]}]}",
        "add: {class: cone, at: [20, {normal: [0, 1]}]}",
    ]
    scenario = load_test_scenario(format_spec(edits))
    with pytest.raises(RunError, match="spec.yaml:3"):
        sample_scene(scenario, 0, 0)
    assert len(sample_scene(scenario, 0, 1).scene.actors) == 2


def test_actor_in_grid_building_is_rejected(load_test_scenario, tmp_path):
    grid = np.full((200, 200, 16), 17, np.uint8)
    grid[:, :, 0] = 11
    grid[115:140, 78:92, 1:] = 15
    np.savez(tmp_path / "grid.npz", semantics=grid)
    scene = "scene: {source: occupancy, format: occ3d, path: grid.npz}"
    with pytest.raises(RunError, match="spec.yaml:2: .*class 'building'"):
        sample_scene(load_test_scenario(format_spec(["add: {class: person, at: [10, -6]}"], scene)), 0)
