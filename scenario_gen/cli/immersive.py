"""The `panorama`, `mpi-jpeg` and `view` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import scenario_gen
from scenario_gen.cli.app import App

mpi_jpeg = App("A 32-plane 3D view in the pixels of one JPEG, and back.")

InputsArgument = Annotated[list[Path], Argument(metavar="INPUT...")]
OutputOption = Annotated[
    Path,
    Option("--output", "-o", metavar="OUT", help="One .jpg, a directory, or the dataset itself to keep them in it."),
]
NewDirectoryOption = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The directory to write.")]
CheckpointOption = Annotated[str | None, Option(help="A directory or a hub id. Default: the bundled one.")]


def panorama(
    inputs: InputsArgument,
    output: OutputOption,
    rig: Annotated[str | None, Option(help="The images' rig: a bundled rig, a rig's YAML, or a calibration.")] = None,
    fov_deg: Annotated[
        float | None, Option(help="The horizontal field of view of a single image. Default: 70.")
    ] = None,
    yaw_deg: Annotated[float, Option(help="The direction of that image. Positive is left.")] = 0,
    pitch_deg: Annotated[float, Option(help="Positive is down.")] = 0,
    seed: Annotated[int, Option(min=0, help="The seed of the outpainting.")] = 0,
    height_px: Annotated[int | None, Option(help="Default: the images' own resolution.")] = None,
    checkpoint: CheckpointOption = None,
) -> None:
    """360° JPEGs from a dataset, a rig's images or a single image. What no camera saw is outpainted."""
    output_path = scenario_gen.panorama(
        inputs,
        output,
        rig=rig,
        fov_deg=fov_deg,
        yaw_deg=yaw_deg,
        pitch_deg=pitch_deg,
        seed=seed,
        height_px=height_px,
        checkpoint=checkpoint,
    )
    print(f"Wrote {output_path}")


@mpi_jpeg.command()
def encode(
    source: Annotated[Path, Argument(metavar="INPUT")], output: OutputOption, checkpoint: CheckpointOption = None
) -> None:
    """From a dataset, or from a directory of 32 RGBA PNGs numbered from the farthest."""
    print(f"Wrote {scenario_gen.encode_mpi_jpeg(source, output, checkpoint=checkpoint)}")


@mpi_jpeg.command()
def decode(
    file: Annotated[Path, Argument(metavar="FILE.jpg")], output: NewDirectoryOption, checkpoint: CheckpointOption = None
) -> None:
    """Write a JPEG's planes as PNGs, numbered from the farthest."""
    print(f"Wrote {scenario_gen.decode_mpi_jpeg(file, output, checkpoint=checkpoint)}")


def view(
    inputs: InputsArgument,
    output: NewDirectoryOption,
    samples: Annotated[int, Option(min=1, help="The number of a dataset's samples to show.")] = 20,
    checkpoint: CheckpointOption = None,
) -> None:
    """Write a viewer for a dataset, or for panoramas and MPI-JPEGs. It opens from disk."""
    print(f"Open {scenario_gen.view(inputs, output, samples=samples, checkpoint=checkpoint)}")
