"""The sampler of the `controlnet` renderer: Stable Diffusion with pretrained segmentation and depth ControlNets."""

from pathlib import Path

import numpy as np
import torch
from diffusers import ControlNetModel, StableDiffusionControlNetPipeline, UniPCMultistepScheduler

from scenario_gen.core.classes import ADE20K_PALETTE
from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.models.device import select_device
from scenario_gen.models.diffusion.sampler import ViewBatch

_DEFAULT_STEPS = 20
_DEFAULT_GUIDANCE = 7.5
_CONDITIONING_SCALES = [1.0, 0.6]  # segmentation and depth; at 1.0, depth would reproduce a voxel grid's staircase
_PROMPT_PREFIX = "a photograph from a car's camera"


class ControlNetSampler:
    """Generates each view independently. `Conditioning.first_hit_layer` must contain 8-bit inverse depth."""

    def __init__(
        self, base_directory: Path, controlnet_directories: tuple[Path, ...], steps: int | None, guidance: float | None
    ) -> None:
        self.device = select_device()
        options = {"use_safetensors": True, "dtype": torch.float16 if self.device.type == "cuda" else torch.float32}
        try:
            self.pipeline = StableDiffusionControlNetPipeline.from_pretrained(
                base_directory,
                controlnet=[ControlNetModel.from_pretrained(path, **options) for path in controlnet_directories],
                safety_checker=None,
                feature_extractor=None,
                requires_safety_checker=False,
                **options,
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"The controlnet renderer's models cannot be loaded: {summarize_exception(error)}"
            ) from None
        self.pipeline.scheduler = UniPCMultistepScheduler.from_config(self.pipeline.scheduler.config)
        self.pipeline.to(self.device).set_progress_bar_config(disable=True)
        self.steps = steps or _DEFAULT_STEPS
        self.guidance = guidance or _DEFAULT_GUIDANCE

    def __call__(self, views: ViewBatch) -> np.ndarray:
        """Returns the (V, H, W, 3) uint8 canvases of `views`."""
        images = []
        for class_ids, inverse_depth, caption, seed in zip(
            views.conditioning.first_hit_class,
            views.conditioning.first_hit_layer,
            views.captions,
            views.seeds,
            strict=True,
        ):
            control_images = (ADE20K_PALETTE[class_ids], inverse_depth[..., None].repeat(3, axis=2))
            output = self.pipeline(
                f"{_PROMPT_PREFIX}, {caption}",
                [torch.tensor(image).movedim(-1, 0)[None] / 255 for image in control_images],
                num_inference_steps=self.steps,
                guidance_scale=self.guidance,
                controlnet_conditioning_scale=_CONDITIONING_SCALES,
                generator=torch.Generator().manual_seed(seed),
                output_type="np",
            )
            images.append(output.images[0])
        return (255 * np.stack(images)).round().astype(np.uint8)
