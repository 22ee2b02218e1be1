import numpy as np
import pytest

from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.models.config import DiffusionNetworkConfig
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.diffusion.canvas import (
    build_canvases,
    build_mpi_conditioning,
    stitch_to_canvas,
    warp_from_canvas,
    warp_to_canvas,
)
from testing.helpers import make_single_camera_rig_yaml

CANVAS_SIZE_BY_FOV_DEG = {170: (320, 320), 180: (320, 320), 195: (640, 320), 240: (640, 320)}


@pytest.fixture(params=CANVAS_SIZE_BY_FOV_DEG)
def fov_deg(request):
    return request.param


@pytest.fixture
def camera(load_test_scenario, fov_deg):
    rig = make_single_camera_rig_yaml(f"{{model: equidistant, fov_deg: {fov_deg}, size_px: [400, 400]}}")
    return build_rig(load_test_scenario(rig).base_spec).cameras[0]


@pytest.fixture
def canvas_lens(camera):
    return build_canvases([camera], "mivifi", DiffusionNetworkConfig(canvas_px=320))[0].lens


def test_mivifi_canvas_is_full_sphere_beyond_180_degrees(canvas_lens, fov_deg):
    assert canvas_lens.size_px == CANVAS_SIZE_BY_FOV_DEG[fov_deg]


def test_warp_from_canvas_preserves_rays(camera, canvas_lens):
    camera_rays = get_pixel_rays(camera.lens)
    canvas_rays = get_pixel_rays(canvas_lens)
    warped_rays = warp_from_canvas(canvas_rays.to_image(canvas_rays.rays), canvas_lens, camera.lens)
    assert np.abs(warped_rays - camera_rays.to_image(camera_rays.rays)).max() < 0.01


def test_warp_to_canvas_marks_only_covered_pixels_valid(camera, canvas_lens, fov_deg):
    camera_rays = get_pixel_rays(camera.lens)
    canvas_rays = get_pixel_rays(canvas_lens)
    gray_image = camera_rays.to_image(np.full((len(camera_rays.rays), 3), 200, np.uint8))
    canvas_image, valid_mask = warp_to_canvas(gray_image, camera, canvas_lens)
    assert np.percentile(np.abs(canvas_image[valid_mask].astype(int) - 200), 99.5) < 10
    assert not valid_mask[canvas_rays.to_image(canvas_rays.rays[:, 2]) < np.cos(np.radians(fov_deg / 2 + 1))].any()


@pytest.mark.integration
def test_neighboring_pinholes_are_stitched_onto_canvas(load_test_scenario):
    sampled = sample_scene(load_test_scenario("scene: {layout: urban}\nrig: {preset: nuscenes, width_px: 320}"), 0)
    cameras = [view.camera for view in sampled.views]
    network = DiffusionNetworkConfig(canvas_px=256)
    canvas = build_canvases(cameras, "mivifi", network)[0]
    conditioning = build_mpi_conditioning(sampled.scene, [canvas], network)
    # With class ids as colors, a misplaced neighbor disagrees with the canvas's own semantic pass.
    images = [view.render_semantic_pass()[..., None].repeat(3, axis=2) for view in sampled.views]
    _, single_camera_mask = warp_to_canvas(images[0], cameras[0], canvas.lens)
    stitched, valid_mask = stitch_to_canvas(images, cameras, 0, canvas, conditioning)
    expected = View(AcceleratedScene(sampled.scene), canvas).render_semantic_pass()
    assert single_camera_mask[128].mean() < 0.4
    assert valid_mask[128].mean() > 0.95
    assert not valid_mask[:60].any()
    assert (np.abs(stitched[..., 0].astype(int) - expected)[valid_mask & ~single_camera_mask] <= 1).mean() > 0.7
    # The MPI also covers what no camera does.
    assert get_pixel_rays(canvas.lens).get_valid_mask().all()
    assert (conditioning.first_hit_class[0, -40:] >= CLASS_ID["road"]).all()
