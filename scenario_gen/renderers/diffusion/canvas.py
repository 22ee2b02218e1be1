"""Canvases and their conditioning, shared by training and sampling.

A canvas is the projection in which a diffusion model works: a camera with the model's resolution and lens.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.resampling import compute_canvas_scale, compute_usable_pixel_mask
from scenario_gen.cameras.rig import Camera
from scenario_gen.cameras.warp import compute_reprojection_map, warp_image
from scenario_gen.models.config import DiffusionNetworkConfig
from scenario_gen.models.diffusion.conditioning import MPI_LAYER_COUNT, Conditioning
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.diffusion.semantic_mpi import MPI_LAYER_SPACING_M, compute_camera_semantic_mpi
from scenario_gen.scene.occupancy import build_occupancy
from scenario_gen.scene.scene import Scene

_WHITE_RANGE_M = 2.0  # is level 255 of ControlNet's inverse depth image
_MAX_STITCHED_OFF_AXIS_DEG = 75  # only perspective cameras are stitched
_MAX_STITCHED_BASELINE_M = 1.5  # a longer baseline gives too much parallax


def build_canvases(cameras: Sequence[Camera], renderer_name: str, network: DiffusionNetworkConfig) -> list[Camera]:
    """Returns the canvas of each of `cameras` for the renderer `renderer_name` and its `network`.

    All canvases have the same size, since the views attend to each other.
    """
    size_px = network.canvas_px
    if renderer_name == "mivifi":
        # An upward ray just past 90° is at longitude 180°, so a lens wider than a hemisphere needs the full sphere.
        exceeds_hemisphere = any(get_pixel_rays(camera.lens).max_off_axis_deg > 90.001 for camera in cameras)
        hemisphere_count = 2 if exceeds_hemisphere else 1
        lens = make_lens("equirectangular", (hemisphere_count * size_px, size_px), fov_deg=180 * hemisphere_count)
        return [Camera(camera.name, lens, camera.ego_from_camera) for camera in cameras]
    aspect_ratio = np.median([camera.lens.size_px[0] / camera.lens.size_px[1] for camera in cameras])
    width, height = (
        max(round(size_px * scale / network.size_multiple_px), 1) * network.size_multiple_px
        for scale in (np.sqrt(aspect_ratio), 1 / np.sqrt(aspect_ratio))
    )
    return [
        Camera(camera.name, camera.lens.with_resolution(width, height), camera.ego_from_camera) for camera in cameras
    ]


def build_mpi_conditioning(scene: Scene, canvases: Sequence[Camera], network: DiffusionNetworkConfig) -> Conditioning:
    """Returns the semantic MPI and the height map of `scene` on each of `canvases`, encoded for `network`."""
    occupancy = build_occupancy(scene)
    view_conditionings = []
    for canvas in canvases:
        mpi = compute_camera_semantic_mpi(scene, occupancy, canvas, stride_px=network.latent_stride_px)
        pixel_rays = get_pixel_rays(canvas.lens)
        *up_direction, camera_height_m = canvas.ego_from_camera[2]
        range_m = MPI_LAYER_SPACING_M * np.where(mpi.first_hit_class > 0, mpi.first_hit_layer + 1.0, MPI_LAYER_COUNT)
        height_m = pixel_rays.to_image(pixel_rays.rays @ up_direction) * range_m + camera_height_m
        layers = np.packbits(mpi.classes > 0, axis=-1) if network.shells == "embedded" else mpi.classes
        arrays = (layers, mpi.first_hit_class, mpi.first_hit_layer, height_m.astype(np.float16))
        view_conditionings.append(Conditioning(*(array[None] for array in arrays)))
    return Conditioning.concatenate_views(view_conditionings)


def build_controlnet_conditioning(accelerated_scene: AcceleratedScene, canvases: Sequence[Camera]) -> Conditioning:
    """Returns the class ids of `accelerated_scene` on each of `canvases`, with inverse depth as `first_hit_layer`."""
    views = [View(accelerated_scene, canvas) for canvas in canvases]
    # The scale is fixed, so that a range has the same level in every camera.
    inverse_range = np.nan_to_num(1 / np.stack([view.render_range_pass() for view in views]))
    inverse_depth = (255 * np.minimum(inverse_range * _WHITE_RANGE_M, 1)).astype(np.uint8)
    unused = np.empty((len(views), 0), np.uint8)
    return Conditioning(unused, np.stack([view.render_semantic_pass() for view in views]), inverse_depth, unused)


def compute_size_at_canvas_scale(canvas: Lens, lens: Lens, margin: float = 1.0) -> tuple[int, int]:
    """Returns the (width, height) at which `lens` has `margin` times the scale of `canvas`, at most its own size."""
    scale = min(compute_canvas_scale(lens, canvas) * margin, 1)
    return lens.with_resolution(max(round(lens.size_px[0] * scale), 8)).size_px


def warp_to_canvas(image: np.ndarray, camera: Camera, canvas: Lens) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `image` of `camera` warped to `canvas`, and the (H, W) bool mask of the pixels with a known value.

    A pixel where the canvas has no ray is known to be black.
    """
    image, usable_mask, camera = _downsample_for_canvas(image, camera, canvas)
    known_mask = warp_image(usable_mask, camera.lens, canvas, nearest=True)[0].view(bool)
    return warp_image(image, camera.lens, canvas)[0], known_mask | ~get_pixel_rays(canvas).get_valid_mask()


