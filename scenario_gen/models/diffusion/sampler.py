"""Samples canvases from a denoiser and their conditioning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from diffusers import UniPCMultistepScheduler
from torch import Tensor

from scenario_gen.models.checkpoint import autocast_bfloat16, denormalize_images
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.models.diffusion.denoiser import Denoiser, FeatureCache

MIN_GUIDED_TIMESTEP = 300  # lower timesteps determine only fine texture, which does not depend on the caption
FEATURE_CACHE_INTERVAL = 3  # the full network runs once in this many steps
_MIN_STEPS_FOR_FEATURE_CACHE = 12  # with fewer steps, consecutive features differ too much


@dataclass(frozen=True)
class ViewBatch:
    """The V views of one or more samples, on canvases of one size."""

    conditioning: Conditioning
    neighbor_indices: np.ndarray  # (V, 2)
    captions: Sequence[str]
    seeds: Sequence[int]

    @classmethod
    def concatenate_views(cls, batches: Sequence["ViewBatch"]) -> "ViewBatch":
        """Concatenates `batches`, and offsets their neighbor indices."""
        offsets = np.cumsum([0, *(len(batch.seeds) for batch in batches[:-1])])
        return cls(
            Conditioning.concatenate_views([batch.conditioning for batch in batches]),
            np.concatenate([batch.neighbor_indices + offset for batch, offset in zip(batches, offsets, strict=True)]),
            [caption for batch in batches for caption in batch.captions],
            [seed for batch in batches for seed in batch.seeds],
        )


def sample_initial_noise(model: Denoiser, views: ViewBatch) -> Tensor:
    """Returns (V, C, h, w) noise from each view's seed. It is sampled on the CPU, so it is equal on every device."""
    shape = (model.unet.config.in_channels, *views.conditioning.mpi_layers.shape[1:3])
    noise = [torch.randn(shape, generator=torch.Generator().manual_seed(seed)) for seed in views.seeds]
    return torch.stack(noise).to(model.device)


def compute_distilled_timesteps(step_count: int) -> list[int]:
    """Returns `step_count` evenly spaced timesteps, descending from 999."""
    return [round(1000 * (step_count - step) / step_count) - 1 for step in range(step_count)]


class DiffusionSampler:
    """Samples with UniPC, or with the student of a distilled `model` if `steps` and `guidance` are None.

    The student's adapters are merged into `model` in place.
    """

    def __init__(self, model: Denoiser, steps: int | None = None, guidance: float | None = None) -> None:
        network = model.config.network
        self.model = model
        self.distilled = model.config.distilled and steps is None and guidance is None
        if self.distilled:
            self.steps = network.distilled_steps
            self.guidance = 1.0
            model.merge_lora_adapters()
        else:
            self.steps = steps or network.steps
            self.guidance = guidance or network.guidance

    @property
    def device(self) -> torch.device:
        return self.model.device

    @torch.inference_mode()
    def __call__(self, views: ViewBatch) -> np.ndarray:
        """Returns the (V, H, W, 3) uint8 canvases of `views`."""
        model = self.model
        device = self.device
        unique_captions, caption_indices = np.unique(["", *views.captions], return_inverse=True)
        conditioning = Conditioning(*(torch.tensor(array, device=device) for array in views.conditioning))
        tokens = torch.tensor(model.text.tokenize_captions(unique_captions.tolist()), device=device)
        with autocast_bfloat16(device):
            texts = model.text(tokens)
            latents = self.denoise_latents(
                sample_initial_noise(model, views),
                text=texts[caption_indices[1:]],
                empty_text=texts[:1],
                mpi_features=model.shell_encoder(conditioning),
                neighbor_indices=torch.tensor(views.neighbor_indices, device=device),
            )
            return denormalize_images(model.codec.decode(latents))

    def denoise_latents(
        self, latents: Tensor, text: Tensor, empty_text: Tensor, mpi_features: Tensor, neighbor_indices: Tensor
    ) -> Tensor:
        """Returns the clean latents for the initial noise `latents`. `empty_text` embeds the empty caption."""
        model = self.model
        if self.distilled:
            return denoise_with_distilled_model(model, model, latents, text, mpi_features, neighbor_indices)
        scheduler_config = model.scheduler_config | {"prediction_type": "sample"}
        scheduler = UniPCMultistepScheduler(**scheduler_config, timestep_spacing="trailing")
        scheduler.set_timesteps(self.steps, device=latents.device)
        cache_interval = FEATURE_CACHE_INTERVAL if self.steps >= _MIN_STEPS_FOR_FEATURE_CACHE else 1
        for step, timestep in enumerate(scheduler.timesteps):
            # The features change fastest in the first steps, and the last step determines the output.
            is_full_step = step % cache_interval == 0 or step in (1, self.steps - 1)
            if is_full_step:
                cache = FeatureCache()
            predicted = model(latents, timestep, text, mpi_features, neighbor_indices, cache)
            if self.guidance > 1 and timestep >= MIN_GUIDED_TIMESTEP:
                if is_full_step:
                    # Both passes receive the MPI, so guidance applies only to the text.
                    unconditional = model(latents, timestep, empty_text.expand_as(text), mpi_features, neighbor_indices)
                    guidance_delta = predicted - unconditional
                predicted = predicted + (self.guidance - 1) * guidance_delta
            with torch.autocast(latents.device.type, enabled=False):
                latents = scheduler.step(predicted, timestep, latents).prev_sample
        return latents


def denoise_with_distilled_model(
    model: Denoiser, student: Callable[..., Tensor], latents: Tensor, *conditioning: Tensor
) -> Tensor:
    """Runs DDIM from the noise `latents` with `student`, which has the signature and the schedule of `model`."""
    timesteps = torch.tensor(compute_distilled_timesteps(model.config.network.distilled_steps), device=latents.device)
    predicted = student(latents, timesteps[0], *conditioning)
    for previous_timestep, timestep in pairwise(timesteps):
        noise = (latents - model.alphas[previous_timestep] * predicted) / model.sigmas[previous_timestep]
        latents = model.alphas[timestep] * predicted + model.sigmas[timestep] * noise
        predicted = student(latents, timestep, *conditioning)
    return predicted
