"""Each fault is caused, and the finished dataset is compared with that of an undisturbed run."""

import os
import shlex
import shutil
import signal
import subprocess

import pytest

from scenario_gen import RunError, check, generate, load_scenario, open_dataset
from testing.helpers import (
    BIN_DIRECTORY,
    count_records,
    find_marked_processes,
    read_dataset_files,
    run_cli,
    skip_without_namespaces,
    start_process,
    wait_until,
    write_spec,
)

pytestmark = pytest.mark.integration

CORRUPTED_PATTERNS = (
    "images/*/*01-0000*",
    "scenes/*/*02-0000*",
    "records/*03-0000*",
    "labels/*/*04-0000*",
    "*.jpg",
    "*.yaml",
    "annotations/*",
)
UNSATISFIABLE_AT_RANDOM = """
edits:
  - add: {class: car, name: a, at: [{choice: [8, 30]}, 0]}
  - add: {class: cone, name: b, relative_to: a, at: [0, 3]}
require: [{actor: b, range_m: [0, 12]}]
"""


@pytest.fixture
def corrupt_dataset(reference_run, tmp_path):
    directory = shutil.copytree(reference_run[0].parent / "data", tmp_path / "out")
    paths = [next(directory.glob(pattern)) for pattern in CORRUPTED_PATTERNS]
    for path in paths:
        path.write_bytes(b"\0" + path.read_bytes()[1:])
    return directory, paths


@pytest.fixture(scope="module")
def partly_failed_dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("failed")
    spec_path = write_spec(directory, UNSATISFIABLE_AT_RANDOM, "it's é.yaml")
    with pytest.raises(RunError, match="'b' needs range_m"):
        generate(load_scenario(spec_path, ["name=a; touch $(x)"], samples=6), directory / "out", executor="local")
    return open_dataset(directory / "out")


# A terminal sends Ctrl-C to the whole process group.
@pytest.mark.parametrize(
    ("send_signal", "signal_number", "exit_code"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, signal.SIGKILL, -9)],
)
def test_stopped_driver_leaves_no_process_and_resumes(reference_run, tmp_path, send_signal, signal_number, exit_code):
    spec_path, expected = reference_run
    directory = tmp_path / "out"
    # A shell's background job ignores Ctrl-C, and so would its children.
    command = ["env", "--default-signal=INT", BIN_DIRECTORY / "scenario-gen", "generate", spec_path, "-o", directory]
    environment = os.environ | {"TEST_MARK": str(tmp_path), "SPT_NOENV": "1"}
    with start_process(*command, "--workers", 1, "--samples", 10_000, env=environment) as process:
        wait_until(lambda: count_records(directory) >= 2, process)
        send_signal(process.pid, signal_number)
        assert process.wait() == exit_code
        wait_until(lambda: not find_marked_processes(tmp_path), timeout_s=90)
        assert "Traceback" not in process.stderr.read()
    modification_times = {path: path.stat().st_mtime_ns for path in directory.glob("records/[!.]*")}
    assert "did not finish" in check(directory)[0]
    # The driver may have passed the reference's sample count before the signal arrived.
    sample_count = 60 if len(modification_times) < 50 else len(modification_times) + 10
    generate(load_scenario(spec_path, samples=sample_count), directory, executor="local")
    files = read_dataset_files(directory)
    assert all(files[path] == content for path, content in expected.items() if "spec-0" in path.name)
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times
    assert not list(directory.rglob("*.partial"))


def test_second_run_on_the_same_dataset_is_rejected(reference_run, tmp_path):
    arguments = ["generate", reference_run[0], "-o", tmp_path / "out", "--executor", "local"]
    with start_process(BIN_DIRECTORY / "scenario-gen", *arguments, "--samples", 100_000) as process:
        wait_until(lambda: count_records(tmp_path / "out"), process)
        result = run_cli(*arguments)
    assert result.returncode == 2
    assert "another run" in result.stderr


def test_run_that_fills_the_disk_resumes_on_a_larger_one(reference_run, tmp_path):
    skip_without_namespaces()
    spec_path, expected = reference_run
    (mount_point := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=600k none "$0" && "$@"; echo $?; cp -a "$0/out" "$0/../larger"'
    command = [BIN_DIRECTORY / "scenario-gen", "generate", spec_path, "-o", mount_point / "out", "--executor", "local"]
    namespace = ["unshare", "-rm", "sh", "-c", script, mount_point]
    result = subprocess.run([*namespace, *command], capture_output=True, text=True)
    assert result.stdout.strip() == "1"
    assert "No space left" in result.stderr
    assert "Traceback" not in result.stderr
    stored_count = count_records(tmp_path / "larger")
    assert 0 < stored_count < 60
    dataset = generate(spec_path, tmp_path / "larger", executor="local")
    assert read_dataset_files(dataset.root) == expected
    assert dataset.manifest["timings"][-1]["samples"] == 60 - stored_count


def test_check_names_each_corrupt_file(corrupt_dataset):
    directory, paths = corrupt_dataset
    problems = "\n".join(check(directory))
    assert [path.name for path in paths if path.name not in problems] == []


def test_resume_replaces_only_corrupt_samples(corrupt_dataset, reference_run):
    directory, _ = corrupt_dataset
    spec_path, expected = reference_run
    assert generate(spec_path, directory, executor="local").manifest["timings"][-1]["samples"] == 3
    assert read_dataset_files(directory) == expected


def test_failed_samples_do_not_stop_the_others(partly_failed_dataset):
    assert 0 < len(partly_failed_dataset) < 6
    assert len(partly_failed_dataset) + len(partly_failed_dataset.manifest["failures"]) == 6


def test_failure_has_a_command_that_reproduces_it(partly_failed_dataset, tmp_path):
    cause, command = next(iter(partly_failed_dataset.manifest["failures"].values())).split("\nTo reproduce it: ")
    result = run_cli(*shlex.split(command)[1:], cwd=tmp_path)
    assert result.returncode == 1
    assert cause in result.stderr


def test_run_stops_when_the_first_samples_all_fail(load_test_scenario, tmp_path):
    text = "samples: 500\nedits: [{add: {class: cone, name: b, at: [30, 0]}}]\nrequire: [{actor: b, range_m: [0, 5]}]"
    with pytest.raises(RunError, match="^20 samples failed and 0 were written"):
        generate(load_test_scenario(text), tmp_path / "out", executor="local")


def test_corrupt_grid_fails_only_its_samples(occ3d_grid_path, load_test_scenario, tmp_path):
    (tmp_path / "grids").mkdir()
    shutil.copyfile(occ3d_grid_path, tmp_path / "grids/a.npz")
    (tmp_path / "grids/b.npz").write_bytes(occ3d_grid_path.read_bytes()[:999])
    scenario = load_test_scenario("samples: 2\nscene: {source: occupancy, format: occ3d, path: grids}")
    with pytest.raises(RunError, match=r"(?s)1 samples failed and 1 were written.*b\.npz: "):
        generate(scenario, tmp_path / "out", executor="local")
