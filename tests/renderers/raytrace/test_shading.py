"""Lighting and weather in complete images."""

import cv2
import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from testing.helpers import make_single_camera_rig_yaml, render_first_camera, write_spec

pytestmark = pytest.mark.integration  # each test runs all stages of one or more samples

TOP_DOWN_RIG = make_single_camera_rig_yaml(
    "{model: pinhole, fov_deg: 70, size_px: [400, 400]}", "position_m: [0, 0, 10], pitch_deg: 90"
)
FORWARD_RIG = make_single_camera_rig_yaml("{model: pinhole, fov_deg: 60, size_px: [480, 320]}")
POST = "edits: [{add: {class: barrier, name: post, asset: box, size_m: [1, 1, 2], at: [0, 0]}}]\n"
GROUND_PX_PER_M = 200 / np.tan(np.radians(35)) / 10


@pytest.fixture(scope="module")
def render_spec(tmp_path_factory):
    """Returns the image, the labels by actor and the view of a sweep combination of YAML text."""
    directory = tmp_path_factory.mktemp("shading")
    return lambda text, combination=0: render_first_camera(load_scenario(write_spec(directory, text)), 0, combination)


def compute_post_darkening(render_spec, conditions):
    """Returns the ratio of the gray levels with and without a post, from above."""
    text = f"{TOP_DOWN_RIG}conditions: {conditions}\n"
    return render_spec(text + POST)[0].mean(axis=2) / render_spec(text)[0].mean(axis=2)


def dilate_mask(mask):
    return cv2.dilate(mask.view(np.uint8), np.ones((3, 3))).view(bool)


@pytest.mark.parametrize(("azimuth_deg", "elevation_deg"), [(180, 45), (90, 30)])
def test_shadow_has_direction_and_length_of_sun_angles(render_spec, azimuth_deg, elevation_deg):
    conditions = f"{{sun_azimuth_deg: {azimuth_deg}, sun_elevation_deg: {elevation_deg}, cloud_cover: 0}}"
    is_shadow = compute_post_darkening(render_spec, conditions) < 0.8
    profile = is_shadow[200::-1, 200] if azimuth_deg == 180 else is_shadow[200, 200:]  # +x is up in the image
    expected_m = 0.5 + 2 / np.tan(np.radians(elevation_deg))
    assert np.flatnonzero(profile).max() / GROUND_PX_PER_M == pytest.approx(expected_m, abs=0.08)


def test_ambient_occlusion_decreases_with_distance(render_spec):
    ratio = compute_post_darkening(render_spec, "{weather: overcast, cloud_cover: 1}")
    distance_m = np.abs(np.indices(ratio.shape) - 199.5).max(axis=0) / GROUND_PX_PER_M
    ring_means = [ratio[(distance_m > inner) & (distance_m < inner + 0.3)].mean() for inner in (0.7, 1.3, 2.5, 6.5)]
    assert ring_means == sorted(ring_means)
    assert ring_means[0] < 0.93
    assert ring_means[-1] > 0.995


def test_antialiasing_extends_one_pixel_beyond_mask(render_spec):
    text = FORWARD_RIG + "conditions: {time: night}\n"
    box = "edits: [{add: {class: truck, name: box, asset: box, size_m: [1, 3, 3], at: [8, 0], yaw_deg: 35}}]"
    image, labels, _ = render_spec(text + box)
    sky_rows = slice(140)
    mask = labels["box"].mask.to_array()
    is_changed = np.abs(image - render_spec(text)[0]).max(axis=2) > 1
    assert (is_changed & ~mask)[sky_rows].sum() > 20
    assert not (is_changed & ~dilate_mask(mask))[sky_rows].any()


def test_paint_reflects_wall_behind_camera(render_spec):
    text = FORWARD_RIG + (
        "seed: 1\nconditions: {weather: overcast}\nedits:\n"
        "  - add: {class: car, name: car, asset: suv, at: [7, 0], yaw_deg: 90}\n"
        "  - fill: {class: %s, min_m: [-3, -9, 0], max_m: [-2, 9, 4]}\n"
    )
    blue_wall_image, labels, _ = render_spec(text % "car")
    orange_wall_image = render_spec(text % "cone")[0]
    red, _, blue = (orange_wall_image - blue_wall_image)[labels["car"].mask.to_array()].mean(axis=0)
    assert red > blue + 3


def test_wet_road_reflects_wall(render_spec):
    text = (
        FORWARD_RIG + "conditions: {weather: %s}\nedits: [{fill: {class: cone, min_m: [12, -9, 0], max_m: [13, 9, 4]}}]"
    )
    dry, wet = (render_spec(text % weather)[0][205:240].mean(axis=(0, 1)) for weather in ("overcast", "rain"))
    assert wet[0] - wet[2] > dry[0] - dry[2] + 15


def render_boxes_in_fog(render_spec, visibility_m):
    edits = "".join(
        f"  - add: {{class: car, name: at_{x}, asset: box, size_m: [0.1, {x / 9}, 3], at: [{x}, {slope * x}]}}\n"
        for x, slope in ((10, 0.3), (30, 0), (75, -0.3))
    )
    return render_spec(f"{FORWARD_RIG}conditions: {{weather: fog, visibility_m: {visibility_m}}}\nedits:\n{edits}")


