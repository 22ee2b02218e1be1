import pickle

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from torch.utils.data import DataLoader

from scenario_gen import InputError, TorchDataset, generate

SPEC = {
    "samples": 4,
    "seed": 1,
    "splits": {"train": 0.5, "val": 0.5},
    "scene": {"layout": "empty"},
    "rig": {"preset": "surround4", "width_px": 96},
    "edits": [
        {"add": {"class": "car", "at": [{"uniform": [7, 8]}, 0]}},
        {"add": {"class": "cone", "name": "distant", "at": [-5, 0]}},
    ],
    "sensor": {"noise": 0.02},
}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return generate(SPEC, tmp_path_factory.mktemp("torch") / "out", executor="local")


def test_held_out_targets_equal_the_coco_file(dataset):
    coco = COCO(dataset.root / "annotations/instances_val.json")
    examples = list(TorchDataset(dataset.root, split="val", masks=True))
    assert len(examples) == len(coco.imgs) > 0
    for image_id, (_, target) in zip(coco.imgs, examples, strict=True):
        annotations = sorted(coco.imgToAnns[image_id], key=lambda annotation: annotation["iscrowd"])
        boxes = [[x, y, x + w, y + h] for x, y, w, h in (annotation["bbox"] for annotation in annotations)]
        assert target["boxes"].tolist() == boxes
        assert target["labels"].tolist() == [annotation["category_id"] for annotation in annotations]
        assert target["iscrowd"].tolist() == [annotation["iscrowd"] for annotation in annotations]
        assert target["masks"].tolist() == [coco.annToMask(annotation).tolist() for annotation in annotations]


def test_image_is_the_stored_one_in_channel_first_floats(dataset):
    image, _ = TorchDataset(dataset, split=None, ignore_regions="crowd")[0]
    assert np.array_equal((image * 255).round().permute(1, 2, 0), dataset.image(dataset[0].pictures[0]))


def test_training_split_erases_ignore_regions_and_gives_them_no_box(dataset):
    with_crowds = TorchDataset(dataset, ignore_regions="crowd")
    index = next(index for index, (_, target) in enumerate(with_crowds) if target["iscrowd"].any())
    x0, y0, x1, y1 = with_crowds[index][1]["boxes"][-1].int().tolist()
    image, target = TorchDataset(dataset)[index]
    assert not target["iscrowd"].any()
    assert (image[:, y0:y1, x0:x1] * 255).round().unique().tolist() == [114]


@pytest.mark.parametrize("split", ["train", "val"])
def test_rendering_on_demand_equals_the_stored_dataset(dataset, split):
    torch.testing.assert_close(list(TorchDataset(SPEC, split)), list(TorchDataset(dataset, split)), rtol=0, atol=0)


def test_length_follows_a_swept_camera_count():
    rigs = [{"preset": "surround4", "width_px": 64}, {"preset": "dashcam", "width_px": 64}]
    examples = TorchDataset(SPEC | {"samples": 2, "rig": {"sweep": rigs}}, split=None)
    assert len(examples) == 10
    assert examples[4][0].shape == examples[-1][0].shape != examples[5][0].shape


def test_image_without_objects_has_empty_boxes():
    _, target = TorchDataset(SPEC | {"edits": []}, split=None)[0]
    assert target["boxes"].shape == (0, 4)


def test_transforms_receive_the_image_and_the_target(dataset):
    examples = TorchDataset(dataset, transforms=lambda image, target: (image.shape[0], target["image_id"]))
    assert examples[1] == (3, 1)


def test_empty_split_is_rejected(dataset):
    with pytest.raises(InputError, match="split 'test' has no images"):
        TorchDataset(dataset, "test")


def test_dataset_can_be_pickled_for_spawned_workers(dataset):
    for source in (dataset, SPEC):
        examples = TorchDataset(source)
        torch.testing.assert_close(pickle.loads(pickle.dumps(examples))[0], examples[0])


@pytest.mark.integration
@pytest.mark.parametrize("is_stored", [True, False])
def test_torchvision_detector_takes_a_training_step_from_two_workers(dataset, is_stored):
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    examples = TorchDataset(dataset if is_stored else SPEC)
    loader = DataLoader(examples, batch_size=4, num_workers=2, collate_fn=TorchDataset.collate_batch, timeout=120)
    options = {"weights_backbone": None, "min_size": 96, "max_size": 128}
    model = fasterrcnn_mobilenet_v3_large_320_fpn(num_classes=len(examples.class_names), **options)
    weights = model.roi_heads.box_predictor.cls_score.weight
    initial_weights = weights.detach().clone()
    loss = sum(model(*next(iter(loader))).values())
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert loss.isfinite()
    assert not torch.equal(weights, initial_weights)
