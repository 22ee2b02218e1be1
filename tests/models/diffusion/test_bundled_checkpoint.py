"""The bundled checkpoint follows its MPI and its caption, with both renderers."""

from types import SimpleNamespace

import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.models.checker import Checker
from scenario_gen.pipeline.plan import Plan
from testing import held_out
from testing.helpers import write_spec
from testing.image_metrics import compute_psnr_db

pytestmark = pytest.mark.integration

# The camera has a yaw of 60°, so the second child is 95° off its axis.
SPEC = """
    scene: {layout: residential}
    rig: {ego_body: false, cameras: [{name: side, position_m: [2, 0, 1.2], yaw_deg: 60,
          lens: {model: equidistant, fov_deg: 200, size_px: [360, 360]}}]}
    edits:
      - add: {class: person, name: ahead, height_m: 1.15, at: [3, 2]}
      - add: {class: person, name: rim, height_m: 1.15, at: [3.64, -1.15]}
    conditions: {time: {sweep: [day, night]}}
"""


@pytest.fixture(scope="module", params=held_out.DIFFUSION_RENDERERS)
def renders(request, tmp_path_factory):
    """Two scenes by day, and the first one at night and without the children."""
    spec_path = write_spec(tmp_path_factory.mktemp("bundled"), SPEC)
    plan = Plan.from_scenario(load_scenario(spec_path, [f"renderer={request.param}"]))
    unedited_plan = Plan.from_scenario(load_scenario(spec_path, [f"renderer={request.param}", "edits=[]"]))
    inputs = [held_out.prepare_render_input(plan, key) for key in ((0, 0), (1, 0), (0, 1))]
    inputs.append(held_out.prepare_render_input(unedited_plan, (0, 0)))
    images = held_out.generate_images(held_out.load_sampler(), inputs)
    references = held_out.get_reference_renders(inputs)
    return SimpleNamespace(
        images=images[:2],
        references=references[:2],
        night_image=images[2],
        unedited_image=images[3],
        unedited_reference=references[3],
        pixel_rays=get_pixel_rays(inputs[0].get_verification_lens(0)),
    )


def test_images_match_semantic_pass(renders):
    assert held_out.compute_ious(renders.images, renders.references)["miou"] > 0.5


def test_images_are_closest_to_their_own_reference(renders):
    def compute_mean_psnr_db(references):
        mask = renders.pixel_rays.get_valid_mask()
        pairs = zip(renders.images, references, strict=True)
        return np.mean([compute_psnr_db(image, reference.image, mask) for image, reference in pairs])

    assert compute_mean_psnr_db(renders.references) > compute_mean_psnr_db(renders.references[::-1]) + 1


def test_images_follow_scene_beyond_90_degrees(renders):
    """PSNR there depends on the colors of sky and road, which the noise selects, so classes are compared."""
    masks = [renders.pixel_rays.to_image(renders.pixel_rays.rays[:, 2] < 0)] * 2
    matched_miou = held_out.compute_ious(renders.images, renders.references, masks)["miou"]
    swapped_miou = held_out.compute_ious(renders.images, renders.references[::-1], masks)["miou"]
    assert matched_miou > swapped_miou + 0.05


def test_caption_selects_time_of_day(renders):
    segmenter = Checker.from_checkpoint(get_bundled_paths("checkpoint")["segmenter"])
    assert segmenter.predict_segmentation(renders.images[0]).time_of_day == "day"
    assert segmenter.predict_segmentation(renders.night_image).time_of_day == "night"


def test_added_actors_change_image_only_locally(renders):
    difference = np.abs(renders.images[0].astype(int) - renders.unedited_image).mean(axis=2)
    instance_ids = renders.references[0].instance_ids
    added_instances = np.setdiff1d(instance_ids, renders.unedited_reference.instance_ids)
    background_mask = renders.pixel_rays.get_valid_mask() & ~np.isin(instance_ids, added_instances)
    assert len(added_instances) == 2
    for instance in added_instances:
        assert difference[instance_ids == instance].mean() > 10 * difference[background_mask].mean()
