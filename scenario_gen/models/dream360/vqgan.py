"""S-VQGAN: a VQGAN whose codebook is computed from spherical harmonics."""

import math

import numpy as np
import torch
from scipy.special import sph_harm_y
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models.blocks import Conv3x3, Decoder, Encoder, ResidualBlock, set_circular_padding
from scenario_gen.models.config import Dream360NetworkConfig, UNetConfig

MAX_HARMONIC_DEGREE = 3
_SINE_FREQUENCY = 3  # the harmonics are smooth, so without a sine activation the codes would lie on a 2D manifold


def compute_spherical_angles(height_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (H, 1) polar angles and (1, 2H) longitudes, in radians, of a panorama with H = `height_px`."""
    polar = (np.arange(height_px)[:, None] + 0.5) * np.pi / height_px
    longitude = (np.arange(2 * height_px)[None] + 0.5) * np.pi / height_px - np.pi
    return polar, longitude


def compute_spherical_harmonics(height_px: int) -> np.ndarray:
    """Returns the (16, H, 2H) real orthonormal harmonics up to `MAX_HARMONIC_DEGREE`, with H = `height_px`."""
    polar, longitude = compute_spherical_angles(height_px)
    harmonics = []
    for degree in range(MAX_HARMONIC_DEGREE + 1):
        for order in range(-degree, degree + 1):
            azimuthal = np.sin(-order * longitude) if order < 0 else np.cos(order * longitude)
            harmonics.append(sph_harm_y(degree, abs(order), polar, 0.0).real * azimuthal * (2**0.5 if order else 1))
    return np.stack(harmonics).astype(np.float32)


class _GridEncoder(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, config: UNetConfig) -> None:
        super().__init__()
        self.down = Encoder(in_channels, config)
        self.head = nn.Conv2d(config.widths[-1], out_channels, 1)

    def forward(self, images: Tensor) -> Tensor:
        """Returns (B, rows, columns, D) features."""
        return self.head(self.down(images)[-1]).movedim(1, -1).float()


class _SphericalCodebook(nn.Module):
    """Each position in the output of the mapping network is one code."""

    harmonics: Tensor

    def __init__(self, network: Dream360NetworkConfig) -> None:
        super().__init__()
        harmonics = torch.tensor(compute_spherical_harmonics(network.height_px))
        self.register_buffer("harmonics", harmonics[None], persistent=False)
        self.mapping = _GridEncoder(len(harmonics), network.code_width, network.mapping)

    def forward(self) -> Tensor:
        with torch.autocast(self.harmonics.device.type, enabled=False):
            codes = self.mapping(self.harmonics).flatten(0, 2)
        return (_SINE_FREQUENCY * (codes - codes.mean(0)) / codes.std(0)).sin()


class _LearnedCodebook(nn.Module):
    def __init__(self, network: Dream360NetworkConfig) -> None:
        super().__init__()
        self.codes = nn.Parameter(torch.randn(math.prod(network.token_grid_shape), network.code_width) / 4)

    def forward(self) -> Tensor:
        return self.codes


class Vqgan(nn.Module):
    """Codes and features are compared by cosine similarity, which raises codebook usage."""

    def __init__(self, in_channels: int, out_channels: int, config: UNetConfig, network: Dream360NetworkConfig) -> None:
        super().__init__()
        self.codes = _SphericalCodebook(network) if network.codebook == "spherical" else _LearnedCodebook(network)
        self.encoder = _GridEncoder(in_channels, network.code_width, config)
        width = config.widths[-1]
        self.entry = nn.Sequential(
            Conv3x3(network.code_width, width), *(ResidualBlock(width) for _ in range(config.blocks[-1]))
        )
        self.up = Decoder(out_channels, config)
        set_circular_padding(self)

    def compute_codebook(self) -> Tensor:
        """Returns the (K, D) unit-length codes."""
        return functional.normalize(self.codes(), dim=-1)

    def encode(self, images: Tensor, codebook: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the (B, rows, columns, D) features of `images`, and the index of each one's nearest code."""
        features = functional.normalize(self.encoder(images), dim=-1)
        with torch.autocast(images.device.type, enabled=False):
            return features, (features @ codebook.T).argmax(-1)

    def decode(self, codes: Tensor) -> Tensor:
        """Returns the images for (B, rows, columns, D) `codes`."""
        return self.up([self.entry(codes.movedim(-1, 1) * codes.shape[-1] ** 0.5)])

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the reconstruction, the sum of the commitment and codebook losses, and the tokens."""
        codebook = self.compute_codebook()
        features, tokens = self.encode(images, codebook)
        codes = functional.embedding(tokens, codebook)
        loss = functional.mse_loss(features, codes.detach()) + functional.mse_loss(codes, features.detach())
        return self.decode(features + (codes - features).detach()), loss, tokens
