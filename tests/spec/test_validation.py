import re
import zipfile

import pytest

from scenario_gen import InputError

CHILD = "edits:\n  - add: {class: person, name: child, at: [5, 1]}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nsampels: 3", r"spec.yaml:2: .*unknown key 'sampels'. Did you mean 'samples'"),
        ("edits:\n  - add:\n      class: car\n      at: [1, 2]\n      yaw: 3", r":5: .*Did you mean 'yaw_deg'"),
        ("time_s: {unifrom: [0, 1]}", "Did you mean 'uniform'"),
        ("conditions: {time: {swep: [day, night]}}", "Did you mean 'sweep'"),
        ("seed: 1\nname: a\nseed: 2", r":3: the key 'seed' is repeated"),
        ("seed: 1\nsamples: many", r":2: samples: .*integer.*'many'"),
        ("samples: 2.5", r":1: samples: .*integer"),
        ("time_s: .nan", r":1: time_s"),
        ("name: a\nedits:\n  - add: {class: car}", r":3: edits.0.add: 'at' is missing"),
        ("edits: [{add: {class: persn, at: [1, 1]}}]", "Did you mean 'person'"),
        ("edits: [{add: {class: car, at: [1, 1, 0]}}]", "at: takes at most 2 item.*got 3"),
        ("edits: [{add: {class: car, at: [1]}}]", "at: has too few numbers; got 1"),
        ("rig: {cameras: []}", "rig.cameras: needs at least 1 item"),
        ("conditions:\n  weather: rian", r":2: .*'rian'.*rain"),
        ("conditions:\n  time:\n    choice:\n      - day\n      - dawn", r":5: .*unknown value 'dawn'"),
        ("scene: {layout: {choice: [empty, {choice: [residential, tunnel]}]}}", "unknown value 'tunnel'"),
        ("scene: {source: dataset}", "needs 'path'"),
        ("scene: {source: occupancy, format: occ3d, path: gone.npz}", "'gone.npz' does not exist"),
        ("splits: {train: 0.8, val: 0.3}", "add up to 1"),
        ("seed: {uniform: [0, 9]}", "cannot vary"),
        ("name: a\ntime_s: {uniform: [2, 1]}", r":2: time_s: .*lower bound first"),
        ("time_s: {choice: [1, 2], weights: [1]}", "one number for each choice"),
        ("time_s: {choice: [1, {sweep: [2, 3]}]}", "a sweep cannot be nested"),
        ("time_s: {uniform: [0, 1000]}", "less than or equal to 60"),
        (CHILD + "require: [{actor: chld, range_m: [1, 2]}]", r":3: .*Did you mean 'child'"),
        (CHILD + "require: [{actor: child, camera: frnt, range_m: [1, 2]}]", "Did you mean 'front'"),
        (CHILD + "  - add: {class: car, name: child, at: [9, 9]}", r":3: .*already taken"),
        ("ego:\n\tspeed_kmh: 1", ":2: .*a tab"),
        ("name: a\nedits: [\n", "not valid YAML"),
        ("name: !!python/object/apply:os.getcwd []", "tag"),
        ("edits: &loop [*loop]", "exceeds the limit"),
        (f"time_s: {{sweep: {[1] * 101}}}\nego: {{speed_kmh: {{sweep: {[1] * 101}}}}}", "10,201 combinations"),
    ],
)
def test_error_names_the_file_line_and_cause(load_test_scenario, text, message):
    with pytest.raises(InputError, match=message) as error_info:
        load_test_scenario(text)
    assert re.match(r".*spec\.yaml:", str(error_info.value))


def test_invalid_list_item_gives_no_error_about_the_list_length(load_test_scenario):
    with pytest.raises(InputError, match="'lens' is missing") as error_info:
        load_test_scenario("rig: {cameras: [{name: a, position_m: [5, 0, 1]}]}")
    assert len(str(error_info.value).splitlines()) == 1


def test_scalar_takes_the_type_of_its_key(load_test_scenario):
    text = "name: no\nsamples: 5e0\ntime_s: 1e-1\nconditions: {time: Night, prompt: 010}\nedits:"
    spec = load_test_scenario(text).base_spec
    assert (spec.name, spec.samples, spec.time_s, spec.edits) == ("no", 5, 0.1, ())
    assert (spec.conditions.time, spec.conditions.prompt) == ("night", "010")


def make_nested_aliases():
    lines = ["k0: &a0 [x, x, x, x, x, x, x, x, x]"]
    lines += [f"k{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]" for level in range(1, 12)]
    return "\n".join(lines)


def make_oversized_rig():
    lens = "{model: pinhole, fov_deg: 90, size_px: [8000, 8000]}"
    cameras = (f"{{name: c{index}, lens: {lens}, position_m: [9, 0, 1]}}" for index in range(4))
    return f"rig: {{cameras: [{', '.join(cameras)}]}}"


@pytest.mark.parametrize(
    "text",
    ["name: " + "x" * 1_000_001, make_nested_aliases(), "name: " + "[" * 40 + "]" * 40, make_oversized_rig()],
    ids=["file size", "node count", "depth", "pixel count"],
)
def test_spec_beyond_a_limit_is_rejected(load_test_scenario, text):
    with pytest.raises(InputError, match="exceeds the limit of"):
        load_test_scenario(text)


def test_grid_beyond_the_decompressed_size_limit_is_rejected(load_test_scenario, tmp_path):
    with zipfile.ZipFile(tmp_path / "large.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("semantics.npy", bytes(101_000_000))
    with pytest.raises(InputError, match="exceeds the (limit|maximum) of 100 MB"):
        load_test_scenario("scene: {source: occupancy, format: occ3d, path: large.npz}")
