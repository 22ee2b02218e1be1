from dataclasses import replace

import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.pipeline.plan import Plan
from testing import held_out
from testing.helpers import write_spec

pytestmark = pytest.mark.integration

SPEC = """
    rig: {ego_body: false, cameras: [{name: front, position_m: [0, 0, 1],
          lens: {model: equidistant, fov_deg: 180, size_px: [96, 96]}}]}
    edits: [{add: {class: car, name: car, at: [6, 2]}}, {add: {class: cone, name: cone, at: [1.5, -0.5]}}]
"""


@pytest.fixture(scope="module")
def plan(tiny_recipes, tmp_path_factory):
    models = tiny_recipes.models_directory
    options = f"checkpoint: {models}/base, segmentation: {models}/segmentation, depth: {models}/depth"
    overrides = [f"renderer={{name: controlnet, {options}, steps: 1, verify: false}}"]
    plan = Plan.from_scenario(load_scenario(write_spec(tmp_path_factory.mktemp("controlnet"), SPEC), overrides))
    plan.renderer.paths.config.network.__dict__["canvas_px"] = 128
    plan.renderer.load_model(None)
    return plan


@pytest.fixture(scope="module")
def render_input(plan):
    return held_out.prepare_render_input(plan, (0, 0))


def render_canvas(plan, render_input):
    ((_, (view,)),) = plan.renderer.render_batch([render_input])
    return view.canvas_image


def test_only_class_without_ade20k_color_is_ignored(render_input):
    ((instance, reason),) = render_input.ignore_reasons[0].items()
    assert reason == "untold"
    assert instance == 2


def test_depth_control_is_inverse_range(render_input):
    center_column = render_input.conditioning.first_hit_layer[0, :, 64]
    assert center_column[10] == 0
    assert center_column[70] < center_column[100]


def test_sampling_is_deterministic(plan, render_input):
    assert np.array_equal(render_canvas(plan, render_input), render_canvas(plan, render_input))


@pytest.mark.parametrize("field", ["first_hit_class", "first_hit_layer"])
def test_image_depends_on_control(plan, render_input, field):
    conditioning = render_input.conditioning
    flipped = conditioning._replace(**{field: getattr(conditioning, field)[:, ::-1].copy()})
    image = render_canvas(plan, replace(render_input, conditioning=flipped))
    assert not np.array_equal(image, render_canvas(plan, render_input))
