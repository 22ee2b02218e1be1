"""libjpeg's 4:2:0 compression with straight-through rounding. Images are (B, 3, H, W) in [0, 255]."""

import io
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional

JPEG_BLOCK_PX = 8
_YCBCR_FROM_RGB = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


class _Matrices(NamedTuple):
    block_dct: Tensor
    ycbcr_from_rgb: Tensor
    rgb_from_ycbcr: Tensor


@cache
def _get_matrices(device: torch.device) -> _Matrices:
    dct_1d = dct(np.eye(JPEG_BLOCK_PX), norm="ortho", axis=0)
    matrices = (np.kron(dct_1d, dct_1d), _YCBCR_FROM_RGB, np.linalg.inv(_YCBCR_FROM_RGB))
    # A cached inference tensor could not be used in training later.
    with torch.inference_mode(False):
        return _Matrices(*(torch.tensor(matrix, dtype=torch.float32, device=device) for matrix in matrices))


@cache
def get_quantization_tables(quality: int) -> np.ndarray:
    """Returns libjpeg's (2, 64) luma and chroma quantization tables for `quality`."""
    buffer = io.BytesIO()
    Image.new("RGB", (JPEG_BLOCK_PX, JPEG_BLOCK_PX)).save(buffer, "JPEG", quality=quality)
    buffer.seek(0)
    return np.array(list(JpegImageFile(buffer).quantization.values()), np.float32)


def _transform_channels(matrix: Tensor, images: Tensor) -> Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return (images.movedim(1, -1) @ matrix.T).movedim(-1, 1)


def to_ycbcr(images: Tensor) -> Tensor:
    """Converts RGB `images` to YCbCr, with the chroma centered on 0."""
    return _transform_channels(_get_matrices(images.device).ycbcr_from_rgb, images)


def from_ycbcr(images: Tensor) -> Tensor:
    """Inverts `to_ycbcr`."""
    return _transform_channels(_get_matrices(images.device).rgb_from_ycbcr, images)


def compute_block_dct(channel: Tensor) -> Tensor:
    """Returns the (B, 64, H / 8, W / 8) DCT coefficients of a (B, 1, H, W) `channel`."""
    blocks = functional.pixel_unshuffle(channel, JPEG_BLOCK_PX)
    return _transform_channels(_get_matrices(channel.device).block_dct, blocks)


def compute_inverse_block_dct(coefficients: Tensor) -> Tensor:
    """Inverts `compute_block_dct`."""
    blocks = _transform_channels(_get_matrices(coefficients.device).block_dct.T, coefficients)
    return functional.pixel_shuffle(blocks, JPEG_BLOCK_PX)


def round_straight_through(values: Tensor) -> Tensor:
    """Rounds `values`, with the gradient of the identity."""
    return values + (values.round() - values).detach()


def _quantize_channel(channel: Tensor, table: Tensor) -> Tensor:
    steps = table[:, None, None]
    coefficients = round_straight_through(compute_block_dct(channel) / steps) * steps
    return round_straight_through(compute_inverse_block_dct(coefficients))


def simulate_jpeg(images: Tensor, quantization_tables: Tensor) -> Tensor:
    """Compresses and decompresses `images`, whose H and W are multiples of 16, with (2, 64) `quantization_tables`."""
    ycbcr = round_straight_through(to_ycbcr(round_straight_through(images.clamp(0, 255))))
    chroma = _quantize_channel(functional.avg_pool2d(ycbcr[:, 1:], 2).flatten(0, 1)[:, None], quantization_tables[1])
    chroma = functional.interpolate(chroma.view(len(ycbcr), 2, *chroma.shape[2:]), scale_factor=2, mode="bilinear")
    luma = _quantize_channel(ycbcr[:, :1] - 128, quantization_tables[0]) + 128
    return round_straight_through(from_ycbcr(torch.cat([luma, chroma], dim=1))).clamp(0, 255)
