"""Embeds the RGBA planes of an MPI in the pixels of one JPEG, and restores them."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from scenario_gen.immersive import signature
from scenario_gen.immersive.planes import CUBE_FACE_SIZE_PX, CUBEMAP_SIZE_PX, convert_to_rgba_planes
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.io.images import encode_image
from scenario_gen.models.blocks import pad_to_multiple
from scenario_gen.models.config import WEIGHTS_FILENAME
from scenario_gen.models.mpi_jpeg.carriers import PILOT_COEFFICIENT, modulate_carriers
from scenario_gen.models.mpi_jpeg.differentiable_jpeg import JPEG_BLOCK_PX
from scenario_gen.models.mpi_jpeg.image_edits import resize_bicubic
from scenario_gen.models.mpi_jpeg.model import MpiJpeg, summarize_planes

JPEG_QUALITY = 90
_TILE_SIZE_PX = CUBE_FACE_SIZE_PX  # Planes are embedded tile by tile to bound memory use.


class MpiJpegCodec:
    """The encoder and decoder of the MPI-JPEG checkpoint in `checkpoint_directory`."""

    def __init__(self, checkpoint_directory: Path) -> None:
        self.model = MpiJpeg.from_checkpoint(checkpoint_directory)
        self.checkpoint_digest = compute_file_sha256(checkpoint_directory / WEIGHTS_FILENAME)
        self.carrier_step = self.model.config.network.carrier_step

    @torch.inference_mode()
    def encode_planes(self, planes: np.ndarray, is_cubemap: bool = False) -> bytes:
        """Returns the JPEG of the (PLANE_COUNT, H, W, 4) uint8 `planes`, whose signature records `is_cubemap`."""
        height, width = planes.shape[1:3]
        tile_rows = []
        for top in range(0, height, _TILE_SIZE_PX):
            strip = planes[:, top : top + _TILE_SIZE_PX]
            tiles = [
                self._embed_tile(strip[:, :, left : left + _TILE_SIZE_PX]) for left in range(0, width, _TILE_SIZE_PX)
            ]
            tile_rows.append(torch.cat(tiles, dim=-1))
        images = torch.cat(tile_rows, dim=-2)
        row_count, column_count = (size // JPEG_BLOCK_PX for size in images.shape[2:])
        pattern = signature.generate_pattern(self.checkpoint_digest, row_count, column_count)
        phases = torch.tensor(-pattern if is_cubemap else pattern, device=images.device) * torch.pi / 2
        images = modulate_carriers(images, [PILOT_COEFFICIENT], self.carrier_step, phases)
        image = images[0, :, :height, :width].round().clamp(0, 255).byte().movedim(0, -1).contiguous().cpu().numpy()
        return encode_image(image, "JPEG", quality=JPEG_QUALITY)

    def _embed_tile(self, tile: np.ndarray) -> torch.Tensor:
        planes = torch.tensor(tile, device=self.model.device).movedim(-1, 1).contiguous() / 255
        planes = pad_to_multiple(planes, JPEG_BLOCK_PX)[None]
        planes[:, 0, 3] = 1  # The farthest plane is opaque, regardless of its alpha.
        return self.model.embed_planes(planes, *summarize_planes(planes))

    @torch.inference_mode()
    def decode_planes(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        """Returns the (PLANE_COUNT, H, W, 4) uint8 planes of the (H, W, 3) uint8 `image`, and `is_cubemap`.

        A cropped cubemap does not count as one. Raises InputError if `image` has no planes of this checkpoint.
        """
        match = signature.detect_signature(image, self.checkpoint_digest, self.carrier_step)
        width, height = match.size_px
        left, top = match.offset_px
        was_resized = (height, width) != image.shape[:2]
        images = torch.tensor(image, device=self.model.device).movedim(-1, 0)[None].float()
        if was_resized:
            images = resize_bicubic(images, (height, width))
        block_aligned = pad_to_multiple(functional.pad(images, (left, 0, top, 0), "replicate"), JPEG_BLOCK_PX)
        output = self.model.predict_restoration(block_aligned, match.gain)[..., top : top + height, left : left + width]
        if was_resized:
            output = resize_bicubic(output.flatten(1, -3), image.shape[:2]).unflatten(1, output.shape[1:-2])
        return convert_to_rgba_planes(output), match.is_cubemap and match.size_px == CUBEMAP_SIZE_PX
