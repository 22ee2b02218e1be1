"""The `scenario-eval` command."""

import sys
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import evaluation
from evaluation.options import DEFAULT_TOLERANCE, TrainingOptions
from evaluation.report.text import format_gate_outcome, format_operating_point, list_checks, list_scope_notes
from scenario_gen.cli.app import App, BoxFormatOption, ClassesOption
from scenario_gen.core.errors import RunError
from scenario_gen.detection import MIN_SCORE
from scenario_gen.models import DINOV2

app = App("Train YOLO, score any detector by slices, and gate it in CI.")

TestSetOption = Annotated[Path, Option(metavar="DATA", help="A dataset directory, or a COCO file.")]
SplitOption = Annotated[str, Option(help="The split of a dataset directory.")]
OutputOption = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The report's directory.")]
SlicesOption = Annotated[
    list[str] | None,
    Option("--slice", metavar="KEY=VALUE,...", help="An additional slice, as in actor=child,time=night."),
]


@app.command()
def train(
    train: Annotated[
        list[Path], Option(metavar="DATA", help="A dataset directory, or a COCO file. Repeat to compare.")
    ],
    test: TestSetOption,
    output: OutputOption,
    real: Annotated[Path | None, Option(metavar="DATA", help="Also train on this, alone and mixed with each.")] = None,
    seeds: Annotated[int | None, Option(help="Runs per training set. Default: 3 in a comparison, else 1.")] = None,
    init: Annotated[str, Option(help="coco, imagenet, scratch, or a YOLO weights file.")] = TrainingOptions.init,
    steps: Annotated[int, Option(help="Training steps per run.")] = TrainingOptions.steps,
    batch: Annotated[int, Option(help="Images per step.")] = TrainingOptions.batch,
    image_px: Annotated[
        int, Option(help="The longer image dimension, in training and testing.")
    ] = TrainingOptions.image_px,
    crop_px: Annotated[int | None, Option(help="Train on random crops of this size, which is faster.")] = None,
    train_split: SplitOption = "train",
    test_split: SplitOption = "val",
    classes: ClassesOption = None,
    slices: SlicesOption = None,
) -> None:
    """Train YOLO11 and score it. A repeated command resumes."""
    report = evaluation.train(
        train,
        test,
        output,
        real=real,
        seeds=seeds,
        init=init,
        steps=steps,
        batch=batch,
        image_px=image_px,
        crop_px=crop_px,
        train_split=train_split,
        test_split=test_split,
        classes=classes,
        slices=slices or (),
    )
    for row in report["comparison"]["arms"]:
        interval = "" if row["map"]["interval"] is None else f" ± {row['map']['interval']:.3f}"
        print(f"{row['name']}: mAP {row['map']['mean']:.3f}{interval}, mAP50 {row['map50']['mean']:.3f}")
    _print_outcome(report, output)


@app.command()
def score(
    test: TestSetOption,
    output: OutputOption,
    predictions: Annotated[
        Path | None, Option(metavar="FILE", help="COCO results, or a COCO file with scores.")
    ] = None,
    detector: Annotated[
        str | None,
        Option(
            "--detector",
            "--weights",
            metavar="NAME",
            help="A detector to run: an Ultralytics file, a Hugging Face id or directory, or package.module:callable.",
        ),
    ] = None,
    classes: ClassesOption = None,
    box_format: BoxFormatOption = None,
    test_split: SplitOption = "val",
    slices: SlicesOption = None,
    baseline: Annotated[Path | None, Option(metavar="REPORT", help="Gate against this earlier report.")] = None,
    tolerance: Annotated[float, Option(help="The largest regression of a metric that passes.")] = DEFAULT_TOLERANCE,
    floors: Annotated[
        list[str] | None, Option("--floor", metavar="[SLICE:]METRIC=VALUE", help="Fail below this value. Repeatable.")
    ] = None,
    ceilings: Annotated[
        list[str] | None, Option("--ceiling", metavar="[SLICE:]fppi=VALUE", help="Fail above this value. Repeatable.")
    ] = None,
    min_score: Annotated[
        float | None,
        Option(help=f"The operating point of recall, precision and fppi. Default: the baseline's, else {MIN_SCORE}."),
    ] = None,
    image_px: Annotated[int | None, Option(min=32, help="For an Ultralytics file. Default: its training size.")] = None,
) -> None:
    """Score a detector, and optionally gate it."""
    report = evaluation.score(
        test,
        output,
        predictions=predictions,
        detector=detector,
        classes=classes,
        box_format=box_format,
        test_split=test_split,
        slices=slices or (),
        baseline=baseline,
        tolerance=tolerance,
        floors=floors or (),
        ceilings=ceilings or (),
        min_score=min_score,
        image_px=image_px,
    )
    print(f"mAP {report['map']:.3f}, mAP50 {report['map50']:.3f}")
    print(format_operating_point(report))
    _print_outcome(report, output)


@app.command()
def quality(
    data: Annotated[Path, Argument(metavar="DIR", help="A generated dataset.")],
    real: Annotated[Path, Option(metavar="DATA", help="A dataset directory, or a COCO file.")],
    output: OutputOption,
    other_seeds: Annotated[
        list[Path] | None,
        Option("--other-seed", metavar="DIR", help="DIR with another renderer.noise_seed. Repeatable."),
    ] = None,
    paper_networks: Annotated[
        bool, Option("--paper-networks", help="FID and LPIPS themselves, not their proxies.")
    ] = False,
    features: Annotated[str, Option(help="The proxy network's hub id or directory.")] = DINOV2,
    segmenter: Annotated[str | None, Option(help="A hub id or directory. Default: the bundled segmenter.")] = None,
) -> None:
    """Compute image metrics: FID, SSIM, LPIPS and mIoU, or their proxies."""
    report = evaluation.image_quality(
        data,
        real,
        output,
        other_seeds=other_seeds or (),
        paper_networks=paper_networks,
        features=features,
        segmenter=segmenter,
    )
    for metric in report["figures"].values():
        value = f"not computed: {metric['reason']}" if metric["value"] is None else f"{metric['value']:.3f}"
        print(f"{metric['title']}: {value}")
    print(f"On {report['images']} images and {report['real_images']} real ones. Open {output / 'quality.json'}")


def _format_check(check: dict[str, Any]) -> str:
    return f"{check['slice']}: {check['check']} {check['detail']}"


def _print_outcome(report: dict[str, Any], output_directory: Path) -> None:
    """Prints the scope of `report` and its gate's outcome. Raises RunError if the gate failed."""
    print(*list_scope_notes(report), sep="\n")
    if report["unmatched_classes"]:
        print("--classes maps a detector's own classes.")
    print(f"Open {output_directory / 'report.html'}")
    for slice_name, checks in groupby(list_checks(report, "inconclusive"), itemgetter("slice")):
        changes = (f"{check['check']} {check['reference']:.3f} to {check['value']:.3f}" for check in checks)
        print(f"Inconclusive: {slice_name}: {', '.join(changes)}")
    if report["gate"]["status"] == "failed":
        sys.stdout.flush()  # keeps the failures last in a log that merges both streams
        raise RunError("\n".join([format_gate_outcome(report), *map(_format_check, list_checks(report, "failed"))]))
    if report["gate"]["status"]:
        print(format_gate_outcome(report))
