"""The scale factors and pixel masks that resampling an image from one lens to another needs."""

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.rig import Camera


def compute_canvas_scale(lens: Lens, canvas: Lens) -> float:
    """Returns the number of `canvas` pixels per `lens` pixel, as a linear scale on the optical axis."""
    rays = np.array([[0, 0, 1], [1e-3, 1e-3, 1]])
    canvas_area_px = np.prod(np.diff(canvas.project(rays)[0], axis=0))
    lens_area_px = np.prod(np.diff(lens.project(rays)[0], axis=0))
    return float(np.sqrt(canvas_area_px / lens_area_px))


def compute_usable_pixel_mask(camera: Camera) -> np.ndarray:
    """Returns an (H, W) uint8 mask that is 1 inside the field of view of `camera` and outside its ego mask.

    The mask is eroded by 2 pixels, since interpolation near its border would mix in invalid pixels.
    """
    usable_mask = get_pixel_rays(camera.lens).get_valid_mask()
    if camera.ego_mask:
        usable_mask = usable_mask & ~camera.ego_mask.to_array()
    return cv2.erode(usable_mask.view(np.uint8), np.ones((5, 5), np.uint8))
