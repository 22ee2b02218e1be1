"""Trains the checker on images with their semantic and instance layers."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.core.classes import CLASS_ID, CLASS_PALETTE, OBJECT_CLASSES, SCENERY_CLASSES
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.models.checker import CLASS_LOSS_WEIGHTS, Checker
from scenario_gen.models.checkpoint import normalize_images
from scenario_gen.models.config import CheckerConfig
from scenario_gen.renderers.diffusion.verification import compute_instance_boundaries
from scenario_gen.spec.schema import TIMES_OF_DAY, WEATHER_TYPES
from scenario_gen.training.base import DataModule, TensorBatch, TrainingStage
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.recipe import CheckerRecipe
from scenario_gen.training.view_sampler import (
    ClassBalancedSampler,
    ViewRecord,
    collate_arrays,
    crop_square,
    sample_crop_origin,
)

_CLASSES = ("sky", *OBJECT_CLASSES, *SCENERY_CLASSES, "ego")
_IGNORE_INDEX = -100  # the default of `cross_entropy`
_MAX_MEAN_SIZE_PX = 440  # larger images are downscaled to about the resolution of a compact canvas
_REQUIRED_LAYERS = ("semantic", "instance")


def _resize_nearest(layer: np.ndarray, size_px: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(layer, size_px, interpolation=cv2.INTER_NEAREST_EXACT)


def _augment_images(images: Tensor) -> Tensor:
    """Adds random gains, noise, and low-frequency artifacts like a diffusion model's, which are not objects."""
    gains = 1 + 0.04 * torch.randn_like(images[:, :, :1, :1]) + 0.08 * torch.randn_like(images[:, :1, :1, :1])
    strengths = torch.rand_like(gains[:, :1]) ** 2
    for stride_px in (4, 16):
        subsampled = images[:, :, ::stride_px, ::stride_px]
        artifacts = 0.08 * torch.randn_like(subsampled[:, :1]) + 0.02 * torch.randn_like(subsampled)
        gains = gains + strengths * functional.interpolate(artifacts, images.shape[2:], mode="bilinear")
    noise = 0.02 * torch.rand_like(strengths) * torch.randn_like(images)
    return ((images + 1) * gains - 1 + noise).clamp(-1, 1)


def _get_condition_index(view: ViewRecord, key: str, values: tuple[str, ...]) -> np.ndarray:
    """Returns the index in `values` of the view's condition `key`, or `_IGNORE_INDEX` if it is unknown or indoors."""
    value = view.conditions.get(key, "")
    if view.caption.startswith("garage") or value not in values:
        return np.array(_IGNORE_INDEX)
    return np.array(values.index(value))


