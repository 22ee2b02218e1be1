"""Stitches a frame's images into an equirectangular panorama at the cameras' centroid, centered on the ego's x axis."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.resampling import compute_canvas_scale
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.transforms import make_camera_pose
from scenario_gen.immersive.frames import CameraImage, MultiViewFrame
from scenario_gen.immersive.panorama_range import SKY_RANGE_M, compute_panorama_range

MIN_PANORAMA_HEIGHT_PX = 512
MAX_PANORAMA_HEIGHT_PX = 4096
_MAX_RANGE_HEIGHT_PX = 768
_GAIN_HEIGHT_PX = 64
_GAIN_REGULARIZATION = 0.05
_MIN_OVERLAP_PIXELS = 20
_INVERSE_RANGE_TOLERANCE_PER_M = 0.012  # the difference between neighboring pixels on distant ground
_STRIP_PIXELS = 1 << 17
_BLEND_SHARPNESS = 12  # A wide transition between two cameras would show near objects twice.
_FEATHER_FRACTION = 0.04  # of the image size
_OUTSIDE_IMAGE_PX = -9


@dataclass(frozen=True)
class Panorama:
    """An equirectangular image with its per-pixel attributes."""

    camera: Camera
    image: np.ndarray  # (H, 2H, 3) uint8 RGB
    observed_mask: np.ndarray  # (H, 2H) bool: whether any camera observed the pixel
    instance_ids: np.ndarray  # (H, 2H) uint16; 0 for background and unobserved pixels
    range_m: np.ndarray  # (h, 2h) float32, at its own resolution


def create_panorama_camera(position_m: np.ndarray, height_px: int) -> Camera:
    """Returns an equirectangular camera of `height_px` at the (3,) `position_m` in the ego frame."""
    lens = make_lens("equirectangular", (2 * height_px, height_px), 360)
    return Camera("panorama", lens, make_camera_pose(position_m))


def compute_native_height_px(frame: MultiViewFrame) -> int:
    """Returns the panorama height that preserves the highest on-axis resolution among the cameras of `frame`."""
    reference_lens = make_lens("equirectangular", (2000, 1000), 360)
    lenses = [camera_image.camera.lens for camera_image in frame.camera_images]
    height_px = max(1000 / compute_canvas_scale(lens, reference_lens) for lens in lenses)
    return int(np.clip(16 * np.ceil(height_px / 16 - 0.01), MIN_PANORAMA_HEIGHT_PX, MAX_PANORAMA_HEIGHT_PX))


class _Projection(NamedTuple):
    pixel_map: np.ndarray  # (H, W, 2) float32, for `cv2.remap`
    weights: np.ndarray  # (H, W) blend weights; 0 where the camera does not observe the point


class _ImageSampler:
    """Samples `camera_image` at points in the frame of `panorama_camera`."""

    def __init__(self, camera_image: CameraImage, panorama_camera: Camera) -> None:
        self.lens = camera_image.camera.lens
        camera_from_ego = np.linalg.inv(camera_image.camera.ego_from_camera)
        self.camera_from_panorama = (camera_from_ego @ panorama_camera.ego_from_camera).astype(np.float32)
        max_off_axis_deg = get_pixel_rays(self.lens.with_resolution(64)).max_off_axis_deg
        self.min_cosine = np.cos(np.radians(min(max_off_axis_deg + 5, 180)))

        self.image = camera_image.image
        scale = compute_canvas_scale(self.lens, panorama_camera.lens)
        if scale < 0.7:
            self.image = cv2.GaussianBlur(self.image, (0, 0), 0.4 / scale)  # prevents aliasing

        border_distance_px = cv2.distanceTransform(np.pad(camera_image.valid_mask, 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
        self.feather_weights = np.minimum(border_distance_px / (_FEATHER_FRACTION * min(self.lens.size_px)), 1)

        self.instance_ids = np.zeros(camera_image.valid_mask.shape, np.uint16)
        # Only 2D labels can overlap. The smaller one is written last, so that it remains.
        for label in sorted(camera_image.labels, key=lambda label: -label.area):
            region = self.instance_ids[label.bbox_slices]
            region[label.crop_mask()[: region.shape[0], : region.shape[1]]] = label.instance

        self.inverse_range = None
        if camera_image.range_m is not None:
            # A pixel next to a depth edge contains some of the nearer surface's color, so it gets that range.
            self.inverse_range = cv2.dilate(1 / np.fmin(camera_image.range_m, SKY_RANGE_M), np.ones((3, 3), np.uint8))

    def project_points(self, points: np.ndarray) -> _Projection:
        """Returns the projection of the (H, W, 3) float32 `points` in meters."""
        points = cv2.transform(points, self.camera_from_panorama[:3])
        range_m = np.sqrt(np.einsum("hwi,hwi->hw", points, points))
        cosines = points[..., 2] / range_m
        is_in_fov = cosines > self.min_cosine
        pixels, is_valid = self.lens.project(points[is_in_fov])
        pixels = np.clip(pixels, 0, np.subtract(self.lens.size_px, 1))
        pixel_map = np.full((*cosines.shape, 2), _OUTSIDE_IMAGE_PX, np.float32)
        pixel_map[is_in_fov] = np.where(is_valid[:, None], pixels, _OUTSIDE_IMAGE_PX)
        weights = _sample_nearest(self.feather_weights, pixel_map) * np.exp(_BLEND_SHARPNESS * cosines)
        if self.inverse_range is not None:
            max_inverse_range = 1.08 / range_m + _INVERSE_RANGE_TOLERANCE_PER_M
            is_occluded = ~(_sample_nearest(self.inverse_range, pixel_map) < max_inverse_range)
            weights[is_occluded] = 0
        return _Projection(pixel_map, weights)

    def sample_colors(self, pixel_map: np.ndarray) -> np.ndarray:
        """Returns the (H, W, 3) uint8 colors at the (H, W, 2) `pixel_map`."""
        return cv2.remap(self.image, pixel_map, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _sample_nearest(image: np.ndarray, pixel_map: np.ndarray) -> np.ndarray:
    return cv2.remap(image, pixel_map, None, cv2.INTER_NEAREST)


def _unproject_rows(range_m: np.ndarray, height_px: int, rows: np.ndarray) -> np.ndarray:
    """Returns the (len(rows), 2 * height_px, 3) points of a panorama's `rows`; `range_m` has any resolution."""
    row_centers = rows + 0.5
    column_centers = np.arange(2 * height_px) + 0.5
    latitude = (row_centers[:, None] / height_px - 0.5).astype(np.float32) * np.pi
    longitude = (column_centers / height_px - 1).astype(np.float32) * np.pi
    scale = len(range_m) / height_px
    ranges_m = range_m[(row_centers * scale).astype(int)][:, (column_centers * scale).astype(int)]
    horizontal_m = np.cos(latitude) * ranges_m
    coordinates = [horizontal_m * np.sin(longitude), np.sin(latitude) * ranges_m, horizontal_m * np.cos(longitude)]
    return np.stack(coordinates, axis=-1)


