"""Encodes the immersive outputs of one frame as files."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.core.seeds import derive_seed
from scenario_gen.dataset.records import Sample, build_sample_path
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.mpi_jpeg import MpiJpegCodec
from scenario_gen.immersive.outpaint import outpaint_panorama
from scenario_gen.immersive.panorama_files import PANORAMA_SUFFIXES, encode_panorama_files
from scenario_gen.immersive.planes import (
    MIN_PLANE_SIZE_PX,
    build_cubemap_planes,
    build_pinhole_planes,
    is_single_pinhole,
)
from scenario_gen.immersive.stitch import stitch_panorama
from scenario_gen.models.dream360.model import Dream360
from scenario_gen.models.hub import resolve_checkpoint_directory

_SUFFIX_BY_OUTPUT_NAME = PANORAMA_SUFFIXES | {"mpi-jpeg": ".jpg"}


@dataclass(frozen=True)
class ImmersiveEncoder:
    """Encodes panoramas and MPI-JPEGs. Each model is loaded on first use; a checkpoint of None is the bundled one."""

    dream360_checkpoint: str | Path | None = None
    mpi_jpeg_checkpoint: str | Path | None = None
    seed: int = 0
    height_px: int | None = None  # of panoramas; None matches the cameras' resolution

    @cached_property
    def outpainter(self) -> Dream360:
        return Dream360.from_checkpoint(resolve_checkpoint_directory(self.dream360_checkpoint, "dream360"))

    @cached_property
    def codec(self) -> MpiJpegCodec:
        return MpiJpegCodec(resolve_checkpoint_directory(self.mpi_jpeg_checkpoint, "mpi-jpeg"))

    def encode_frame(self, frame: MultiViewFrame, output_names: Collection[str]) -> dict[str, bytes]:
        """Returns the files of `frame` for `output_names`, "panorama" and "mpi-jpeg", by their `record.assets` keys.

        A panorama comes with its mask and labels.
        """
        if "mpi-jpeg" in output_names:
            _validate_mpi_input(frame)
        is_cubemap = not is_single_pinhole(frame)
        if "panorama" in output_names or is_cubemap:
            seed = derive_seed(self.seed, frame.record.scene if frame.record else "")
            panorama = outpaint_panorama(stitch_panorama(frame, self.height_px), self.outpainter, seed)
        files: dict[str, bytes] = {}
        if "panorama" in output_names:
            files |= encode_panorama_files(panorama, frame)
        if "mpi-jpeg" in output_names:
            planes = build_cubemap_planes(frame, panorama) if is_cubemap else build_pinhole_planes(frame)
            files["mpi-jpeg"] = self.codec.encode_planes(planes, is_cubemap=is_cubemap)
        return files


def _validate_mpi_input(frame: MultiViewFrame) -> None:
    if not frame.has_range:
        raise InputError("An MPI needs each pixel's range. Generate the dataset with 'outputs: [scene]' or '[range]'.")
    size_px = frame.camera_images[0].camera.lens.size_px
    if is_single_pinhole(frame) and min(size_px) < MIN_PLANE_SIZE_PX:
        raise InputError(f"An MPI-JPEG needs a size_px of at least {MIN_PLANE_SIZE_PX} px; got {list(size_px)}.")


def get_output_suffix(output_name: str) -> str:
    """Returns the file suffix of `output_name`, a key of `record.assets`."""
    return _SUFFIX_BY_OUTPUT_NAME[output_name]


def add_immersive_outputs(sample: Sample, files: dict[str, bytes]) -> Sample:
    """Returns `sample` with `files`, the result of `ImmersiveEncoder.encode_frame`."""
    record = sample.record
    paths = {}
    for output_name in files:
        directory = "mpi" if output_name == "mpi-jpeg" else "panoramas"
        paths[output_name] = build_sample_path(directory, record.split, record.id, get_output_suffix(output_name))
    return sample.with_files({paths[name]: content for name, content in files.items()}, assets=record.assets | paths)
