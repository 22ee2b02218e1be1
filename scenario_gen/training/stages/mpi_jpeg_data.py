"""The training data of MPI-JPEG: layered surfaces from rendered scenes and from real images."""

from pathlib import Path

import cv2
import numpy as np

from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.records import Record
from scenario_gen.immersive.layered_depth import BackgroundScene, DepthLayer, build_background_layer
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.models.config import MpiJpegConfig
from scenario_gen.models.mpi_jpeg.constants import PLANE_COUNT
from scenario_gen.models.mpi_jpeg.model import MpiJpeg
from scenario_gen.training.base import DataModule
from scenario_gen.training.cache import ArrayDict
from scenario_gen.training.image_sampler import ImageDirectorySampler
from scenario_gen.training.recipe import MpiJpegRecipe
from scenario_gen.training.stages.mpi_jpeg import CodecStage
from scenario_gen.training.view_sampler import ClassBalancedSampler, ViewRecord, collate_arrays, crop_square

_SURFACE_COUNT = 4
_REAL_IMAGE_FRACTION = 0.4  # of a batch, if the recipe has `photographs`


def _has_pinhole_range(record: Record) -> bool:
    return all(image.lens["model"] == "pinhole" and "range" in image.layers for image in record.pictures)


def _preprocess_sample(dataset: Dataset, sample_id: str) -> list[ArrayDict]:
    record = dataset.read_record(sample_id)
    scene = BackgroundScene(dataset.scene(record), record) if record.scene_file and record.lighting else None
    entries = []
    for image_record in record.pictures:
        camera = image_record.to_camera()
        front = DepthLayer.from_range(
            dataset.image(image_record), dataset.read_layer(image_record, "range"), camera.lens
        )
        back = build_background_layer(front, scene.render_depth_layer(camera) if scene else None)
        colors, levels = zip(back, front, strict=True)
        entries.append({"colours": np.stack(colors, axis=2), "levels": np.stack(levels, axis=2).astype(np.float16)})
    return entries


