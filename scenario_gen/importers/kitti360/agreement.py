"""Compares derived labels with the official instance masks of KITTI-360's front camera."""

from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from scenario_gen.cameras.rig import Camera
from scenario_gen.core.labels import Label, Mask
from scenario_gen.importers.kitti360.classes import IGNORED_SEMANTIC_IDS, INSTANCES_PER_CLASS, is_object_instance

_MIN_HEIGHT_PX = 15


def compute_agreement(
    instance_mask_path: Path, camera: Camera, derived_labels: list[Label]
) -> tuple[tuple[float, float], ...] | None:
    """Returns the box and mask IoU of each object in `derived_labels` or in the image at `instance_mask_path`.

    An object in only one of them scores 0. Returns None if the image is corrupt or is not of `camera`'s size.
    """
    try:
        with Image.open(instance_mask_path) as image:
            instance_image = np.asarray(image)
    except (OSError, SyntaxError):
        return None
    if instance_image.shape != camera.lens.size_px[::-1]:
        return None
    labels_by_instance_id = {label.instance: label for label in derived_labels}
    official_ids = {
        instance_id
        for instance_id in np.unique(instance_image).tolist()
        if is_object_instance(instance_id) and instance_id // INSTANCES_PER_CLASS not in IGNORED_SEMANTIC_IDS
    }
    ious = []
    for instance_id in sorted(official_ids | labels_by_instance_id.keys()):
        official_mask = Mask.from_array(instance_image == instance_id).to_coco()
        official_box = coco_mask.toBbox(official_mask)
        label = labels_by_instance_id.get(instance_id)
        if label is None:
            if official_box[3] >= _MIN_HEIGHT_PX:
                ious.append((0.0, 0.0))
        elif label.mask and not label.ignore and max(official_box[3], label.bbox[3]) >= _MIN_HEIGHT_PX:
            box_iou = coco_mask.iou(official_box[None], np.array([label.bbox]), [0]).item()
            mask_iou = coco_mask.iou([official_mask], [label.mask.to_coco()], [0]).item()
            ious.append((round(box_iou, 4), round(mask_iou, 4)))
    return tuple(ious)
