"""The public functions for panoramas, MPI-JPEGs and the viewer."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.dataset.dataset import is_dataset, open_dataset
from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.immersive.inputs import FrameSource, validate_range
from scenario_gen.immersive.planes import read_planes, write_planes
from scenario_gen.immersive.stitch import MAX_PANORAMA_HEIGHT_PX
from scenario_gen.immersive.writers import is_jpeg_path, write_dataset_outputs, write_outputs
from scenario_gen.io.files import write_file_atomically
from scenario_gen.io.images import read_image
from scenario_gen.io.overwrite import reject_input_overwrite
from scenario_gen.review.viewer import build_file_entry, build_sample_entry, write_viewer

logger = logging.getLogger(__name__)

_MIN_HEIGHT_PX = 64


def panorama(
    source: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    rig: str | Path | None = None,
    fov_deg: float | None = None,
    yaw_deg: float = 0,
    pitch_deg: float = 0,
    seed: int = 0,
    height_px: int | None = None,
    checkpoint: str | Path | None = None,
) -> Path:
    """Writes 360° JPEGs of `source`, which is a dataset, the images of `rig`, or a single image. Returns `output`.

    `output` is one `.jpg` file, a directory, or the dataset itself, whose samples then store their panoramas.
    `fov_deg` (horizontal, default 70), `yaw_deg` and `pitch_deg` describe the camera of a single image. `height_px`
    defaults to the cameras' resolution. Unobserved pixels are sampled with `seed` from the Dream360 `checkpoint`,
    by default the bundled one.
    """
    inputs = _list_input_paths(source)
    output = Path(output)
    for path in inputs:
        if not (path.exists() or is_dataset(path)):
            raise InputError(f"{path}: no such file or directory.")
    if height_px is not None:
        validate_range("height_px", height_px, _MIN_HEIGHT_PX, MAX_PANORAMA_HEIGHT_PX)
    is_single_image = rig is None and len(inputs) == 1 and inputs[0].is_file()
    for name, value in {"fov_deg": fov_deg, "yaw_deg": yaw_deg, "pitch_deg": pitch_deg}.items():
        if value and not is_single_image:
            raise InputError(f"{name} applies only to a single image without a rig; got {value:g}.")
    if checkpoint is None:
        logger.warning("The bundled Dream360 checkpoint is compact and not photorealistic. A mask marks its pixels.")
    encoder = ImmersiveEncoder(dream360_checkpoint=checkpoint, seed=seed, height_px=height_px)

    if is_single_image or rig is not None:
        frame_source = FrameSource.from_images(inputs, rig, fov_deg, yaw_deg, pitch_deg)
        reject_input_overwrite(output, frame_source.image_paths)
        write_outputs(frame_source, output, encoder, "panorama")
    elif len(inputs) == 1 and is_dataset(inputs[0]):
        write_dataset_outputs(open_dataset(inputs[0]), output, encoder, "panorama")
    else:
        raise InputError(f"{inputs[0]}: is not a dataset or a single image. For the images of a rig, set rig.")
    return output


def encode_mpi_jpeg(source: str | Path, output: str | Path, *, checkpoint: str | Path | None = None) -> Path:
    """Writes MPI-JPEGs of `source` with `checkpoint`, by default the bundled one. Returns `output`.

    `source` is a dataset, with `output` as for `panorama`, or a directory of 32 RGBA PNGs, with one `.jpg` as `output`.
    """
    source = Path(source)
    output = Path(output)
    if not (source.is_dir() or is_dataset(source)):
        raise InputError(f"{source}: is not a dataset or a directory of PNG files.")
    if checkpoint is None:
        logger.info("The bundled MPI-JPEG checkpoint is compact.")
    encoder = ImmersiveEncoder(mpi_jpeg_checkpoint=checkpoint)
    if is_dataset(source):
        write_dataset_outputs(open_dataset(source), output, encoder, "mpi-jpeg")
    elif is_jpeg_path(output):
        planes = read_planes(source)
        write_file_atomically(output, encoder.codec.encode_planes(planes))
    else:
        raise InputError(f"output must be a .jpg file for a single MPI; got {output}.")
    return output


def decode_mpi_jpeg(file: str | Path, output: str | Path, *, checkpoint: str | Path | None = None) -> Path:
    """Writes the planes of the MPI-JPEG `file` to the directory `output`, from 00.png, the farthest, to 31.png.

    `checkpoint` must be the one that encoded `file`; the default is the bundled one. Returns `output`.
    """
    image = read_image(Path(file))
    codec = ImmersiveEncoder(mpi_jpeg_checkpoint=checkpoint).codec
    try:
        planes, _ = codec.decode_planes(image)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    write_planes(planes, Path(output))
    return Path(output)


def view(
    source: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    samples: int = 20,
    checkpoint: str | Path | None = None,
) -> Path:
    """Writes a viewer that opens from disk to the directory `output`, and returns the path of its page.

    `source` is a dataset, whose first `samples` samples are shown, or panorama and MPI-JPEG files. `checkpoint` is the
    MPI-JPEG checkpoint; the default is the bundled one.
    """
    inputs = _list_input_paths(source)
    encoder = ImmersiveEncoder(mpi_jpeg_checkpoint=checkpoint)
    if len(inputs) == 1 and (inputs[0].is_dir() or is_dataset(inputs[0])):
        dataset = open_dataset(inputs[0])
        sample_ids = dataset.list_sample_ids()[:samples]
        if not sample_ids:
            raise InputError(f"{inputs[0]}: has no samples.")
        entry_builders = [partial(build_sample_entry, dataset, sample_id, encoder) for sample_id in sample_ids]
    else:
        entry_builders = [partial(build_file_entry, path, encoder) for path in inputs]
    return write_viewer(entry_builders, Path(output))


def _list_input_paths(source: str | Path | Sequence[str | Path]) -> list[Path]:
    if isinstance(source, str | Path):
        return [Path(source)]
    if not source:
        raise InputError("source must contain at least one path; got an empty sequence.")
    return [Path(path) for path in source]
