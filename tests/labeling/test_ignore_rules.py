from dataclasses import replace

import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.labeling.ignore_rules import ConditioningCoverage, finalize_label, get_geometric_ignore_reason
from scenario_gen.sensor.simulation import SensorOutput
from scenario_gen.spec.schema import LabelRules
from testing.cuboids import make_cuboid_edit_yaml
from testing.helpers import compute_labels_by_actor, sample_first_view, write_spec

RULES = LabelRules()


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    text = (
        "edits:\n"
        + make_cuboid_edit_yaml("near", (6, -4))
        + make_cuboid_edit_yaml("far", (90, -5))
        + make_cuboid_edit_yaml("wall", (4, 2.05), (0.1, 4, 3))
        + make_cuboid_edit_yaml("occluded", (8, 3), (0.1, 6.3, 1.5))
    )
    return compute_labels_by_actor(sample_first_view(load_scenario(write_spec(tmp_path_factory.mktemp("boxes"), text))))


def make_uniform_output(level):
    return SensorOutput(np.full((400, 400, 3), level, np.uint8))


@pytest.mark.parametrize(
    ("actor", "expected"), [("near", None), ("wall", None), ("far", "small"), ("occluded", "hidden")]
)
def test_geometric_ignore_reason(labels, actor, expected):
    assert get_geometric_ignore_reason(labels[actor], RULES, None) == expected


def test_truncation_counts_as_hidden(labels):
    assert get_geometric_ignore_reason(replace(labels["near"], truncation=0.95), RULES, None) == "hidden"


def test_min_size_can_be_disabled(labels):
    assert get_geometric_ignore_reason(labels["far"], LabelRules(min_size_px=0), None) is None


@pytest.mark.parametrize(
    ("conditioned_class", "supported_class", "canvas_scale", "expected"),
    [("car", "car", 1, None), ("car", "car", 0.05, "small"), ("road", "car", 1, "untold"), ("car", "bus", 1, "untold")],
)
def test_ignore_reason_depends_on_conditioning(labels, conditioned_class, supported_class, canvas_scale, expected):
    class_ids = np.full((400, 400), CLASS_ID[conditioned_class], np.uint8)
    coverage = ConditioningCoverage(class_ids, (supported_class,), canvas_scale)
    assert get_geometric_ignore_reason(labels["near"], RULES, coverage) == expected


def test_dark_object_is_faint(labels):
    label = finalize_label(labels["near"], make_uniform_output(4), 0, None, RULES.min_legibility)
    assert (label.legibility, label.ignore) == (round(4 / 48, 3), "faint")


@pytest.mark.parametrize(("geometric_reason", "expected"), [("small", "small"), (None, "missing")])
def test_ignore_reason_precedence(labels, geometric_reason, expected):
    label = replace(labels["near"], ignore=geometric_reason)
    assert finalize_label(label, make_uniform_output(4), 0, "missing", RULES.min_legibility).ignore == expected
