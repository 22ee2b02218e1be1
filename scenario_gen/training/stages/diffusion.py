"""The training stages of a diffusion model: the decoder, the denoiser, and distillation to a few steps."""

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from scenario_gen.core.classes import CLASS_PALETTE
from scenario_gen.models.checkpoint import normalize_images
from scenario_gen.models.diffusion.conditioning import MPI_LAYER_COUNT, Conditioning
from scenario_gen.models.diffusion.denoiser import Denoiser
from scenario_gen.models.diffusion.lora import LoraAdapters
from scenario_gen.models.diffusion.sampler import (
    MIN_GUIDED_TIMESTEP,
    DiffusionSampler,
    compute_distilled_timesteps,
    denoise_with_distilled_model,
)
from scenario_gen.training.base import TensorBatch, TrainingStage
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.losses import PatchDiscriminator, normalize_gradient

if TYPE_CHECKING:
    from scenario_gen.training.stages.diffusion_data import DiffusionDataModule

_MAX_SNR_WEIGHT = 4  # the loss weight of a nearly clean latent, relative to that of pure noise
_SAMPLE_IMAGE_COUNT = 4
_FIRST_SCENERY_CLASS_ID = 64


class _DiffusionStage(TrainingStage[Denoiser, "DiffusionDataModule"]):
    def sample_batch(self, rng: np.random.Generator) -> ArrayDict:
        crops, captions = self.data_module.sample_crops(rng, self.config.batch, self.config.crop_px)
        tokens = self.model.text.tokenize_captions(["", *captions])
        return crops | {"tokens": tokens[1:], "empty_tokens": tokens[:1]}

    def encode_conditioning(self, batch: TensorBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the text embeddings, the MPI features, and (B, 2) neighbor indices: twice the pair's other view."""
        mpi_features = self.model.shell_encoder(Conditioning(*(batch[name] for name in Conditioning._fields)))
        partner_indices = torch.arange(len(mpi_features), device=mpi_features.device) ^ 1
        return self.model.text(batch["tokens"]), mpi_features, partner_indices[:, None].repeat(1, 2)

    def encode_latents(self, batch: TensorBatch) -> Tensor:
        return self.model.codec.encode(normalize_images(batch["images"], self.model.device))

    def compute_loss_weights(self, batch: TensorBatch, progress: float) -> Tensor:
        """Returns (B, 1, h, w) weights, 0 outside the cameras' coverage.

        As in SyntheOcc, the weight of an object rises with its distance and with `progress`.
        """
        distance_factor = 1.6 - 0.5 * torch.cos(batch["first_hit_layer"] * (torch.pi / (MPI_LAYER_COUNT - 1)))
        progress_factor = 1.7 - 0.5 * float(np.cos(np.pi * progress))
        object_weights = self.data_module.recipe.object_weight * progress_factor * distance_factor
        is_object = (batch["first_hit_class"] > 0) & (batch["first_hit_class"] < _FIRST_SCENERY_CLASS_ID)
        pixel_weights = torch.where(is_object, object_weights.clamp(min=1), 1)
        latent_weights = functional.avg_pool2d(pixel_weights[:, None], self.model.config.network.latent_stride_px)
        return latent_weights * batch["valid_mask"][:, None]

    def compute_latent_perceptual_loss(self, latents: Tensor, batch: TensorBatch, weights: Tensor) -> dict[str, Tensor]:
        """Returns the perceptual loss of decoded `latents`. With squared error alone, a small network blurs objects."""
        if self.feature_extractor is None:
            return {}
        real = normalize_images(batch["images"], self.model.device)
        valid_mask = functional.interpolate(batch["valid_mask"][:, None].float(), real.shape[2:]) > 0
        fake = torch.where(valid_mask, self.model.codec.decode(latents), real)
        return self.compute_perceptual_loss(fake, real, weights)

    def sample_latents(self, batch: TensorBatch, noise: Tensor) -> Tensor:
        text, mpi_features, neighbor_indices = self.encode_conditioning(batch)
        sampler = DiffusionSampler(self.model, self.model.config.network.steps)
        empty_text = self.model.text(batch["empty_tokens"])
        return sampler.denoise_latents(noise, text, empty_text, mpi_features, neighbor_indices)

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        batch = {name: tensor[:_SAMPLE_IMAGE_COUNT] for name, tensor in batch.items()}
        class_colors = CLASS_PALETTE[batch["first_hit_class"].cpu().numpy()]
        latents = self.sample_latents(batch, torch.randn_like(self.encode_latents(batch)))
        return {
            "semantic MPI, first hit": normalize_images(class_colors, self.model.device),
            "generated": self.model.codec.decode(latents),
            "target": normalize_images(batch["images"], self.model.device),
        }


class DecoderStage(_DiffusionStage):
    def __init__(self, model: Denoiser, data_module: "DiffusionDataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        model.codec.requires_grad_(True)
        self.discriminators["pixels"] = PatchDiscriminator(3, self.config.critic_width, downsample_count=2)

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        images = normalize_images(batch["images"], self.model.device)
        latents = self.encode_latents(batch)
        # The noise makes the decoder robust to the denoiser's errors.
        decoded = self.model.codec.decode(latents + 0.01 * torch.randn_like(latents))
        losses = {"pixels": functional.l1_loss(decoded, images)}
        adversarial_weight = self.loss_weights["adversarial"]
        if adversarial_weight and self.is_adversarial(progress):
            losses |= self.discriminators["pixels"](normalize_gradient(decoded, adversarial_weight), images)
        return losses | self.compute_perceptual_loss(decoded, images)

    def sample_latents(self, batch: TensorBatch, noise: Tensor) -> Tensor:
        return self.encode_latents(batch)


class DenoiserStage(_DiffusionStage):
    def __init__(self, model: Denoiser, data_module: "DiffusionDataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        for key, parameter in model.named_parameters():
            parameter.requires_grad_(model.is_checkpoint_tensor(key) and not key.startswith("codec."))

    def get_compilable_modules(self) -> list[nn.Module]:
        return [self.model, self.model.shell_encoder]

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        device = self.model.device
        latents = self.encode_latents(batch)
        # The views of a pair have one timestep, as in sampling. Timesteps are stratified over the pairs.
        pair_count = len(latents) // 2
        fractions = (torch.randperm(pair_count, device=device) + torch.rand(pair_count, device=device)) / pair_count
        timesteps = (fractions * 1000).long().clamp(max=999).repeat_interleave(2)
        alpha, sigma = self.model.get_schedule_coefficients(timesteps)
        noisy = alpha * latents + sigma * torch.randn_like(latents)
        predicted = self.model(noisy, timesteps, *self.encode_conditioning(batch))
        # These weights convert the error of the clean latents into that of the network's prediction target.
        timestep_weights = {
            "sample": (sigma**-2).clamp(max=_MAX_SNR_WEIGHT),
            "v_prediction": sigma**-2,
            "epsilon": (alpha / sigma) ** 2,
        }[self.model.scheduler_config["prediction_type"]]
        errors = (predicted - latents).square() * timestep_weights
        weights = self.compute_loss_weights(batch, progress)
        return {"denoising": (errors * weights).mean()} | self.compute_latent_perceptual_loss(predicted, batch, weights)


class DistillationStage(_DiffusionStage):
    """Trains LoRA adapters so that one student step reproduces several steps of the guided teacher.

    Matching trajectories preserves the diversity across seeds. A discriminator sharpens the last step.
    """

    timestep_segments: Tensor  # (student steps, teacher substeps + 1)

    def __init__(self, model: Denoiser, data_module: "DiffusionDataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        network = model.config.network
        model.config = model.config.model_copy(update={"distilled": True})
        model.adapters = LoraAdapters(model.get_lora_target_parameters(), network.adapter_rank)
        channels = model.unet.config.in_channels + model.unet.config.block_out_channels[0]
        self.discriminators["latents"] = PatchDiscriminator(channels, self.config.critic_width, downsample_count=2)
        starts = compute_distilled_timesteps(network.distilled_steps)
        substep_count = max(round(network.steps / len(starts)), 1)
        segments = [np.linspace(start, end, substep_count + 1).round() for start, end in pairwise([*starts, 0])]
        self.register_buffer("timestep_segments", torch.tensor(np.array(segments)).long())

    def build_student(self) -> Callable[..., Tensor]:
        """Returns the denoiser with its adapters merged, differentiable with respect to the adapters."""
        assert self.model.adapters
        weights = self.model.adapters.merge_weights(self.model.get_lora_target_parameters())
        return lambda *inputs: functional_call(self.model, weights, inputs)

    @torch.no_grad()
    def run_teacher(
        self, latents: Tensor, segments: Tensor, empty_text: Tensor, conditioning: tuple[Tensor, Tensor, Tensor]
    ) -> Tensor:
        """Integrates `latents` over the (B, substeps + 1) timesteps `segments` with guided DPM-Solver++ (2M)."""
        text, mpi_features, neighbor_indices = conditioning
        guidance = self.model.config.network.guidance
        doubled_conditioning = (
            torch.cat([text, empty_text.expand_as(text)]),
            mpi_features.repeat(2, 1, 1, 1),
            torch.cat([neighbor_indices, neighbor_indices + len(text)]),
        )
        previous: tuple[Tensor, Tensor] | None = None
        for timesteps, next_timesteps in pairwise(segments.T):
            outputs = self.model(latents.repeat(2, 1, 1, 1), timesteps.repeat(2), *doubled_conditioning)
            conditional, unconditional = outputs.chunk(2)
            is_guided = (timesteps >= MIN_GUIDED_TIMESTEP).view(-1, 1, 1, 1)
            predicted = conditional + (guidance - 1) * is_guided * (conditional - unconditional)
            alpha, sigma = self.model.get_schedule_coefficients(timesteps)
            next_alpha, next_sigma = self.model.get_schedule_coefficients(next_timesteps)
            log_snr_step = (next_alpha / next_sigma * sigma / alpha).log()
            extrapolated = predicted
            if previous is not None:
                previous_predicted, previous_log_snr_step = previous
                is_second_order = (next_timesteps > 0).view(-1, 1, 1, 1)
                slope = is_second_order * log_snr_step / (2 * previous_log_snr_step)
                extrapolated = predicted + slope * (predicted - previous_predicted)
            latents = next_alpha * extrapolated + next_sigma / sigma * (latents - alpha * extrapolated)
            previous = (predicted, log_snr_step)
        return latents

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        real = self.encode_latents(batch)
        conditioning = self.encode_conditioning(batch)
        batch_size = len(real)
        # The first quarter of a batch always takes the last segment, whose output the discriminator reads.
        adversarial_count = 2 * max(batch_size // 8, 1) if batch_size > 2 else 0
        pair_segment_indices = torch.randint(len(self.timestep_segments), (batch_size // 2,), device=real.device)
        segment_indices = pair_segment_indices.repeat_interleave(2)
        segment_indices[:adversarial_count] = -1
        segments = self.timestep_segments[segment_indices]
        alpha, sigma = self.model.get_schedule_coefficients(segments[:, 0])
        end_alpha, end_sigma = self.model.get_schedule_coefficients(segments[:, -1])
        start = alpha * real + sigma * torch.randn_like(real)
        end = self.run_teacher(start, segments, self.model.text(batch["empty_tokens"]), conditioning)
        # The target is the clean latent for which one DDIM step from `start` gives `end`.
        target = (end - end_sigma / sigma * start) / (end_alpha - end_sigma / sigma * alpha)
        predicted = self.build_student()(start, segments[:, 0], *conditioning)
        errors = ((predicted - target).square().mean(1, keepdim=True) + 1e-4).sqrt()
        weights = self.compute_loss_weights(batch, progress=0)
        losses = {"trajectory": (errors * weights).mean()}
        losses |= self.compute_latent_perceptual_loss(predicted, batch, weights)
        adversarial_weight = self.loss_weights["adversarial"]
        if adversarial_count and adversarial_weight and self.is_adversarial(progress):
            valid_mask = batch["valid_mask"][:adversarial_count, None]
            mpi_features = conditioning[1][:adversarial_count].float() / 8
            fake = normalize_gradient(
                predicted[:adversarial_count], adversarial_weight * adversarial_count / batch_size
            )
            losses |= self.discriminators["latents"](
                torch.cat([2 * fake, mpi_features], 1) * valid_mask,
                torch.cat([2 * real[:adversarial_count], mpi_features], 1) * valid_mask,
            )
        return losses

    def sample_latents(self, batch: TensorBatch, noise: Tensor) -> Tensor:
        return denoise_with_distilled_model(self.model, self.build_student(), noise, *self.encode_conditioning(batch))
