"""The embedding and restoration networks. Images are (B, 3, H, W) in [0, 255], and H and W are multiples of 8."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models.blocks import Conv3x3, Decoder, Encoder, UNet
from scenario_gen.models.checkpoint import CheckpointedModule
from scenario_gen.models.config import MpiJpegConfig
from scenario_gen.models.mpi_jpeg.carriers import CARRIER_COEFFICIENTS, compute_carrier_phases, modulate_carriers
from scenario_gen.models.mpi_jpeg.constants import PLANE_COUNT
from scenario_gen.models.mpi_jpeg.differentiable_jpeg import JPEG_BLOCK_PX
from scenario_gen.models.mpi_jpeg.planes import (
    add_surface_to_planes,
    build_opaque_planes,
    composite_occluded_planes,
    composite_planes,
)

_LEVEL_SCALE = 8  # planes per unit of a network's input or output


class MpiJpeg(CheckpointedModule[MpiJpegConfig]):
    config_class = MpiJpegConfig

    def __init__(self, config: MpiJpegConfig) -> None:
        super().__init__(config)
        network = config.network
        self.carrier_coefficients = CARRIER_COEFFICIENTS[: network.carriers]
        # The input is every plane's premultiplied color and alpha.
        self.fusion = nn.Conv2d(4 * PLANE_COUNT, network.fusion_width, 1)
        self.down = Encoder(network.fusion_width + 8, network.embedding)
        self.up = Decoder(3, network.embedding)
        self.message = Conv3x3(network.embedding.widths[-1], 2 * network.carriers) if network.carriers else None
        # Each carrier's phase per unit of level. Two start as a coarse and a fine depth code, which speeds up training.
        self.turns = nn.Parameter(torch.tensor([1.2, 4.8, *[0.0] * network.carriers][: network.carriers]))
        out_channels = 8 if network.head == "surfaces" else 4 * PLANE_COUNT
        self.restoration = UNet(3, out_channels, network.restoration, extra_channels=2 * network.carriers)

    def embed_planes(self, planes: Tensor, visible: Tensor, occluded: Tensor) -> Tensor:
        """Returns the images that embed `planes`. `visible` and `occluded` are `summarize_planes(planes)`."""
        alpha = planes[:, :, 3:]
        levels = visible[:, 3:] / _LEVEL_SCALE
        fused = self.fusion(torch.cat([(2 * planes[:, :, :3] - 1) * alpha, alpha], dim=2).flatten(1, 2))
        difference = occluded - visible
        inputs = [fused, 4 * visible[:, :3] - 2, levels - 1, 4 * difference[:, :3], difference[:, 3:] / 4]
        feature_maps = self.down(torch.cat(inputs, dim=1))
        images = 255 * visible[:, :3] + 2 * self.up(feature_maps)
        if self.message is None:
            return images
        phases, strength_logits = self.message(feature_maps[-1]).float().chunk(2, dim=1)
        phases = phases + self.turns[:, None, None] * functional.avg_pool2d(levels, JPEG_BLOCK_PX)
        strength = (strength_logits / 2 + 3).sigmoid()
        return modulate_carriers(images, self.carrier_coefficients, self.config.network.carrier_step, phases, strength)

    def predict_restoration(self, images: Tensor, gain: Tensor | float = 1.0) -> Tensor:
        """Returns the input of `to_planes`. `gain` is the factor by which an edit has scaled the luma of `images`."""
        phases = compute_carrier_phases(images, self.carrier_coefficients, self.config.network.carrier_step * gain)
        output = self.restoration(images / 64 - 2, torch.cat([phases.cos(), phases.sin()], dim=1))
        colors = images / 255
        if self.config.network.head == "planes":
            planes = output.unflatten(1, (PLANE_COUNT, 4))
            return torch.cat([colors[:, None] + planes[:, :, :3] / 4, planes[:, :, 3:].sigmoid()], dim=2)
        front_levels = _LEVEL_SCALE * (output[:, 3:4] + 1)
        back_levels = front_levels - _LEVEL_SCALE / 2 * functional.softplus(output[:, 7:] - 1)
        return torch.cat([colors + output[:, :3] / 64, front_levels, colors + output[:, 4:7] / 4, back_levels], dim=1)


def summarize_planes(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the (B, 4, H, W) color and level of the visible surface of `planes`, and of the content behind it."""
    visible = composite_planes(planes)
    return visible, composite_occluded_planes(planes, visible[:, 3:])


def to_planes(output: Tensor) -> Tensor:
    """Converts `output`, the (B, 8, H, W) color and level of a front and a back surface, to planes.

    An `output` that consists of planes already is returned unchanged.
    """
    if output.ndim == 5:
        return output
    front_levels = output[:, 3:4].clamp(0, PLANE_COUNT - 1)
    back_levels = output[:, 7:8].clamp(0, PLANE_COUNT - 1)
    planes = build_opaque_planes(output[:, 4:7], torch.minimum(back_levels, front_levels))
    return add_surface_to_planes(planes, output[:, :3], front_levels)
