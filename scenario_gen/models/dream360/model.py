"""Dream360's two stages. Panoramas are (B, 3, H, 2H) in [-1, 1], and masks are (B, 1, H, 2H), 1 where visible."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scenario_gen.models.blocks import UNet, set_circular_padding
from scenario_gen.models.checkpoint import CheckpointedModule
from scenario_gen.models.config import Dream360Config
from scenario_gen.models.dream360.transformer import OutpaintingTransformer
from scenario_gen.models.dream360.vqgan import Vqgan, compute_spherical_angles


class Dream360(CheckpointedModule[Dream360Config]):
    config_class = Dream360Config
    position_encoding: Tensor

    def __init__(self, config: Dream360Config) -> None:
        super().__init__(config)
        network = config.network
        self.target = Vqgan(3, 3, network.target, network)
        self.condition = Vqgan(7, 4, network.condition, network)
        self.transformer = OutpaintingTransformer(network)
        self.refiner = UNet(7, 3, network.refiner)
        set_circular_padding(self.refiner)
        polar, longitude = compute_spherical_angles(network.height_px)
        positions = np.stack(np.broadcast_arrays(2 * polar / np.pi - 1, np.sin(longitude), np.cos(longitude)))
        self.register_buffer("position_encoding", torch.tensor(positions, dtype=torch.float32)[None], persistent=False)

    def build_condition_input(self, panoramas: Tensor, masks: Tensor) -> Tensor:
        """Returns the (B, 7, H, 2H) input of the `condition` S-VQGAN, which reconstructs its first four channels."""
        positions = self.position_encoding.expand(len(masks), -1, -1, -1)
        return torch.cat([panoramas * masks, 2 * masks - 1, positions], dim=1)

    def outpaint_coarse_panoramas(self, panoramas: Tensor, masks: Tensor, seed: int, use_cache: bool = True) -> Tensor:
        """Runs the first stage on `panoramas` of height `height_px`. `use_cache` enables the key-value cache."""
        inputs = self.build_condition_input(panoramas, masks)
        _, condition_tokens = self.condition.encode(inputs, self.condition.compute_codebook())
        tokens = self.transformer.sample_tokens(condition_tokens.flatten(1), seed, use_cache)
        return self.target.decode(self.target.compute_codebook()[tokens.view_as(condition_tokens)])

    def refine_panoramas(self, coarse: Tensor, panoramas: Tensor, masks: Tensor) -> Tensor:
        """Runs the second stage on `coarse`, which has half the resolution of `panoramas` and `masks`."""
        padded = torch.cat([coarse[..., -1:], coarse, coarse[..., :1]], dim=-1)
        upsampled = functional.interpolate(padded, scale_factor=2, mode="bilinear")[..., 2:-2]
        inputs = torch.cat([panoramas * masks, upsampled, 2 * masks - 1], dim=1)
        return torch.lerp(upsampled, panoramas, masks) + self.refiner(inputs)

    def forward(self, panoramas: Tensor, masks: Tensor, seed: int) -> Tensor:
        """Runs both stages on `panoramas` of twice `height_px`. Visible pixels may change slightly."""
        coarse_masks = -functional.max_pool2d(-masks, 2)
        coarse = self.outpaint_coarse_panoramas(functional.avg_pool2d(panoramas, 2), coarse_masks, seed)
        return self.refine_panoramas(coarse, panoramas, masks)
