"""What both command-line programs share: common options, logging, and the mapping of errors to exit codes."""

import io
import sys
from typing import Annotated, Any, Literal

import typer

from scenario_gen.core.errors import InputError, RunError
from scenario_gen.core.logging import configure_logging

OutputDirectoryOption = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="A new or empty directory, or one to resume.")
]
WorkersOption = Annotated[int | None, typer.Option(min=1, help="CPU workers. Default: one per core on Ray, else 1.")]
ExecutorOption = Annotated[Literal["ray", "local"], typer.Option(help="local runs the same stages without Ray.")]
ClassesOption = Annotated[
    str | None,
    typer.Option(metavar="MAP", help="The detector's own classes: coco, a file, and pairs as in 3=car,ped=person."),
]
BoxFormatOption = Annotated[
    str | None,
    typer.Option(metavar="FORMAT", help="xywh (default), xyxy or cxcywh, optionally followed by -normalized."),
]


class App(typer.Typer):
    """A program with plain output, which exits with code 2 on an InputError and 1 on a RunError or an OSError."""

    def __init__(self, help: str) -> None:
        super().__init__(
            help=help, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        configure_logging()
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A class or scenario name must not crash a command whose output encoding lacks its characters.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().__call__(*args, **kwargs)
        except (InputError, RunError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, InputError) else 1)
