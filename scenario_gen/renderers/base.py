"""The Renderer protocol, and the values that it receives and returns."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from scenario_gen.core.labels import IgnoreReason, Label, Verdict
from scenario_gen.dataset.records import LightingRecord, Verification
from scenario_gen.raycast.view import View
from scenario_gen.scene.scene import Scene
from scenario_gen.sensor.tonemap import convert_srgb_to_radiance
from scenario_gen.spec.schema import Spec


@dataclass(frozen=True)
class RenderRequest:
    """One sample's scene, as seen by each camera of the rig. It cannot be pickled."""

    spec: Spec
    seed: int  # of the scene; sweeps and edits do not change it
    views: tuple[View, ...]
    labels: tuple[tuple[Label, ...], ...]  # per view, from the geometry alone
    caption: str

    @property
    def scene(self) -> Scene:
        return self.views[0].accelerated_scene.scene


@dataclass(frozen=True)
class RenderedView:
    """One camera's radiance before the sensor model. The mappings' keys are instance ids."""

    radiance: np.ndarray  # (H, W, 3) float32 linear RGB; 1 is diffuse white, and highlights exceed it
    ignore_reasons: Mapping[int, IgnoreReason] = field(default_factory=dict)  # these precede the geometric reasons
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)
    verification: Verification | None = None
    bloom_strength: float = 0.0  # the sensor adds this multiple of the blurred highlights

    def __post_init__(self) -> None:
        if self.radiance.dtype != np.float32:
            raise TypeError(f"radiance must be float32; got {self.radiance.dtype}. Use from_srgb for a uint8 image.")

    @classmethod
    def from_srgb(cls, image: np.ndarray, **fields: Any) -> Self:
        """Returns a view with the other `fields`, which an ideal sensor records as the (H, W, 3) uint8 sRGB `image`."""
        return cls(convert_srgb_to_radiance(image), **fields)


@dataclass(frozen=True)
class RenderOutput:
    views: tuple[RenderedView, ...]  # in the order of the request's views
    extinction_per_m: float = 0.0  # of the atmosphere in the images, which lowers the legibility of distant objects
    lighting: LightingRecord | None = None  # if the ray tracer can light the scene in the same way again


class Renderer(Protocol):
    """Turns a scene into images. A subclass must define only `render_batch`.

    An instance is created on the driver and pickled to the workers, so it loads nothing large until `load_model`.
    A sample passes through `prepare_input`, `render_batch` and `postprocess_output`. With `uses_model`, the second
    runs in a process of its own, so its inputs and results must be picklable.
    """

    uses_model: bool = False
    uses_prompt: bool = False
    renders_views_independently: bool = False  # whether an image is the same without the other views

    @property
    def label_source(self) -> str:
        """Is stored in each record."""
        return "exact geometry"

    def prepare_input(self, request: RenderRequest) -> Any:
        """Returns the input of `render_batch` for `request`. Runs on a CPU worker."""
        return request

    @abstractmethod
    def render_batch(self, inputs: Sequence[Any]) -> list[Any]:
        """Returns the argument of `postprocess_output`, by default a RenderOutput, for each of `inputs`."""

    def postprocess_output(self, output: Any) -> RenderOutput:
        """Converts one `output` of `render_batch`. Runs on a CPU worker."""
        return output

    def load_model(self, thread_count: int | None) -> str:
        """Loads the weights, limits the CPU threads to `thread_count` if it is given, and returns the device's name."""
        return "cpu"

    def list_model_files(self) -> list[Path]:
        """Returns the files that determine the output, for the fingerprint and for a cluster."""
        return []

    def describe_checkpoint(self) -> dict[str, str] | None:
        """Returns the manifest's `checkpoint` entry: the `name` and `sha256` of the main weights, if there are any."""
        return None

    def remap_paths(self, remap_path: Callable[[Path], Path]) -> Self:
        """Returns this renderer for a node on which `remap_path` gives the path of each model file."""
        return self

    def list_warnings(self, specs: Sequence[Spec]) -> list[str]:
        """Returns what a user should know before rendering samples like `specs`."""
        return []

    def render_debug_images(self, request: RenderRequest, render_input: Any) -> dict[str, list[np.ndarray]]:
        """Returns more rows for a preview: by title, an (H, W, 3) uint8 image per view of `request`."""
        return {}
