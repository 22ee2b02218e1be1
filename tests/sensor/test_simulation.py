import io

import cv2
import numpy as np
import pytest
from PIL import Image

from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.pipeline.postprocessing import encode_sample
from scenario_gen.renderers.base import RenderedView
from scenario_gen.sensor.simulation import simulate_sensor
from scenario_gen.spec.schema import SensorSpec
from testing.helpers import render_first_camera, render_sample

LENS = make_lens("pinhole", (300, 300), fov_deg=60)
GRAY = np.full((300, 300, 3), 0.125, np.float32)
CHECKERBOARD = np.float32([[0.02] * 3, [0.26] * 3])[(np.indices((300, 300)) // 30).sum(axis=0) % 2]
CHILD = "edits: [{add: {class: person, name: child, height_m: 1.15, at: [3, 0]}}]\n"


def capture_image(radiance, bloom_strength=0.0, **sensor_fields):
    return simulate_sensor(radiance, LENS, SensorSpec(**sensor_fields), 0, bloom_strength).image.astype(float)


def decode_srgb(image):
    """Applies the sRGB standard's formula, which the tone curve follows below its knee."""
    return ((image / 255 + 0.055) / 1.055) ** 2.4


def add_highlight(peak_radiance):
    return cv2.circle(GRAY.copy(), (60, 60), 14, (peak_radiance,) * 3, -1)


def test_default_sensor_encodes_srgb():
    np.testing.assert_allclose(decode_srgb(capture_image(CHECKERBOARD)), CHECKERBOARD, rtol=0.025)


def test_negligible_setting_matches_default_sensor():
    radiance = add_highlight(40)
    assert np.array_equal(capture_image(radiance, 0.1, exposure_ev=1e-9), capture_image(radiance, 0.1))


@pytest.mark.parametrize("bloom_strength", [0, 0.1])
def test_input_radiance_is_not_modified(bloom_strength):
    radiance = CHECKERBOARD.copy()
    capture_image(radiance, bloom_strength, glare=0.5, mud=0.3, droplets=0.3, fringe_px=2, vignetting=0.5)
    assert np.array_equal(radiance, CHECKERBOARD)


@pytest.mark.parametrize("sensor_fields", [{}, {"exposure_ev": 1e-9}])
def test_srgb_image_survives_ideal_sensor(sensor_fields):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (300, 300, 3), np.uint8)
    image[:100] = rng.choice([0, 1, 128, 252, 253, 254, 255], (100, 300, 3))  # saturated colors
    view = RenderedView.from_srgb(image)
    assert np.array_equal(capture_image(view.radiance, view.bloom_strength, **sensor_fields), image)


def test_rendered_view_rejects_uint8_radiance():
    with pytest.raises(TypeError, match="radiance must be float32; got uint8"):
        RenderedView(np.zeros((2, 2, 3), np.uint8))


@pytest.mark.parametrize("exposure_ev", [-2, -1, 1, 1.5])
def test_exposure_scales_radiance(exposure_ev):
    actual = decode_srgb(capture_image(GRAY, exposure_ev=exposure_ev)).mean()
    assert actual == pytest.approx(0.125 * 2**exposure_ev, rel=0.025)


def test_low_exposure_recovers_highlights():
    assert decode_srgb(capture_image(add_highlight(64), exposure_ev=-8))[60, 60, 0] == pytest.approx(0.25, rel=0.02)


def test_bloom_spreads_only_highlights():
    assert capture_image(add_highlight(40), 0.1)[60, 80, 0] > capture_image(GRAY)[60, 80, 0] + 20
    assert np.array_equal(capture_image(add_highlight(1.5), 0.1), capture_image(add_highlight(1.5)))


@pytest.mark.parametrize(("white_balance_k", "sign"), [(9000, 1), (4000, -1)])
def test_higher_white_balance_is_warmer(white_balance_k, sign):
    red, _, blue = capture_image(GRAY, white_balance_k=white_balance_k)[0, 0]
    assert sign * (red - blue) > 5


def test_negative_tint_is_green():
    assert capture_image(GRAY, tint=-1)[0, 0].argmax() == 1


def test_zero_saturation_is_gray():
    assert np.ptp(capture_image(GRAY * np.float32([2.4, 1, 1.2]), saturation=0)) == 0


def test_contrast_increases_standard_deviation():
    assert capture_image(CHECKERBOARD, contrast=1.5).std() > 1.2 * capture_image(CHECKERBOARD).std()


def test_noise_variance_is_proportional_to_radiance():
    dim, bright = (decode_srgb(capture_image(GRAY * scale, noise=0.5)) for scale in (0.5, 2))
    assert bright.var() / dim.var() == pytest.approx(4, rel=0.15)


def test_blur_is_gaussian_in_linear_radiance():
    expected = cv2.GaussianBlur(CHECKERBOARD, (0, 0), 2)
    np.testing.assert_allclose(decode_srgb(capture_image(CHECKERBOARD, blur_px=2)), expected, atol=0.004)


def test_sharpening_overshoots_at_edges():
    assert capture_image(CHECKERBOARD, sharpening=1).max() > capture_image(CHECKERBOARD).max() + 10


def test_vignetting_darkens_corners():
    ratio = decode_srgb(capture_image(GRAY, vignetting=0.6)) / GRAY
    assert (ratio[150, 150, 0], ratio[0, 0, 0]) == pytest.approx((1, 0.4), abs=0.02)


def test_chromatic_aberration_does_not_move_green():
    assert np.array_equal(capture_image(CHECKERBOARD, fringe_px=3)[..., 1], capture_image(CHECKERBOARD)[..., 1])


def test_chromatic_aberration_increases_with_radius():
    channel_range = np.ptp(capture_image(CHECKERBOARD, fringe_px=3)[165], axis=1)
    assert channel_range[265:275].max() > 80 > channel_range[145:155].max()


def test_glare_decreases_with_distance_from_highlight():
    radiance = add_highlight(40)
    glare = (capture_image(radiance, glare=1) - capture_image(radiance))[..., 1].diagonal()
    assert glare[80] > glare[130] + 20 > glare[280] + 20 > 20


def test_glare_is_proportional_to_highlight_radiance():
    def measure_glare(peak_radiance):
        return decode_srgb(capture_image(add_highlight(peak_radiance) - GRAY, glare=1))[130, 130, 1]

    assert measure_glare(40) / measure_glare(10) == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("soiling", ["mud", "droplets"])
def test_soiling_covers_requested_fraction(soiling):
    output = simulate_sensor(CHECKERBOARD, LENS, SensorSpec(**{soiling: 0.3}), 1)
    assert (output.transmittance < 0.5).mean() == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("soiling", ["mud", "droplets"])
def test_transmittance_locates_soiling(soiling):
    output = simulate_sensor(CHECKERBOARD, LENS, SensorSpec(**{soiling: 0.3}), 1)
    difference = np.abs(output.image - capture_image(CHECKERBOARD)).max(axis=2)
    assert difference[output.transmittance == 1].max() <= 1
    assert difference[output.transmittance < 0.1].mean() > 15


@pytest.mark.parametrize(
    "degradation",
    ["mud: 1", "droplets: 1", "exposure_ev: -8, contrast: 1.2, noise: 1", "blur_px: 20", "exposure_ev: 8"],
)
def test_severe_degradation_makes_label_faint(load_test_scenario, degradation):
    scenario = load_test_scenario(CHILD + f"sensor: {{sweep: [{{}}, {{{degradation}}}]}}")
    _, clean_labels, _ = render_first_camera(scenario, combination=0)
    image, degraded_labels, view = render_first_camera(scenario, combination=1)
    assert (clean_labels["child"].legibility, clean_labels["child"].ignore) == (1, None)
    assert degraded_labels["child"].ignore == "faint"
    assert degraded_labels["child"].mask == clean_labels["child"].mask
    assert not image[~view.ray_grid.get_valid_mask()].any()


def test_jpeg_quality_sets_quantization_tables(load_test_scenario):
    sample = encode_sample(render_sample(load_test_scenario("sensor: {jpeg_quality: 20}"))[0])
    expected_file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(expected_file, "JPEG", quality=20)
    actual_file = io.BytesIO(sample.files[sample.record.pictures[0].file])
    assert Image.open(actual_file).quantization == Image.open(expected_file).quantization


def test_record_stores_lens_condition(load_test_scenario):
    rendered, _, _ = render_sample(load_test_scenario("sensor: {mud: 0.1, glare: 0.1}"))
    assert rendered.record.conditions["lens"] == "mud+glare"


@pytest.mark.integration
def test_sensor_applies_after_diffusion_renderer(load_test_scenario):
    scenario = load_test_scenario(CHILD + "renderer: syntheocc-fe\nsensor: {sweep: [{}, {mud: 1}]}")
    clean_image, clean_labels, _ = render_first_camera(scenario, combination=0)
    muddy_image, muddy_labels, _ = render_first_camera(scenario, combination=1)
    assert muddy_image.mean() < 0.8 * clean_image.mean()
    assert (clean_labels["child"].ignore, muddy_labels["child"].ignore) == (None, "faint")
