"""The values that pass between a diffusion renderer's CPU stages and its model."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.labels import IgnoreReason
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.renderers.diffusion.canvas import compute_size_at_canvas_scale, warp_from_canvas
from scenario_gen.renderers.diffusion.verification import ReferenceRender, VerificationResult


@dataclass(frozen=True)
class DiffusionInput:
    """One sample. Each tuple has an element per view."""

    seed: int
    caption: str
    extinction_per_m: float
    cameras: tuple[Camera, ...]
    canvases: tuple[Camera, ...]  # each camera with the model's working projection as its lens
    conditioning: Conditioning
    ignore_reasons: tuple[dict[int, IgnoreReason], ...] = ()  # by instance id
    references: tuple[ReferenceRender, ...] = ()  # empty without verification

    def get_verification_lens(self, view_index: int) -> Lens:
        """Returns the lens of view `view_index` at its canvas's scale, at which its image is verified."""
        lens = self.cameras[view_index].lens
        return lens.with_resolution(*compute_size_at_canvas_scale(self.canvases[view_index].lens, lens))

    def warp_first_hit_class(self, view_index: int) -> np.ndarray:
        """Returns the (H, W) class ids that condition the model, through the camera of view `view_index`."""
        class_ids = self.conditioning.first_hit_class[view_index]
        return warp_from_canvas(class_ids, self.canvases[view_index].lens, self.cameras[view_index].lens, True)


@dataclass(frozen=True)
class GeneratedView:
    """The attempt with the fewest verification errors."""

    canvas_image: np.ndarray  # (H, W, 3) uint8 sRGB
    verification: VerificationResult | None
    attempt_count: int

    @property
    def error_count(self) -> int:
        return self.verification.error_count if self.verification else 0
