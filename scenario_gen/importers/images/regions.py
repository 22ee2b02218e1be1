"""Boxes and masks of 2D labels."""

from collections.abc import Iterable, Sequence

import numpy as np
from pycocotools import mask as coco_mask

from scenario_gen.core.labels import BoundingBox, Mask


def clip_box(bbox: Sequence[float], size_px: tuple[int, int]) -> BoundingBox | None:
    """Returns the part of `bbox` (x, y, width, height) in an image of `size_px`, or None if it has no area."""
    x, y, width, height = map(float, bbox)
    left, top = max(x, 0.0), max(y, 0.0)
    if x < 0 or x + width > size_px[0]:
        width = min(x + width, size_px[0]) - left
    if y < 0 or y + height > size_px[1]:
        height = min(y + height, size_px[1]) - top
    return (left, top, width, height) if width > 0 and height > 0 else None


def rasterize_polygons(polygons: Iterable[Sequence], size_px: tuple[int, int]) -> Mask | None:
    """Returns the union of `polygons`, each flat or (K, 2), in an image of `size_px`, or None if it is empty."""
    width, height = size_px
    # pycocotools allocates memory in proportion to the perimeter, and reads four numbers as a box.
    limit_px = 2 * max(size_px)
    outlines = [np.clip(np.ravel(polygon).astype(float), -limit_px, limit_px).tolist() for polygon in polygons]
    outlines = [outline for outline in outlines if len(outline) >= 6]
    if not outlines:
        return None
    encoded = coco_mask.merge(coco_mask.frPyObjects(outlines, height, width))
    return Mask((height, width), encoded["counts"].decode()) if coco_mask.area(encoded) else None
