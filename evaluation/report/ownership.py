"""Prevents `scenario-eval` from replacing a file that it did not write."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import write_file_atomically
from scenario_gen.io.hashing import compute_file_sha256, compute_sha256

PREDICTIONS_FILENAME = "predictions.json"
# A COCO results file has no field that could identify its writer, so this file lists the hashes of ours.
_PREDICTION_HASHES_FILENAME = ".scenario-eval-predictions"
_SIGNATURE_LENGTH = 4096
# Every other output is recognized by how it begins.
_SIGNATURES = {
    "report.json": rb'\{\s*"format": "scenario-gen report"',
    "report.html": rb"(?s)<!doctype html>.*default-src 'none'; img-src data:.*<h1>Detection on ",
    "junit.xml": rb'<\?xml [^>]*>\s*<testsuites><testsuite [^>]*name="scenario-eval"',
    "summary.md": rb"## mAP \d\.\d{3}, mAP50 \d\.\d{3}, gate ",
    "quality.json": rb'\{\s*"images": \d+,\s*"real_images": \d+,\s*"pairs"',
}


def _read_prediction_hashes(directory: Path) -> list[str]:
    path = directory / _PREDICTION_HASHES_FILENAME
    return path.read_text().split() if path.is_file() else []


def _is_written_by_scenario_eval(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.name == PREDICTIONS_FILENAME:
        return compute_file_sha256(path) in _read_prediction_hashes(path.parent)
    with path.open("rb") as file:
        return re.match(_SIGNATURES[path.name], file.read(_SIGNATURE_LENGTH)) is not None


def validate_output_files(output_directory: Path, filenames: Iterable[str], input_paths: Iterable[Path] = ()) -> None:
    """Raises InputError if writing `filenames` into `output_directory` would lose data.

    An existing file may be replaced only if `scenario-eval` wrote it and it is not one of the `input_paths`.
    """
    if os.path.lexists(output_directory) and not output_directory.is_dir():
        raise InputError(f"output must be a directory; got the file {output_directory}.")
    resolved_inputs = {path.resolve() for path in input_paths}
    for filename in filenames:
        path = output_directory / filename
        if path.resolve() in resolved_inputs:
            raise InputError(f"{path}: is an input of this run, and would be overwritten. Choose another directory.")
        if os.path.lexists(path) and not _is_written_by_scenario_eval(path):
            raise InputError(
                f"{path}: was not written by scenario-eval, and would be overwritten. "
                "Move it, or choose another directory."
            )


def write_output_files(output_directory: Path, contents: dict[str, bytes | str]) -> None:
    """Writes `contents`, keyed by file name, into `output_directory` if `validate_output_files` accepts them all."""
    validate_output_files(output_directory, contents)
    if PREDICTIONS_FILENAME in contents:
        # The earlier hashes are kept, so that an interruption before the next write leaves the old file recognizable.
        hashes = {*_read_prediction_hashes(output_directory), compute_sha256(contents[PREDICTIONS_FILENAME])}
        write_file_atomically(output_directory / _PREDICTION_HASHES_FILENAME, "\n".join(sorted(hashes)) + "\n")
    for filename, content in contents.items():
        write_file_atomically(output_directory / filename, content)
