import json

import jsonschema
import pytest
import yaml
from typer.testing import CliRunner

from scenario_gen import load_scenario
from scenario_gen.cli.main import app
from scenario_gen.core.resources import get_bundled_paths


@pytest.fixture(scope="module")
def validator():
    return jsonschema.Draft202012Validator(json.loads(CliRunner().invoke(app, ["schema"]).stdout))


def test_schema_is_a_valid_json_schema(validator):
    validator.check_schema(validator.schema)


@pytest.mark.parametrize("name", get_bundled_paths("scenario"))
def test_bundled_scenario_is_valid_for_the_loader_and_the_schema(validator, name):
    assert validator.is_valid(yaml.safe_load(load_scenario(name).source_path.read_text()))


def test_schema_rejects_a_misspelled_key(validator):
    assert not validator.is_valid({"scene": {"layuot": "empty"}, "rig": "surround4"})
