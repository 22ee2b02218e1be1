"""Writes an immersive output for many frames, to a JPEG file, a directory or the dataset that they come from."""

import logging
from functools import partial
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.core.resume import process_pending
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.dataset.manifest import MANIFEST_FILENAME
from scenario_gen.dataset.records import Sample
from scenario_gen.immersive.encoder import ImmersiveEncoder, add_immersive_outputs, get_output_suffix
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.inputs import FrameSource
from scenario_gen.immersive.sidecars import reject_foreign_sidecars
from scenario_gen.io.files import write_file_atomically
from scenario_gen.io.locks import lock_resumable_directory
from scenario_gen.io.overwrite import reject_input_overwrite
from scenario_gen.io.stores.base import open_store

logger = logging.getLogger(__name__)

_SETTINGS_FILENAME = "assets.json"
_OTHER_IMAGE_SUFFIXES = (".png", ".webp", ".tif", ".tiff")


def is_jpeg_path(path: Path) -> bool:
    """Returns whether `path` has a JPEG suffix and is not a directory."""
    return path.suffix.lower() in (".jpg", ".jpeg") and not path.is_dir()


def write_dataset_outputs(dataset: Dataset, output: Path, encoder: ImmersiveEncoder, output_name: str) -> None:
    """Encodes `output_name` for each sample of `dataset`, into the dataset itself or else as `write_outputs` does."""
    output_uri = str(open_store(output))
    if output_uri == str(dataset.store):
        _add_outputs_to_dataset(dataset, encoder, output_name)
    elif f"{output_uri}/".startswith(f"{dataset.store}/images/"):
        raise InputError(f"output must not be in the dataset's images directory; got {output}.")
    else:
        reject_input_overwrite(output, dataset.list_image_locations())
        write_outputs(FrameSource.from_dataset(dataset), output, encoder, output_name)


def _add_outputs_to_dataset(dataset: Dataset, encoder: ImmersiveEncoder, output_name: str) -> None:
    def has_output(sample_id: str) -> bool:
        return output_name in dataset.read_record(sample_id).assets

    def add_output(sample_id: str) -> None:
        record = dataset.read_record(sample_id)
        files = encoder.encode_frame(MultiViewFrame.from_dataset(dataset, record), [output_name])
        dataset.commit_sample(add_immersive_outputs(Sample(record, {}), files))

    with dataset.store.acquire_lock(MANIFEST_FILENAME):
        process_pending(dataset.list_sample_ids(), has_output, partial(map, add_output), "samples")
        # The changed manifest also invalidates local copies.
        dataset.update_manifest(assets=sorted({*dataset.manifest.get("assets", ()), output_name}))


def write_outputs(source: FrameSource, output: Path, encoder: ImmersiveEncoder, output_name: str) -> None:
    """Encodes `output_name`, "panorama" or "mpi-jpeg", for the frames of `source` with `encoder`.

    If `output` is a JPEG path, it receives the first frame. Otherwise it is a directory, where a second call resumes.
    """

    def write_frame(frame_name: str, jpeg_path: Path) -> None:
        files = encoder.encode_frame(source.loaders[frame_name](), [output_name])
        jpeg = files.pop(output_name)
        for sidecar_name, content in files.items():
            write_file_atomically(jpeg_path.with_name(jpeg_path.stem + get_output_suffix(sidecar_name)), content)
        write_file_atomically(jpeg_path, jpeg)  # written last, since it marks the frame as complete

    frame_names = list(source.loaders)
    if not frame_names:
        raise InputError("The dataset has no samples.")
    if is_jpeg_path(output):
        if len(frame_names) > 1:
            logger.warning("%s receives the first of %d frames. A directory receives all.", output, len(frame_names))
        if output_name == "panorama":
            reject_foreign_sidecars(output)
        write_frame(frame_names[0], output)
        return
    if output.suffix.lower() in _OTHER_IMAGE_SUFFIXES:
        raise InputError(f"output must be a .jpg file or a directory; got {output}.")
    settings = {
        "kind": output_name,
        "input": source.fingerprint,
        "seed": encoder.seed,
        "height_px": encoder.height_px,
        "checkpoint": str(encoder.dream360_checkpoint or encoder.mpi_jpeg_checkpoint),
    }
    with lock_resumable_directory(output, _SETTINGS_FILENAME, settings):
        process_pending(
            frame_names,
            is_done=lambda name: (output / f"{name}.jpg").exists(),
            process=partial(map, lambda name: write_frame(name, output / f"{name}.jpg")),
            unit="samples",
        )