def _estimate_gains(samplers: list[_ImageSampler], range_m: np.ndarray) -> np.ndarray:
    """Returns the (N, 3) RGB gains that equalize overlapping cameras, by regularized least squares on logarithms."""
    points = _unproject_rows(range_m, _GAIN_HEIGHT_PX, np.arange(_GAIN_HEIGHT_PX))
    log_colors = []
    usable_masks = []
    for sampler in samplers:
        projection = sampler.project_points(points)
        log_colors.append(np.log(sampler.sample_colors(projection.pixel_map) + 4.0))
        is_unsaturated = log_colors[-1].max(axis=2) < np.log(254)
        usable_masks.append((projection.weights > 0) & is_unsaturated)
    identity = np.eye(len(samplers))
    coefficients = list(_GAIN_REGULARIZATION * identity)
    targets = list(np.zeros((len(samplers), 3)))
    for first, second in combinations(range(len(samplers)), 2):
        overlap_mask = usable_masks[first] & usable_masks[second]
        if overlap_mask.sum() > _MIN_OVERLAP_PIXELS:
            coefficients.append(identity[first] - identity[second])
            targets.append(np.median((log_colors[second] - log_colors[first])[overlap_mask], axis=0))
    log_gains = np.linalg.lstsq(np.array(coefficients), np.array(targets), rcond=None)[0]
    return np.exp(log_gains).astype(np.float32)


def stitch_panorama(frame: MultiViewFrame, height_px: int | None = None) -> Panorama:
    """Returns the panorama of `frame` at `height_px`, by default its native height. Unobserved pixels are black."""
    height_px = height_px or compute_native_height_px(frame)
    center_m = np.mean([camera_image.camera.ego_from_camera[:3, 3] for camera_image in frame.camera_images], axis=0)
    camera = create_panorama_camera(center_m, height_px)
    range_m = compute_panorama_range(frame, create_panorama_camera(center_m, min(height_px, _MAX_RANGE_HEIGHT_PX)))
    samplers = [_ImageSampler(camera_image, camera) for camera_image in frame.camera_images]
    gains = _estimate_gains(samplers, range_m)

    shape = (height_px, 2 * height_px)
    image = np.zeros((*shape, 3), np.uint8)
    observed_mask = np.zeros(shape, bool)
    instance_ids = np.zeros(shape, np.uint16)
    for rows in np.array_split(np.arange(height_px), max(observed_mask.size // _STRIP_PIXELS, 1)):
        strip = slice(rows[0], rows[-1] + 1)
        points = _unproject_rows(range_m, height_px, rows)
        color_sums = np.zeros(points.shape, np.float32)
        weight_sums = np.zeros(points.shape[:2], np.float32)
        max_weights = np.zeros(points.shape[:2], np.float32)
        for sampler, gain in zip(samplers, gains, strict=True):
            pixel_map, weights = sampler.project_points(points)
            if not weights.any():
                continue
            color_sums += sampler.sample_colors(pixel_map) * (weights[..., None] * gain)
            np.copyto(
                instance_ids[strip], _sample_nearest(sampler.instance_ids, pixel_map), where=weights > max_weights
            )
            weight_sums = weight_sums + weights
            max_weights = np.maximum(max_weights, weights)
        image[strip] = cv2.convertScaleAbs(color_sums / np.maximum(weight_sums, 1e-20)[..., None])
        observed_mask[strip] = weight_sums > 0
    return Panorama(camera, image, observed_mask, instance_ids, range_m)