def test_fog_reduces_contrast_with_range(render_spec):
    image, labels, _ = render_boxes_in_fog(render_spec, 60)
    fog_level = np.median(image[158, :, 0])
    near, medium, far = (fog_level - np.median(image[label.mask.to_array(), 0]) for label in labels.values())
    assert fog_level > 0.6 * 255
    assert near > 2 * medium > 4 * far >= 0


def test_fog_reduces_legibility_with_range(render_spec):
    _, labels, _ = render_boxes_in_fog(render_spec, 60)
    assert labels["at_10"].legibility == 1
    assert labels["at_30"].legibility == pytest.approx(0.05**0.5 / 0.4, abs=0.01)
    assert [label.ignore for label in labels.values()] == [None, None, "faint"]


def test_clear_atmosphere_keeps_legibility(render_spec):
    assert {label.legibility for label in render_boxes_in_fog(render_spec, 1e6)[1].values()} == {1}


def render_without_and_with_snow(render_spec, layout):
    rig = make_single_camera_rig_yaml(mount="position_m: [3.8, 0, 1.5], yaw_deg: -60")
    text = f"{rig}scene: {{layout: {layout}}}\nconditions: {{weather: {{sweep: [overcast, snow]}}}}"
    return render_spec(text, 0), render_spec(text, 1)


@pytest.fixture(scope="module")
def snow_sweep(render_spec):
    return render_without_and_with_snow(render_spec, "residential")


def test_snow_covers_sidewalk(snow_sweep):
    (overcast_image, _, view), (snow_image, _, _) = snow_sweep
    is_sidewalk = view.render_semantic_pass() == CLASS_ID["sidewalk"]
    assert snow_image[is_sidewalk].mean() > overcast_image[is_sidewalk].mean() + 30


def test_snow_does_not_change_instance_pass(snow_sweep):
    (_, _, overcast_view), (_, _, snow_view) = snow_sweep
    assert np.array_equal(overcast_view.render_instance_pass(), snow_view.render_instance_pass())


def test_weather_has_no_effect_indoors(render_spec):
    (overcast_image, _, _), (snow_image, _, _) = render_without_and_with_snow(render_spec, "garage")
    assert np.array_equal(overcast_image, snow_image)


def render_car_at_night(render_spec, yaw_deg, lights):
    """Returns the image, and the car's (N, 3) pixels."""
    edit = f"{{add: {{class: car, name: car, at: [14, 0], yaw_deg: {yaw_deg}, lights: {lights}}}}}"
    image, labels, _ = render_spec(f"{FORWARD_RIG}conditions: {{time: night}}\nedits: [{edit}]")
    return image, image[labels["car"].mask.to_array()]


def test_car_without_lights_is_dark_at_night(render_spec):
    assert render_car_at_night(render_spec, 0, "false")[1].max() < 120


def test_tail_lights_are_red(render_spec):
    _, pixels = render_car_at_night(render_spec, 0, "true")
    assert (pixels[:, 0] > pixels[:, 1] + 100).sum() > 20


def test_headlamps_are_white(render_spec):
    _, pixels = render_car_at_night(render_spec, 180, "true")
    assert (pixels.min(axis=1) > 240).sum() > 20


def test_headlamps_illuminate_road(render_spec):
    lit, unlit = (render_car_at_night(render_spec, 180, lights)[0][210:230, 200:280] for lights in ("true", "false"))
    assert lit.mean() > 1.5 * unlit.mean()


def test_street_darkens_from_day_to_night_except_for_lights(render_spec):
    text = "scene: {layout: residential}\nconditions: {time: {sweep: [day, dusk, night]}}"
    day, dusk, night = (render_spec(text, combination)[0] for combination in range(3))
    assert day.mean() > 1.2 * dusk.mean() > 1.5 * night.mean()
    assert night.max() == 255


@pytest.mark.parametrize("time", ["day", "night"])
def test_added_actor_changes_only_its_mask_and_shadow(render_spec, time):
    rig = make_single_camera_rig_yaml(mount="position_m: [3.8, 0, 1], pitch_deg: 20")
    text = f"{rig}scene: {{layout: residential}}\nconditions: {{time: {time}}}\n"
    original = render_spec(text)[0]
    edited, labels, view = render_spec(
        text + "edits: [{add: {class: person, name: child, height_m: 1.15, at: [5.5, 0]}}]"
    )
    mask = labels["child"].mask.to_array()
    difference = (edited - original).mean(axis=2)
    is_outside = ~dilate_mask(mask)
    is_road = is_outside & (view.render_semantic_pass() == CLASS_ID["road"])
    assert (edited != original).any(axis=2)[mask].mean() > 0.97
    assert (difference[is_road] < -3).sum() > 20
    assert difference[is_road].max() < 6
    assert (np.abs(difference[is_outside & ~is_road]) > 3).mean() < 0.003


def test_pixels_without_ray_are_black(snow_sweep):
    _, (image, _, view) = snow_sweep
    assert not image[~view.ray_grid.get_valid_mask()].any()
