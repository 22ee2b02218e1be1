"""Generates a diffusion renderer's images, verifies each, and generates those that fail again."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch

from scenario_gen.cameras.rig import find_ring_neighbors
from scenario_gen.core.seeds import derive_seed
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.models.diffusion.sampler import ViewBatch
from scenario_gen.renderers.diffusion.batch import DiffusionInput, GeneratedView
from scenario_gen.renderers.diffusion.canvas import warp_from_canvas
from scenario_gen.renderers.diffusion.model_paths import DiffusionModelPaths
from scenario_gen.renderers.diffusion.verification import ClassProbabilities, verify_labels
from scenario_gen.renderers.diffusion.verifiers import load_verifier

_DEFAULT_MAX_ATTEMPTS = 3
ViewKey = tuple[int, int]  # the index of a sample in the batch, and of a view in that sample


class ImageSampler(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __call__(self, views: ViewBatch, /) -> np.ndarray:
        """Returns the (N, H, W, 3) uint8 canvases of `views`."""


def build_view_batch(
    sample: DiffusionInput, view_indices: list[int], attempt: int = 1, noise_seed: int = 0
) -> ViewBatch:
    """Returns the views `view_indices` of `sample` as a ring of their own, with the noise of `attempt`."""
    cameras = [sample.cameras[index] for index in view_indices]
    return ViewBatch(
        Conditioning(*(array[view_indices] for array in sample.conditioning)),
        find_ring_neighbors(cameras),
        [sample.caption] * len(cameras),
        [derive_seed(sample.seed, "noise", noise_seed, camera.name, attempt) for camera in cameras],
    )


class DiffusionModel:
    """Combines `sampler` with the verifier of `paths`."""

    def __init__(self, sampler: ImageSampler, paths: DiffusionModelPaths) -> None:
        self.sampler = sampler
        self.verifier = load_verifier(paths.verifier) if paths.verifier else None
        self.max_attempts = paths.options.attempts or _DEFAULT_MAX_ATTEMPTS
        self.noise_seed = paths.options.noise_seed or 0

    def generate_views(self, samples: Sequence[DiffusionInput]) -> list[list[GeneratedView]]:
        """Returns the best attempt at each view of each of `samples`."""
        keys_by_sample = [
            [(sample_index, view_index) for view_index in range(len(sample.cameras))]
            for sample_index, sample in enumerate(samples)
        ]
        pending_keys = [key for keys in keys_by_sample for key in keys]
        best_views: dict[ViewKey, GeneratedView] = {}
        expected: dict[ViewKey, ClassProbabilities] = {}  # the verifier's output on the reference render
        for attempt in range(1, self.max_attempts + 1):
            for key, image in self._sample_images(samples, pending_keys, attempt).items():
                sample_index, view_index = key
                sample = samples[sample_index]
                verification = None
                if self.verifier:
                    reference = sample.references[view_index]
                    if key not in expected:
                        expected[key] = self.verifier(reference.image)
                    lens = sample.get_verification_lens(view_index)
                    generated = self.verifier(warp_from_canvas(image, sample.canvases[view_index].lens, lens))
                    verification = verify_labels(generated, expected[key], reference)
                view = GeneratedView(image, verification, attempt)
                if key in best_views and best_views[key].error_count <= view.error_count:
                    view = replace(best_views[key], attempt_count=attempt)
                best_views[key] = view
            pending_keys = [key for key in pending_keys if best_views[key].error_count]
        return [[best_views[key] for key in keys] for keys in keys_by_sample]

    def _sample_images(
        self, samples: Sequence[DiffusionInput], keys: list[ViewKey], attempt: int
    ) -> dict[ViewKey, np.ndarray]:
        """Samples whose canvases have the same size share a forward pass."""
        groups: dict[tuple[int, int], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for sample_index, view_index in keys:
            groups[samples[sample_index].canvases[0].lens.size_px][sample_index].append(view_index)
        images: dict[ViewKey, np.ndarray] = {}
        for group in groups.values():
            batches = [
                build_view_batch(samples[sample_index], view_indices, attempt, self.noise_seed)
                for sample_index, view_indices in group.items()
            ]
            group_keys = [(sample_index, index) for sample_index, indices in group.items() for index in indices]
            images.update(zip(group_keys, self.sampler(ViewBatch.concatenate_views(batches)), strict=True))
        return images
