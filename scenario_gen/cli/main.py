"""The `scenario-gen` command. Each command imports what it needs, so that `--help` stays quick."""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import scenario_gen
from scenario_gen.cli import immersive, imports
from scenario_gen.cli.app import (
    App,
    BoxFormatOption,
    ClassesOption,
    ExecutorOption,
    OutputDirectoryOption,
    WorkersOption,
)
from scenario_gen.cli.summary import iter_summary_lines
from scenario_gen.core.errors import RunError
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.detection import MIN_SCORE

app = App("Labeled fisheye datasets for driving perception, from a YAML scenario.")
app.add_typer(imports.app, name="import")
app.add_typer(immersive.mpi_jpeg, name="mpi-jpeg")
app.command()(immersive.panorama)
app.command()(immersive.view)

SpecArgument = Annotated[str, Argument(metavar="SPEC", help="A YAML file, or a bundled scenario's name.")]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY.PATH=VALUE", help="Replaces that node with this YAML. Repeatable.")
]
DatasetArgument = Annotated[str, Argument(metavar="DIR", help="A dataset's directory or URL.")]
SamplesOption = Annotated[int | None, Option(min=1, help="The number of scenes.")]
SeedOption = Annotated[int | None, Option(min=0, help="Replaces the spec's seed.")]
RendererOption = Annotated[str | None, Option(help="raytrace, syntheocc-fe, mivifi or controlnet.")]
_MAX_LISTED_PROBLEMS = 30


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(scenario_gen.__version__)
        raise Exit


@app.callback()
def _define_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None: ...


@app.command()
def generate(
    spec: SpecArgument,
    output: OutputDirectoryOption,
    samples: SamplesOption = None,
    seed: SeedOption = None,
    renderer: RendererOption = None,
    executor: ExecutorOption = "ray",
    workers: WorkersOption = None,
    gpus: Annotated[int | None, Option(min=0, help="GPUs for diffusion. Default: all.")] = None,
    address: Annotated[str | None, Option(help="A Ray cluster to join: auto, HOST:PORT or ray://HOST:PORT.")] = None,
    only: Annotated[str | None, Option(metavar="ID", help="Render only this sample, in this process.")] = None,
    set: SetOption = None,
) -> None:
    """Render a scenario into a dataset. Run again, it resumes."""
    scenario = scenario_gen.load_scenario(spec, set or (), samples=samples, seed=seed, renderer=renderer)
    # SIGTERM is handled like Ctrl-C, which also ends Ray's processes immediately.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    dataset = scenario_gen.generate(
        scenario, output, executor=executor, workers=workers, gpus=gpus, address=address, only=only
    )
    print(*iter_summary_lines(dataset), sep="\n")


@app.command()
def preview(
    spec: SpecArgument,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.png", help="The image to write.")],
    samples: Annotated[int, Option(min=1, max=32, help="The number of samples.")] = 3,
    seed: SeedOption = None,
    renderer: RendererOption = None,
    set: SetOption = None,
) -> None:
    """Render a few samples with their labels and a map, without Ray."""
    # Each core renders a sample, so BLAS threads would only busy-wait.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    scenario = scenario_gen.load_scenario(spec, set or (), seed=seed, renderer=renderer)
    processes = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    print(f"Open {scenario_gen.preview(scenario, output, samples=samples, processes=processes)}")


@app.command()
def validate(spec: SpecArgument, set: SetOption = None) -> None:
    """Check a scenario and the files that it names."""
    scenario = scenario_gen.load_scenario(spec, set or ())
    print(f"{spec} is valid: {scenario.base_spec.samples} scenes, {len(scenario.combinations)} samples of each.")


@app.command()
def schema() -> None:
    """Print the JSON Schema of a scenario."""
    from scenario_gen.spec.json_schema import build_json_schema

    print(json.dumps(build_json_schema(), indent=2))


@app.command("list")
def list_bundled() -> None:
    """List the bundled scenarios, rigs, assets, checkpoints and recipes."""
    from scenario_gen.core.classes import ACTOR_KINDS, ASSET_NAMES_BY_CLASS

    print(f"scenarios: {', '.join(get_bundled_paths('scenario'))}")
    print(f"rigs: {', '.join(get_bundled_paths('rig'))}")
    assets = (
        f"{name} ({', '.join(ASSET_NAMES_BY_CLASS[name])})" if name in ASSET_NAMES_BY_CLASS else name
        for name in ACTOR_KINDS
    )
    print(f"assets: {', '.join(assets)}, box")
    print(f"checkpoints: {', '.join(get_bundled_paths('checkpoint'))}")
    print(f"recipes: {', '.join(get_bundled_paths('recipe'))}")


@app.command()
def check(dataset_uri: DatasetArgument) -> None:
    """Check a dataset's files and labels against each other."""
    if problems := scenario_gen.check(dataset_uri):
        raise RunError("\n".join([f"{dataset_uri} has {len(problems)} problems:", *problems[:_MAX_LISTED_PROBLEMS]]))
    print(f"{dataset_uri} is valid.")


@app.command()
def merge(dataset_uris: Annotated[list[str], Argument(metavar="DIR...")], output: OutputDirectoryOption) -> None:
    """Join datasets, with no scene in two splits."""
    print(*iter_summary_lines(scenario_gen.merge(dataset_uris, output)), sep="\n")


@app.command()
def caption(
    dataset_uri: DatasetArgument,
    model: Annotated[str, Option(help="A vision-language model's hub id or dataset_uri.")],
) -> None:
    """Add a model's description to each image's caption, for training. Run again, it resumes."""
    print(f"{len(scenario_gen.caption(dataset_uri, model))} samples in {dataset_uri} have captions by {model}.")


@app.command()
def review(
    dataset_uri: DatasetArgument,
    predictions: Annotated[Path | None, Option(metavar="FILE", help="COCO results to show and evaluate.")] = None,
    split: Annotated[str, Option(help="The split that the results are for.")] = "val",
    classes: ClassesOption = None,
    box_format: BoxFormatOption = None,
    min_score: Annotated[float, Option(help="Less confident results are left out.")] = MIN_SCORE,
    port: Annotated[int, Option(min=1, max=65535, help="The app's port.")] = 5151,
    host: Annotated[str, Option(help="Where the app listens. It has no login.")] = "127.0.0.1",
    serve: Annotated[bool, Option("--app/--no-app", help="Start the app after loading.")] = True,
    export: Annotated[str | None, Option(metavar="DIR", help="Only copy the samples not tagged 'rejected'.")] = None,
) -> None:
    """Open a dataset in FiftyOne. Opened again, it keeps its tags."""
    from scenario_gen.review import fiftyone_app

    if export:
        print(*iter_summary_lines(scenario_gen.export_reviewed(dataset_uri, export)), sep="\n")
        return
    collection = scenario_gen.open_in_fiftyone(
        dataset_uri, predictions=predictions, split=split, classes=classes, box_format=box_format, min_score=min_score
    )
    print(f"The FiftyOne dataset is '{collection.name}'.", flush=True)
    if serve:
        fiftyone_app.serve_app(collection.name, port, host)


@app.command()
def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="A YAML file, or a bundled recipe's name.")],
    output: OutputDirectoryOption,
    processes: Annotated[int | None, Option(min=1, help="Default: one for each GPU, or one.")] = None,
    set: SetOption = None,
) -> None:
    """Train any of the learned models from a recipe. Run again, it resumes."""
    print(f"The checkpoint is {scenario_gen.train(recipe, output, set or (), processes=processes)}")
