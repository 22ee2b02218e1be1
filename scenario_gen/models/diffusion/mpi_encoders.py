"""The MPI encoders. Both encode each latent position independently, and neither depends on the timestep."""

import torch
from torch import Tensor, nn

from scenario_gen.core.classes import CLASS_ID
from scenario_gen.models.blocks import zero_parameters
from scenario_gen.models.diffusion.conditioning import MPI_LAYER_COUNT, Conditioning

_CLASS_SLOT_COUNT = 36
_PIXEL_HIDDEN_DIM = 24
_PIXEL_OUTPUT_DIM = 8
_OUTPUT_GAIN = 4  # at initialization, the MPI features then have the magnitude of the noise
# SyntheOcc's weights expect nuScenes' class ids.
_NUSCENES_MANMADE_ID = 15
_NUSCENES_CLASS_IDS = {
    **{"sky": 0, "no_ray": 0, "barrier": 1, "chain": 1, "bicycle": 2, "scooter": 2, "bus": 3, "car": 4, "ego": 4},
    **{"motorcycle": 6, "person": 7, "rider": 7, "cone": 8, "bollard": 8, "truck": 10},
    **{"road": 11, "sidewalk": 13, "terrain": 14, "vegetation": 16},
}


def _build_lookup_table(value_by_class: dict[str, int], default: int) -> Tensor:
    """Returns (256,) float32 values by class id."""
    table = torch.full((256,), float(default))
    table[[CLASS_ID[name] for name in value_by_class]] = torch.tensor([*value_by_class.values()], dtype=torch.float32)
    return table


class EmbeddingMpiEncoder(nn.Module):
    """Embeds classes. The first hit is encoded per pixel, so boundaries are located more finely than the latents."""

    slots: Tensor

    def __init__(self, width: int, latent_stride_px: int) -> None:
        super().__init__()
        # The table is saved with the weights, so that classes can be added later.
        slot_by_class = {name: slot for slot, name in enumerate(CLASS_ID)}
        self.register_buffer("slots", _build_lookup_table(slot_by_class, default=slot_by_class["other"]))
        self.pixel = nn.Sequential(
            nn.Linear(_CLASS_SLOT_COUNT + 4, _PIXEL_HIDDEN_DIM, bias=False),
            nn.ReLU(),
            nn.Linear(_PIXEL_HIDDEN_DIM, _PIXEL_OUTPUT_DIM),
        )
        self.first = nn.Conv2d(_PIXEL_OUTPUT_DIM, 2 * width, latent_stride_px, stride=latent_stride_px)
        self.behind = zero_parameters(nn.Conv2d(MPI_LAYER_COUNT, 2 * width, 1))
        self.mix = nn.Sequential(nn.SiLU(), nn.Conv2d(2 * width, width, 1))
        nn.init.normal_(next(self.pixel.parameters()))

    def forward(self, conditioning: Conditioning) -> Tensor:
        """Returns (V, `width`, h, w) features."""
        device = self.slots.device
        height_m = conditioning.height_m.float()
        log_range = conditioning.first_hit_layer.float().log1p() / 2 - 1.5
        # The heights of wheels, windows, legs and heads differ by decimeters, and those of floors by meters.
        clamped_m = height_m.clamp(0, 2)
        geometry = torch.stack([log_range, height_m.asinh() / 2, 2 * clamped_m - 2, (5 * clamped_m).sin()], dim=-1)
        # The backward pass of `nn.Embedding` is slow for millions of pixels, so the classes are one-hot.
        slots = self.slots[conditioning.first_hit_class.int()]
        one_hot_classes = slots[..., None] == torch.arange(_CLASS_SLOT_COUNT, device=device)
        pixel_features = self.pixel(torch.cat([one_hot_classes, geometry], dim=-1))
        occupancy_bits = conditioning.mpi_layers[..., None] >> torch.arange(8, dtype=torch.uint8, device=device) & 1
        first_hit_features = self.first(pixel_features.movedim(-1, 1))
        occupancy_features = self.behind(occupancy_bits.flatten(-2).movedim(-1, 1).float())
        return _OUTPUT_GAIN * self.mix(first_hit_features + occupancy_features)


class SyntheOccMpiEncoder(nn.Module):
    """SyntheOcc's encoder, with its tensor names. It reads class ids as scalar values."""

    nuscenes_ids: Tensor

    def __init__(self, width: int, latent_stride_px: int) -> None:
        super().__init__()
        self.latent_stride_px = latent_stride_px
        table = _build_lookup_table(_NUSCENES_CLASS_IDS, default=_NUSCENES_MANMADE_ID)
        self.register_buffer("nuscenes_ids", table, persistent=False)
        self.position_encoder = nn.Sequential(
            nn.Conv2d(MPI_LAYER_COUNT + 1, width, 1), nn.ReLU(), nn.Conv2d(width, width, 1)
        )

    def forward(self, conditioning: Conditioning) -> Tensor:
        """Returns (V, `width`, h, w) features."""
        centers = slice(self.latent_stride_px // 2, None, self.latent_stride_px)
        classes = torch.cat([conditioning.mpi_layers, conditioning.first_hit_class[:, centers, centers, None]], dim=-1)
        return self.position_encoder(self.nuscenes_ids[classes.int()].movedim(-1, 1))
