import numpy as np
import torch

from evaluation.yolo.random_crop import apply_random_crop


def test_cropped_boxes_enclose_their_pixels():
    image = torch.zeros(3, 256, 256)
    image[0, 40:60, 100:150] = 1
    image[1, 200:230, 10:20] = 1
    boxes = torch.tensor([[125, 50, 50, 20], [15, 215, 10, 30]]) / 256
    sample = {"img": image, "bboxes": boxes, "cls": torch.tensor([[0], [1]]), "batch_idx": torch.zeros(2)}
    crops = [apply_random_crop(sample, 64, np.random.default_rng(seed)) for seed in range(40)]
    assert sum(len(crop["cls"]) for crop in crops) > 25
    for crop in crops:
        for (channel,), box in zip(crop["cls"], crop["bboxes"] * 64, strict=True):
            positions = crop["img"][channel].nonzero().flip(1).float()
            min_corner = positions.min(dim=0).values
            max_corner = positions.max(dim=0).values + 1
            assert torch.allclose(box, torch.cat([(min_corner + max_corner) / 2, max_corner - min_corner]))
