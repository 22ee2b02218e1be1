"""Operations on existing datasets."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from scenario_gen.core import VERSION
from scenario_gen.core.errors import InputError, RunError
from scenario_gen.core.resume import process_pending
from scenario_gen.dataset.dataset import Dataset, open_dataset, open_dataset_writer
from scenario_gen.dataset.manifest import MANIFEST_FILENAME
from scenario_gen.dataset.merge import MergePlan, collect_source_failures
from scenario_gen.dataset.records import Sample
from scenario_gen.detection import MIN_SCORE
from scenario_gen.detection.class_map import ClassMap
from scenario_gen.exporters.export import write_exports
from scenario_gen.exporters.local_copy import local_copy
from scenario_gen.io.stores.base import open_store
from scenario_gen.models.captioner import Captioner
from scenario_gen.pipeline.run import finalize_dataset
from scenario_gen.review import fiftyone_app


def merge(folders: Sequence[str | Path], output: str | Path, *, leave_out: Set[str] = frozenset()) -> Dataset:
    """Copies the datasets at `folders` into `output`, with no scene in two splits and no sample id of `leave_out`.

    Raises InputError if a source's run did not finish, and RunError, after copying, if samples of a source failed.
    """
    sources = [open_dataset(uri) for uri in folders]
    output_store = open_store(output)
    for source in sources:
        if f"{output_store}/".startswith(f"{source.store}/"):
            raise InputError(f"output {output_store} is in {source.store}, one of the datasets to copy.")
    failures = collect_source_failures(sources)
    plan = MergePlan(sources, leave_out)
    with open_dataset_writer(output, {"the samples to copy": plan.content_hash}) as dataset:
        plan.copy_samples(dataset)
        source_manifests = [source.manifest for source in sources]
        finalize_dataset(
            dataset, versions={"scenario-gen": VERSION}, merge=plan.counts, sources=source_manifests, failures=failures
        )
    if failures:
        raise RunError(
            f"{len(dataset)} samples were copied to {dataset.store}, which is incomplete: {len(failures)} samples "
            f"failed in its sources, such as {next(iter(failures))}. Its manifest lists them."
        )
    return dataset


def open_in_fiftyone(
    folder: str | Path,
    *,
    predictions: str | Path | None = None,
    split: str = "val",
    classes: ClassMap = None,
    box_format: str | None = None,
    min_score: float = MIN_SCORE,
) -> Any:
    """Returns the dataset at `folder` as a persistent `fiftyone.Dataset`.

    `predictions` is a results file for the images of `split`, whose class ids `classes` maps and whose boxes are in
    `box_format`. Results below `min_score` are omitted.
    """
    dataset = open_dataset(local_copy(folder))
    results_path = Path(predictions) if predictions else None
    return fiftyone_app.load_fiftyone_dataset(dataset, results_path, split, classes, min_score, box_format)


def export_reviewed(folder: str | Path, output: str | Path) -> Dataset:
    """Copies the dataset at `folder` to `output`, without the samples that are tagged `rejected` in FiftyOne."""
    rejected_ids = fiftyone_app.load_rejected_sample_ids(open_dataset(local_copy(folder)))
    return merge([folder], output, leave_out=rejected_ids)


def caption(folder: str | Path, model: str | Path) -> Dataset:
    """Adds a sentence by `model` to each image's caption in the dataset at `folder`. A second call resumes.

    `model` is the hub id or the directory of a vision-language model.
    """
    dataset = open_dataset(folder)
    model_name = Path(model).resolve().name if Path(model).is_dir() else str(model)

    def caption_samples(sample_ids: Iterator[str]) -> Iterator[None]:
        captioner = Captioner(str(model))
        for record in map(dataset.read_record, sample_ids):
            image_records = tuple(
                replace(image_record, caption=captioner(Image.fromarray(dataset.image(image_record))))
                for image_record in record.pictures
            )
            dataset.commit_sample(Sample(replace(record, pictures=image_records, captioner=model_name), {}))
            yield

    with dataset.store.acquire_lock(MANIFEST_FILENAME):
        is_captioned = {record.id: record.captioner == model_name for record in dataset}
        process_pending(is_captioned, is_captioned.__getitem__, caption_samples, "samples")
        dataset.update_manifest(counts=write_exports(dataset), captioner=model_name)
    return dataset
