"""The `syntheocc-fe`, `mivifi` and `controlnet` renderers. Only `load_model` imports torch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.cameras.resampling import compute_canvas_scale
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.classes import CLASS_PALETTE
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import IgnoreReason
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.labeling.ignore_rules import ConditioningCoverage, get_geometric_ignore_reason
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.raycast.view import View
from scenario_gen.renderers.base import RenderedView, Renderer, RenderOutput, RenderRequest
from scenario_gen.renderers.diffusion.batch import DiffusionInput, GeneratedView
from scenario_gen.renderers.diffusion.canvas import (
    build_canvases,
    build_controlnet_conditioning,
    build_mpi_conditioning,
    warp_from_canvas,
)
from scenario_gen.renderers.diffusion.model_paths import DiffusionModelPaths
from scenario_gen.renderers.diffusion.verification import ReferenceRender, build_verification_record
from scenario_gen.renderers.raytrace.renderer import sample_request_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_srgb_image
from scenario_gen.spec.scenario import Scenario
from scenario_gen.spec.schema import Spec

if TYPE_CHECKING:
    from scenario_gen.renderers.diffusion.model import DiffusionModel, ImageSampler

_DEFAULT_CONDITIONS = {"time": "day", "weather": "clear"}
_MAX_LISTED_WORDS = 40
ModelOutput = tuple[DiffusionInput, list[GeneratedView]]


class DiffusionRenderer(Renderer):
    """Generates images from a semantic MPI with the models at `paths`."""

    uses_model = True
    uses_prompt = True
    model: "DiffusionModel"  # set by load_model

    def __init__(self, paths: DiffusionModelPaths) -> None:
        self.paths = paths

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        """Resolves the models of `scenario`. Raises InputError if they were not trained on its time or weather."""
        options = scenario.base_spec.renderer
        try:
            paths = cls._resolve_paths(options)
        except InputError as error:
            raise InputError(f"{scenario.locate_key('renderer', 'checkpoint')}: {error}") from None
        specs = scenario.build_boundary_specs()
        # The images would show a clear day, while the dataset would record other conditions.
        for key, default in _DEFAULT_CONDITIONS.items():
            values = sorted({getattr(spec.conditions, key) for spec in specs} - {default})
            if unknown_words := paths.config.find_unknown_words(" ".join(values)):
                raise InputError(
                    f"{scenario.locate_key('conditions', key)}: conditions.{key}: the {options.name} checkpoint was "
                    f"not trained on '{unknown_words[0]}'. Use raytrace, or train a checkpoint on such images."
                )
        return cls(paths)

    @property
    def label_source(self) -> str:
        # This wording is part of format version 1.
        return f"geometry of a diffusion picture, {'checked by a model' if self.paths.verifier else 'not verified'}"

    def prepare_input(self, request: RenderRequest) -> DiffusionInput:
        """Builds the conditioning of `request`, and the reference renders that verification needs."""
        cameras = tuple(view.camera for view in request.views)
        canvases = tuple(build_canvases(cameras, self.paths.options.name, self.paths.config.network))
        sample = DiffusionInput(
            seed=request.seed,
            caption=request.caption,
            extinction_per_m=sample_request_lighting(request).sky.extinction_per_m,
            cameras=cameras,
            canvases=canvases,
            conditioning=self._build_conditioning(request, canvases),
        )
        view_indices = range(len(cameras))
        ignore_reasons = tuple(self._get_ignore_reasons(request, sample, index) for index in view_indices)
        sample = replace(sample, ignore_reasons=ignore_reasons)
        if self.paths.verifier is None:
            return sample
        return replace(sample, references=tuple(_render_reference(request, sample, index) for index in view_indices))

    def load_model(self, thread_count: int | None) -> str:
        import torch

        from scenario_gen.renderers.diffusion.model import DiffusionModel

        if thread_count:
            torch.set_num_threads(thread_count)
        self.model = DiffusionModel(self._load_sampler(), self.paths)
        return str(self.model.sampler.device)

    def render_batch(self, inputs: Sequence[DiffusionInput]) -> list[ModelOutput]:
        """Generates and verifies the canvases of `inputs`."""
        return list(zip(inputs, self.model.generate_views(inputs), strict=True))

    def postprocess_output(self, output: ModelOutput) -> RenderOutput:
        """Warps each canvas of `output` to its camera's lens, and converts it to radiance."""
        sample, generated_views = output
        views = []
        for index, (generated, camera) in enumerate(zip(generated_views, sample.cameras, strict=True)):
            image = warp_from_canvas(generated.canvas_image, sample.canvases[index].lens, camera.lens)
            if camera.ego_mask:
                image[camera.ego_mask.to_array()] = 0
            view = RenderedView.from_srgb(image, ignore_reasons=sample.ignore_reasons[index])
            if result := generated.verification:
                record = build_verification_record(result, generated.attempt_count, camera.lens.size_px)
                view = replace(view, verdicts=result.verdicts, verification=record)
            views.append(view)
        return RenderOutput(tuple(views), sample.extinction_per_m)

    def list_model_files(self) -> list[Path]:
        return self.paths.list_files()

    def describe_checkpoint(self) -> dict[str, str]:
        weights_path = next(path for path in self.list_model_files() if path.suffix == ".safetensors")
        return {"name": self.paths.checkpoint.name, "sha256": compute_file_sha256(weights_path)}

    def remap_paths(self, remap_path: Callable[[Path], Path]) -> Self:
        return type(self)(self.paths.remap_paths(remap_path))

    def list_warnings(self, specs: Sequence[Spec]) -> list[str]:
        config = self.paths.config
        warnings = []
        if self.paths.options.checkpoint is None and not config.network.base:
            warnings.append(f"The bundled {self.paths.options.name} checkpoint is compact and not photoreal.")
        if self.paths.verifier is None:
            warnings.append("Diffusion labels come from the geometry. They are not verified against the images.")
        prompts = sorted({spec.conditions.prompt for spec in specs if spec.conditions.prompt})
        if unknown_words := config.find_unknown_words(" ".join(prompts)):
            warnings.append(
                f"The checkpoint does not know these words, so they have no effect: {', '.join(unknown_words)}. "
                f"It knows: {', '.join(config.vocabulary[:_MAX_LISTED_WORDS])}."
            )
        return warnings

    def render_debug_images(self, request: RenderRequest, render_input: DiffusionInput) -> dict[str, list[np.ndarray]]:
        lighting = sample_request_lighting(request)
        conditioning_images = [
            CLASS_PALETTE[render_input.warp_first_hit_class(index)]
            * get_pixel_rays(camera.lens).get_valid_mask()[..., None]
            for index, camera in enumerate(render_input.cameras)
        ]
        return {
            "semantic MPI, first hit": conditioning_images,
            "ray-traced reference": [raytrace_srgb_image(view, lighting) for view in request.views],
        }

    @staticmethod
    def _resolve_paths(options: Any) -> DiffusionModelPaths:
        return DiffusionModelPaths.from_spec(options)

    def _build_conditioning(self, request: RenderRequest, canvases: Sequence[Camera]) -> Conditioning:
        return build_mpi_conditioning(request.scene, canvases, self.paths.config.network)

    def _load_sampler(self) -> "ImageSampler":
        from scenario_gen.models.diffusion.denoiser import Denoiser
        from scenario_gen.models.diffusion.sampler import DiffusionSampler

        denoiser = Denoiser.from_checkpoint(self.paths.checkpoint, self.paths.stable_diffusion)
        return DiffusionSampler(denoiser, self.paths.options.steps, self.paths.options.guidance)

    def _get_ignore_reasons(
        self, request: RenderRequest, sample: DiffusionInput, view_index: int
    ) -> dict[int, IgnoreReason]:
        scale = compute_canvas_scale(sample.cameras[view_index].lens, sample.canvases[view_index].lens)
        coverage = ConditioningCoverage(sample.warp_first_hit_class(view_index), self.paths.config.classes, scale)
        return {
            label.instance: reason
            for label in request.labels[view_index]
            if (reason := get_geometric_ignore_reason(label, request.spec.labels, coverage))
        }