def stitch_to_canvas(
    images: Sequence[np.ndarray], cameras: Sequence[Camera], view_index: int, canvas: Camera, conditioning: Conditioning
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `warp_to_canvas` of entry `view_index` of `images` and `cameras`, extended by its neighbors.

    If that camera is perspective, nearby perspective cameras fill the unknown pixels of `canvas`. They are reprojected
    at the first-hit ranges of `conditioning`.
    """
    camera = cameras[view_index]
    canvas_image, known_mask = warp_to_canvas(images[view_index], camera, canvas.lens)
    has_hit = conditioning.first_hit_class[view_index] > 0
    range_m = np.where(has_hit, MPI_LAYER_SPACING_M * (conditioning.first_hit_layer[view_index] + 1.0), np.inf)
    for image, neighbor in zip(images, cameras, strict=True):
        if neighbor is camera or known_mask.all() or not _can_stitch(camera, neighbor):
            continue
        image, usable_mask, neighbor = _downsample_for_canvas(image, neighbor, canvas.lens)
        pixels, is_in_view = compute_reprojection_map(neighbor, canvas, range_m)
        fill_mask = is_in_view & ~known_mask & cv2.remap(usable_mask, pixels, None, cv2.INTER_NEAREST).view(bool)
        reprojected = cv2.remap(image, pixels, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        canvas_image[fill_mask] = reprojected[fill_mask]
        known_mask |= fill_mask
    return canvas_image, known_mask


def warp_from_canvas(image: np.ndarray, canvas: Lens, lens: Lens, nearest: bool = False) -> np.ndarray:
    """Returns `image` warped from `canvas` to `lens`, 0 outside its field of view. `nearest` disables interpolation."""
    return warp_image(image, canvas, lens, nearest)[0]


def _can_stitch(camera: Camera, neighbor: Camera) -> bool:
    max_off_axis_deg = max(get_pixel_rays(camera.lens).max_off_axis_deg, get_pixel_rays(neighbor.lens).max_off_axis_deg)
    baseline_m = float(np.linalg.norm((neighbor.ego_from_camera - camera.ego_from_camera)[:3, 3]))
    return max_off_axis_deg <= _MAX_STITCHED_OFF_AXIS_DEG and baseline_m <= _MAX_STITCHED_BASELINE_M


def _downsample_for_canvas(image: np.ndarray, camera: Camera, canvas: Lens) -> tuple[np.ndarray, np.ndarray, Camera]:
    """Returns the image, its usable pixel mask and its camera near the scale of `canvas`, so a warp does not alias."""
    camera = camera.with_resolution(compute_size_at_canvas_scale(canvas, camera.lens, margin=1.2))
    image = cv2.resize(image, camera.lens.size_px, interpolation=cv2.INTER_AREA)
    return image, compute_usable_pixel_mask(camera), camera
