"""Writes the files of a detection report."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evaluation.report import text
from evaluation.report.ci import format_junit_xml, format_markdown_summary
from evaluation.report.error_crops import iter_false_negative_crops, iter_false_positive_crops
from evaluation.report.ownership import write_output_files
from evaluation.scoring.scorer import Scorer
from evaluation.scoring.slices import STANDARD_BINS

REPORT_FILENAME = "report.json"
REPORT_FILENAMES = (REPORT_FILENAME, "report.html", "junit.xml", "summary.md")


def _render_html(report: dict[str, Any], scorer: Scorer) -> str:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("report.html").render(
        report=report,
        text=text,
        standard_bins=STANDARD_BINS,
        slice_keys={key for row in report["slices"].values() for key in row["terms"]},
        false_negatives=list(iter_false_negative_crops(scorer)),
        false_positives=list(iter_false_positive_crops(scorer)),
    )


def write_report(report: dict[str, Any], scorer: Scorer, output_directory: Path) -> None:
    """Writes `report` into `output_directory` as REPORT_FILENAMES, with image crops of the errors of `scorer`."""
    contents: dict[str, bytes | str] = {
        REPORT_FILENAME: json.dumps(report, indent=1, allow_nan=False) + "\n",
        "report.html": _render_html(report, scorer),
        "junit.xml": format_junit_xml(report),
        "summary.md": format_markdown_summary(report),
    }
    write_output_files(output_directory, contents)
