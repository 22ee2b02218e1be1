"""Computes the range in every direction from the center of a rig."""

import cv2
import numpy as np

from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.transforms import transform_points
from scenario_gen.immersive.frames import CameraImage, MultiViewFrame
from scenario_gen.raycast.view import View

SKY_RANGE_M = 1e4
_DOME_RADIUS_M = 15.0
_MAX_GAP_RADIUS_PX = 8


def compute_panorama_range(frame: MultiViewFrame, panorama_camera: Camera) -> np.ndarray:
    """Returns the (H, W) float32 range in meters of `frame` for the equirectangular `panorama_camera`.

    The sky is at SKY_RANGE_M. Where `frame` has no geometry, the scene is assumed to be flat ground under a dome.
    """
    if frame.accelerated_scene:
        return np.fmin(View(frame.accelerated_scene, panorama_camera).render_range_pass(), SKY_RANGE_M)
    pixel_rays = get_pixel_rays(panorama_camera.lens)
    height_m = panorama_camera.ego_from_camera[2, 3]
    dome_ranges_m = height_m / np.maximum(pixel_rays.rays[:, 1], height_m / _DOME_RADIUS_M)
    default_range_m = pixel_rays.to_image(dome_ranges_m).astype(np.float32)
    if not frame.has_range:
        return default_range_m
    return _splat_ranges(frame.camera_images, panorama_camera, default_range_m)


def _splat_ranges(
    camera_images: tuple[CameraImage, ...], panorama_camera: Camera, default_range_m: np.ndarray
) -> np.ndarray:
    range_m = np.full(default_range_m.shape, np.inf, np.float32)
    max_pixel = np.subtract(panorama_camera.lens.size_px, 1)
    for camera_image in camera_images:
        assert camera_image.range_m is not None
        pixel_rays = get_pixel_rays(camera_image.camera.lens)
        is_valid = camera_image.valid_mask.ravel()[pixel_rays.pixel_indices] > 0
        ray_ranges_m = np.fmin(camera_image.range_m.ravel()[pixel_rays.pixel_indices[is_valid], None], SKY_RANGE_M)
        panorama_from_camera = np.linalg.inv(panorama_camera.ego_from_camera) @ camera_image.camera.ego_from_camera
        points = transform_points(panorama_from_camera, pixel_rays.rays[is_valid] * ray_ranges_m)
        pixels, _ = panorama_camera.lens.project(points)
        columns, rows = np.clip(pixels.round(), 0, max_pixel).astype(int).T
        np.minimum.at(range_m, (rows, columns), np.linalg.norm(points, axis=1))

    # A surface that is nearer to the rig's center than to its camera is undersampled; the opening closes its gaps.
    kernel = np.ones((3, 3), np.uint8)
    range_m = cv2.morphologyEx(np.minimum(range_m, 2 * SKY_RANGE_M), cv2.MORPH_OPEN, kernel)
    unknown_threshold_m = 1.5 * SKY_RANGE_M
    for _ in range(_MAX_GAP_RADIUS_PX):
        range_m = np.where(range_m > unknown_threshold_m, cv2.erode(range_m, kernel), range_m)
    return np.where(range_m > unknown_threshold_m, default_range_m, np.minimum(range_m, SKY_RANGE_M))
