import re

import pytest
import yaml

from scenario_gen import load_lens
from testing.helpers import make_single_camera_rig_yaml

# r (1 - 0.35 r²) peaks at r = 0.976, which is 44.3° off-axis and 586 px from the principal point.
FOLDING_LENS = "{model: pinhole, size_px: [1600, 1000], focal_px: [900, 900], k: [-0.35, 0]%s}"


def test_scenario_warns_once_with_the_angle_and_the_black_fraction(load_test_scenario, caplog):
    load_test_scenario(make_single_camera_rig_yaml(FOLDING_LENS % "") + "time_s: {sweep: [0, 1]}")
    (message,) = caplog.messages
    assert "camera 'front': the pinhole model folds back at 44.3°" in message
    assert float(re.search(r"([\d.]+)% of the image", message)[1]) == pytest.approx(37, abs=1)


def test_load_lens_warns(tmp_path, caplog):
    content = {"width": 1600, "height": 1000, "D": [-0.35, 0, 0, 0, 0], "K": [900, 0, 800, 0, 900, 500, 0, 0, 1]}
    (tmp_path / "lens.yaml").write_text(yaml.safe_dump(content))
    load_lens(tmp_path / "lens.yaml")
    assert "lens.yaml: the pinhole model folds back" in caplog.text


@pytest.mark.parametrize(
    "rig",
    [
        make_single_camera_rig_yaml(FOLDING_LENS % ", max_angle_deg: 44"),
        make_single_camera_rig_yaml(FOLDING_LENS.replace("-0.35", "-0.1") % ""),
        *(f"rig: {preset}" for preset in ("kitti360", "surround4", "nuscenes", "dashcam")),
    ],
)
def test_no_warning_if_the_fold_is_outside_the_image_or_its_circle(load_test_scenario, caplog, rig):
    load_test_scenario(rig)
    assert not caplog.messages
