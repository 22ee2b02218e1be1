"""The label of one object in one image."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pycocotools import mask as coco_mask
from pydantic import Field

BoundingBox = tuple[float, float, float, float]
IgnoreReason = Literal["untold", "small", "hidden", "faint", "unsure", "missing", "crowd"]
Verdict = Literal["confirmed", "missing", "unchecked"]
# Marks a field that only imported images use, so that the other records do not store it.
OMIT_IF_NONE = Field(exclude_if=lambda value: value is None)


@dataclass(frozen=True)
class Mask:
    """A COCO run-length mask."""

    size: tuple[int, int]  # height, width
    counts: str

    @classmethod
    def from_pixels(cls, rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> "Mask":
        """Encodes the N > 0 pixels at `rows` and `columns` of a `height` x `width` image in O(N log N) time."""
        order = np.sort(columns.astype(np.int64) * height + rows)
        breaks = np.flatnonzero(np.diff(order) > 1)
        edges = np.stack([order[np.r_[0, breaks + 1]], order[np.r_[breaks, -1]] + 1], axis=1).ravel()
        runs = np.diff(np.r_[0, edges, height * width])
        if runs[-1] == 0:
            runs = runs[:-1]
        encoded = coco_mask.frPyObjects({"size": [height, width], "counts": runs.tolist()}, height, width)
        return cls((height, width), encoded["counts"].decode())

    @classmethod
    def from_array(cls, mask: np.ndarray) -> "Mask":
        """Encodes the (H, W) bool array `mask`."""
        height, width = mask.shape
        encoded = coco_mask.encode(np.asfortranarray(mask, np.uint8))
        return cls((height, width), encoded["counts"].decode())

    def to_coco(self) -> dict:
        return {"size": list(self.size), "counts": self.counts}

    def to_array(self) -> np.ndarray:
        """Returns the mask as an (H, W) bool array."""
        return coco_mask.decode(self.to_coco()).view(bool)


@dataclass(frozen=True)
class Box3D:
    """An upright box in the ego frame."""

    center_m: tuple[float, float, float]
    size_m: tuple[float, float, float]
    yaw_deg: float


@dataclass(frozen=True)
class Label:
    """One object in one image. The fields are described in docs/dataset.md.

    A label from a 2D source has None for each field that needs a scene, and may have no mask.
    """

    class_name: str
    mask: Mask | None
    bbox: BoundingBox
    area: int
    actor: str | None
    instance: int
    group: int | None
    visible_fraction: float | None
    truncation: float | None
    range_m: float | None
    off_axis_deg: float | None
    amodal_bbox: BoundingBox | None
    box_3d: Box3D | None
    legibility: float | None = 1.0
    ignore: IgnoreReason | None = None
    verdict: Verdict | None = None
    score: Annotated[float | None, OMIT_IF_NONE] = None  # the detector's, if it is model-labelled

    @classmethod
    def from_2d(
        cls,
        class_name: str,
        bbox: BoundingBox,
        area: float,
        mask: Mask | None = None,
        ignore: IgnoreReason | None = None,
        score: float | None = None,
    ) -> "Label":
        """Builds a label of `class_name` without 3D attributes. `bbox` is inside the image, and `area` in px²."""
        return cls(
            class_name=class_name,
            mask=mask,
            bbox=bbox,
            area=round(float(area)),
            actor=None,
            instance=1,
            group=None,
            visible_fraction=None,
            truncation=None,
            range_m=None,
            off_axis_deg=None,
            amodal_bbox=None,
            box_3d=None,
            legibility=None,
            ignore=ignore,
            score=score,
        )

    @property
    def is_rendered(self) -> bool:
        """False if a diffusion model was not conditioned on the object, or verification did not find it."""
        return self.ignore not in ("untold", "missing")

    @property
    def bbox_slices(self) -> tuple[slice, slice]:
        """The row and column slices of the box in an (H, W, ...) array."""
        x, y, width, height = self.bbox
        return slice(int(y), math.ceil(y + height)), slice(int(x), math.ceil(x + width))

    def crop_mask(self) -> np.ndarray:
        """Returns the bool mask within `bbox_slices`. Without a mask, it is true in the entire box."""
        rows, columns = self.bbox_slices
        if self.mask is None:
            return np.ones((rows.stop - rows.start, columns.stop - columns.start), bool)
        return self.mask.to_array()[rows, columns]
