import pytest

from testing.helpers import run_cli, write_spec

pytestmark = pytest.mark.integration


def test_invalid_spec_gives_one_line_and_exit_code_2(tmp_path):
    result = run_cli("validate", write_spec(tmp_path, "sampels: '[/bold]'"))
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert "spec.yaml:1" in line


def test_bundled_scenario_is_valid():
    assert run_cli("validate", "quickstart").returncode == 0


def test_list_names_the_bundled_scenarios():
    assert "quickstart" in run_cli("list").stdout
