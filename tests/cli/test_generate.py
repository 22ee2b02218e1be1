import os
import re
import subprocess

import pytest

from testing.helpers import BIN_DIRECTORY, build_isolation_prefix, read_traced_addresses, run_cli, write_spec

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def single_sample_result(reference_run, tmp_path_factory):
    directory = tmp_path_factory.mktemp("only") / "out"
    return run_cli("generate", reference_run[0], "-o", directory, "--only", "spec-0000003-0000")


def test_progress_is_logged(single_sample_result):
    assert re.search(r"1/1 samples, [\d.]+/s, [\d:]+ left", single_sample_result.stderr)


def test_summary_counts_unmatched_edits(single_sample_result):
    assert "edits.1 matched nothing in 1 of 1 samples" in single_sample_result.stdout


@pytest.mark.parametrize(("executor", "expected_addresses"), [("ray", {"127.0.0.1"}), ("local", set())])
def test_run_contacts_no_other_host_and_writes_nothing_to_home(tmp_path, executor, expected_addresses):
    (home := tmp_path / "home").mkdir()
    command = [BIN_DIRECTORY / "scenario-gen", "generate", write_spec(tmp_path, "samples: 2"), "-o", tmp_path / "out"]
    prefix = build_isolation_prefix(tmp_path / "trace")
    subprocess.run([*prefix, *command, "--executor", executor], check=True, env=os.environ | {"HOME": str(home)})
    assert read_traced_addresses(tmp_path / "trace") - {"::1"} == expected_addresses
    assert not list(home.iterdir())
