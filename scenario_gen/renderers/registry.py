"""The table from a spec's `renderer.name` to the function that creates that renderer."""

from collections.abc import Callable

from scenario_gen.core.errors import InputError
from scenario_gen.renderers.base import Renderer
from scenario_gen.renderers.diffusion.renderer import ControlNetRenderer, DiffusionRenderer
from scenario_gen.renderers.raytrace.renderer import RaytraceRenderer
from scenario_gen.spec.renderer_schema import RENDERER_SPECS, RendererSpec
from scenario_gen.spec.scenario import Scenario

RendererFactory = Callable[[Scenario], Renderer]

_BUILT_IN_FACTORIES: dict[str, RendererFactory] = {
    "raytrace": lambda scenario: RaytraceRenderer(),
    "syntheocc-fe": DiffusionRenderer.from_scenario,
    "mivifi": DiffusionRenderer.from_scenario,
    "controlnet": ControlNetRenderer.from_scenario,
}
_FACTORIES = dict(_BUILT_IN_FACTORIES)


def register_renderer(name: str, factory: RendererFactory, options: type[RendererSpec] = RendererSpec) -> None:
    """Makes `name` a valid `renderer.name` in this process.

    `factory` receives the Scenario and returns a Renderer. The pydantic model `options` validates the `renderer`
    section, which is then `scenario.base_spec.renderer`.
    """
    if name.lower() in _BUILT_IN_FACTORIES:
        raise InputError(f"name must not be that of a built-in renderer; got {name!r}.")
    RENDERER_SPECS[name] = options
    _FACTORIES[name] = factory


def create_renderer(scenario: Scenario) -> Renderer:
    """Returns the renderer of `scenario`. Raises InputError if its models are missing or cannot render it."""
    return _FACTORIES[scenario.base_spec.renderer.name](scenario)
