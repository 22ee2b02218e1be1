import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from scenario_gen import InputError, make_lens
from testing.lenses import (
    assert_round_trip,
    make_camera_matrix,
    make_fisheye_projection,
    make_pinhole_projection,
    sample_rays,
)

OFF_CENTER = {"size_px": (1400, 1300), "center_px": (716.9, 655.8)}
PRISM_TERMS = {"k": (-0.1, 0.02, 0), "p": (1e-3, 2e-3), "s": (2e-3, -1e-3, 3e-3, 1e-3), "tilt_rad": (0.03, -0.05)}
LENSES = {
    "mei": make_lens("mei", focal_px=(1336, 1335), xi=2.21, k=(0.017, 1.65), p=(4e-4, -9e-4), **OFF_CENTER),
    "mei, xi < 1": make_lens("mei", focal_px=(500, 505), xi=0.9, k=(-0.1, 0.02), p=(2e-3, 1e-3), **OFF_CENTER),
    "kannala_brandt": make_lens("kannala_brandt", focal_px=(380, 382), k=(0.02, -0.01, 0.003, -6e-4), **OFF_CENTER),
    "woodscape": make_lens("woodscape", k=(340, -32, 48, -7.2), **OFF_CENTER),
    "ftheta": make_lens("ftheta", k=(2.4e-3, -4e-8, 6e-10, -1e-12, 9e-16), **OFF_CENTER),
    "ftheta_forward": make_lens("ftheta_forward", k=(411, 2.4, -16.3, 10.4, -1.4), **OFF_CENTER),
    "equidistant": make_lens("equidistant", (640, 640), fov_deg=220),
    "pinhole": make_lens("pinhole", focal_px=(500, 510), **OFF_CENTER),
    "radtan": make_lens("pinhole", focal_px=(900, 910), k=(-0.2, 0.08, -0.004), p=(1e-3, -6e-4), **OFF_CENTER),
    "rational": make_lens(
        "pinhole", focal_px=(600, 605), k=(0.6, 0.03, 1e-3, 0.9, 0.15, 6e-3), p=(2e-4, 1e-4), **OFF_CENTER
    ),
    "thin_prism": make_lens("thin_prism", focal_px=(900, 910), **PRISM_TERMS, **OFF_CENTER),
    "double_sphere": make_lens("double_sphere", focal_px=(380, 381), xi=-0.17, alpha=0.59, **OFF_CENTER),
    "extended_unified": make_lens("extended_unified", focal_px=(450, 451), alpha=0.63, beta=1.04, **OFF_CENTER),
    "scaramuzza": make_lens("scaramuzza", k=(-471, 0, 7.4e-4, -3.8e-7, 5.8e-10), shear=(-9e-4, 3e-4), **OFF_CENTER),
    "equirectangular": make_lens("equirectangular", (1024, 512), fov_deg=360),
}
parametrize_lenses = pytest.mark.parametrize("lens", LENSES.values(), ids=LENSES)


def get_camera_matrix(lens):
    return make_camera_matrix(*lens.focal_px, *lens.center_px)


def compute_max_error_px(lens, project, max_angle_deg):
    rays = sample_rays(max_angle_deg)
    return np.abs(lens.project(rays)[0] - project(rays)).max()


@parametrize_lenses
def test_projection_inverts_unprojection(lens):
    assert_round_trip(lens)


@pytest.mark.parametrize("name", ["mei", "mei, xi < 1"])
def test_mei_matches_opencv_with_a_shifted_center(name):
    lens = LENSES[name]
    project = make_pinhole_projection(get_camera_matrix(lens), (*lens.k, *lens.p), lens.xi)
    assert compute_max_error_px(lens, project, 110) < 1e-6


@pytest.mark.parametrize("name", ["pinhole", "radtan", "rational", "thin_prism"])
def test_pinhole_matches_opencv(name):
    lens = LENSES[name]
    k = np.pad(lens.k, (0, 6 - len(lens.k)))
    distortion = [*k[:2], *lens.p, *k[2:], *getattr(lens, "s", ()), *getattr(lens, "tilt_rad", ())]
    assert compute_max_error_px(lens, make_pinhole_projection(get_camera_matrix(lens), distortion), 60) < 1e-6


@pytest.mark.parametrize("name", ["kannala_brandt", "equidistant"])
def test_fisheye_matches_opencv_below_90_degrees(name):
    lens = LENSES[name]
    project = make_fisheye_projection(get_camera_matrix(lens), getattr(lens, "k", np.zeros(4)))
    assert compute_max_error_px(lens, project, 89) < 1e-6


THETA = np.radians(100)


