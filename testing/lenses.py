"""Reference projections from OpenCV, and assertions that compare a lens with them."""

import cv2
import numpy as np

_ZERO = np.zeros(3)


def sample_rays(max_angle_deg, count=2000):
    """Returns (`count`, 3) unit rays within `max_angle_deg` of the optical axis."""
    rng = np.random.default_rng(0)
    theta = np.radians(rng.uniform(0, max_angle_deg, count))
    phi = rng.uniform(0, 2 * np.pi, count)
    return np.column_stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def make_camera_matrix(fx, fy, cx, cy):
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1.0]])


def make_pinhole_projection(matrix, distortion, xi=0.0):
    """Returns `cv2.projectPoints` as a function of unit rays. With `xi`, it is the unified model of Mei."""
    distortion = np.array(distortion, float)
    return lambda rays: cv2.projectPoints(rays + (0, 0, xi), _ZERO, _ZERO, matrix, distortion)[0][:, 0]


def make_fisheye_projection(matrix, distortion):
    """Returns `cv2.fisheye.projectPoints` as a function of unit rays, which is valid below 90°."""
    distortion = np.array(distortion, float)
    return lambda rays: cv2.fisheye.projectPoints(rays[None], _ZERO, _ZERO, matrix, distortion)[0][0]


def assert_same_projection(lens, project, max_angle_deg=30, tolerance_px=1e-6):
    """Asserts that `lens` agrees with the function `project` on the rays within `max_angle_deg` that it sees."""
    rays = sample_rays(max_angle_deg, count=500)
    pixels, is_valid = lens.project(rays)
    assert is_valid.mean() > 0.3
    assert np.abs(pixels - project(rays))[is_valid].max() < tolerance_px


def assert_round_trip(lens):
    """Asserts that most pixels of `lens` have a unit ray, which projects back to them."""
    pixels = np.random.default_rng(1).uniform(0, 1, (30000, 2)) * lens.size_px - 0.5
    rays, has_ray = lens.unproject(pixels)
    reprojected_pixels, is_valid = lens.project(rays[has_ray])
    assert has_ray.mean() > 0.5
    assert is_valid.mean() > 0.9999
    assert np.abs(reprojected_pixels - pixels[has_ray]).max() < 0.01
    assert np.allclose(np.linalg.norm(rays[has_ray], axis=1), 1)
