"""The input of an immersive output: simultaneous images with their cameras and any known geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from scenario_gen.assets.vehicles import build_ego_mesh
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.resampling import compute_usable_pixel_mask
from scenario_gen.cameras.rig import Camera, EgoBody
from scenario_gen.core.labels import Label
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.raycast.intersector import RayIntersector
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.scene.scene import Scene

_MAX_REAL_OFF_AXIS_DEG = 91  # beyond this, a real fisheye shows its own housing
_MAX_MASK_WIDTH_PX = 320


@dataclass(frozen=True, eq=False)
class CameraImage:
    """One camera's image."""

    camera: Camera
    image: np.ndarray  # (H, W, 3) uint8 RGB
    range_m: np.ndarray | None = None  # (H, W)
    labels: tuple[Label, ...] = ()
    ego: EgoBody | None = None  # None unless the ego vehicle is visible
    is_real: bool = False

    @cached_property
    def valid_mask(self) -> np.ndarray:
        """The (H, W) uint8 mask that is 1 on the scene, and 0 on the ego vehicle and the rim of the lens."""
        camera = self.camera
        lens = camera.lens
        if lens.model == "equirectangular" and not (self.ego or camera.ego_mask):
            return get_pixel_rays(lens).get_valid_mask().view(np.uint8)
        pixel_rays = get_pixel_rays(lens.with_resolution(min(lens.size_px[0], _MAX_MASK_WIDTH_PX)))
        invalid_mask = np.zeros(pixel_rays.shape, np.uint8)
        if self.ego and not camera.ego_mask:
            directions = pixel_rays.rays @ camera.ego_from_camera[:3, :3].T.astype(np.float32)
            intersector = RayIntersector(build_ego_mesh(self.ego, (0, 0, 0)).triangles)
            hits_ego = intersector.intersect_faces(camera.ego_from_camera[:3, 3], directions) >= 0
            # A real vehicle only approximately matches the ego mesh.
            kernel_size = 21 if self.is_real else 3
            kernel = np.ones((kernel_size, kernel_size), np.uint8)
            invalid_mask = cv2.dilate(pixel_rays.to_image(hits_ego).view(np.uint8), kernel)
        if self.is_real:
            shows_housing = pixel_rays.rays[:, 2] < np.cos(np.radians(_MAX_REAL_OFF_AXIS_DEG))
            invalid_mask |= pixel_rays.to_image(shows_housing, True)
            invalid_mask[0] = 1  # Some sensors embed metadata in their first rows.
        return compute_usable_pixel_mask(camera) & (cv2.resize(invalid_mask * 255, lens.size_px) < 128)


@dataclass(frozen=True, eq=False)
class MultiViewFrame:
    """The images of all cameras at one instant."""

    camera_images: tuple[CameraImage, ...]
    record: Record | None = None
    accelerated_scene: AcceleratedScene | None = None  # without the ego mesh

    @classmethod
    def from_record(
        cls, record: Record, images: Sequence[np.ndarray], ranges: Sequence[np.ndarray | None], scene: Scene | None
    ) -> "MultiViewFrame":
        """Returns the frame of `record`, given its (H, W, 3) uint8 `images` and its (H, W) `ranges` in meters.

        A range of None is rendered from `scene`, if there is one.
        """
        accelerated_scene = None
        # The voxels of an imported scene are too coarse to project an image onto.
        if scene and not scene.is_reconstructed:
            accelerated_scene = AcceleratedScene(replace(scene, ego_mesh=None))
        ego = EgoBody(record.ego_size_m) if record.ego_size_m else None
        camera_images = []
        for image_record, image, range_m in zip(record.pictures, images, ranges, strict=True):
            camera = image_record.to_camera()
            if range_m is None and scene and accelerated_scene:
                # A panorama masks the ego, but the planes of a single image include it.
                includes_ego = scene.ego_mesh and len(record.pictures) == 1
                range_scene = AcceleratedScene(scene) if includes_ego else accelerated_scene
                range_m = View(range_scene, camera).render_range_pass()
            labels = tuple(label for label in image_record.labels if label.is_rendered)
            camera_images.append(CameraImage(camera, image, range_m, labels, ego, is_real=record.renderer == "camera"))
        return cls(tuple(camera_images), record, accelerated_scene)

    @classmethod
    def from_dataset(cls, dataset: Dataset, record: Record) -> "MultiViewFrame":
        """Returns the frame of `record`, with the images, range layers and scene that `dataset` stores."""
        images = [dataset.image(image_record) for image_record in record.pictures]
        ranges = [
            dataset.read_layer(image_record, "range") if "range" in image_record.layers else None
            for image_record in record.pictures
        ]
        return cls.from_record(record, images, ranges, dataset.scene(record) if record.scene_file else None)

    @property
    def has_range(self) -> bool:
        return all(camera_image.range_m is not None for camera_image in self.camera_images)
