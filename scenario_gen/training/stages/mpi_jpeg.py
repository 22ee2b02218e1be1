"""Trains the MPI-JPEG embedding and restoration networks through a differentiable JPEG codec."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from scenario_gen.models.mpi_jpeg.carriers import PILOT_COEFFICIENT, modulate_carriers
from scenario_gen.models.mpi_jpeg.constants import PLANE_COUNT
from scenario_gen.models.mpi_jpeg.differentiable_jpeg import get_quantization_tables, simulate_jpeg
from scenario_gen.models.mpi_jpeg.image_edits import apply_color_edits, resize_bicubic, sample_color_edits
from scenario_gen.models.mpi_jpeg.model import MpiJpeg, summarize_planes, to_planes
from scenario_gen.models.mpi_jpeg.planes import (
    add_surface_to_planes,
    build_opaque_planes,
    composite_planes,
    render_novel_views,
)
from scenario_gen.training.base import TensorBatch, TrainingStage
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.losses import PatchDiscriminator, compute_spectra, normalize_gradient

if TYPE_CHECKING:
    from scenario_gen.training.stages.mpi_jpeg_data import MpiJpegDataModule

_FOCAL_PX = (249.0, 249.0)  # that of the paper's 512 px images, for any crop size


@dataclass(frozen=True)
class _RoundTrip:
    """A batch before embedding and after restoration. Images are (B, 3, H, W) in [0, 255]."""

    planes: Tensor
    restored_planes: Tensor
    reference_images: Tensor  # the composited planes
    embedded_images: Tensor
    compressed_images: Tensor  # the embedded images after JPEG
    novel_views: Tensor
    restored_novel_views: Tensor
    levels: Tensor
    restored_levels: Tensor


def _build_planes(colors: Tensor, levels: Tensor, opacity: Tensor) -> Tensor:
    """Converts (B, S, C, H, W) surfaces, of which the first is the opaque background, to RGBA planes."""
    planes = build_opaque_planes(colors[:, 0], levels[:, 0])
    for index in range(1, colors.shape[1]):
        planes = add_surface_to_planes(planes, colors[:, index], levels[:, index], opacity[:, index, None])
    return planes


def _compute_error_db(first: Tensor, second: Tensor) -> Tensor:
    """Returns the (B,) mean squared error in decibels. The offset of 1 keeps a blank crop from dominating the loss."""
    return 10 * ((first - second).square().mean(dim=(1, 2, 3)) + 1).log10()


def _simulate_edits(images: Tensor, quantization_tables: Tensor) -> tuple[Tensor, Tensor]:
    """Recolors, shifts, resizes and recompresses `images`. Returns them realigned, and the (B, 4) color edits."""
    size_px = images.shape[-1]
    color_edits = sample_color_edits(len(images), images.device)
    row_shift, column_shift, resize_choice = torch.randint(8, (3,)).tolist()
    resized_px = size_px
    if resize_choice < 2:
        resized_px = 16 * round(size_px * (0.8 + 0.4 * torch.rand(()).item()) / 16)
    edited = resize_bicubic(apply_color_edits(images, color_edits), (resized_px, resized_px))
    compressed = simulate_jpeg(edited.roll((row_shift, column_shift), (2, 3)), quantization_tables)
    return resize_bicubic(compressed.roll((-row_shift, -column_shift), (2, 3)), (size_px, size_px)), color_edits


class CodecStage(TrainingStage[MpiJpeg, "MpiJpegDataModule"]):
    def __init__(self, model: MpiJpeg, data_module: "MpiJpegDataModule", name: str) -> None:
        super().__init__(model, data_module, name)
        model.requires_grad_(True)
        if self.loss_weights["adversarial"]:
            self.discriminators["pixels"] = PatchDiscriminator(3, self.config.critic_width, scale_count=3)
        # The planes have 128 channels at full resolution, so unfused these functions cost more than the networks.
        compile_function = partial(torch.compile, dynamic=False, disable=not self.config.compile)
        self.build_planes = compile_function(_build_planes)
        self.summarize_planes = compile_function(summarize_planes)
        self.to_planes = compile_function(to_planes)
        self.render_novel_views = compile_function(render_novel_views)

    def sample_batch(self, rng: np.random.Generator) -> ArrayDict:
        recipe = self.data_module.recipe
        batch_size = self.config.batch
        surfaces = self.data_module.sample_surfaces(rng, batch_size, self.config.crop_px)
        angles_deg = rng.uniform(-1, 1, (batch_size, 3)) * recipe.turn_deg
        translations_m = rng.uniform(-1, 1, (batch_size, 3)) * recipe.move_m * (1, 1, 0.5)
        edit_quality = int(recipe.quality + rng.integers(-3, 4))
        return surfaces | {
            "translations_m": translations_m.astype(np.float32),
            "rotations": Rotation.from_euler("xyz", angles_deg, degrees=True).as_matrix().astype(np.float32),
            "quantization_tables": get_quantization_tables(recipe.quality).copy(),
            "edit_quantization_tables": get_quantization_tables(edit_quality).copy(),
        }

    def run_round_trip(self, batch: TensorBatch) -> _RoundTrip:
        """Embeds the batch's planes, compresses the images, edits the fraction `edits` of them, and restores them."""
        model = self.model
        colors = batch["colors"].permute(0, 3, 4, 1, 2) / 255
        levels, opacity = (batch[name].movedim(3, 1)[:, :, None].contiguous() for name in ("levels", "opacity"))
        planes = self.build_planes(colors.contiguous(), levels.float(), opacity / 255)
        visible, occluded = self.summarize_planes(planes)
        embedded = model.embed_planes(planes, visible, occluded)
        pilot_phases = torch.randn_like(embedded[:, :1, ::8, ::8]).sign() * torch.pi / 2
        embedded = modulate_carriers(embedded, [PILOT_COEFFICIENT], model.config.network.carrier_step, pilot_phases)
        compressed = simulate_jpeg(embedded, batch["quantization_tables"])
        received = compressed
        luma_gains = torch.ones_like(compressed[:, :1, :1, :1])
        edit_count = round(self.data_module.recipe.edits * len(compressed))
        if edit_count:
            edited, color_edits = _simulate_edits(compressed[:edit_count], batch["edit_quantization_tables"])
            received = torch.cat([edited, compressed[edit_count:]])
            luma_gains = torch.cat([color_edits[:, 1].view(-1, 1, 1, 1), luma_gains[edit_count:]])
            # The restoration target is the scene with the same color edits.
            plane_colors = 255 * planes[:edit_count, :, :3].flatten(0, 1)
            plane_colors = apply_color_edits(plane_colors, color_edits.repeat_interleave(PLANE_COUNT, 0))
            planes = planes.clone()
            planes[:edit_count, :, :3] = plane_colors.unflatten(0, (edit_count, PLANE_COUNT)) / 255
        output = model.predict_restoration(received, luma_gains)
        restored_planes = self.to_planes(output.contiguous())
        camera_motion = (batch["translations_m"], _FOCAL_PX, batch["rotations"])
        return _RoundTrip(
            planes=planes,
            restored_planes=restored_planes,
            reference_images=255 * visible[:, :3],
            embedded_images=embedded,
            compressed_images=compressed,
            novel_views=255 * self.render_novel_views(planes, *camera_motion),
            restored_novel_views=255 * self.render_novel_views(restored_planes, *camera_motion),
            levels=visible[:, 3:],
            restored_levels=output[:, 3:4] if output.ndim == 4 else composite_planes(restored_planes)[:, 3:],
        )

    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        result = self.run_round_trip(batch)
        reference = result.reference_images
        baseline_db = _compute_error_db(simulate_jpeg(reference, batch["quantization_tables"]), reference)
        excess_db = _compute_error_db(result.compressed_images, reference) - baseline_db
        losses = {
            "render_db": _compute_error_db(result.restored_novel_views, result.novel_views).mean(),
            "excess_db": 0.1 * excess_db.mean() + 2 * (excess_db.mean() - self.data_module.recipe.allowed_db).relu(),
            "levels": (result.restored_levels - result.levels).abs().mean(),
            "picture": functional.mse_loss(result.embedded_images, reference) / 127.5**2,
            "render": functional.mse_loss(result.restored_novel_views, result.novel_views) / 127.5**2,
        }
        if self.loss_weights["planes"]:
            errors = (result.restored_planes - result.planes).square()
            losses["planes"] = (40 * errors[:, :, :3] * result.planes[:, :, 3:]).mean() + errors[:, :, 3:].mean()
        fake = result.embedded_images / 127.5 - 1
        real = reference / 127.5 - 1
        if self.loss_weights["frequency"]:
            # Amplitudes are compared, because on the complex spectrum this would equal the pixel loss (Parseval).
            losses["frequency"] = functional.mse_loss(compute_spectra(fake)[0], compute_spectra(real)[0])
        if self.is_adversarial(progress):
            losses |= self.discriminators["pixels"](normalize_gradient(fake, self.loss_weights["adversarial"]), real)
        return losses | self.compute_perceptual_loss(
            torch.cat([fake, result.restored_novel_views / 127.5 - 1]),
            torch.cat([real, result.novel_views / 127.5 - 1]),
        )

    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        result = self.run_round_trip(batch)
        rows = {
            "JPEG": result.compressed_images,
            "JPEG minus reference, times 10": 10 * (result.compressed_images - result.reference_images) + 128,
            "restored levels": 8 * result.restored_levels.expand(-1, 3, -1, -1),
            "target levels": 8 * result.levels.expand(-1, 3, -1, -1),
            "novel view of the restored planes": result.restored_novel_views,
            "novel view of the target planes": result.novel_views,
        }
        return {title: images / 127.5 - 1 for title, images in rows.items()}
