"""The sampling loop of diffusers' ControlNet pipeline, which SyntheOcc also uses, as a reference for ours.

Every step encodes the MPI and runs both networks on a doubled batch. The pipeline class itself cannot be used, because
its control input is an image.
"""

import torch
from diffusers import UniPCMultistepScheduler

from scenario_gen.models.checkpoint import autocast_bfloat16, denormalize_images
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.models.diffusion.sampler import sample_initial_noise


class BaselineSampler:
    def __init__(self, model, steps, guidance):
        self.model = model
        self.steps = steps
        self.guidance = guidance
        self.device = model.device

    @torch.inference_mode()
    def __call__(self, views):
        """Returns the (V, H, W, 3) uint8 canvases of the ViewBatch `views`."""
        model = self.model
        device = self.device
        view_count = len(views.seeds)
        scheduler_config = model.scheduler_config | {"prediction_type": "sample"}
        scheduler = UniPCMultistepScheduler(**scheduler_config, timestep_spacing="trailing")
        scheduler.set_timesteps(self.steps, device=device)
        conditioning = Conditioning(
            *(torch.cat([torch.tensor(array, device=device)] * 2) for array in views.conditioning)
        )
        neighbor_indices = torch.tensor(views.neighbor_indices, device=device)
        neighbor_indices = torch.cat([neighbor_indices, neighbor_indices + view_count])
        tokens = model.text.tokenize_captions([""] * view_count + list(views.captions))
        latents = sample_initial_noise(model, views)
        with autocast_bfloat16(device):
            text = model.text(torch.tensor(tokens, device=device))
        for timestep in scheduler.timesteps:
            with autocast_bfloat16(device):
                mpi_features = model.shell_encoder(conditioning)
                outputs = model(torch.cat([latents] * 2), timestep, text, mpi_features, neighbor_indices)
            latents = scheduler.step(torch.lerp(*outputs.chunk(2), self.guidance), timestep, latents).prev_sample
        with autocast_bfloat16(device):
            return denormalize_images(model.codec.decode(latents))
