"""The `scenario-gen import` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import scenario_gen
from scenario_gen.cli.app import App, ExecutorOption, OutputDirectoryOption, WorkersOption
from scenario_gen.cli.summary import iter_summary_lines
from scenario_gen.core.errors import InputError

app = App("Import a real dataset into the same form as a generated one.")

RootArgument = Annotated[Path, Argument(metavar="ROOT", help="Where its archives are unpacked. It is only read.")]
FramesOption = Annotated[str | None, Option(metavar="A-B,C", help="Only these frame numbers.")]
EveryOption = Annotated[int, Option(min=1, help="Only the frames whose number this divides.")]


def _split_list(text: str | None) -> list[str]:
    return (text or "").replace(",", " ").split()


@app.command()
def kitti360(
    root: RootArgument,
    output: OutputDirectoryOption,
    drives: Annotated[str | None, Option(metavar="0,3", help="Only these drives.")] = None,
    frames: FramesOption = None,
    every: EveryOption = 1,
    ego_mask: Annotated[list[str] | None, Option(metavar="CAMERA=FILE", help="Your own mask of the car.")] = None,
    executor: ExecutorOption = "ray",
    workers: WorkersOption = None,
) -> None:
    """Both fisheyes, with derived labels and 0.2 m occupancy. Run again, it resumes."""
    drive_numbers = [name.removeprefix("2013_05_28_drive_").removesuffix("_sync") for name in _split_list(drives)]
    if not all(text.isdecimal() for text in drive_numbers):
        raise InputError(f"--drives {drives}: expected numbers, as in 0,3.")
    masks = dict(entry.partition("=")[::2] for entry in ego_mask or ())
    dataset = scenario_gen.import_kitti360(
        root,
        output,
        drives=[*map(int, drive_numbers)],
        frames=frames,
        every=every,
        ego_masks=masks,
        executor=executor,
        workers=workers,
    )
    print(*iter_summary_lines(dataset), sep="\n")


@app.command()
def nuscenes(
    root: RootArgument,
    output: OutputDirectoryOption,
    version: Annotated[str | None, Option(help="v1.0-trainval or v1.0-mini. Default: the first that exists.")] = None,
    scenes: Annotated[str | None, Option(metavar="61,103", help="Only these scenes, by number or name.")] = None,
    frames: FramesOption = None,
    every: EveryOption = 1,
    occupancy: Annotated[Path | None, Option(metavar="DIR", help="Occ3D's or SurroundOcc's grids.")] = None,
    executor: ExecutorOption = "ray",
    workers: WorkersOption = None,
) -> None:
    """The six cameras of each keyframe, with derived labels and any occupancy. Run again, it resumes."""
    dataset = scenario_gen.import_nuscenes(
        root,
        output,
        version=version,
        scenes=_split_list(scenes),
        frames=frames,
        every=every,
        occupancy=occupancy,
        executor=executor,
        workers=workers,
    )
    print(*iter_summary_lines(dataset), sep="\n")


@app.command()
def images(
    source: Annotated[Path, Argument(metavar="DIR", help="A directory of images or videos, or one video.")],
    output: OutputDirectoryOption,
    calibration: Annotated[
        str, Option(metavar="PATH", help="A rig, a calibration file, or a directory with one per camera or image.")
    ],
    labels: Annotated[Path | None, Option(metavar="COCO.json", help="The objects in the images.")] = None,
    incomplete_labels: Annotated[bool, Option("--incomplete-labels", help="The COCO file omits objects.")] = False,
    detector: Annotated[
        str | None, Option(metavar="NAME", help="Label with a Hugging Face model, YOLO weights or module:callable.")
    ] = None,
    min_score: Annotated[float, Option(help="Detections with a lower score are ignore regions.")] = 0.7,
    classes: Annotated[str | None, Option(metavar="MAP", help="As in vehicle=car,sign=background, or a file.")] = None,
    ground_masks: Annotated[Path | None, Option(metavar="DIR", help="Per image, white on free ground.")] = None,
    split: Annotated[str, Option(help="The split of all frames, or auto for one per recording.")] = "auto",
    scene_length: Annotated[int | None, Option(min=1, help="Cut recordings into scenes of this many frames.")] = None,
    frames: FramesOption = None,
    every: EveryOption = 1,
    executor: ExecutorOption = "ray",
    workers: WorkersOption = None,
    gpus: Annotated[int | None, Option(min=0, help="GPUs for the detector. Default: all.")] = None,
) -> None:
    """Your own calibrated frames, from one camera or a synchronized rig. Run again, it resumes."""
    dataset = scenario_gen.import_images(
        source,
        output,
        calibration=calibration,
        labels=labels,
        incomplete_labels=incomplete_labels,
        detector=detector,
        min_score=min_score,
        classes=classes,
        ground_masks=ground_masks,
        split=split,
        scene_length=scene_length,
        frames=frames,
        every=every,
        executor=executor,
        workers=workers,
        gpus=gpus,
    )
    print(*iter_summary_lines(dataset), sep="\n")


@app.command()
def woodscape(
    root: RootArgument,
    output: OutputDirectoryOption,
    split: Annotated[str, Option(help="The split of all images, or auto for one per block of 100.")] = "val",
    frames: FramesOption = None,
    every: EveryOption = 1,
    executor: ExecutorOption = "ray",
    workers: WorkersOption = None,
) -> None:
    """The four fisheyes, with their instance labels and calibrations. Run again, it resumes."""
    dataset = scenario_gen.import_woodscape(
        root, output, split=split, frames=frames, every=every, executor=executor, workers=workers
    )
    print(*iter_summary_lines(dataset), sep="\n")
