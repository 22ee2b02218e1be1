"""The keys of a training recipe. docs/training.md describes them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from scenario_gen.core.errors import format_suggestion
from scenario_gen.core.resources import get_bundled_paths, resolve_resource_path
from scenario_gen.exporters.local_copy import local_copy
from scenario_gen.models.config import (
    DiffusionNetworkConfig,
    Dream360NetworkConfig,
    MpiJpegNetworkConfig,
    PositiveInteger,
    UNetConfig,
)
from scenario_gen.spec.renderer_schema import MPI_RENDERERS, CheckpointReference
from scenario_gen.spec.validation import (
    ExistingPath,
    Fraction,
    Integer,
    PositiveFloat,
    SpecError,
    StrictModel,
    find_path,
    make_enum_metadata,
    resolve_path_or_url,
    validate_tree,
)
from scenario_gen.spec.yaml_tree import apply_override, read_yaml

_SCALAR_TO_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
ExistingPaths = Annotated[tuple[ExistingPath, ...], _SCALAR_TO_LIST]
NonNegativeFloat = Annotated[float, Field(ge=0)]
_ModelName = Annotated[str, *make_enum_metadata((*MPI_RENDERERS, "checker", "dream360", "mpi-jpeg"))]
_ModelNames = Annotated[tuple[_ModelName, ...], _SCALAR_TO_LIST, Field(min_length=1)]


def _resolve_dataset(value: Any) -> Any:
    """Returns the local directory of a dataset path or URL."""
    return local_copy(resolve_path_or_url(value))


def _resolve_bundled_checkpoint(value: Any) -> Any:
    """Replaces the name of a bundled checkpoint with its directory, unless a path of that name exists."""
    if isinstance(value, str) and not find_path(value):
        return get_bundled_paths("checkpoint").get(value, value)
    return value


class StageConfig(StrictModel):
    steps: PositiveInteger
    minutes: PositiveFloat | None = None
    batch: PositiveInteger = 16
    accumulation: PositiveInteger = 1
    crop_px: PositiveInteger = 256
    optimiser: Annotated[str, *make_enum_metadata(("muon", "adamw"))] = "muon"
    learning_rate: PositiveFloat = 2e-3
    critic_learning_rate: PositiveFloat = 4e-4
    warmup_steps: PositiveInteger = 50
    decay: Fraction = 0.7  # the final fraction of the stage, over which the learning rate decays to 0
    weight_decay: NonNegativeFloat = 0.02
    ema: Annotated[float, Field(ge=0, lt=1)] = 0.998
    losses: dict[str, NonNegativeFloat] = {}
    critic_width: PositiveInteger = 32
    critic_from: Fraction = 0.25
    compile: bool = False
    save_every: PositiveInteger = 500


class Recipe(StrictModel):
    # The stages in execution order, each with the default weights of its losses.
    DEFAULT_LOSS_WEIGHTS: ClassVar[dict[str, dict[str, float]]]

    model: _ModelNames
    dataset: Annotated[
        tuple[Annotated[Path, BeforeValidator(_resolve_dataset)], ...], _SCALAR_TO_LIST, Field(min_length=1)
    ]
    shares: tuple[PositiveFloat, ...] | None = None
    init: Annotated[ExistingPath, BeforeValidator(_resolve_bundled_checkpoint)] | None = None
    cache: Path | None = None
    seed: Annotated[Integer, Field(ge=0)] = 0
    mixed_precision: bool = True
    perceptual: CheckpointReference | None = None
    stages: Annotated[dict[str, StageConfig], Field(min_length=1)]

    @property
    def crop_multiple_px(self) -> int:
        """`crop_px` must be a multiple of this."""
        return 16

    def get_loss_weights(self, stage: str) -> dict[str, float]:
        """Returns the default loss weights of `stage`, overridden by its `losses`."""
        return self.DEFAULT_LOSS_WEIGHTS[stage] | self.stages[stage].losses

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        if len(self.model) > 1 and not set(self.model) <= set(MPI_RENDERERS):
            raise SpecError(("model",), f"only syntheocc-fe and mivifi can be trained jointly; got {list(self.model)}.")
        if self.shares and len(self.shares) != len(self.dataset):
            raise SpecError(
                ("shares",), f"must have one entry per dataset ({len(self.dataset)}); got {len(self.shares)}."
            )
        for name, stage in self.stages.items():
            if name not in self.DEFAULT_LOSS_WEIGHTS:
                raise SpecError(
                    ("stages", name),
                    f"this model has no such stage. {format_suggestion(name, self.DEFAULT_LOSS_WEIGHTS)}",
                )
            known_losses = self.DEFAULT_LOSS_WEIGHTS[name]
            for loss in stage.losses:
                if loss not in known_losses:
                    message = f"unknown loss. {format_suggestion(loss, known_losses)}"
                    raise SpecError(("stages", name, "losses", loss), message)
            if stage.crop_px % self.crop_multiple_px:
                raise SpecError(
                    ("stages", name, "crop_px"), f"must be a multiple of {self.crop_multiple_px}; got {stage.crop_px}."
                )
        return self


class DiffusionRecipe(Recipe):
    DEFAULT_LOSS_WEIGHTS = {
        "decoder": {"pixels": 1, "perceptual": 1, "adversarial": 0.3},
        "denoiser": {"denoising": 1, "perceptual": 1},
        "distillation": {"trajectory": 1, "perceptual": 1, "adversarial": 0.3},
    }

    network: DiffusionNetworkConfig = DiffusionNetworkConfig()
    syntheocc: CheckpointReference | None = None
    prompt_dropout: Fraction = 0.1
    class_balance: Fraction = 1
    object_weight: NonNegativeFloat = 1
    loss_mask: bool = True
    mirror: bool = False

    @property
    def crop_multiple_px(self) -> int:
        return self.network.size_multiple_px

    @model_validator(mode="after")
    def _validate_diffusion_keys(self) -> Self:
        if self.syntheocc and (self.init or not self.network.base or self.network.shells != "numbers"):
            raise SpecError(("syntheocc",), "needs network.base and 'shells: numbers', and no init.")
        if self.network.base and "decoder" in self.stages:
            raise SpecError(("stages", "decoder"), "cannot be combined with network.base, which has its own decoder.")
        for name, stage in self.stages.items():
            if stage.batch % 2:
                raise SpecError(
                    ("stages", name, "batch"), f"must be even, because views are paired; got {stage.batch}."
                )
        return self


class CheckerRecipe(Recipe):
    DEFAULT_LOSS_WEIGHTS = {"checker": {"classes": 1, "outlines": 3, "conditions": 0.1}}

    network: UNetConfig = UNetConfig(widths=(32, 56, 72, 96), blocks=(1, 1, 2, 2), patch_px=2)


class Dream360Recipe(Recipe):
    DEFAULT_LOSS_WEIGHTS = {
        "target": {"pixels": 1, "perceptual": 1, "codebook": 0.5, "adversarial": 0.8},
        "condition": {"pixels": 1, "perceptual": 1, "codebook": 0.5, "adversarial": 0},
        "transformer": {"tokens": 1},
        "refinement": {"pixels": 1, "perceptual": 1, "adversarial": 1.5, "frequency": 0.3},
    }

    network: Dream360NetworkConfig = Dream360NetworkConfig()
    masks: ExistingPaths = ()


class MpiJpegRecipe(Recipe):
    DEFAULT_LOSS_WEIGHTS = {
        "codec": {
            **{"picture": 0, "excess_db": 1, "perceptual": 0, "frequency": 0, "adversarial": 0},
            **{"planes": 0, "levels": 1, "render": 0, "render_db": 1},
        }
    }

    network: MpiJpegNetworkConfig = MpiJpegNetworkConfig()
    photographs: ExistingPaths = ()
    quality: Annotated[Integer, Field(ge=10, le=97)] = 90
    allowed_db: NonNegativeFloat = 1.3
    edits: Fraction = 0.3
    move_m: PositiveFloat = 0.1
    turn_deg: NonNegativeFloat = 0


class _RecipeHeader(StrictModel):
    model_config = ConfigDict(extra="ignore")

    model: _ModelNames


_RECIPE_CLASSES: dict[str, type[Recipe]] = {
    **dict.fromkeys(MPI_RENDERERS, DiffusionRecipe),
    "checker": CheckerRecipe,
    "dream360": Dream360Recipe,
    "mpi-jpeg": MpiJpegRecipe,
}


def load_recipe(source: str | Path, overrides: Iterable[str] = ()) -> Recipe:
    """Loads the YAML file or bundled recipe `source`, with the "KEY=VALUE" `overrides` applied."""
    path = resolve_resource_path(source, "recipe")
    tree = read_yaml(path)
    for override in overrides:
        apply_override(tree, override, path)
    model_name = validate_tree(_RecipeHeader, tree, path).model[0]
    return validate_tree(_RECIPE_CLASSES[model_name], tree, path)
