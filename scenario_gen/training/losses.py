"""Adversarial and spectral losses."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

_LEAKY_SLOPE = 0.2


class _PatchNetwork(nn.Module):
    def __init__(self, channels: int, width: int, downsample_count: int) -> None:
        super().__init__()
        widths = [channels, *(width * 2**level for level in range(downsample_count))]
        layers = [nn.Conv2d(inputs, outputs, 4, stride=2, padding=1) for inputs, outputs in pairwise(widths)]
        layers.append(nn.Conv2d(widths[-1], widths[-1], 3, padding=1))
        self.layers = nn.ModuleList(layers)
        self.head = nn.Conv2d(widths[-1], 1, 3, padding=1)
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight, _LEAKY_SLOPE)

    def forward(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """Returns each layer's feature map, and the (B, 1, h, w) logits of the patches."""
        features = images.contiguous(memory_format=torch.channels_last)
        feature_maps = []
        for layer in self.layers:
            features = functional.leaky_relu(layer(features), _LEAKY_SLOPE)
            feature_maps.append(features)
        return feature_maps, self.head(features).float()


class PatchDiscriminator(nn.Module):
    """A multi-scale PatchGAN with hinge and feature-matching losses. One backward pass trains it and the generator."""

    def __init__(self, channels: int, width: int, downsample_count: int = 3, scale_count: int = 1) -> None:
        super().__init__()
        self.scales = nn.ModuleList(_PatchNetwork(channels, width, downsample_count) for _ in range(scale_count))

    def forward(self, fake: Tensor, real: Tensor, name: str = "adversarial") -> dict[str, Tensor]:
        """Returns the generator's loss under `name`, and the discriminator's under "`name` critic"."""
        generator_loss = fake.new_zeros(())
        discriminator_loss = fake.new_zeros(())
        for scale_index, network in enumerate(self.scales):
            if scale_index > 0:
                fake = functional.avg_pool2d(fake, 2)
                real = functional.avg_pool2d(real, 2)
            real_features, real_logits = network(real.detach())
            discriminator_loss = discriminator_loss + (1 - real_logits).relu().mean()
            discriminator_loss = discriminator_loss + (1 + network(fake.detach())[1]).relu().mean()
            frozen_parameters = {key: parameter.detach() for key, parameter in network.named_parameters()}
            fake_features, fake_logits = functional_call(network, frozen_parameters, fake)
            matching_loss = sum(
                (fake_map - real_map.detach()).abs().mean() / real_map.detach().abs().mean()
                for fake_map, real_map in zip(fake_features, real_features, strict=True)
            )
            generator_loss = generator_loss + matching_loss / len(real_features) - fake_logits.mean()
        return {name: generator_loss, f"{name} critic": discriminator_loss}


def normalize_gradient(fake: Tensor, weight: float) -> Tensor:
    """Returns a copy of `fake` whose gradient is rescaled to `weight` times the norm of an L1 loss's gradient.

    This is VQGAN's adaptive adversarial weight, without its second backward pass.
    """
    fake = fake.clone()
    if fake.requires_grad:
        fake.register_hook(lambda gradient: gradient * (weight / gradient.numel() ** 0.5 / (gradient.norm() + 1e-20)))
    return fake


def compute_spectra(images: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the Fourier log amplitude (B, C, H, W / 2 + 1) and phase (B, 2C, H, W / 2 + 1) of `images`."""
    spectrum = torch.fft.fftshift(torch.fft.rfft2(images.float(), norm="ortho"), dim=-2)
    amplitude = (spectrum.real.square() + spectrum.imag.square() + 1e-6).sqrt()
    # The phase is encoded as cosine and sine, because the angle is discontinuous.
    return amplitude.log() / 2 + 2, torch.cat([spectrum.real / amplitude, spectrum.imag / amplitude], dim=1)
