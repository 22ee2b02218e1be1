"""Summarizes a finished dataset in a few lines."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scenario_gen.dataset.dataset import Dataset

Entries = Mapping[str, Any]


def iter_summary_lines(dataset: "Dataset") -> Iterator[str]:
    """Yields the lines that a command prints after it has written `dataset`."""
    manifest: Entries = dataset.manifest
    counts = manifest["counts"]
    splits = ", ".join(f"{name} {split['images']}" for name, split in counts["splits"].items())
    yield (
        f"{counts['samples']} samples, {counts['images']} images ({splits}), "
        f"{counts['labels']} labels, of which {counts['ignored']} are ignore regions."
    )
    if counts["verification"]:
        yield from _iter_verification_lines(counts["verification"])
    for edit, sample_count in counts["unmatched_edits"].items():
        yield f"{edit} matched nothing in {sample_count} of {counts['samples']} samples."
    for actor, sample_count in counts.get("unseen_actors", {}).items():
        yield f"{actor} is visible in no camera in {sample_count} of {counts['samples']} samples."
    if image_count := counts.get("incomplete_images"):
        yield f"{image_count} images have incomplete labels: training omits them, and they have no false positives."
    yield from _iter_empty_split_lines(manifest)
    if "source" in manifest:
        yield from _iter_import_lines(manifest)
    for key, sample_count in manifest.get("merge", {}).items():
        if sample_count:
            yield f"{key.replace('_', ' ').capitalize()}: {sample_count} samples."
    yield f"Open {dataset.store}/contact_sheet.jpg"


def _iter_verification_lines(counts: Entries) -> Iterator[str]:
    yield (
        f"Verification: {counts['images'] - counts['failed']} of {counts['images']} images passed, and "
        f"{counts['redrawn']} were generated more than once. Those that failed are flagged and kept out of training."
    )
    if 2 * counts["samples_with_a_failure"] > counts["samples"]:
        yield (
            f"Most samples failed verification: {counts['samples_with_a_failure']} of {counts['samples']} have an "
            "image that disagrees with its labels. Raise renderer.attempts, or use a better checkpoint."
        )


def _iter_empty_split_lines(manifest: Entries) -> Iterator[str]:
    spec = manifest.get("spec", {})
    has_inherited_splits = "source" in manifest or spec.get("scene", {}).get("source") == "dataset"
    advice = "None of the source scenes is in it." if has_inherited_splits else "Use more scenes, or set 'splits'."
    if "label_source" in manifest:
        advice = "Set --split, or --scene-length." if manifest["source"] == "images" else "Set --split."
    for name, fraction in spec.get("splits", {"train": 1, "val": 1}).items():
        if fraction and not manifest["counts"]["splits"].get(name, {}).get("images"):
            yield f"The {name} split is empty, since splits are assigned per source scene. {advice}"


def _iter_import_lines(manifest: Entries) -> Iterator[str]:
    if "label_source" in manifest:
        yield f"Labels: {manifest['label_source']}."
    else:
        yield "The labels are derived from the source's 3D labels. They are not official 2D labels."
    if sample_count := manifest["counts"]["samples"] - manifest["counts"]["scenes_stored"]:
        yield f"{sample_count} samples have no occupancy, so they cannot train a renderer or be rendered again."
    for reason, skipped in manifest.get("skipped", {}).items():
        yield f"{skipped['frames']} skipped because {reason}, as in {skipped['example']}"
    if agreement := manifest.get("agreement"):
        yield (
            f"Derived for the front camera, {agreement['objects']} labels agree with the official ones at a mean box "
            f"IoU of {agreement['box_iou']:.2f} and mask IoU of {agreement['mask_iou']:.2f}."
        )
