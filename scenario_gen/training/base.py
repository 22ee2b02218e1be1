"""The two classes that the training loop needs for each model: a `DataModule`, and a `TrainingStage` per stage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from torch import Tensor, nn

from scenario_gen.core.errors import InputError
from scenario_gen.models.checkpoint import CheckpointedModule
from scenario_gen.models.feature_extractor import FeatureExtractor
from scenario_gen.training.cache import ArrayCache, ArrayDict
from scenario_gen.training.recipe import Recipe

TensorBatch = dict[str, Tensor]

RecipeT = TypeVar("RecipeT", bound=Recipe, covariant=True)
ModelT = TypeVar("ModelT", bound=CheckpointedModule[Any], covariant=True)
DataModuleT = TypeVar("DataModuleT", bound="AnyDataModule", covariant=True)


class DataModule(ABC, Generic[RecipeT, ModelT]):
    """A model's training data. The constructor indexes the datasets, and raises InputError for an unusable one."""

    model_class: type[ModelT]
    stage_classes: ClassVar[Mapping[str, Callable[..., "AnyTrainingStage"]]]
    digest: str  # identifies the data, so that a run does not resume on other data

    def __init__(self, recipe: RecipeT, cache_directory: Path) -> None:
        self.recipe = recipe
        self.cache = ArrayCache(cache_directory)

    @abstractmethod
    def build_model(self) -> ModelT:
        """Returns the model with the weights of the recipe's `init`, or else with random weights."""

    def load_initial_model(self, init_directory: Path, expected_network: object) -> ModelT:
        model = self.model_class.from_checkpoint(init_directory)
        if model.config.network != expected_network:
            raise InputError(f"{init_directory}: its network configuration differs from the recipe's `network`.")
        return model

    def select_dataset_index(self, batch_index: int, batch_size: int, offset: float) -> int:
        """Selects the dataset for element `batch_index` by systematic sampling of `shares`; `offset` is in [0, 1)."""
        cumulative_weights = np.cumsum(self.recipe.shares or [1] * len(self.recipe.dataset))
        return int(np.searchsorted(cumulative_weights / cumulative_weights[-1], (batch_index + offset) / batch_size))


class TrainingStage(nn.Module, ABC, Generic[ModelT, DataModuleT]):
    """One stage of a recipe. It receives a frozen model, and unfreezes the parameters that it trains."""

    def __init__(self, model: ModelT, data_module: DataModuleT, name: str) -> None:
        super().__init__()
        recipe = data_module.recipe
        self.model = model
        self.data_module = data_module
        self.name = name
        self.config = recipe.stages[name]
        self.loss_weights = recipe.get_loss_weights(name)
        self.discriminators = nn.ModuleDict()
        self.feature_extractor: FeatureExtractor | None = None
        if recipe.perceptual and self.loss_weights.get("perceptual"):
            self.feature_extractor = FeatureExtractor(recipe.perceptual)

    def get_compilable_modules(self) -> list[nn.Module]:
        """Returns the modules to which `compile: true` applies."""
        return []

    def is_adversarial(self, progress: float) -> bool:
        """Returns whether the discriminators are active at `progress`."""
        return len(self.discriminators) > 0 and progress >= self.config.critic_from

    def compute_perceptual_loss(self, fake: Tensor, real: Tensor, weights: Tensor | None = None) -> dict[str, Tensor]:
        """Returns the loss under the key "perceptual", or an empty dictionary if the recipe does not enable it."""
        if self.feature_extractor is None:
            return {}
        return {"perceptual": self.feature_extractor.compute_perceptual_distances(fake, real, weights).mean()}

    @abstractmethod
    def sample_batch(self, rng: np.random.Generator) -> ArrayDict:
        """Samples a batch from `rng` alone, so that a resumed run reads the same batches.

        This runs in a forked data loader worker, so it must not use CUDA.
        """

    @abstractmethod
    def forward(self, batch: TensorBatch, progress: float) -> dict[str, Tensor]:
        """Returns the unweighted losses by name; `progress` is in [0, 1). A loss's default weight is 1."""

    @abstractmethod
    def render_sample_images(self, batch: TensorBatch) -> dict[str, Tensor]:
        """Returns the rows of the sample grid by title, each as (B, 3, H, W) images in [-1, 1]."""


AnyDataModule = DataModule[Recipe, CheckpointedModule[Any]]
AnyTrainingStage = TrainingStage[CheckpointedModule[Any], AnyDataModule]
