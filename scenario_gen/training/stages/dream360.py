"""Trains Dream360: its two S-VQGANs, the transformer between them, and the refinement network."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.images import list_image_paths, read_image
from scenario_gen.models.blocks import set_circular_padding
from scenario_gen.models.checkpoint import normalize_images
from scenario_gen.models.config import Dream360Config
from scenario_gen.models.dream360.model import Dream360
from scenario_gen.models.dream360.vqgan import Vqgan
from scenario_gen.training.base import DataModule, TensorBatch, TrainingStage
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.image_sampler import ImageDirectorySampler
from scenario_gen.training.losses import PatchDiscriminator, compute_spectra, normalize_gradient
from scenario_gen.training.panorama_masks import compute_panorama_rays, compute_visibility_mask, sample_view_parameters
from scenario_gen.training.recipe import Dream360Recipe
from scenario_gen.training.view_sampler import collate_arrays

_RIG_MASK_PROBABILITY = 0.3  # of using one of the recipe's `masks`, if it has any
_SAMPLE_IMAGE_COUNT = 3


class _PanoramaStage(TrainingStage[Dream360, "Dream360DataModule"]):
    resolution_factor = 1  # the height of the training panoramas, in multiples of `height_px`

    def __init__(self, model: Dream360, data_module: "Dream360DataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        self.rays = nn.Buffer(compute_panorama_rays(model.config.network.height_px))

    def sample_batch(self, rng: np.random.Generator) -> ArrayDict:
        data_module = self.data_module
        height_px = self.resolution_factor * self.model.config.network.height_px
        offset = rng.random()
        items = []
        for batch_index in range(self.config.batch):
            sampler = data_module.samplers[data_module.select_dataset_index(batch_index, self.config.batch, offset)]
            image = sampler.sample_image(rng, height_px)
            if rng.random() < 0.5:
                image = cv2.flip(image, 1)
            item = {
                "images": np.roll(image, rng.integers(image.shape[1]), axis=1),
                "views": sample_view_parameters(rng),
            }
            if data_module.masks:
                mask = data_module.masks[rng.integers(len(data_module.masks))]
                mask = np.roll(mask, rng.integers(mask.shape[1]), axis=1)
                item["rig_masks"] = mask if rng.random() < _RIG_MASK_PROBABILITY else np.zeros_like(mask)
            items.append(item)
        return collate_arrays(items)

    def prepare_inputs(self, batch: TensorBatch) -> tuple[Tensor, Tensor]:
        """Returns the panoramas with color jitter, and their (B, 1, H, 2H) visibility masks at `height_px`."""
        images = normalize_images(batch["images"], self.model.device)
        saturation_noise, color_noise, gain_noise = torch.randn(3, len(images), 3, 1, 1, device=images.device)
        images = torch.lerp(images.mean(1, keepdim=True), images, 1 + 0.2 * saturation_noise[:, :1])
        images = ((images + 1) * (1 + 0.03 * color_noise + 0.1 * gain_noise[:, :1]) - 1).clamp(-1, 1)
        # At full resolution, the masks would take a third of a step on a CPU.
        coarse_masks = compute_visibility_mask(batch["views"], self.rays[:, ::2, ::2])
        masks = functional.interpolate(coarse_masks, self.rays.shape[1:])
        if "rig_masks" in batch:
            rig_masks = batch["rig_masks"]
            has_rig_mask = rig_masks.flatten(1).any(1).view(-1, 1, 1, 1)
            masks = torch.where(has_rig_mask, rig_masks[:, None].float(), masks)
        return images, masks


class VqganStage(_PanoramaStage):
    """Trains the S-VQGAN that has the stage's name: `target` or `condition`."""

    def __init__(self, model: Dream360, data_module: "Dream360DataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        self.vqgan.requires_grad_(True)
        if self.loss_weights["adversarial"]:
            self.discriminators["pixels"] = PatchDiscriminator(3, self.config.critic_width)

    @property
    def vqgan(self) -> Vqgan:
        return self.model.target if self.name == "target" else self.model.condition

    def reconstruct_batch(self, batch: TensorBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the reconstruction target, the reconstruction, and the codebook loss."""
        images, masks = self.prepare_inputs(batch)
        inputs = images if self.name == "target" else self.model.build_condition_input(images, masks)
        reconstruction, codebook_loss, _ = self.vqgan(inputs)
        return inputs[:, :4], reconstruction, codebook_loss

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        real, fake, codebook_loss = self.reconstruct_batch(batch)
        # Rows near the poles cover a smaller solid angle.
        row_weights = (1 - self.rays[2, :, :1] ** 2).sqrt() + 0.36
        losses = {"pixels": ((fake - real).abs() * row_weights).mean(), "codebook": codebook_loss}
        if self.is_adversarial(progress):
            normalized_fake = normalize_gradient(fake[:, :3], self.loss_weights["adversarial"])
            losses |= self.discriminators["pixels"](normalized_fake, real[:, :3])
        return losses | self.compute_perceptual_loss(fake[:, :3], real[:, :3])

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        real, fake, _ = self.reconstruct_batch(batch)
        return {"reconstruction": fake[:, :3], "target": real[:, :3]}


class TransformerStage(_PanoramaStage):
    def __init__(self, model: Dream360, data_module: "Dream360DataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        model.transformer.requires_grad_(True)
        self.condition_codebook = nn.Buffer(model.condition.compute_codebook())
        self.target_codebook = nn.Buffer(model.target.compute_codebook())

    def get_compilable_modules(self) -> list[nn.Module]:
        return [self.model.transformer]

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        model = self.model
        images, masks = self.prepare_inputs(batch)
        _, condition_tokens = model.condition.encode(
            model.build_condition_input(images, masks), self.condition_codebook
        )
        _, target_tokens = model.target.encode(images, self.target_codebook)
        logits = model.transformer.train()(condition_tokens.flatten(1), target_tokens.flatten(1))
        return {"tokens": functional.cross_entropy(logits.flatten(0, 1), target_tokens.flatten())}

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        images, masks = (tensor[:_SAMPLE_IMAGE_COUNT] for tensor in self.prepare_inputs(batch))
        with torch.autocast(images.device.type, enabled=False):
            outpainted = self.model.eval().outpaint_coarse_panoramas(images, masks, seed=0)
        return {"input": images * masks, "outpainted": outpainted, "target": images}


class RefinementStage(_PanoramaStage):
    """Trains on pole-to-pole strips. The target S-VQGAN's reconstructions substitute for the transformer's samples."""

    resolution_factor = 2

    def __init__(self, model: Dream360, data_module: "Dream360DataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        model.refiner.requires_grad_(True)
        set_circular_padding(model.refiner, enabled=False)
        self.discriminators["pixels"] = PatchDiscriminator(3, self.config.critic_width, scale_count=2)
        if self.loss_weights["frequency"]:
            self.discriminators["amplitude"] = PatchDiscriminator(3, self.config.critic_width)
            self.discriminators["phase"] = PatchDiscriminator(6, self.config.critic_width)
        self.codebook = nn.Buffer(model.target.compute_codebook())

    def refine_batch(self, batch: TensorBatch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns strips of the target, the visibility mask, the half-resolution input, and the refined output."""
        vqgan = self.model.target
        width_px = self.config.crop_px
        images, masks = self.prepare_inputs(batch)
        downscaled = functional.avg_pool2d(images, 2) + 0.06 * (torch.rand_like(images[:, :, :1, :1]) - 0.5)
        _, tokens = vqgan.encode(downscaled, self.codebook)
        coarse = vqgan.decode(self.codebook[tokens])[..., : width_px // 2]
        images = images[..., :width_px]
        masks = functional.interpolate(masks[..., : width_px // 2], scale_factor=2)
        return images, masks, coarse, self.model.refine_panoramas(coarse, images, masks)

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        real, _, _, fake = self.refine_batch(batch)
        losses = {"pixels": functional.l1_loss(fake, real)}
        if self.is_adversarial(progress):
            losses |= self.discriminators["pixels"](normalize_gradient(fake, self.loss_weights["adversarial"]), real)
            if self.loss_weights["frequency"]:
                real_spectra = compute_spectra(real)
                for index, name in enumerate(("amplitude", "phase")):
                    # Each discriminator's gradient is normalized separately.
                    fake_spectra = compute_spectra(normalize_gradient(fake, self.loss_weights["frequency"] / 2))
                    losses |= self.discriminators[name](fake_spectra[index], real_spectra[index], name)
        return losses | self.compute_perceptual_loss(fake, real)

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        real, masks, coarse, fake = self.refine_batch(batch)
        return {"input": torch.lerp(functional.interpolate(coarse, scale_factor=2), real, masks), "refined": fake}


class Dream360DataModule(DataModule[Dream360Recipe, Dream360]):
    model_class = Dream360
    stage_classes = {
        "target": VqganStage,
        "condition": VqganStage,
        "transformer": TransformerStage,
        "refinement": RefinementStage,
    }

    def __init__(self, recipe: Dream360Recipe, cache_directory: Path) -> None:
        super().__init__(recipe, cache_directory)
        self.samplers = [ImageDirectorySampler(directory, self.cache) for directory in recipe.dataset]
        size_px = (2 * recipe.network.height_px, recipe.network.height_px)
        # In the masks that `scenario-gen panorama` writes, white marks the pixels that no camera covers.
        mask_paths = [path for source in recipe.masks for path in list_image_paths(source)]
        self.masks = [cv2.resize(read_image(path, "L"), size_px) < 128 for path in mask_paths]
        self.digest = compute_sha256("".join(sampler.digest for sampler in self.samplers))

    def build_model(self) -> Dream360:
        if self.recipe.init:
            return self.load_initial_model(self.recipe.init, self.recipe.network)
        return Dream360(Dream360Config(network=self.recipe.network))
