"""The one list of stages that turns a sample's key into its files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from scenario_gen.engine.stages import Job, ModelStage, Stage, TaskStage
from scenario_gen.pipeline.labeling import SampleGeometry, label_scene
from scenario_gen.pipeline.plan import Plan, SampleKey
from scenario_gen.pipeline.postprocessing import (
    RenderedSample,
    encode_immersive_sample,
    encode_sample,
    postprocess_sample,
)
from scenario_gen.pipeline.sampling import SampledScene, sample_scene
from scenario_gen.renderers.base import Renderer
from scenario_gen.sources.real_scenes import RealScene

SceneTransform = Callable[[SampledScene], SampledScene]


@dataclass(frozen=True)
class StageHooks:
    """Lets a caller that does not write a dataset, such as a preview, vary the stages."""

    # Changes the scene before it is labeled.
    transform_scene: SceneTransform | None = None
    # Receives the SampledScene, the RenderRequest and the renderer's input, which exist only until rendering.
    inspect_input: Callable[..., Any] | None = None
    # Replaces encoding. Receives the RenderedSample, and the result of `inspect_input`.
    finish_sample: Callable[[RenderedSample, Any], Any] | None = None


@dataclass(frozen=True)
class _SampleState:
    geometry: SampleGeometry
    inspection: Any
    renderer_value: Any  # the renderer's input, and later its output


def build_job(
    plan: Plan,
    remap_path: Callable[[Path], Path] | None = None,
    hooks: StageHooks = StageHooks(),
) -> Job:
    """Returns the job that maps a SampleKey of `plan` to its Sample. `remap_path` is the executor's."""
    worker_plan = plan.remap_paths(remap_path) if remap_path else plan
    renderer = _RendererAdapter(worker_plan.renderer)
    model_files = plan.renderer.list_model_files()
    stages: list[Stage] = [
        TaskStage(partial(_sample_scene, worker_plan, hooks), plan.list_input_files(), plan.list_scene_paths()),
        TaskStage(partial(_prepare_render_input, worker_plan, hooks)),
        ModelStage(renderer, model_files) if plan.renderer.uses_model else TaskStage(renderer.process_one, model_files),
        TaskStage(partial(_finish_sample, worker_plan, hooks)),
    ]
    return Job(stages, load_input=lambda key: (key, plan.load_real_scene(key)))


def _sample_scene(
    plan: Plan, hooks: StageHooks, item: tuple[SampleKey, RealScene | None]
) -> tuple[SampleKey, SampledScene]:
    key, real_scene = item
    sampled = sample_scene(plan.scenario, *key, real_scene)
    return key, hooks.transform_scene(sampled) if hooks.transform_scene else sampled


def _prepare_render_input(plan: Plan, hooks: StageHooks, item: tuple[SampleKey, SampledScene]) -> _SampleState:
    key, sampled = item
    geometry, request = label_scene(plan, key, sampled)
    render_input = plan.renderer.prepare_input(request)
    inspection = hooks.inspect_input(sampled, request, render_input) if hooks.inspect_input else None
    return _SampleState(geometry, inspection, render_input)


@dataclass(frozen=True)
class _RendererAdapter:
    """Presents a Renderer as the engine's BatchModel."""

    renderer: Renderer

    def load(self, thread_count: int | None) -> str:
        return self.renderer.load_model(thread_count)

    def process_batch(self, values: Sequence[_SampleState]) -> list[_SampleState]:
        outputs = self.renderer.render_batch([state.renderer_value for state in values])
        return [
            _SampleState(state.geometry, state.inspection, output)
            for state, output in zip(values, outputs, strict=True)
        ]

    def process_one(self, state: _SampleState) -> _SampleState:
        return self.process_batch([state])[0]


def _finish_sample(plan: Plan, hooks: StageHooks, state: _SampleState) -> Any:
    rendered = postprocess_sample(state.geometry, plan.renderer.postprocess_output(state.renderer_value))
    if hooks.finish_sample:
        return hooks.finish_sample(rendered, state.inspection)
    return encode_immersive_sample(rendered) if plan.has_immersive_outputs else encode_sample(rendered)
