import numpy as np
import pytest
from PIL import Image

from scenario_gen import InputError
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.classes import CLASS_ID
from testing.helpers import make_single_camera_rig_yaml, render_first_camera

EDITS = """edits:
  - add: {class: person, name: tall, at: [2, 0]}
  - add: {class: cone, name: low, at: [1, 1], height_m: 0.5}
"""


@pytest.fixture(autouse=True)
def write_masks(tmp_path):
    mask = np.ones((200, 200), np.uint8)
    mask[110:] = 0
    Image.fromarray(mask).save(tmp_path / "mask.png")
    Image.fromarray(255 - 255 * mask).save(tmp_path / "inverted.png")
    Image.fromarray(mask[:150]).save(tmp_path / "wide.png")


def test_ego_mask_occludes_pixels_and_labels(load_test_scenario):
    masked_rig = make_single_camera_rig_yaml(mount="position_m: [0, 0, 1], ego_mask: mask.png")
    image, labels, view = render_first_camera(load_test_scenario(masked_rig + EDITS))
    _, unmasked_labels, _ = render_first_camera(load_test_scenario(EDITS))
    assert set(unmasked_labels) == {"tall", "low"}
    assert set(labels) == {"tall"}
    assert labels["tall"].bbox[1] + labels["tall"].bbox[3] == 220
    assert 0.5 < labels["tall"].visible_fraction < 0.9
    assert image[222:].max() < 60
    assert set(np.unique(view.render_semantic_pass()[220:])) == {CLASS_ID["ego"], CLASS_ID["no_ray"]}


def test_ego_masks_apply_to_the_named_cameras_of_a_preset(load_test_scenario):
    scenario = load_test_scenario("rig: {preset: kitti360, width_px: 100, ego_masks: {image_02: mask.png}}")
    assert [camera.ego_mask is not None for camera in build_rig(scenario.base_spec).cameras] == [True, False]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("image_02: inverted.png", "Black must mark the vehicle"),
        ("image_02: wide.png", "aspect ratio .* got 200 × 150"),
        ("left: mask.png", "no camera 'left'"),
    ],
)
def test_invalid_mask_is_rejected(load_test_scenario, entry, message):
    with pytest.raises(InputError, match=message):
        load_test_scenario(f"rig: {{preset: kitti360, ego_masks: {{{entry}}}}}")
