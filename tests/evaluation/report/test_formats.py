import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from PIL import Image
from typer.testing import CliRunner

from evaluation.cli import app
from scenario_gen import RunError
from testing.detection_data import CATEGORY_IDS, make_street_labels, score_results
from testing.helpers import make_perfect_detections, run_cli, write_json

MARKUP = "<script>alert(1)</script>|"
ESCAPED_CELL = "<td>scenario=&lt;script&gt;alert(1)&lt;/script&gt;|</td>"
IGNORED_NOTE = "Ignored 12 labels, by reason: faint 12."


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds a baseline, results that lack the trucks, and the report of results that also lack one child."""
    directory = tmp_path_factory.mktemp("reports")
    labels = make_street_labels()
    for image in labels["images"]:
        image |= {"scenario": MARKUP, "file_name": "image.jpg"}
    Image.new("RGB", (800, 600), "gray").save(directory / "image.jpg")
    score_results(directory, labels, make_perfect_detections(labels), output="baseline")
    results = make_perfect_detections(labels, lambda _, annotation: annotation["category_id"] == CATEGORY_IDS["truck"])
    write_json(directory / "inconclusive.json", results)
    false_positive = {"image_id": 1, "category_id": 5, "bbox": [70, 90, 20, 20], "score": 0.9}
    score_results(directory, labels, [*results[1:], false_positive], baseline=directory / "baseline")
    return directory


def build_arguments(directory, results_name, output_directory):
    options = {"--test": "labels.json", "--predictions": results_name, "--baseline": "baseline"}
    return ["score", *(f"{option}={directory / name}" for option, name in options.items()), f"-o{output_directory}"]


def test_console_lists_inconclusive_checks(directory, tmp_path):
    result = CliRunner().invoke(app, build_arguments(directory, "inconclusive.json", tmp_path))
    assert result.exit_code == 0
    assert re.search("Inconclusive: class=truck: .*recall 1.000 to 0.000", result.stdout)
    assert "The gate is inconclusive." in result.stdout
    assert IGNORED_NOTE in result.stdout


def test_console_lists_inconclusive_checks_of_failed_gate(directory, tmp_path):
    result = CliRunner().invoke(app, build_arguments(directory, "results.json", tmp_path))
    assert isinstance(result.exception, RunError)
    assert "Inconclusive: class=truck: " in result.stdout


@pytest.mark.integration
def test_failed_gate_exits_with_1_and_names_slice(directory, tmp_path):
    result = run_cli(*build_arguments(directory, "results.json", tmp_path), program="scenario-eval")
    assert result.returncode == 1
    assert "actor=child,time=day: recall 1.000 to 0.917" in result.stderr


def test_junit_lists_failed_and_inconclusive_checks(directory):
    cases = {case.get("name"): case for case in ElementTree.parse(directory / "report/junit.xml").iter("testcase")}
    assert cases["actor=child,time=day: recall"].find("failure") is not None
    assert cases["class=truck: recall"].find("skipped").get("message").startswith("inconclusive")
    assert [child.tag for child in cases["actor=child,time=night: recall"]] == ["system-out"]


def test_summary_lists_failed_and_inconclusive_checks(directory):
    summary = (directory / "report/summary.md").read_text()
    assert "| actor=child,time=day | recall | failed |" in summary
    assert "| class=truck | recall | inconclusive |" in summary


def test_html_lists_inconclusive_checks(directory):
    assert '<td>class=truck<td>recall<td class="inconclusive">' in (directory / "report/report.html").read_text()


@pytest.mark.parametrize("filename", ["summary.md", "junit.xml", "report.html"])
def test_every_format_reports_ignored_labels(directory, filename):
    assert IGNORED_NOTE in (directory / "report" / filename).read_text()


@pytest.mark.parametrize("filename", ["report.json", "summary.md", "junit.xml", "report.html"])
def test_every_format_reports_warnings(tmp_path, filename):
    score_results(
        tmp_path, make_street_labels(1), [{"image_id": 1, "category_id": 1, "bbox": [9, 9, 5, 5], "score": 1}]
    )
    assert "no detection overlaps a label" in (tmp_path / "report" / filename).read_text()


def test_summary_escapes_names(directory):
    assert ESCAPED_CELL in MarkdownIt("commonmark").enable("table").render(
        (directory / "report/summary.md").read_text()
    )


@pytest.mark.integration
def test_html_is_self_contained_and_escaped_in_chromium(directory, tmp_path):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("needs chromium")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    page = subprocess.check_output(
        [browser, *flags, "--dump-dom", (directory / "report/report.html").as_uri()], text=True
    )
    assert ESCAPED_CELL in page
    assert "<script" not in page.lower()
    assert page.count('src="data:image/jpeg') == 4
    assert page.count("<svg") == 2
    assert "http" not in page.replace("http-equiv", "")
