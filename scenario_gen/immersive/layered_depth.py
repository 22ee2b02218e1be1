"""A pinhole view as a layered depth image: the visible surface, and the background that a translation disoccludes."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.rig import Camera
from scenario_gen.dataset.records import Record
from scenario_gen.immersive.hole_filling import fill_holes
from scenario_gen.models.mpi_jpeg.constants import FAR_PLANE_M, NEAR_PLANE_M, PLANE_COUNT
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_srgb_image
from scenario_gen.scene.scene import Scene
from scenario_gen.spec.schema import Conditions

_MIN_EDGE_STEP = 0.8  # in planes; a smaller step between neighboring pixels is a slope and not a depth edge
_INPAINT_RADIUS_FRACTION = 0.04  # of the image width: how far the background is extended behind a depth edge
_KERNEL_3X3 = np.ones((3, 3), np.uint8)


class DepthLayer(NamedTuple):
    """A surface with one color and one depth per pixel."""

    image: np.ndarray  # (H, W, 3) uint8 RGB
    plane_indices: np.ndarray  # (H, W) float32: the fractional MPI plane, where 0 is the farthest

    @classmethod
    def from_range(cls, image: np.ndarray, range_m: np.ndarray, lens: Lens) -> "DepthLayer":
        """Returns the layer of the (H, W, 3) uint8 `image`, whose (H, W) `range_m` is along the rays of `lens`."""
        pixel_rays = get_pixel_rays(lens)
        depth_m = np.nan_to_num(range_m, nan=np.inf, posinf=np.inf) * pixel_rays.to_image(pixel_rays.rays[:, 2], 1)
        plane_indices = (1 / depth_m - 1 / FAR_PLANE_M) / (1 / NEAR_PLANE_M - 1 / FAR_PLANE_M) * (PLANE_COUNT - 1)
        return cls(image, plane_indices.clip(0, PLANE_COUNT - 1).astype(np.float32))


class BackgroundScene:
    """The `scene` of a ray-traced sample without its actors, under the lighting that its `record` stores."""

    def __init__(self, scene: Scene, record: Record) -> None:
        assert record.lighting
        self.accelerated_scene = AcceleratedScene(replace(scene, actors=()))
        conditions = Conditions.model_validate(record.lighting.conditions)
        self.lighting = sample_lighting(conditions, record.lighting.seed, scene.is_indoors)

    def render_depth_layer(self, camera: Camera) -> DepthLayer:
        """Returns the ray-traced color and depth for the pinhole `camera`."""
        view = View(self.accelerated_scene, camera)
        return DepthLayer.from_range(raytrace_srgb_image(view, self.lighting), view.render_range_pass(), camera.lens)


def build_background_layer(foreground: DepthLayer, actorless: DepthLayer | None = None) -> DepthLayer:
    """Returns the layer behind `foreground`, inpainted at its depth edges.

    Behind an actor it is taken from `actorless`, the same view of a `BackgroundScene`, if that is given.
    """
    foreground_indices = foreground.plane_indices
    kernel_size = 2 * round(_INPAINT_RADIUS_FRACTION * foreground_indices.shape[1]) + 1
    neighborhood_min = cv2.erode(foreground_indices, _KERNEL_3X3)
    is_edge = foreground_indices - neighborhood_min > _MIN_EDGE_STEP
    indices_at_edges = np.where(is_edge, neighborhood_min, PLANE_COUNT).astype(np.float32)
    extended_indices = cv2.erode(indices_at_edges, np.ones((kernel_size, kernel_size), np.uint8))
    is_occluder = foreground_indices > extended_indices + _MIN_EDGE_STEP
    # A pixel next to a depth edge contains some of the occluder's color.
    is_background = cv2.dilate(is_occluder.view(np.uint8), _KERNEL_3X3) == 0
    image = np.where(is_occluder[..., None], fill_holes(foreground.image, is_background), foreground.image)
    plane_indices = np.where(is_occluder, extended_indices, foreground_indices)
    if actorless:
        # Only `foreground` has passed through the sensor model, so the colors are matched on common surfaces.
        is_same_surface = np.abs(actorless.plane_indices - foreground_indices) < 0.05
        foreground_sum = foreground.image[is_same_surface].sum(axis=0)
        gain = (foreground_sum + 1.0) / (actorless.image[is_same_surface].sum(axis=0) + 1.0)
        is_actor = foreground_indices > actorless.plane_indices + _MIN_EDGE_STEP
        occludes_actor = is_occluder & (plane_indices > actorless.plane_indices + 4 * _MIN_EDGE_STEP)
        uses_actorless = is_actor & ~occludes_actor
        image = np.where(uses_actorless[..., None], actorless.image * gain, image)
        plane_indices = np.where(uses_actorless, actorless.plane_indices, plane_indices)
    return DepthLayer(image.clip(0, 255).round().astype(np.uint8), plane_indices)
