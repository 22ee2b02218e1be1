"""Draws the tiles of contact sheets and previews: labeled images and the top-down map."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from scenario_gen.cameras.rig import Camera
from scenario_gen.core.classes import CLASS_ID, CLASS_PALETTE
from scenario_gen.core.labels import Label
from scenario_gen.core.transforms import transform_points

if TYPE_CHECKING:
    from scenario_gen.raycast.view import AcceleratedScene

_IGNORE_REGION_COLOR = (150, 150, 150)
_MIN_CAPTIONED_WIDTH_PX = 45
_MAP_SIZE_M = 36.0
# The map's rays start just above a truck, or below the ceiling, so that little occludes the street.
_OUTDOOR_RAY_HEIGHT_M = 4.05
_INDOOR_RAY_HEIGHT_M = 2.3
_CAMERA_MARKER_LENGTH_M = 1.2


def get_label_color(class_name: str, is_ignored: bool) -> tuple[int, ...]:
    """Returns the RGB color of `class_name`, or gray if the label `is_ignored`."""
    return _IGNORE_REGION_COLOR if is_ignored else tuple(CLASS_PALETTE[CLASS_ID[class_name]].tolist())


def draw_labels(image: np.ndarray, labels: Iterable[Label], width_px: int) -> Image.Image:
    """Returns the (H, W, 3) uint8 `image` resized to `width_px`, with the boxes and names of `labels`."""
    scale = width_px / image.shape[1]
    height_px = max(round(image.shape[0] * scale), 1)
    tile = Image.fromarray(image).resize((width_px, height_px), Image.Resampling.LANCZOS)
    draw = ImageDraw.Draw(tile)
    for label in sorted(labels, key=lambda label: label.ignore is None):
        x, y, width, height = (value * scale for value in label.bbox)
        color = get_label_color(label.class_name, is_ignored=label.ignore is not None)
        draw.rectangle((x - 1, y - 1, x + width, y + height), outline=color)
        if not label.ignore and (label.actor or width > _MIN_CAPTIONED_WIDTH_PX):
            text = label.actor or label.class_name
            draw.text((x, y - 2), text, fill=color, anchor="ld", stroke_width=1, stroke_fill="black")
    return tile


def render_top_down_map(accelerated_scene: "AcceleratedScene", cameras: Sequence[Camera], size_px: int) -> Image.Image:
    """Returns a square of `size_px` with the classes of `accelerated_scene` around the ego, seen from above.

    The ego's x axis points up. Each of `cameras` is marked with its optical axis.
    """
    scene = accelerated_scene.scene
    pixel_size_m = _MAP_SIZE_M / size_px
    x_m, y_m = (size_px / 2 - 0.5 - np.indices((size_px, size_px)).reshape(2, -1)) * pixel_size_m
    z_m = np.full(len(x_m), _INDOOR_RAY_HEIGHT_M if scene.is_indoors else _OUTDOOR_RAY_HEIGHT_M)
    origins = transform_points(scene.world_from_ego, np.column_stack([x_m, y_m, z_m]))
    directions = np.tile(np.array([0, 0, -1], np.float32), (len(origins), 1))
    faces = accelerated_scene.intersector.intersect_faces(origins, directions)
    tile = Image.fromarray(CLASS_PALETTE[accelerated_scene.face_classes[faces]].reshape(size_px, size_px, 3))
    draw = ImageDraw.Draw(tile)

    def project_to_map(point_m: np.ndarray) -> tuple[float, float]:
        return size_px / 2 - point_m[1] / pixel_size_m, size_px / 2 - point_m[0] / pixel_size_m

    for camera in cameras:
        endpoints_m = transform_points(camera.ego_from_camera, [(0, 0, 0), (0, 0, _CAMERA_MARKER_LENGTH_M)])
        draw.line([project_to_map(point_m) for point_m in endpoints_m], fill="white", width=2)
    for actor in scene.actors:
        if actor.name:
            x, y = project_to_map(transform_points(np.linalg.inv(scene.world_from_ego), actor.position_m))
            draw.text((x + 5, y), actor.name, fill="white", anchor="lm", stroke_width=1, stroke_fill="black")
    return tile
