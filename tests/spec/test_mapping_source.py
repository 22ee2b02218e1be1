"""`read_scenario` with a Python mapping as its source."""

import copy
import enum
import pickle
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pytest
import yaml

from scenario_gen import InputError
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.spec.scenario import read_scenario

MINIMAL = {"scene": {"layout": "empty"}, "rig": "surround4"}


@pytest.mark.parametrize("name", ["quickstart", "training-mix"])
def test_mapping_samples_the_same_specs_as_its_yaml_file(name):
    mapping = {"name": name} | yaml.safe_load(get_bundled_paths("scenario")[name].read_text())
    from_mapping, from_file = read_scenario(mapping), read_scenario(name)
    assert from_mapping.to_resolved_dict() == from_file.to_resolved_dict()
    assert from_mapping.sample_spec(3) == from_file.sample_spec(3)


def test_python_and_numpy_values_are_converted():
    times = enum.Enum("Times", {"NIGHT": "night"}, type=str)
    actor = {"class": "car", "at": np.array([8, 0.1], np.float32), "size_m": (4, 2, 1.5), "lights": np.False_}
    mapping = MINIMAL | {
        "Samples": np.int64(3),
        "edits": ({"add": MappingProxyType(actor)},),
        "conditions": {"time": times.NIGHT},
        "time_s": {"sweep": range(2)},
        "ego": None,
    }
    scenario = read_scenario(mapping)
    spec = scenario.sample_spec(0, 1)
    assert (spec.samples, spec.conditions.time, spec.time_s) == (3, "night", 1)
    assert (spec.edits[0].add.at, spec.edits[0].add.lights) == ((8, 0.1), False)


def test_default_name_is_scenario():
    assert read_scenario(MINIMAL).base_spec.name == "scenario"


def test_mapping_has_no_cli_arguments():
    assert read_scenario(MINIMAL, ["seed=1"]).cli_arguments == ()


def test_overrides_apply_without_mutating_the_mapping():
    mapping = copy.deepcopy(MINIMAL)
    spec = read_scenario(mapping, ["scene.layout=urban", "rig.width_px=64"], renderer="mivifi").base_spec
    assert (spec.scene.layout, spec.rig.width_px, spec.renderer.name) == ("urban", 64, "mivifi")
    assert mapping == MINIMAL


def test_relative_paths_stay_anchored_after_pickling_and_chdir(tmp_path, monkeypatch):
    (tmp_path / "lens.yaml").touch()
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(read_scenario(MINIMAL | {"rig": {"calibration": Path("lens.yaml")}}))
    monkeypatch.chdir(tmp_path.parent)
    assert pickle.loads(pickled).sample_spec(0).rig.calibration == (tmp_path / "lens.yaml").resolve()


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        (MINIMAL | {"scene": {"layuot": "urban"}}, "scene.layuot: unknown key 'layuot'. Did you mean 'layout'"),
        (MINIMAL | {"edits": [{"add": {"class": "car", "at": {1, 2}}}]}, "edits.0.add.at: expected .*; got set"),
        (MINIMAL | {"time_s": float("nan")}, "time_s: "),
        (MINIMAL | {"Scene": {}}, "the key 'scene' is repeated"),
        (MINIMAL | {"ego": {(1, 2): 3}}, "ego: a key must be a string"),
        ({"scene": {}}, "'rig' is missing"),
    ],
)
def test_errors_name_the_key_path(mapping, message):
    with pytest.raises(InputError, match=f"^<mapping>: {message}"):
        read_scenario(mapping)


def test_cyclic_mapping_is_rejected():
    mapping = dict(MINIMAL)
    mapping["ego"] = mapping
    with pytest.raises(InputError, match="the limit of 32 levels"):
        read_scenario(mapping)
