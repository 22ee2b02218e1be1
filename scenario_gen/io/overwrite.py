"""Keeps a command's output from replacing its input."""

from collections.abc import Iterable
from pathlib import Path

from scenario_gen.core.errors import InputError


def reject_input_overwrite(output_path: Path, input_paths: Iterable[Path]) -> None:
    """Raises InputError if `output_path` is an existing file that is one of `input_paths`, or is inside one of them."""
    if not output_path.is_file():
        return
    resolved_path = output_path.resolve()
    # `samefile` also recognizes another spelling on a case-insensitive file system.
    candidates = (resolved_path, *resolved_path.parents)
    for input_path in input_paths:
        if input_path.exists() and any(input_path.samefile(path) for path in candidates):
            raise InputError(f"output {output_path} would overwrite the input {input_path}. Choose another path.")