class CheckerStage(TrainingStage[Checker, "CheckerDataModule"]):
    def __init__(self, model: Checker, data_module: "CheckerDataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        model.requires_grad_(True)
        class_names = model.config.classes
        index_by_class_id = torch.full((256,), _IGNORE_INDEX)
        index_by_class_id[[CLASS_ID[class_name] for class_name in class_names]] = torch.arange(len(class_names))
        class_weights = [CLASS_LOSS_WEIGHTS.get(class_name, 1.0) for class_name in class_names]
        self.index_by_class_id = nn.Buffer(index_by_class_id)
        self.class_weights = nn.Buffer(torch.tensor(class_weights))

    def get_compilable_modules(self) -> list[nn.Module]:
        return [self.model]

    def sample_batch(self, rng: np.random.Generator) -> ArrayDict:
        offset = rng.random()
        crops = []
        for batch_index in range(self.config.batch):
            dataset_index = self.data_module.select_dataset_index(batch_index, self.config.batch, offset)
            crops.append(self._sample_crop(self.data_module.samplers[dataset_index], rng))
        return collate_arrays(crops)

    def _sample_crop(self, sampler: ClassBalancedSampler, rng: np.random.Generator) -> ArrayDict:
        crop_px = self.config.crop_px
        view, class_name = sampler.sample_view(rng, balance_probability=0.5)
        arrays = self.data_module.load_view(sampler, view)
        source_px = 4 * round(crop_px * rng.uniform(0.8, 1.6) / 4)
        coarse_classes = arrays["classes"][::4, ::4]
        target_mask = coarse_classes == CLASS_ID.get(class_name, -1)
        if not target_mask.any():
            target_mask = coarse_classes != CLASS_ID["no_ray"]
        top, left = sample_crop_origin(target_mask, source_px // 4, rng)
        image = crop_square(arrays["images"], 4 * top, 4 * left, source_px)
        classes = crop_square(arrays["classes"], 4 * top, 4 * left, source_px, CLASS_ID["no_ray"])
        instances = _resize_nearest(crop_square(arrays["instances"], 4 * top, 4 * left, source_px), (crop_px, crop_px))
        # A diffusion image is less sharp than a ray-traced one.
        image = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, 1.1) * source_px / crop_px)
        column_step = rng.choice([1, -1])
        instance_areas = np.bincount(instances.ravel()).clip(max=255).astype(np.uint8)
        return {
            "images": cv2.resize(image, (crop_px, crop_px))[:, ::column_step],
            "classes": _resize_nearest(classes, (crop_px, crop_px))[:, ::column_step],
            "boundaries": compute_instance_boundaries(instances)[:, ::column_step],
            "areas": instance_areas[instances][:, ::column_step],
            "time": _get_condition_index(view, "time", TIMES_OF_DAY),
            "weather": _get_condition_index(view, "weather", WEATHER_TYPES),
        }

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        images = normalize_images(batch["images"], self.model.device)
        logits, time_logits, weather_logits = self.model(_augment_images(images))
        # Verification counts each object once whatever its area, so a small object's pixels have more weight.
        area_weights = (255 / batch["areas"]).sqrt().clamp(max=3)
        targets = self.index_by_class_id[batch["classes"].int()]
        weights = self.class_weights[targets.clamp(min=0)] * area_weights * (targets >= 0)
        errors = functional.cross_entropy(logits[:, :-1], targets, reduction="none")
        class_loss = (errors * weights).sum() / weights.sum().clamp(min=1)
        boundaries = batch["boundaries"].float()
        boundary_loss = functional.binary_cross_entropy_with_logits(logits[:, -1], boundaries, area_weights)
        time_loss = functional.cross_entropy(time_logits, batch["time"], reduction="sum")
        weather_loss = functional.cross_entropy(weather_logits, batch["weather"], reduction="sum")
        return {
            "classes": class_loss,
            "outlines": boundary_loss,
            "conditions": (time_loss + weather_loss) / len(images),
        }

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        device = self.model.device
        images = normalize_images(batch["images"], device)
        class_ids = np.array([CLASS_ID[class_name] for class_name in self.model.config.classes])
        predicted_ids = class_ids[self.model(images)[0][:, :-1].argmax(1).cpu().numpy()]
        return {
            "image": images,
            "predicted": normalize_images(CLASS_PALETTE[predicted_ids], device),
            "ground truth": normalize_images(CLASS_PALETTE[batch["classes"].cpu().numpy()], device),
        }


def _has_required_layers(record: Record) -> bool:
    return all(name in record.pictures[0].layers for name in _REQUIRED_LAYERS)


def _preprocess_sample(dataset: Dataset, sample_id: str) -> list[ArrayDict]:
    entries = []
    for image_record in dataset.read_record(sample_id).pictures:
        scale = min(_MAX_MEAN_SIZE_PX / np.sqrt(np.prod(image_record.size_px)), 1)
        size_px = tuple(round(length_px * scale) for length_px in image_record.size_px)
        entries.append(
            {
                "images": cv2.resize(dataset.image(image_record), size_px, interpolation=cv2.INTER_AREA),
                "classes": _resize_nearest(dataset.read_layer(image_record, "semantic"), size_px),
                "instances": _resize_nearest(dataset.read_layer(image_record, "instance"), size_px),
            }
        )
    return entries


class CheckerDataModule(DataModule[CheckerRecipe, Checker]):
    model_class = Checker
    stage_classes = {"checker": CheckerStage}

    def __init__(self, recipe: CheckerRecipe, cache_directory: Path) -> None:
        super().__init__(recipe, cache_directory)
        message = "has no semantic and instance layers. Generate it with 'outputs: [semantic, instance]'."
        self.samplers = [ClassBalancedSampler(directory, _has_required_layers, message) for directory in recipe.dataset]
        self.digest = compute_sha256("".join(sampler.digest for sampler in self.samplers))

    def build_model(self) -> Checker:
        if self.recipe.init:
            return self.load_initial_model(self.recipe.init, self.recipe.network)
        return Checker(CheckerConfig(network=self.recipe.network, classes=_CLASSES))

    def load_view(self, sampler: ClassBalancedSampler, view: ViewRecord) -> ArrayDict:
        """Returns the downscaled image, class ids and instance ids of `view`, through the cache."""
        return self.cache.load_arrays(
            f"{view.cache_key}-checker", view.view_index, lambda: _preprocess_sample(sampler.dataset, view.sample_id)
        )
