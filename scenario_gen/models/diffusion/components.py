"""The diffusers networks of the compact and the full-size model, and the location of SyntheOcc's public weights."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from diffusers import AutoencoderKL, ControlNetModel, DDPMScheduler, UNet2DConditionModel

from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.core.extras import require_extra
from scenario_gen.models.config import DiffusionConfig
from scenario_gen.models.diffusion.autoencoder import PatchAutoencoder, StableDiffusionAutoencoder
from scenario_gen.models.diffusion.text_encoders import WORD_EMBEDDING_DIM, ClipTextEncoder, WordEmbedding
from scenario_gen.models.hub import DIFFUSERS_WEIGHTS_FILENAME, STABLE_DIFFUSION_FILE_PATTERNS, resolve_model_directory


class DiffusionComponents(NamedTuple):
    autoencoder: PatchAutoencoder | StableDiffusionAutoencoder
    text_encoder: WordEmbedding | ClipTextEncoder
    unet: UNet2DConditionModel
    controlnet: ControlNetModel
    scheduler_config: dict[str, Any]  # keyword arguments of a diffusers scheduler


def build_compact_components(config: DiffusionConfig) -> DiffusionComponents:
    """Returns randomly initialized components for a `config` without a base model."""
    network = config.network
    level_count = len(network.widths)
    common_options = {
        "in_channels": network.latent_channels,
        "block_out_channels": network.widths,
        "layers_per_block": 1,
        "norm_num_groups": 8,
        "attention_head_dim": 2,
        "cross_attention_dim": WORD_EMBEDDING_DIM,
        "use_linear_projection": True,
        # Adding the caption to the timestep embedding conditions the levels that have no attention.
        "addition_embed_type": "text",
        "addition_embed_type_num_heads": 4,
    }
    unet = UNet2DConditionModel(
        **common_options,
        out_channels=network.latent_channels,
        down_block_types=("DownBlock2D",) * (level_count - 1) + ("CrossAttnDownBlock2D",),
        up_block_types=("UpBlock2D",) * level_count,
    )
    # The ControlNet only encodes the scene, so it has no attention.
    controlnet = ControlNetModel(
        **common_options,
        down_block_types=("DownBlock2D",) * level_count,
        mid_block_type="UNetMidBlock2D",
        conditioning_embedding_out_channels=(1,),
    )
    # This is the cosine schedule, with the noise multiplied by `noise_scale`.
    alphas_cumprod = 1 / (1 + (network.noise_scale * np.tan(np.linspace(0, 0.995 * np.pi / 2, 1001))) ** 2)
    betas = 1 - alphas_cumprod[1:] / alphas_cumprod[:-1]
    return DiffusionComponents(
        autoencoder=PatchAutoencoder(network.latent_channels, network.latent_stride_px),
        text_encoder=WordEmbedding(config.vocabulary),
        unet=unet,
        controlnet=controlnet,
        scheduler_config={"trained_betas": betas.tolist(), "prediction_type": network.prediction},
    )


def load_stable_diffusion_components(base: str) -> DiffusionComponents:
    """Loads Stable Diffusion from the directory or hub id `base`, and initializes a ControlNet from its UNet."""
    require_extra("transformers", "full")
    directory = resolve_model_directory(base, STABLE_DIFFUSION_FILE_PATTERNS)
    options = {"use_safetensors": True, "dtype": torch.float32}
    try:
        unet = UNet2DConditionModel.from_pretrained(directory / "unet", **options)
        autoencoder = StableDiffusionAutoencoder(AutoencoderKL.from_pretrained(directory / "vae", **options))
        text_encoder = ClipTextEncoder(directory)
        scheduler = DDPMScheduler.from_pretrained(directory / "scheduler")
    except (OSError, ValueError) as error:
        raise InputError(
            f"{base}: not Stable Diffusion in the diffusers format: {summarize_exception(error)}"
        ) from None
    scheduler_config = {"trained_betas": scheduler.betas.tolist(), "prediction_type": scheduler.config.prediction_type}
    return DiffusionComponents(autoencoder, text_encoder, unet, ControlNetModel.from_unet(unet), scheduler_config)


def resolve_syntheocc_weight_paths(name: str) -> dict[str, Path]:
    """Returns the weights files of `controlnet` and `unet` in SyntheOcc's directory or hub id `name`."""
    directory = resolve_model_directory(name, (f"*/{DIFFUSERS_WEIGHTS_FILENAME}",))
    if not (directory / "unet").is_dir():
        directory /= "train_syntheocc"
    return {component: directory / component / DIFFUSERS_WEIGHTS_FILENAME for component in ("controlnet", "unet")}
