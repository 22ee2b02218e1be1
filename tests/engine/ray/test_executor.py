"""The Ray executor on one machine, with toy stages."""

import json
import os
import subprocess
import sys
from functools import partial

import pytest

from scenario_gen import InputError
from scenario_gen.engine.executor import ExecutorOptions
from scenario_gen.engine.stages import Job, ModelStage, TaskStage
from testing.toy_stages import kill_worker_at

pytestmark = pytest.mark.integration

# Ray believes the GPU count that it is given, so this needs no GPU.
TWO_GPU_PROGRAM = """
import json, sys
from pathlib import Path
from scenario_gen.engine.executor import ExecutorOptions
from scenario_gen.engine.ray.cluster import start_local_ray
from scenario_gen.engine.stages import Job, ModelStage, TaskStage
from testing.toy_stages import GpuReportingModel, NegatingModel, report_gpu_assignment

model = NegatingModel(Path(sys.argv[1]), max_batch_size=1, fatal_value=13)
task = TaskStage(report_gpu_assignment)
output = {}
with start_local_ray(cpus=2, gpus=2):
    with ExecutorOptions().open_executor() as executor:
        output["results"] = sorted(executor.run_job(Job([ModelStage(model)]), range(40)))
        output["report"] = executor.get_report()
    for gpus in (1, 0):
        with ExecutorOptions(gpus=gpus).open_executor() as executor:
            ((_, output[f"gpus={gpus}"]),) = executor.run_job(Job([task, ModelStage(GpuReportingModel()), task]), [()])
print(json.dumps(output))
"""
STARTUP_TIMEOUT_PROGRAM = """
import sys, ray
from scenario_gen.cli.main import app

def time_out(*args, **kwargs):
    raise Exception("The current node timed out during startup.")

ray.init = time_out
app(["generate", "quickstart", "-o", sys.argv[1]])
"""


def run_job(job, items, **options):
    with ExecutorOptions(**options).open_executor() as executor:
        return dict(executor.run_job(job, items))


@pytest.fixture(scope="module")
def two_gpu_run(tmp_path_factory, pytestconfig):
    directory = tmp_path_factory.mktemp("gpus")
    command = [sys.executable, "-c", TWO_GPU_PROGRAM, directory]
    output = json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath).splitlines()[-1])
    loads = [line.split(maxsplit=2) for line in (directory / "loads").read_text().splitlines()]
    return output | {"loads": loads}


def test_worker_crash_is_retried(ray_cluster, tmp_path):
    job = Job([TaskStage(partial(kill_worker_at, 3, tmp_path / "died"))])
    assert run_job(job, range(6)) == {value: value for value in range(6)}
    assert (tmp_path / "died").exists()


def test_repeated_crash_fails_only_that_item(ray_cluster):
    results = run_job(Job([TaskStage(partial(kill_worker_at, 3, None))]), range(6))
    assert "worker died in the last of 4 attempts" in results.pop(3).message
    assert results == {value: value for value in (0, 1, 2, 4, 5)}


def test_model_that_cannot_load_ends_the_run(ray_cluster):
    class BrokenModel:
        def load(self, thread_count):
            raise InputError("checkpoint is corrupt")

    with pytest.raises(InputError, match="checkpoint is corrupt"):
        run_job(Job([ModelStage(BrokenModel())]), range(10_000))


@pytest.mark.parametrize(("options", "message"), [({"gpus": 64}, "gpus is 64, but Ray"), ({"workers": 3}, "2 CPUs")])
def test_missing_resources_are_rejected_and_not_waited_for(ray_cluster, options, message):
    with pytest.raises(InputError, match=message):
        run_job(Job([TaskStage(str)]), [1], **options)


def test_startup_timeout_is_an_error_without_a_traceback(tmp_path):
    result = subprocess.run([sys.executable, "-c", STARTUP_TIMEOUT_PROGRAM, tmp_path], capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: Ray did not start: The current node timed out")


def test_each_gpu_gets_a_model(two_gpu_run):
    assert sorted(gpu for _, gpu, _ in two_gpu_run["loads"][:2]) == ["0", "1"]


def test_results_survive_out_of_memory_and_a_dead_model(two_gpu_run):
    assert two_gpu_run["results"] == [[value, -value] for value in range(40)]


def test_dead_model_is_loaded_again(two_gpu_run):
    assert len(two_gpu_run["loads"]) == 3


def test_out_of_memory_reduces_the_batch_size(two_gpu_run):
    assert min(worker["batch"] for worker in two_gpu_run["report"]["model_workers"]) == 1


def test_report_names_each_models_process_and_gpu(two_gpu_run):
    reported = {(str(worker["pid"]), *worker["gpu_ids"]) for worker in two_gpu_run["report"]["model_workers"]}
    assert reported
    assert reported <= {(pid, gpu) for pid, gpu, _ in two_gpu_run["loads"]}


def test_workers_have_the_users_home(two_gpu_run):
    assert {home for *_, home in two_gpu_run["loads"]} == {os.environ["HOME"]}


def test_cpu_stages_may_not_use_the_gpu(two_gpu_run):
    assert two_gpu_run["gpus=1"] == [False, True, False]


def test_zero_gpus_keeps_the_model_off_the_gpu(two_gpu_run):
    assert two_gpu_run["gpus=0"] == [False, False, False]
