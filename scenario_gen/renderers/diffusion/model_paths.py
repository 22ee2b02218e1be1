"""Resolves and validates the models of a diffusion renderer, without importing torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from scenario_gen.core.classes import ADE20K_COLORS, OBJECT_CLASSES
from scenario_gen.core.errors import InputError
from scenario_gen.core.extras import require_extra
from scenario_gen.models.config import CONFIG_FILENAME, DiffusionConfig, DiffusionNetworkConfig, read_checkpoint_config
from scenario_gen.models.hub import (
    DIFFUSERS_WEIGHTS_FILENAME,
    STABLE_DIFFUSION_FILE_PATTERNS,
    resolve_checkpoint_directory,
    resolve_model_directory,
)
from scenario_gen.spec.renderer_schema import ControlNetSpec, DiffusionSpec

_DEFAULT_STABLE_DIFFUSION = "stable-diffusion-v1-5/stable-diffusion-v1-5"
_DEFAULT_SEGMENTATION_CONTROLNET = "lllyasviel/control_v11p_sd15_seg"
_DEFAULT_DEPTH_CONTROLNET = "lllyasviel/control_v11f1p_sd15_depth"
_DEFAULT_DETECTOR = "facebook/detr-resnet-50"


@dataclass(frozen=True)
class DiffusionModelPaths:
    """Each path is a directory."""

    options: DiffusionSpec
    config: DiffusionConfig
    checkpoint: Path  # for the controlnet renderer, the same as `stable_diffusion`
    stable_diffusion: Path | None  # None for a compact checkpoint
    verifier: Path | None
    controlnets: tuple[Path, ...] = ()

    @classmethod
    def from_spec(cls, options: DiffusionSpec) -> "DiffusionModelPaths":
        """Resolves the SyntheOcc-FE or MIVIFI checkpoint of `options`, and downloads it if it is a hub id."""
        checkpoint = resolve_checkpoint_directory(options.checkpoint, "diffusion")
        config = read_checkpoint_config(checkpoint, DiffusionConfig)
        if options.name not in config.renderers:
            raise InputError(f"{checkpoint} was trained for {config.renderers[0]}, not for {options.name}.")
        verifier = _resolve_verifier(options, config)
        stable_diffusion = None
        if config.network.base:
            stable_diffusion = resolve_model_directory(config.network.base, STABLE_DIFFUSION_FILE_PATTERNS)
        return cls(options, config, checkpoint, stable_diffusion, verifier)

    @classmethod
    def from_controlnet_spec(cls, options: ControlNetSpec) -> "DiffusionModelPaths":
        """Resolves Stable Diffusion and the two ControlNets of `options`, and downloads those that are hub ids."""
        require_extra("transformers", "full")
        base = resolve_model_directory(options.checkpoint or _DEFAULT_STABLE_DIFFUSION, STABLE_DIFFUSION_FILE_PATTERNS)
        names = options.segmentation or _DEFAULT_SEGMENTATION_CONTROLNET, options.depth or _DEFAULT_DEPTH_CONTROLNET
        patterns = "config.json", DIFFUSERS_WEIGHTS_FILENAME
        controlnets = tuple(resolve_model_directory(name, patterns) for name in names)
        config = DiffusionConfig(
            network=DiffusionNetworkConfig(base=str(base), canvas_px=512),
            renderers=(options.name,),
            vocabulary=(),
            classes=tuple(name for name in OBJECT_CLASSES if name in ADE20K_COLORS),
        )
        return cls(options, config, base, base, _resolve_verifier(options, config), controlnets)

    def list_files(self) -> list[Path]:
        """Returns the files that determine the images and the verdicts, with the checkpoint's first."""
        paths: list[Path] = []
        if self.stable_diffusion:
            for pattern in (*STABLE_DIFFUSION_FILE_PATTERNS, "*/*.json"):
                paths += sorted(self.stable_diffusion.glob(pattern))
        for directory in (self.checkpoint, *self.controlnets, self.verifier):
            if directory and directory != self.stable_diffusion:
                paths += [
                    path
                    for path in sorted(directory.glob("*"))
                    if path.suffix == ".safetensors" or path.name.endswith(CONFIG_FILENAME)
                ]
        return sorted(paths, key=lambda path: not path.is_relative_to(self.checkpoint))

    def remap_paths(self, remap_path: Callable[[Path], Path]) -> "DiffusionModelPaths":
        """Returns a copy with `remap_path` applied to each directory."""
        return replace(
            self,
            checkpoint=remap_path(self.checkpoint),
            stable_diffusion=remap_path(self.stable_diffusion) if self.stable_diffusion else None,
            verifier=remap_path(self.verifier) if self.verifier else None,
            controlnets=tuple(map(remap_path, self.controlnets)),
        )


def _resolve_verifier(options: DiffusionSpec, config: DiffusionConfig) -> Path | None:
    if options.verify is False:
        return None
    if options.checker:
        return resolve_model_directory(options.checker)
    # The bundled checker was trained on no real image, and the detector on no output of a compact model.
    if config.network.base:
        return resolve_model_directory(_DEFAULT_DETECTOR)
    return resolve_checkpoint_directory(None, "checker")
