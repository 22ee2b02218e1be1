"""Random square crops of training images, biased toward objects because most pixels are sky and road."""

import numpy as np
import torch

_OBJECT_CROP_PROBABILITY = 0.8
_MIN_RETAINED_AREA_FRACTION = 0.2


def apply_random_crop(sample: dict, crop_px: int, rng: np.random.Generator) -> dict:
    """Returns a `crop_px` square crop of a square Ultralytics `sample`, at a position sampled from `rng`.

    The sample's `bboxes` are (N, 4) centers and sizes, normalized by the image size, before and after.
    """
    image_px = sample["img"].shape[-1]
    centers, sizes = (sample["bboxes"] * image_px).split(2, dim=1)
    target = rng.uniform(0, image_px, 2)
    if len(centers) and rng.random() < _OBJECT_CROP_PROBABILITY:
        target = centers[rng.integers(len(centers))].numpy()
    left, top = np.clip(target - rng.uniform(0.15, 0.85, 2) * crop_px, 0, image_px - crop_px).astype(int).tolist()
    origin = torch.tensor([left, top])
    min_corners = (centers - sizes / 2 - origin).clamp(0, crop_px)
    max_corners = (centers + sizes / 2 - origin).clamp(0, crop_px)
    cropped_sizes = max_corners - min_corners
    keep_mask = cropped_sizes.prod(dim=1) > _MIN_RETAINED_AREA_FRACTION * sizes.prod(dim=1)
    return sample | {
        "img": sample["img"][:, top : top + crop_px, left : left + crop_px],
        "bboxes": torch.cat([(min_corners + max_corners) / 2, cropped_sizes], dim=1)[keep_mask] / crop_px,
        "cls": sample["cls"][keep_mask],
        "batch_idx": sample["batch_idx"][keep_mask],
    }