class MpiJpegDataModule(DataModule[MpiJpegRecipe, MpiJpeg]):
    model_class = MpiJpeg
    stage_classes = {"codec": CodecStage}

    def __init__(self, recipe: MpiJpegRecipe, cache_directory: Path) -> None:
        super().__init__(recipe, cache_directory)
        message = "needs pinhole cameras and 'outputs: [range]'."
        self.samplers = [ClassBalancedSampler(directory, _has_pinhole_range, message) for directory in recipe.dataset]
        self.real_image_samplers = [ImageDirectorySampler(directory, self.cache) for directory in recipe.photographs]
        digests = [sampler.digest for sampler in self.samplers]
        digests += [sampler.digest for sampler in self.real_image_samplers]
        self.digest = compute_sha256("".join(digests))

    def build_model(self) -> MpiJpeg:
        if self.recipe.init:
            return self.load_initial_model(self.recipe.init, self.recipe.network)
        return MpiJpeg(MpiJpegConfig(network=self.recipe.network))

    def load_view(self, sampler: ClassBalancedSampler, view: ViewRecord) -> ArrayDict:
        """Returns the (H, W, 2, 3) colors and (H, W, 2) levels of the back and front surfaces, through the cache."""
        stored_arrays = self.cache.load_arrays(
            f"{view.cache_key}-surfaces", view.view_index, lambda: _preprocess_sample(sampler.dataset, view.sample_id)
        )
        return {"colors": stored_arrays["colours"], "levels": stored_arrays["levels"]}

    def sample_surfaces(self, rng: np.random.Generator, batch_size: int, crop_px: int) -> ArrayDict:
        """Returns the colors, levels and opacity of `batch_size` scenes, as (B, `crop_px`, `crop_px`, S, ...)."""
        offset = rng.random()
        real_count = round(_REAL_IMAGE_FRACTION * batch_size) if self.real_image_samplers else 0
        rendered_count = batch_size - real_count
        scenes = [self._sample_layered_scene(rng, crop_px) for _ in range(real_count)]
        for batch_index in range(rendered_count):
            sampler = self.samplers[self.select_dataset_index(batch_index, rendered_count, offset)]
            scenes.append(self._sample_rendered_scene(sampler, rng, crop_px))
        return collate_arrays([scenes[index] for index in rng.permutation(batch_size)])

    def _sample_rendered_scene(
        self, sampler: ClassBalancedSampler, rng: np.random.Generator, crop_px: int
    ) -> ArrayDict:
        view, _ = sampler.sample_view(rng, balance_probability=0)
        arrays = self.load_view(sampler, view)
        top, left = rng.integers(np.maximum(np.subtract(arrays["levels"].shape[:2], crop_px), 0) + 1)
        column_step = rng.choice([1, -1])
        # Transparent copies of the front surface pad the scene to `_SURFACE_COUNT` surfaces.
        scene = {
            name: crop_square(array, top, left, crop_px)[:, ::column_step, [0, 1, 1, 1]]
            for name, array in arrays.items()
        }
        return scene | {"opacity": np.tile(np.array([255, 255, 0, 0], np.uint8), (crop_px, crop_px, 1))}

    def _sample_layered_scene(self, rng: np.random.Generator, crop_px: int) -> ArrayDict:
        """Stacks crops of real images as frontal or slanted surfaces, with random hard or soft opacity masks."""
        colors, level_maps, opacities = [], [], []
        ramp = np.linspace(-1, 1, crop_px, dtype=np.float32)
        for surface_index, level in enumerate(np.sort(rng.uniform(-4, PLANE_COUNT + 2, _SURFACE_COUNT))):
            colors.append(self._sample_texture(rng, crop_px))
            slope = rng.normal(0, 2.5, 2).astype(np.float32)
            slanted_levels = level + slope[0] * ramp + slope[1] * ramp[:, None]
            if surface_index == 0:
                level = level * rng.random()
            level_map = slanted_levels if rng.random() < 0.4 else np.full((crop_px, crop_px), round(level))
            level_maps.append(level_map.clip(0, PLANE_COUNT - 1))
            level_maps[-1] = np.maximum(level_maps[-1], level_maps[0])
            opacities.append(_sample_opacity(rng, crop_px))
        return {
            "colors": np.stack(colors, axis=2),
            "levels": np.stack(level_maps, axis=2).astype(np.float16),
            "opacity": np.stack(opacities, axis=2).astype(np.uint8),
        }

    def _sample_texture(self, rng: np.random.Generator, crop_px: int) -> np.ndarray:
        image = self.real_image_samplers[rng.integers(len(self.real_image_samplers))].sample_image(rng)
        source_px = int(min(crop_px * rng.uniform(0.8, 1.8), *image.shape[:2]))
        top, left = rng.integers(np.subtract(image.shape[:2], source_px) + 1)
        texture = cv2.resize(image[top : top + source_px, left : left + source_px], (crop_px, crop_px))
        texture = np.rot90(texture, int(rng.integers(4)))
        return texture[..., rng.permutation(3)] if rng.random() < 0.3 else texture


def _sample_opacity(rng: np.random.Generator, crop_px: int) -> np.ndarray:
    """Returns a (`crop_px`, `crop_px`) mask in [0, 255] from thresholded noise. A quarter of the masks are empty."""
    grid_size = rng.integers(2, 7)
    noise = rng.normal(-0.5, 1, (grid_size, grid_size)).astype(np.float32)
    noise = cv2.resize(noise, (crop_px, crop_px), interpolation=rng.choice([cv2.INTER_CUBIC, cv2.INTER_NEAREST]))
    opacity = (noise * rng.choice([10, 60, 1e4, 1e4])).clip(0, 1) * 255
    return opacity if rng.random() < 0.75 else np.zeros_like(opacity)
