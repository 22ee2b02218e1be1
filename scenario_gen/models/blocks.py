"""The convolutional blocks of the checker, Dream360 and MPI-JPEG.

None has a normalization layer, so a crop and a full image give the same features.
"""

from itertools import pairwise
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models.config import UNetConfig

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class Conv3x3(nn.Conv2d):
    """A 3x3 convolution with zero padding, or horizontally circular padding after `set_circular_padding`."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, kernel_size=3, stride=stride, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        if self.padding[1] == 0:
            features = torch.cat([features[..., -1:], features, features[..., :1]], dim=-1)
        return super().forward(features)


def set_circular_padding(network: nn.Module, enabled: bool = True) -> None:
    """Makes every `Conv3x3` in `network` treat the left and right edges as adjacent."""
    for layer in network.modules():
        if isinstance(layer, Conv3x3):
            layer.padding = (1, 0 if enabled else 1)


def zero_parameters(layer: ModuleT) -> ModuleT:
    """Sets the parameters of `layer` to zero and returns it."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class ResidualBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.SiLU(), Conv3x3(width, width), nn.SiLU(), zero_parameters(Conv3x3(width, width)))

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _build_residual_stacks(widths: tuple[int, ...], block_counts: tuple[int, ...]) -> nn.ModuleList:
    return nn.ModuleList(
        nn.Sequential(*(ResidualBlock(width) for _ in range(block_count)))
        for width, block_count in zip(widths, block_counts, strict=True)
    )


class Encoder(nn.Module):
    """Maps an image to a feature map per level. `extra_channels` more inputs are added at the last level."""

    def __init__(self, in_channels: int, config: UNetConfig, extra_channels: int = 0) -> None:
        super().__init__()
        widths = config.widths
        self.patch_px = config.patch_px
        entries = [Conv3x3(in_channels * self.patch_px**2, widths[0])]
        entries += [Conv3x3(width, next_width, stride=2) for width, next_width in pairwise(widths)]
        self.entries = nn.ModuleList(entries)
        self.extra = Conv3x3(extra_channels, widths[-1]) if extra_channels else None
        self.bodies = _build_residual_stacks(widths, config.blocks)
        for entry in entries:
            nn.init.kaiming_normal_(entry.weight, nonlinearity="linear")

    def forward(self, images: Tensor, extra: Tensor | None = None) -> list[Tensor]:
        features = functional.pixel_unshuffle(images, self.patch_px).contiguous(memory_format=torch.channels_last)
        feature_maps = []
        for entry, body in zip(self.entries, self.bodies, strict=True):
            features = entry(features)
            if self.extra and body is self.bodies[-1]:
                features = features + self.extra(extra)
            features = body(features)
            feature_maps.append(features)
        return feature_maps


class Decoder(nn.Module):
    """Maps the last level's feature map to an image, with skip connections if it receives every level's."""

    def __init__(self, out_channels: int, config: UNetConfig) -> None:
        super().__init__()
        widths = config.widths
        self.patch_px = config.patch_px
        entries = [Conv3x3(next_width, width) for width, next_width in pairwise(widths)]
        self.entries = nn.ModuleList(entries)
        self.bodies = _build_residual_stacks(widths[:-1], config.blocks[:-1])
        self.head = zero_parameters(Conv3x3(widths[0], out_channels * self.patch_px**2))
        for entry in entries:
            nn.init.kaiming_normal_(entry.weight, nonlinearity="linear")

    def forward(self, feature_maps: list[Tensor]) -> Tensor:
        features = feature_maps[-1]
        for level in reversed(range(len(self.bodies))):
            # CUDA's autocast upsamples in float32.
            features = functional.interpolate(self.entries[level](features), scale_factor=2).to(features.dtype)
            if len(feature_maps) > 1:
                features = features + feature_maps[level]
            features = self.bodies[level](features)
        return functional.pixel_shuffle(self.head(features), self.patch_px).float()


class UNet(nn.Module):
    """An encoder and a decoder with skip connections. Its output is zero at initialization."""

    def __init__(self, in_channels: int, out_channels: int, config: UNetConfig, extra_channels: int = 0) -> None:
        super().__init__()
        self.down = Encoder(in_channels, config, extra_channels)
        self.up = Decoder(out_channels, config)

    def forward(self, images: Tensor, extra: Tensor | None = None) -> Tensor:
        return self.up(self.down(images, extra))


def pad_to_multiple(images: Tensor, multiple_px: int) -> Tensor:
    """Pads the height and width of (B, C, H, W) `images` to multiples of `multiple_px` by replicating the edge."""
    height, width = images.shape[-2:]
    return functional.pad(images, (0, -width % multiple_px, 0, -height % multiple_px), "replicate")
