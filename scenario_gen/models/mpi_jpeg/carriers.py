"""Quantization index modulation of JPEG's DCT coefficients. Images are (B, 3, H, W) in [0, 255].

A value is encoded as the phase of a coefficient: its remainder modulo a step. The distortion is the same for any
texture, and the texture does not interfere with decoding.
"""

import torch
from torch import Tensor

from scenario_gen.models.mpi_jpeg.differentiable_jpeg import compute_block_dct, compute_inverse_block_dct, to_ycbcr

# The indices (row × 8 + column) of the luma coefficients that JPEG quality 90 quantizes most finely.
PILOT_COEFFICIENT = 18
CARRIER_COEFFICIENTS = [9, 2, 16, 10, 17, 3, 24, 25, 1, 8, 11, 32, 19]


def compute_carrier_phases(images: Tensor, coefficient_indices: list[int], step: float | Tensor) -> Tensor:
    """Returns the (B, C, H / 8, W / 8) phases in radians of the C `coefficient_indices`, with period `step`."""
    return compute_block_dct(to_ycbcr(images)[:, :1])[:, coefficient_indices] * (2 * torch.pi / step)


def modulate_carriers(
    images: Tensor, coefficient_indices: list[int], step: float, target_phases: Tensor, strength: Tensor | float = 1.0
) -> Tensor:
    """Returns `images` with each coefficient moved by the fraction `strength` toward its nearest target phase."""
    phases = compute_carrier_phases(images, coefficient_indices, step)
    phase_errors = torch.remainder(target_phases - phases + torch.pi, 2 * torch.pi) - torch.pi
    deltas = phase_errors.new_zeros(len(phase_errors), 64, *phase_errors.shape[2:])
    deltas[:, coefficient_indices] = strength * phase_errors * (step / (2 * torch.pi))
    return images + compute_inverse_block_dct(deltas)
