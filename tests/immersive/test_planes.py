import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.immersive.planes import build_pinhole_planes
from scenario_gen.pipeline.sampling import sample_scene
from testing.helpers import make_single_camera_rig_yaml, write_spec
from testing.immersive_frames import render_frame
from testing.mpi_reference import compute_psnr, render_mpi_view


def render_street_frame(directory, edits):
    rig = make_single_camera_rig_yaml("{model: pinhole, size_px: [512, 288], focal_px: [249, 249]}")
    spec = f"samples: 1\nscene: {{layout: urban, traffic: 0}}\n{rig}edits: [{edits}]"
    return render_frame(load_scenario(write_spec(directory, spec)))


@pytest.fixture(scope="module")
def box_frame(tmp_path_factory):
    """A street with a box whose front face is 2 m from the camera."""
    edit = "{add: {class: car, asset: box, size_m: [1, 1, 1.6], at: [2.5, 0]}}"
    return render_street_frame(tmp_path_factory.mktemp("box"), edit)


@pytest.fixture(scope="module")
def planes(box_frame):
    return build_pinhole_planes(box_frame)


def test_planes_composite_to_input_image(planes, box_frame):
    assert np.abs(render_mpi_view(planes) - box_frame.camera_images[0].image).max() <= 1


def test_surface_is_split_between_adjacent_planes(planes):
    # A depth of 2 m is plane 15.3.
    assert planes[[12, 15, 16, 17], 144, 256, 3].tolist() == [0, 255, pytest.approx(88, abs=2), 0]


def test_far_planes_contain_background_behind_actor(planes, tmp_path):
    far_planes = planes.copy()
    far_planes[12:] = 0
    expected_image = render_street_frame(tmp_path, "").camera_images[0].image
    occluded_region = np.s_[80:170, 205:305]
    assert compute_psnr(render_mpi_view(far_planes)[occluded_region], expected_image[occluded_region]) > 30


def test_single_camera_range_includes_ego_hood(load_test_scenario):
    lens = "{model: pinhole, fov_deg: 90, size_px: [96, 96]}"
    scenario = load_test_scenario(
        f"samples: 1\nrig: {{cameras: [{{name: a, lens: {lens}, position_m: [2.2, 0, 1.6]}}]}}"
    )
    range_m = render_frame(scenario).camera_images[0].range_m
    assert np.array_equal(range_m, sample_scene(scenario, 0).views[0].render_range_pass())
    assert range_m.min() < 1.5
