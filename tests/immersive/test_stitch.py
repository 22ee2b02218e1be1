from dataclasses import replace

import cv2
import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.inputs import load_single_image_frame
from scenario_gen.immersive.stitch import stitch_panorama
from scenario_gen.io.images import read_image
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.raycast.view import View
from testing.immersive_frames import render_frame

HEIGHT_PX = 512


@pytest.fixture(scope="module")
def street_scenario():
    return load_scenario(
        {
            "name": "spec",
            "samples": 1,
            "scene": {"layout": "residential"},
            "rig": {"preset": "surround4", "width_px": 480},
            "edits": [{"add": {"class": "person", "name": "child", "height_m": 1.15, "at": [2, 3]}}],
        }
    )


@pytest.fixture(scope="module")
def frame(street_scenario):
    return render_frame(street_scenario)


@pytest.fixture(scope="module")
def panorama(frame):
    return stitch_panorama(frame, HEIGHT_PX)


def compute_child_iou(panorama, frame):
    """Compares the child's stitched mask with the one that is rendered from the panorama's center."""
    labels = [label for camera_image in frame.camera_images for label in camera_image.labels]
    child_id = next(label.instance for label in labels if label.actor == "child")
    mask = panorama.instance_ids == child_id
    expected_mask = View(frame.accelerated_scene, panorama.camera).render_instance_pass() == child_id
    return (mask & expected_mask).sum() / (mask | expected_mask).sum()


def test_scene_geometry_aligns_near_object(panorama, frame):
    assert compute_child_iou(panorama, frame) > 0.6


def test_range_layers_align_near_object(frame):
    assert compute_child_iou(stitch_panorama(replace(frame, accelerated_scene=None), HEIGHT_PX), frame) > 0.6


def test_near_object_is_misaligned_without_range(frame):
    rangeless_frame = MultiViewFrame(tuple(replace(camera_image, range_m=None) for camera_image in frame.camera_images))
    assert compute_child_iou(stitch_panorama(rangeless_frame, HEIGHT_PX), frame) < 0.6


def test_unobserved_pixels_have_no_instance(panorama):
    assert not panorama.instance_ids[~panorama.observed_mask].any()


def test_horizon_is_observed(panorama):
    assert panorama.observed_mask[HEIGHT_PX // 2].mean() > 0.8


def test_ground_under_ego_is_unobserved(panorama):
    assert not panorama.observed_mask[-60:].any()


def test_ego_pixels_are_excluded(frame, panorama, street_scenario):
    camera_images = []
    for camera_image, view in zip(frame.camera_images, sample_scene(street_scenario, 0).views, strict=True):
        image = camera_image.image.copy()
        image[view.render_semantic_pass() == CLASS_ID["ego"]] = (255, 0, 255)
        camera_images.append(replace(camera_image, image=image))
    stitched = stitch_panorama(replace(frame, camera_images=tuple(camera_images)), HEIGHT_PX)
    assert np.abs(stitched.image.astype(int) - panorama.image).max() < 60


def test_exposure_is_equalized(frame, panorama):
    camera_images = list(frame.camera_images)
    camera_images[1] = replace(camera_images[1], image=(camera_images[1].image * 0.6).astype(np.uint8))
    image = stitch_panorama(replace(frame, camera_images=tuple(camera_images)), HEIGHT_PX).image
    left_gain, right_gain = (
        image[region].sum() / panorama.image[region].sum()
        for region in (np.s_[230:330, 200:300], np.s_[230:330, 720:820])
    )
    assert left_gain == pytest.approx(right_gain, rel=0.05)


def test_single_image_reprojects_at_native_resolution(real_data_directory):
    path = min(real_data_directory.glob("bdd100k/*/*.jpg"))
    panorama = stitch_panorama(load_single_image_frame(path, fov_deg=100, yaw_deg=170, pitch_deg=-20)).image
    image = read_image(path)
    height, width = image.shape[:2]

    # An independent pinhole model samples the panorama.
    focal_px = width / 2 / np.tan(np.radians(50))
    rows, columns = np.indices((height, width))
    right = (columns - (width - 1) / 2) / focal_px
    down = (rows - (height - 1) / 2) / focal_px
    elevation = np.radians(20)
    forward = np.cos(elevation) + down * np.sin(elevation)
    up = np.sin(elevation) - down * np.cos(elevation)
    longitude = np.arctan2(right, forward) - np.radians(170)
    latitude = np.arctan2(up, np.hypot(right, forward))
    map_x = ((longitude / np.pi + 1) % 2 * len(panorama) - 0.5).astype(np.float32)
    map_y = ((0.5 - latitude / np.pi) * len(panorama) - 0.5).astype(np.float32)
    reprojected = cv2.remap(panorama, map_x, map_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)

    assert cv2.PSNR(reprojected[4:-4, 4:-4], image[4:-4, 4:-4]) > 33
    assert len(panorama) >= np.pi * focal_px