class ControlNetRenderer(DiffusionRenderer):
    """Generates each view on its own with Stable Diffusion, from its semantic and depth passes."""

    @staticmethod
    def _resolve_paths(options: Any) -> DiffusionModelPaths:
        return DiffusionModelPaths.from_controlnet_spec(options)

    def _build_conditioning(self, request: RenderRequest, canvases: Sequence[Camera]) -> Conditioning:
        return build_controlnet_conditioning(request.views[0].accelerated_scene, canvases)

    def _load_sampler(self) -> "ImageSampler":
        from scenario_gen.models.diffusion.controlnet import ControlNetSampler

        options = self.paths.options
        return ControlNetSampler(self.paths.checkpoint, self.paths.controlnets, options.steps, options.guidance)


def _render_reference(request: RenderRequest, sample: DiffusionInput, view_index: int) -> ReferenceRender:
    camera = sample.cameras[view_index].with_resolution(sample.get_verification_lens(view_index).size_px)
    view = View(request.views[view_index].accelerated_scene, camera)
    class_name_by_instance = {
        label.instance: label.class_name
        for label in request.labels[view_index]
        if label.instance not in sample.ignore_reasons[view_index]
    }
    image = raytrace_srgb_image(view, sample_request_lighting(request))
    return ReferenceRender(image, view.render_semantic_pass(), view.render_instance_pass(), class_name_by_instance)
