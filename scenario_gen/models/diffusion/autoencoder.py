"""Autoencoders between (B, 3, H, W) images in [-1, 1] and latents."""

import torch
from diffusers import AutoencoderKL
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models.blocks import UNet
from scenario_gen.models.config import UNetConfig

_DETAIL_NETWORK_CONFIG = UNetConfig(widths=(40,), blocks=(2,))


class PatchAutoencoder(nn.Module):
    """The compact models' autoencoder. Latents are the principal components of patches, so encoding is not trained.

    The `decoder` stage trains `detail` to predict the residual of the linear reconstruction.
    """

    mean: Tensor
    basis: Tensor
    scale: Tensor

    def __init__(self, latent_channels: int, latent_stride_px: int) -> None:
        super().__init__()
        self.latent_stride_px = latent_stride_px
        patch_dim = 3 * latent_stride_px**2
        self.register_buffer("mean", torch.zeros(patch_dim))
        self.register_buffer("basis", torch.eye(patch_dim, latent_channels))
        self.register_buffer("scale", torch.ones(latent_channels))
        self.detail = UNet(latent_channels, patch_dim, _DETAIL_NETWORK_CONFIG)

    def _extract_patches(self, images: Tensor) -> Tensor:
        return functional.pixel_unshuffle(images, self.latent_stride_px).movedim(1, -1)

    def fit_pca_basis(self, images: Tensor) -> None:
        """Sets `mean`, `basis` and `scale` from the patches of `images`."""
        patches = self._extract_patches(images).flatten(0, 2)
        variances, eigenvectors = torch.linalg.eigh(torch.cov(patches.T.double()))
        std = variances.flip(0)[: len(self.scale)].clamp(min=1e-8).sqrt()
        self.mean.copy_(patches.mean(0))
        self.basis.copy_(eigenvectors.flip(1)[:, : len(self.scale)])
        # Whitening is partial: full whitening would give faint texture the same loss weight as brightness.
        self.scale.copy_((std * std[0]).sqrt() / 2)

    def encode(self, images: Tensor) -> Tensor:
        with torch.autocast(images.device.type, enabled=False):
            return ((self._extract_patches(images) - self.mean) @ self.basis / self.scale).movedim(-1, 1)

    def decode(self, latents: Tensor) -> Tensor:
        with torch.autocast(latents.device.type, enabled=False):
            patches = (latents.movedim(1, -1) * self.scale) @ self.basis.T + self.mean
        return functional.pixel_shuffle(patches.movedim(-1, 1) + 0.25 * self.detail(latents), self.latent_stride_px)


class StableDiffusionAutoencoder(nn.Module):
    def __init__(self, vae: AutoencoderKL) -> None:
        super().__init__()
        self.vae = vae
        vae.enable_slicing()

    def encode(self, images: Tensor) -> Tensor:
        return self.vae.encode(images).latent_dist.mode().float() * self.vae.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        return self.vae.decode(latents / self.vae.config.scaling_factor).sample.float()
