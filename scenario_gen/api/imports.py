"""Imports a real dataset's archives into the form of a generated dataset."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from scenario_gen.core import VERSION
from scenario_gen.core.errors import InputError
from scenario_gen.dataset.dataset import Dataset, open_dataset_writer
from scenario_gen.dataset.manifest import read_manifest
from scenario_gen.detection.class_map import ClassMap
from scenario_gen.detection.loading import DetectorSource
from scenario_gen.engine.executor import ExecutorName, ExecutorOptions
from scenario_gen.engine.stages import Job, Stage, TaskStage
from scenario_gen.importers import nuscenes, woodscape
from scenario_gen.importers.common import ImportPlan, try_convert_item
from scenario_gen.importers.images import importer as images
from scenario_gen.importers.kitti360 import importer as kitti360
from scenario_gen.io.stores.base import open_store
from scenario_gen.pipeline.run import DatasetRun


def import_kitti360(
    root: str | Path,
    output: str | Path,
    *,
    drives: Sequence[int] = (),
    frames: str | None = None,
    every: int = 1,
    ego_masks: Mapping[str, str | Path] | None = None,
    executor: ExecutorName = "ray",
    workers: int | None = None,
) -> Dataset:
    """Imports both fisheyes under `root` into `output`, with derived labels and occupancy. A second call resumes.

    `drives` selects drives by number, `frames` is text such as "250-900,1200", and `every` keeps the frames whose
    number it divides. `ego_masks` maps a camera's name to a mask file. `executor` and `workers` are as for `generate`.
    """
    executor_options = ExecutorOptions(executor, workers, gpus=0)
    _validate_arguments(root, output, every)
    mask_paths = {name: Path(path) for name, path in (ego_masks or {}).items()}
    plan = kitti360.plan_import(Path(root).absolute(), drives, frames, every, mask_paths)
    return _run_import(plan, output, executor_options)


def import_nuscenes(
    root: str | Path,
    output: str | Path,
    *,
    version: str | None = None,
    scenes: Sequence[str] = (),
    frames: str | None = None,
    every: int = 1,
    occupancy: str | Path | None = None,
    executor: ExecutorName = "ray",
    workers: int | None = None,
) -> Dataset:
    """Imports the six cameras of each keyframe under `root` into `output`, with derived labels. A second call resumes.

    `version` names the tables' directory, and `scenes` selects scenes by number or name. `frames` and `every` count
    each scene's keyframes from 0. `occupancy` is Occ3D's or SurroundOcc's directory. `executor` and `workers` are as
    for `generate`.
    """
    executor_options = ExecutorOptions(executor, workers, gpus=0)
    _validate_arguments(root, output, every)
    grid_directory = Path(occupancy).absolute() if occupancy else None
    plan = nuscenes.plan_import(Path(root).absolute(), version, scenes, frames, every, grid_directory)
    return _run_import(plan, output, executor_options)


def import_images(
    source: str | Path,
    output: str | Path,
    *,
    calibration: str | Path,
    labels: str | Path | None = None,
    incomplete_labels: bool = False,
    detector: DetectorSource | None = None,
    min_score: float = 0.7,
    classes: ClassMap = None,
    ground_masks: str | Path | None = None,
    split: str = "auto",
    scene_length: int | None = None,
    frames: str | None = None,
    every: int = 1,
    executor: ExecutorName = "ray",
    workers: int | None = None,
    gpus: int | None = None,
) -> Dataset:
    """Imports `source`, a video or a directory of images or videos, into `output`. A second call resumes.

    `calibration` is a rig, a calibration file, or a directory with one calibration per camera or per image stem.
    Objects come from the COCO file `labels`, which omits some if `incomplete_labels`, or from `detector`, whose
    detections below `min_score` are ignore regions. `classes` maps their class names, as in "vehicle=car".
    `ground_masks` is a directory with one binary mask per image stem.

    `split` names the split of all frames, or is "auto" for one per recording. `scene_length` cuts recordings into
    scenes of that many frames, each with its own split. `frames` and `every` count each recording's frames from 0.
    `executor`, `workers` and `gpus` are as for `generate`.
    """
    executor_options = ExecutorOptions(executor, workers, gpus if detector else 0)
    _validate_arguments(source, output, every)
    options = images.ImageImportOptions(
        calibration=calibration,
        labels=Path(labels) if labels else None,
        incomplete_labels=incomplete_labels,
        detector=detector,
        min_score=min_score,
        classes=classes,
        ground_masks=Path(os.path.abspath(ground_masks)) if ground_masks else None,  # noqa: PTH100
        split=split,
        scene_length=scene_length,
        frames=frames,
        every=every,
    )
    # Unlike Path.resolve, abspath keeps the name of a symbolic link, which may be a camera's.
    plan = images.plan_import(Path(os.path.abspath(source)), options)  # noqa: PTH100
    _validate_stored_checksums(plan, output)
    return _run_import(plan, output, executor_options)


def import_woodscape(
    root: str | Path,
    output: str | Path,
    *,
    split: str = "val",
    frames: str | None = None,
    every: int = 1,
    executor: ExecutorName = "ray",
    workers: int | None = None,
) -> Dataset:
    """Imports the labeled images of WoodScape under `root` into `output`, one per sample. A second call resumes.

    `split` names the split of all images, or is "auto" for one per block of 100 numbers. `frames` and `every` select
    images by number. `executor` and `workers` are as for `generate`.
    """
    executor_options = ExecutorOptions(executor, workers, gpus=0)
    _validate_arguments(root, output, every)
    return _run_import(woodscape.plan_import(Path(root).absolute(), split, frames, every), output, executor_options)


def _validate_stored_checksums(plan: ImportPlan, output: str | Path) -> None:
    """Raises InputError if `output` has a sample that was imported from other inputs than its item in `plan` has."""
    store = open_store(output)
    manifest = read_manifest(store)
    if manifest is None:
        return
    dataset = Dataset(store, manifest)

    def is_changed(item: Any) -> bool:
        try:
            return dataset.read_record(item.id).source_checksum != item.source_checksum
        except InputError:
            return False  # The run replaces a corrupt record.

    stored_items = [item for item in plan.items if item.id in dataset]
    changed_ids = [item.id for item in compress(stored_items, store.map_items(is_changed, stored_items))]
    if changed_ids:
        raise InputError(
            f"{store}: {len(changed_ids)} samples, such as {changed_ids[0]}, were imported with another image, "
            "calibration, labels, ground mask or split. Choose another output directory, or delete this one."
        )


def _validate_arguments(root: str | Path, output: str | Path, every: int) -> None:
    if Path(output).resolve().is_relative_to(Path(root).resolve()):
        raise InputError(f"output {output} is inside {root}, which an import only reads. Choose another directory.")
    if every < 1:
        raise InputError(f"every must be at least 1; got {every}.")


def _run_import(plan: ImportPlan, output: str | Path, executor_options: ExecutorOptions) -> Dataset:
    if not plan.items:
        raise _make_empty_import_error(plan)
    stages: list[Stage] = [TaskStage(partial(try_convert_item, plan.convert_item))]
    if plan.model_stage:
        stages.append(plan.model_stage)
    job = Job(stages, plan.load_item, needs_driver_filesystem=True)
    with open_dataset_writer(output, plan.fingerprint) as dataset:
        if plan.label_source:
            dataset.update_manifest(label_source=plan.label_source)
        run = DatasetRun(dataset, plan.items, lambda item: item.id, "frames")
        run.process_items(executor_options, lambda executor: job, plan.skip_counter.record_skip)
        run.finalize_run(
            source=plan.fingerprint["the source"],
            versions={"scenario-gen": VERSION},
            skipped=plan.skip_counter.counts,
            agreement=_compute_label_agreement(dataset),
        )
    if not len(dataset):
        raise _make_empty_import_error(plan)
    return dataset


def _make_empty_import_error(plan: ImportPlan) -> InputError:
    causes = [
        f"{skipped['frames']} skipped because {reason}, as in {skipped['example']}"
        for reason, skipped in plan.skip_counter.counts.items()
    ]
    causes = causes or ["No images were found, or none was selected."]
    return InputError("\n".join(["No frame can be imported.", *causes]))


def _compute_label_agreement(dataset: Dataset) -> dict[str, Any] | None:
    """Compares the labels derived for the front camera with the official ones. Returns None if there are none."""
    ious_by_frame = [record.agreement for record in dataset if record.agreement is not None]
    ious = [pair for frame in ious_by_frame for pair in frame]
    if not ious:
        return None
    box_ious, mask_ious = np.array(ious).T
    means = {"box_iou": box_ious.mean(), "mask_iou": mask_ious.mean(), "boxes_over_half": (box_ious >= 0.5).mean()}
    counts = {"frames": len(ious_by_frame), "objects": len(ious)}
    return counts | {name: round(float(mean), 4) for name, mean in means.items()}
