"""The diffusion model: an MPI encoder, a ControlNet, and a UNet in which each view attends to its neighbors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scenario_gen.models.checkpoint import CheckpointedModule, read_weights
from scenario_gen.models.config import DiffusionConfig
from scenario_gen.models.diffusion.components import build_compact_components, load_stable_diffusion_components
from scenario_gen.models.diffusion.cross_view import CROSS_VIEW_MODULE_NAMES, add_cross_view_attention
from scenario_gen.models.diffusion.lora import LoraAdapters
from scenario_gen.models.diffusion.mpi_encoders import EmbeddingMpiEncoder, SyntheOccMpiEncoder


@dataclass
class FeatureCache:
    """The features of one sampling step, with which the following steps run only the UNet's first level."""

    deep_features: Tensor | None = None
    control_residuals: tuple[Tensor, ...] = ()


class Denoiser(CheckpointedModule[DiffusionConfig]):
    """`codec` is the autoencoder, `text` the text encoder, and `shell_encoder` the MPI encoder."""

    config_class = DiffusionConfig
    alphas: Tensor  # by timestep: noisy = alpha * clean + sigma * standard normal noise
    sigmas: Tensor

    def __init__(self, config: DiffusionConfig, base_directory: Path | None = None) -> None:
        """`base_directory` is a local copy of the configuration's base model, if it has been resolved already."""
        super().__init__(config)
        network = config.network
        if network.base:
            components = load_stable_diffusion_components(str(base_directory or network.base))
        else:
            components = build_compact_components(config)
        self.codec = components.autoencoder
        self.text = components.text_encoder
        self.unet = components.unet
        self.controlnet = components.controlnet
        self.scheduler_config = components.scheduler_config
        alphas_cumprod = torch.tensor(np.cumprod(1 - np.array(self.scheduler_config["trained_betas"])))
        self.register_buffer("alphas", alphas_cumprod.sqrt().float(), persistent=False)
        self.register_buffer("sigmas", (1 - alphas_cumprod).sqrt().float(), persistent=False)
        encoder_class = EmbeddingMpiEncoder if network.shells == "embedded" else SyntheOccMpiEncoder
        self.shell_encoder = encoder_class(self.unet.config.block_out_channels[0], network.latent_stride_px)
        # The MPI is constant across steps, so it is encoded once, outside the ControlNet.
        self.controlnet.controlnet_cond_embedding = nn.Identity()
        add_cross_view_attention(self.unet)
        self.adapters: LoraAdapters | None = None
        if config.distilled:
            self.adapters = LoraAdapters(self.get_lora_target_parameters(), network.adapter_rank)

    def get_lora_target_parameters(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.named_parameters() if name.startswith(("unet.", "controlnet."))}

    def is_checkpoint_tensor(self, name: str) -> bool:
        """Returns whether tensor `name` is trained and saved, as opposed to read from the base model."""
        if not self.config.network.base or name.startswith(("controlnet.", "shell_encoder.", "adapters.")):
            return True
        return any(f".{module_name}." in name for module_name in CROSS_VIEW_MODULE_NAMES)

    def get_checkpoint_state(self) -> dict[str, Tensor]:
        return {name: tensor for name, tensor in self.state_dict().items() if self.is_checkpoint_tensor(name)}

    def load_syntheocc_weights(self, paths: dict[str, Path]) -> None:
        """Loads the files of `resolve_syntheocc_weight_paths`, in which the MPI encoder is part of the ControlNet."""
        self.controlnet.controlnet_cond_embedding = self.shell_encoder
        for name, module in (("controlnet", self.controlnet), ("unet", self.unet)):
            module.load_state_dict(read_weights(paths[name], module.state_dict()))
        self.controlnet.controlnet_cond_embedding = nn.Identity()

    def merge_lora_adapters(self) -> None:
        """Adds the adapters to the weights and removes them."""
        assert self.adapters
        self.load_state_dict(self.adapters.merge_weights(self.get_lora_target_parameters()), strict=False)
        self.adapters = None

    def get_schedule_coefficients(self, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """Returns alpha and sigma at `timesteps`, each as (B, 1, 1, 1)."""
        return self.alphas[timesteps].view(-1, 1, 1, 1), self.sigmas[timesteps].view(-1, 1, 1, 1)

    def forward(
        self,
        noisy: Tensor,
        timesteps: Tensor,
        text: Tensor,
        mpi_features: Tensor,
        neighbor_indices: Tensor,
        cache: FeatureCache | None = None,
    ) -> Tensor:
        """Returns the predicted clean latents. An empty `cache` is filled, and a filled one is reused."""
        alpha, sigma = self.get_schedule_coefficients(timesteps)
        prediction_type = self.scheduler_config["prediction_type"]
        # Scaling by alpha spares the network from learning to ignore an input of pure noise.
        latents = noisy * alpha if prediction_type == "sample" else noisy
        latents = latents.contiguous(memory_format=torch.channels_last)
        attention_inputs = {
            "encoder_hidden_states": text,
            "cross_attention_kwargs": {"neighbor_indices": neighbor_indices},
        }
        if cache is not None and cache.deep_features is not None:
            output = self._run_first_level(latents, timesteps, attention_inputs, cache).float()
        else:
            output = self._run_all_levels(latents, timesteps, attention_inputs, mpi_features, cache).float()
        if prediction_type == "sample":
            return output
        if prediction_type == "v_prediction":
            return alpha * noisy - sigma * output
        return (noisy - sigma * output) / alpha

    def _run_all_levels(
        self,
        latents: Tensor,
        timesteps: Tensor,
        attention_inputs: dict[str, Any],
        mpi_features: Tensor,
        cache: FeatureCache | None,
    ) -> Tensor:
        text = attention_inputs["encoder_hidden_states"]
        down_residuals, mid_residual = self.controlnet(latents, timesteps, text, mpi_features, return_dict=False)
        residuals = {"down_block_additional_residuals": down_residuals, "mid_block_additional_residual": mid_residual}
        if cache is None:
            return self.unet(latents, timesteps, **attention_inputs, **residuals).sample

        def store_deep_features(_module: nn.Module, _inputs: object, output: Tensor) -> None:
            cache.deep_features = output

        cache.control_residuals = down_residuals
        with self.unet.up_blocks[-2].register_forward_hook(store_deep_features):
            return self.unet(latents, timesteps, **attention_inputs, **residuals).sample

    def _run_first_level(
        self, latents: Tensor, timesteps: Tensor, attention_inputs: dict[str, Any], cache: FeatureCache
    ) -> Tensor:
        unet = self.unet
        embedding = unet.time_embedding(unet.get_time_embed(latents, timesteps))
        text_embedding = unet.get_aug_embed(embedding, attention_inputs["encoder_hidden_states"], {})
        if text_embedding is not None:
            embedding = embedding + text_embedding
        down_block = unet.down_blocks[0]
        block_inputs = attention_inputs if getattr(down_block, "has_cross_attention", False) else {}
        features = unet.conv_in(latents)
        skips = (features, *down_block(features, embedding, **block_inputs)[1][:-1])
        skips = tuple(skip + residual for skip, residual in zip(skips, cache.control_residuals, strict=False))
        features = unet.up_blocks[-1](cache.deep_features, skips, embedding, **block_inputs)
        return unet.conv_out(unet.conv_act(unet.conv_norm_out(features)))
