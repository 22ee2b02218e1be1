"""The training data of SyntheOcc-FE and MIVIFI: canvas crops with their conditioning, in pairs of neighboring views."""

from pathlib import Path

import numpy as np
import torch

from scenario_gen.core.classes import CLASS_ID, OBJECT_CLASSES
from scenario_gen.core.errors import InputError
from scenario_gen.core.seeds import create_rng
from scenario_gen.dataset.captions import OBJECT_COUNT_WORDS
from scenario_gen.dataset.dataset import NO_SCENES_MESSAGE, Dataset
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.models.checkpoint import normalize_images
from scenario_gen.models.config import DiffusionConfig, extract_unique_words
from scenario_gen.models.diffusion.autoencoder import PatchAutoencoder
from scenario_gen.models.diffusion.components import resolve_syntheocc_weight_paths
from scenario_gen.models.diffusion.denoiser import Denoiser
from scenario_gen.renderers.diffusion.canvas import build_canvases, build_mpi_conditioning, stitch_to_canvas
from scenario_gen.training.base import DataModule
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.recipe import DiffusionRecipe
from scenario_gen.training.stages.diffusion import DecoderStage, DenoiserStage, DistillationStage
from scenario_gen.training.view_sampler import (
    ClassBalancedSampler,
    ViewRecord,
    collate_arrays,
    crop_square,
    sample_crop_origin,
)

_PCA_CROP_COUNT = 64
_PCA_CROP_PX = 128
# These keys of `network` do not affect the shapes of the loaded weights, so they may differ from those of `init`.
_SAMPLING_KEYS = {"canvas_px", "steps", "guidance", "distilled_steps", "adapter_rank"}
# Each array's name in a batch, and in the cache files.
_STORED_NAMES = {
    "images": "images",
    "valid_mask": "known",
    "mpi_layers": "shells",
    "first_hit_class": "first_class",
    "first_hit_layer": "first_shell",
    "height_m": "height_m",
}
_LATENT_RESOLUTION_ARRAYS = ("valid_mask", "mpi_layers")


