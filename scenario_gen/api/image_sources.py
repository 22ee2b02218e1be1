"""Random access to single labeled images, stored in a dataset or rendered on demand."""

from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.errors import Failure
from scenario_gen.dataset.dataset import Dataset, decode_array
from scenario_gen.dataset.records import ImageRecord
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.pipeline.plan import Plan, SampleKey
from scenario_gen.pipeline.postprocessing import encode_sample
from scenario_gen.pipeline.sampling import SampledScene, get_sample_split
from scenario_gen.pipeline.stages import StageHooks, build_job
from scenario_gen.spec.scenario import Scenario


class ImageSource(Protocol):
    """An implementation can be pickled, as a DataLoader's workers require."""

    def __len__(self) -> int: ...

    def load_image(self, index: int) -> tuple[np.ndarray, ImageRecord]:
        """Returns the (H, W, 3) uint8 RGB image at `index`, and its record."""


class StoredImageSource:
    """The images of `split` in `dataset`, or of all splits for None, without those that failed verification.

    With `is_training`, images whose labels are incomplete are omitted too.
    """

    def __init__(self, dataset: Dataset, split: str | None, is_training: bool) -> None:
        self.dataset = dataset
        self.image_keys = [
            (record.id, view_index)
            for record in dataset
            if split in (None, record.split)
            for view_index, image_record in enumerate(record.pictures)
            if not image_record.failed_verification and (image_record.labels_complete or not is_training)
        ]

    def __len__(self) -> int:
        return len(self.image_keys)

    def load_image(self, index: int) -> tuple[np.ndarray, ImageRecord]:
        sample_id, view_index = self.image_keys[index]
        image_record = self.dataset.read_record(sample_id).pictures[view_index]
        return self.dataset.image(image_record), image_record


class RenderedImageSource:
    """The images that `generate` would store for `split` of `scenario`, or for all splits for None."""

    def __init__(self, scenario: Scenario, split: str | None) -> None:
        self.plan = Plan.from_scenario(scenario)
        self.plan.log_warnings()
        keys = [key for key in self.plan.sample_keys if split is None or get_sample_split(scenario, *key) == split]
        self.sample_keys = np.array(keys, np.int64).reshape(-1, 2)
        # The index of each sample's first image, and then the total.
        self.image_offsets = np.cumsum([0, *self._count_cameras(keys)])
        self.executor = LocalExecutor()

    def __len__(self) -> int:
        return int(self.image_offsets[-1])

    def load_image(self, index: int) -> tuple[np.ndarray, ImageRecord]:
        sample_index = int(np.searchsorted(self.image_offsets, index, side="right")) - 1
        view_index = index - int(self.image_offsets[sample_index])
        hooks = StageHooks(finish_sample=lambda rendered, _: encode_sample(rendered))
        if self.plan.renderer.renders_views_independently:
            hooks = replace(hooks, transform_scene=partial(_select_view, view_index))
            view_index = 0
        key = tuple(self.sample_keys[sample_index].tolist())
        ((_, sample),) = self.executor.run_job(build_job(self.plan, hooks=hooks), [key])
        if isinstance(sample, Failure):
            raise sample.to_exception()
        image_record = sample.record.pictures[view_index]
        return decode_array(image_record.file, sample.files[image_record.file]), image_record

    def _count_cameras(self, keys: list[SampleKey]) -> list[int]:
        counts = {len(build_rig(spec).cameras) for spec in self.plan.boundary_specs}
        if len(counts) == 1:
            return [*counts] * len(keys)
        return [len(build_rig(self.plan.scenario.sample_spec(*key)).cameras) for key in keys]


def _select_view(view_index: int, sampled: SampledScene) -> SampledScene:
    spec = sampled.spec.model_copy(update={"outputs": ()})
    return replace(sampled, spec=spec, views=(sampled.views[view_index],))
