"""The formats that CI systems display: JUnit XML and a Markdown summary."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any
from xml.etree import ElementTree

from evaluation.report.text import format_gate_outcome, format_operating_point, list_checks, list_scope_notes
from evaluation.scoring.metrics import GATED_METRICS

# Characters that Markdown could turn into formatting, a link, a mention or a tag.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~#@$!]|:(?=\S)|(?<=www)\.")


def _replace_unprintable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def format_junit_xml(report: dict[str, Any]) -> bytes:
    """Returns a test case for each gate check in `report`, or without a gate a passing case for each slice.

    JUnit has no inconclusive status, so such a check is a skipped case whose message begins with "inconclusive".
    """
    checks = report["gate"]["verdicts"] or [
        {"slice": name, "check": "scored", "status": "passed", "detail": f"map {row['map']:.3f}"}
        for name, row in report["slices"].items()
    ]
    counts = Counter(check["status"] for check in checks)
    totals = {"tests": len(checks), "failures": counts["failed"], "skipped": counts["inconclusive"], "errors": 0}
    root = ElementTree.Element("testsuites")
    attributes = {key: str(total) for key, total in totals.items()}
    suite = ElementTree.SubElement(root, "testsuite", attributes, name="scenario-eval")
    for check in checks:
        name = _replace_unprintable(f"{check['slice']}: {check['check']}")
        case = ElementTree.SubElement(suite, "testcase", classname="scenario-eval", name=name)
        if check["status"] == "failed":
            ElementTree.SubElement(case, "failure", message=check["detail"])
        elif check["status"] == "inconclusive":
            ElementTree.SubElement(case, "skipped", message=f"inconclusive: {check['detail']}")
        output = f"{check['detail']}. Labels: {report['labels']}."
        ElementTree.SubElement(case, "system-out").text = _replace_unprintable(output)
    notes = [*list_scope_notes(report), *report["warnings"]]
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_replace_unprintable, notes))
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _escape_markdown(value: object) -> str:
    return _MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", _replace_unprintable(str(value)))


def _format_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [header, ["---" for _ in header], *(map(_escape_markdown, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def format_markdown_summary(report: dict[str, Any]) -> str:
    """Returns `report` as Markdown: the overall metrics, the failed and inconclusive checks, and every slice."""
    status = report["gate"]["status"]
    sentences = [
        f"Detector: {report['detector']}. Test set: {report['test']['name']}.",
        format_operating_point(report),
        *list_scope_notes(report),
    ]
    blocks = [
        f"## mAP {report['map']:.3f}, mAP50 {report['map50']:.3f}, gate {status or 'not set'}",
        " ".join(map(_escape_markdown, sentences)),
        *(f"**Warning:** {_escape_markdown(warning)}" for warning in report["warnings"]),
    ]
    if status:
        blocks.append(format_gate_outcome(report))
    checks = [*list_checks(report, "failed"), *list_checks(report, "inconclusive")]
    if checks:
        blocks.append(
            _format_table(
                ("Slice", "Check", "Result", "Detail"), map(itemgetter("slice", "check", "status", "detail"), checks)
            )
        )
    slice_rows = (
        (name, row["objects"], row["ignored"], *(f"{row[metric]:.3f}" for metric in GATED_METRICS))
        for name, row in report["slices"].items()
    )
    slice_table = _format_table(("Slice", "Objects", "Ignored", *GATED_METRICS), slice_rows)
    blocks += ["<details><summary>All slices</summary>", slice_table, "</details>"]
    return "\n\n".join(blocks) + "\n"
