"""The default ego masks of KITTI-360's fisheye cameras."""

import cv2
import numpy as np

from scenario_gen.cameras.rig import Camera
from scenario_gen.core.labels import Mask

_REFERENCE_SIZE_PX = 1400
_IMAGE_CIRCLE_RADIUS_PX = 695
# The top edge of the vehicle and its roof rig at the reference size, as alternating x and y in pixels.
_EGO_OUTLINES = {
    "image_02": "0 930 65 925 95 908 132 930 130 968 190 985 290 1055 345 1050 375 1085 378 1115 520 1170 700 1190 "
    "900 1170 1080 1085 1160 1045 1135 1015 1170 1000 1205 1010 1260 975 1400 975",
    "image_03": "0 960 130 965 205 1010 245 1000 278 1020 255 1042 340 1095 500 1165 700 1187 900 1165 1025 1120 "
    "1035 1070 1070 1048 1115 1052 1210 985 1290 965 1290 925 1325 905 1400 930",
}


def build_default_ego_mask(camera: Camera) -> Mask:
    """Returns the pixels of the fisheye `camera` that show the ego vehicle or are outside the image circle."""
    scale = camera.lens.size_px[0] / _REFERENCE_SIZE_PX
    mask = np.ones(camera.lens.size_px[::-1], np.uint8)
    center_px = np.rint(camera.lens.center_px).astype(int)
    cv2.circle(mask, center_px, round(_IMAGE_CIRCLE_RADIUS_PX * scale), color=0, thickness=cv2.FILLED)
    top_edge = np.array(_EGO_OUTLINES[camera.name].split(), float).reshape(-1, 2)
    polygon = np.vstack([top_edge, (_REFERENCE_SIZE_PX, _REFERENCE_SIZE_PX), (0, _REFERENCE_SIZE_PX)])
    return Mask.from_array(cv2.fillPoly(mask, [np.rint(polygon * scale).astype(np.int32)], color=1))