@pytest.mark.parametrize(
    ("name", "radius_px"),
    [
        ("kannala_brandt", 380 * (THETA + 0.02 * THETA**3 - 0.01 * THETA**5 + 0.003 * THETA**7 - 6e-4 * THETA**9)),
        ("woodscape", 340 * THETA - 32 * THETA**2 + 48 * THETA**3 - 7.2 * THETA**4),
        ("ftheta_forward", 411 * THETA + 2.4 * THETA**2 - 16.3 * THETA**3 + 10.4 * THETA**4 - 1.4 * THETA**5),
        ("equidistant", 320 * 100 / 110),
    ],
)
def test_radius_beyond_90_degrees(name, radius_px):
    pixels, is_valid = LENSES[name].project([[-np.sin(THETA), 0, np.cos(THETA)]])
    assert is_valid[0]
    assert pixels[0] - LENSES[name].center_px == pytest.approx((-radius_px, 0))


def test_ftheta_angle_is_its_polynomial_of_the_radius():
    lens = LENSES["ftheta"]
    radii_px = np.array([1, 100, 400, 680])
    rays, _ = lens.unproject(np.outer(radii_px, (1, 0)) + lens.center_px)
    assert np.arctan2(rays[:, 0], rays[:, 2]) == pytest.approx(np.polyval([*lens.k[::-1], 0], radii_px), abs=1e-7)


def test_equirectangular_maps_longitude_and_latitude():
    angles_deg = np.random.default_rng(0).uniform((-180, -90), (180, 90), (1000, 2))
    rays = Rotation.from_euler("YX", angles_deg * (1, -1), degrees=True).apply((0, 0, 1))
    expected_pixels = (angles_deg + (180, 90)) / 360 * 1024 - 0.5
    assert np.abs(LENSES["equirectangular"].project(rays)[0] - expected_pixels).max() < 1e-6


@pytest.mark.parametrize(
    ("lens", "fold_angle_rad"),
    [
        (make_lens("kannala_brandt", (1000, 1000), focal_px=(300, 300), k=(-0.2, 0, 0, 0)), np.sqrt(1 / 0.6)),
        (LENSES["mei"], np.arccos(-1 / 2.21)),
    ],
)
def test_rays_beyond_the_fold_are_invalid_although_they_project_into_the_image(lens, fold_angle_rad):
    theta = fold_angle_rad + np.array([-0.01, 0.01, 0.3])
    pixels, is_valid = lens.project(np.column_stack([np.sin(theta) * 0.75, np.sin(theta) * 0.6614378, np.cos(theta)]))
    assert is_valid.tolist() == [True, False, False]
    assert ((pixels > 0) & (pixels < lens.size_px)).all()
    assert not lens.unproject([[0, 0]])[1][0]


def test_pinhole_does_not_see_behind_itself():
    assert not LENSES["pinhole"].project([[0.1, 0, -1]])[1][0]


@parametrize_lenses
def test_resizing_keeps_normalized_image_coordinates(lens):
    rays = sample_rays(50)
    resized = lens.with_resolution(333)
    expected = (lens.project(rays)[0] + 0.5) / lens.size_px
    assert np.allclose((resized.project(rays)[0] + 0.5) / resized.size_px, expected, atol=1e-12)


@parametrize_lenses
def test_lens_round_trips_through_json(lens):
    assert make_lens(**json.loads(json.dumps(lens.to_dict()))) == lens


@parametrize_lenses
def test_empty_input_gives_empty_output(lens):
    assert lens.project(np.empty((0, 3)))[0].shape == (0, 2)
    assert lens.unproject(np.empty((0, 2)))[0].shape == (0, 3)


@parametrize_lenses
def test_zero_and_nan_rays_are_invalid(lens):
    assert not lens.project([[0, 0, 0], [np.nan, 0, 1]])[1].any()


@pytest.mark.parametrize(("model", "fov_deg"), [("pinhole", 90), ("equidistant", 190), ("equirectangular", 180)])
def test_fov_spans_the_width(model, fov_deg):
    rays, is_valid = make_lens(model, (640, 480), fov_deg=fov_deg).unproject([[-0.5, 239.5], [639.5, 239.5]])
    assert is_valid.all()
    assert np.degrees(np.arctan2(rays[:, 0], rays[:, 2])) == pytest.approx([-fov_deg / 2, fov_deg / 2])


@pytest.mark.parametrize(
    ("model", "parameters", "message"),
    [
        ("kannala_brandt", {"fov_deg": 180, "k": (0, 0)}, "'k' with 4 numbers; got 2"),
        ("equidistant", {"fov_deg": 180, "xi": 1}, "has no 'xi'"),
        ("mei", {"fov_deg": 180}, "needs 'xi'"),
        ("pinhole", {}, "either 'fov_deg' or 'focal_px'"),
        ("ftheta", {"k": (-0.002,)}, "folds back at its principal point"),
        ("ftheta", {"k": (0,)}, "folds back at its principal point"),
    ],
)
def test_invalid_parameters_are_rejected(model, parameters, message):
    with pytest.raises(InputError, match=message):
        make_lens(model, (640, 480), **parameters)