class DiffusionDataModule(DataModule[DiffusionRecipe, Denoiser]):
    model_class = Denoiser
    stage_classes = {"decoder": DecoderStage, "denoiser": DenoiserStage, "distillation": DistillationStage}

    def __init__(self, recipe: DiffusionRecipe, cache_directory: Path) -> None:
        super().__init__(recipe, cache_directory)
        self.samplers = [
            ClassBalancedSampler(directory, lambda record: bool(record.scene_file), NO_SCENES_MESSAGE)
            for directory in recipe.dataset
        ]
        self.digest = compute_sha256("".join(sampler.digest for sampler in self.samplers))

    def build_model(self) -> Denoiser:
        recipe = self.recipe
        network = recipe.network
        vocabulary = () if network.base else self._build_vocabulary()
        classes = tuple(
            name for name in OBJECT_CLASSES if any(name in sampler.indices_by_class for sampler in self.samplers)
        )
        config = DiffusionConfig(network=network, renderers=recipe.model, vocabulary=vocabulary, classes=classes)
        if recipe.init:
            return self._extend_initial_model(Denoiser.from_checkpoint(recipe.init).cpu(), config)
        model = Denoiser(config)
        if recipe.syntheocc:
            model.load_syntheocc_weights(resolve_syntheocc_weight_paths(recipe.syntheocc))
        if isinstance(model.codec, PatchAutoencoder):
            rng = create_rng(recipe.seed, "codec")
            crops, _ = self.sample_crops(rng, _PCA_CROP_COUNT, min(network.canvas_px, _PCA_CROP_PX))
            model.codec.fit_pca_basis(normalize_images(crops["images"], model.device))
        return model

    def _build_vocabulary(self) -> tuple[str, ...]:
        captions = {view.caption for sampler in self.samplers for view in sampler.view_records}
        words = extract_unique_words(" ".join(captions))
        # The MPI specifies the objects. If the text did too, adding one actor would change the whole image.
        return tuple(sorted(word for word in words if word not in OBJECT_COUNT_WORDS and not word.isdigit()))

    def _extend_initial_model(self, initial_model: Denoiser, config: DiffusionConfig) -> Denoiser:
        """Copies the weights of `initial_model`, without its adapters, which are specific to those weights."""
        initial_config = initial_model.config
        for key, value in config.network.model_dump(exclude=_SAMPLING_KEYS).items():
            initial_value = getattr(initial_config.network, key)
            if value != initial_value:
                raise InputError(f"{self.recipe.init}: has network.{key} {initial_value}, but the recipe has {value}.")
        # New words are appended, so that existing words keep their embeddings.
        vocabulary = tuple(dict.fromkeys(initial_config.vocabulary + config.vocabulary))
        classes = tuple(dict.fromkeys(initial_config.classes + config.classes))
        model = Denoiser(config.model_copy(update={"vocabulary": vocabulary, "classes": classes}))
        weights = initial_model.get_checkpoint_state()
        if not config.network.base:
            new_embeddings = model.get_checkpoint_state()["text.weight"][len(weights["text.weight"]) :]
            weights["text.weight"] = torch.cat([weights["text.weight"], new_embeddings])
        model.load_state_dict(weights, strict=False)
        return model

    def load_view(self, sampler: ClassBalancedSampler, view: ViewRecord, renderer: str) -> ArrayDict:
        """Returns the image, valid mask and conditioning of `view` on the canvas of `renderer`, through the cache."""
        network = self.recipe.network
        geometry = f"{network.canvas_px} {network.size_multiple_px} {network.latent_stride_px} {network.shells}"
        stored_arrays = self.cache.load_arrays(
            f"{view.cache_key}-{renderer}-{compute_sha256(geometry)[:8]}",
            view.view_index,
            lambda: self._preprocess_sample(sampler.dataset, view.sample_id, renderer),
        )
        return {name: stored_arrays[stored_name] for name, stored_name in _STORED_NAMES.items()}

    def _preprocess_sample(self, dataset: Dataset, sample_id: str, renderer: str) -> list[ArrayDict]:
        network = self.recipe.network
        stride_px = network.latent_stride_px
        record = dataset.read_record(sample_id)
        cameras = [image_record.to_camera() for image_record in record.pictures]
        images = [dataset.image(image_record) for image_record in record.pictures]
        canvases = build_canvases(cameras, renderer, network)
        conditioning = build_mpi_conditioning(dataset.scene(record), canvases, network)
        entries = []
        for view_index, canvas in enumerate(canvases):
            image, pixel_mask = stitch_to_canvas(images, cameras, view_index, canvas, conditioning)
            patch_masks = pixel_mask.reshape(len(pixel_mask) // stride_px, stride_px, -1, stride_px)
            arrays = {"images": image, "valid_mask": np.asarray(patch_masks.all(axis=(1, 3)))}
            arrays |= {name: array[view_index] for name, array in conditioning._asdict().items()}
            entries.append({_STORED_NAMES[name]: array for name, array in arrays.items()})
        return entries

    def sample_crops(self, rng: np.random.Generator, crop_count: int, crop_px: int) -> tuple[ArrayDict, list[str]]:
        """Returns `crop_count` collated crops of size `crop_px`, in pairs of neighboring views, and their captions."""
        recipe = self.recipe
        pair_count = crop_count // 2
        offset = rng.random()
        crops, captions = [], []
        for pair_index in range(pair_count):
            sampler = self.samplers[self.select_dataset_index(pair_index, pair_count, offset)]
            renderer = recipe.model[rng.integers(len(recipe.model))]
            has_prompt = rng.random() >= recipe.prompt_dropout
            column_step = -1 if recipe.mirror and rng.random() < 0.5 else 1
            first_view, class_name = sampler.sample_view(rng, recipe.class_balance)
            second_view = sampler.view_records[first_view.neighbor_indices[rng.integers(2)]]
            for view in (first_view, second_view):
                crop = self._sample_crop(self.load_view(sampler, view, renderer), class_name, crop_px, rng)
                crops.append({name: array[:, ::column_step] for name, array in crop.items()})
                captions.append(view.caption if has_prompt else "")
        return collate_arrays(crops), captions

    def _sample_crop(self, arrays: ArrayDict, class_name: str, crop_px: int, rng: np.random.Generator) -> ArrayDict:
        """Crops `arrays` around `class_name` if it is present. Padding is invalid and has the class `no_ray`."""
        stride_px = self.recipe.network.latent_stride_px
        latent_size = crop_px // stride_px
        coverage_mask = arrays["valid_mask"]
        valid_mask = coverage_mask if self.recipe.loss_mask else np.ones_like(coverage_mask)
        class_mask = valid_mask & (arrays["first_hit_class"][::stride_px, ::stride_px] == CLASS_ID.get(class_name, -1))
        top, left = sample_crop_origin(class_mask if class_mask.any() else coverage_mask, latent_size, rng)
        crop = {}
        for name, array in (arrays | {"valid_mask": valid_mask}).items():
            scale = 1 if name in _LATENT_RESOLUTION_ARRAYS else stride_px
            fill_value = CLASS_ID["no_ray"] if name == "first_hit_class" else 0
            crop[name] = crop_square(array, top * scale, left * scale, latent_size * scale, fill_value)
        return crop
