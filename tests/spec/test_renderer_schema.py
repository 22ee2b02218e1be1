"""The `renderer` section, and renderers that a third party adds to `RENDERER_SPECS`."""

import pickle

import jsonschema
import pytest

from scenario_gen import InputError
from scenario_gen.spec.json_schema import build_json_schema
from scenario_gen.spec.renderer_schema import RENDERER_SPECS, ControlNetSpec, DiffusionSpec, RaytraceSpec, RendererSpec
from scenario_gen.spec.scenario import read_scenario
from scenario_gen.spec.validation import StrictModel

MINIMAL = {"scene": {"layout": "empty"}, "rig": "surround4"}


class OutlineSpec(StrictModel):
    width_px: int = 1


class CartoonSpec(RendererSpec):
    color_count: int = 4
    outline: OutlineSpec = OutlineSpec()


@pytest.fixture
def cartoon_renderer(monkeypatch):
    monkeypatch.setitem(RENDERER_SPECS, "cartoon", CartoonSpec)


def read_with_renderer(section):
    return read_scenario(MINIMAL | {"renderer": section})


@pytest.mark.parametrize(
    ("section", "expected"),
    [
        (None, RaytraceSpec()),
        ({"verify": False, "steps": None}, RaytraceSpec(verify=False)),
        ("MiViFi", DiffusionSpec(name="mivifi")),
        ({"name": "controlnet", "depth": "someone/model"}, ControlNetSpec(depth="someone/model")),
    ],
)
def test_name_selects_the_model(section, expected):
    assert read_with_renderer(section).base_spec.renderer == expected


def test_resolved_dict_has_the_options_of_the_selected_model():
    resolved = read_with_renderer({"name": "mivifi", "steps": 3}).to_resolved_dict()
    assert resolved["renderer"] == {"name": "mivifi", "steps": 3}


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("cartoom", "renderer.name: unknown value 'cartoom'. Did you mean 'cartoon'"),
        ({"name": "mivifi", "depth": "someone/model"}, "renderer.depth: belongs to the controlnet renderer"),
        ({"name": "raytrace", "verify": True}, "renderer.verify: belongs to a diffusion renderer"),
        ({"checkpoint": "a/b"}, "renderer.checkpoint: belongs to a diffusion renderer, not to raytrace"),
        ({"color_count": 2}, "renderer.color_count: belongs to the cartoon renderer"),
        ({"name": "mivifi", "stpes": 2}, "renderer.stpes: unknown key 'stpes'. Did you mean 'steps'"),
        ({"name": "mivifi", "steps": 0}, "renderer.steps: should be greater than or equal to 1"),
        ({"name": "cartoon", "outline": {"width": 2}}, "renderer.outline.width: .*Did you mean 'width_px'"),
        (["mivifi"], "renderer: expected 'key: value' entries"),
    ],
)
def test_invalid_section_is_rejected(cartoon_renderer, section, message):
    with pytest.raises(InputError, match=message):
        read_with_renderer(section)


def test_third_party_spec_is_sampled_in_a_process_that_did_not_register_it(cartoon_renderer, monkeypatch):
    pickled = pickle.dumps(read_with_renderer({"name": "cartoon", "color_count": 2}).remap_paths(lambda path: path))
    monkeypatch.delitem(RENDERER_SPECS, "cartoon")
    assert pickle.loads(pickled).sample_spec(0).renderer == CartoonSpec(name="cartoon", color_count=2)


def test_json_schema_includes_third_party_renderers(cartoon_renderer):
    validator = jsonschema.Draft202012Validator(build_json_schema())
    assert validator.is_valid(MINIMAL | {"renderer": {"name": "cartoon", "outline": {"width_px": 2}}})
    assert not validator.is_valid(MINIMAL | {"renderer": {"name": "sketch"}})
