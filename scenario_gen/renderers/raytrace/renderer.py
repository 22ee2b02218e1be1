"""The `raytrace` renderer."""

from collections.abc import Sequence

from scenario_gen.dataset.records import LightingRecord
from scenario_gen.renderers.base import RenderedView, Renderer, RenderOutput, RenderRequest
from scenario_gen.renderers.raytrace.environment import Lighting, sample_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_view


def sample_request_lighting(request: RenderRequest) -> Lighting:
    """Returns the lighting for the conditions and the seed of `request`."""
    return sample_lighting(request.spec.conditions, request.seed, request.scene.is_indoors)


class RaytraceRenderer(Renderer):
    renders_views_independently = True

    def render_batch(self, inputs: Sequence[RenderRequest]) -> list[RenderOutput]:
        """Shades the primary rays of each of `inputs`, which are the rays that its labels came from."""
        return [_render_request(request) for request in inputs]


def _render_request(request: RenderRequest) -> RenderOutput:
    lighting = sample_request_lighting(request)
    outputs = [raytrace_view(view, lighting) for view in request.views]
    return RenderOutput(
        views=tuple(RenderedView(output.radiance, bloom_strength=output.bloom_strength) for output in outputs),
        extinction_per_m=lighting.sky.extinction_per_m,
        lighting=LightingRecord(request.seed, request.spec.conditions.model_dump(exclude_none=True)),
    )
