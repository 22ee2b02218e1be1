from functools import partial
from itertools import count, islice

import pytest

from scenario_gen import InputError, RunError
from scenario_gen.core.errors import Failure
from scenario_gen.engine.executor import ExecutorOptions
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.engine.stages import Job, ModelStage, TaskStage
from testing.toy_stages import GpuReportingModel, NegatingModel, kill_worker_at, report_gpu_assignment, square_value


def test_stages_run_in_order_across_two_models(tmp_path):
    model = ModelStage(NegatingModel(tmp_path))
    job = Job([TaskStage(square_value), model, TaskStage(lambda value: value + 1), model, TaskStage(str)], abs)
    assert list(LocalExecutor().run_job(job, [2, -3])) == [(2, "3"), (-3, "8")]


def test_failure_of_one_item_does_not_fail_its_batch(tmp_path):
    job = Job([TaskStage(square_value), ModelStage(NegatingModel(tmp_path))])
    results = dict(LocalExecutor().run_job(job, [1, -2, 3]))
    assert results == {1: -1, -2: Failure("value must not be negative; got -2.", "input"), 3: -9}


def test_out_of_memory_halves_the_batch_size(tmp_path):
    executor = LocalExecutor()
    results = dict(executor.run_job(Job([ModelStage(NegatingModel(tmp_path, max_batch_size=2))]), range(9)))
    assert results == {value: -value for value in range(9)}
    assert executor.get_report()["model_workers"][0]["batch"] == 2


def test_items_are_consumed_lazily():
    results = LocalExecutor().run_job(Job([TaskStage(square_value)]), count())
    assert list(islice(results, 3)) == [(0, 0), (1, 1), (2, 4)]


@pytest.mark.parametrize(("gpus", "expected"), [(None, [False, True, False]), (0, [False, False, False])])
def test_only_a_model_stage_may_use_the_gpu(gpus, expected):
    job = Job([TaskStage(report_gpu_assignment), ModelStage(GpuReportingModel()), TaskStage(report_gpu_assignment)])
    assert list(LocalExecutor(gpus=gpus).run_job(job, [()])) == [((), expected)]


def test_requested_gpu_that_torch_cannot_use_is_rejected():
    with pytest.raises(InputError, match="gpus is 1, but torch can use no GPU"):
        list(LocalExecutor(gpus=1).run_job(Job([ModelStage(GpuReportingModel())]), [()]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "dask"}, "executor must be 'ray' or 'local'; got 'dask'"),
        ({"workers": 0}, "workers must be at least 1; got 0"),
        ({"gpus": -1}, "gpus must be at least 0; got -1"),
        ({"name": "local", "address": "auto"}, "address names a Ray cluster"),
        ({"name": "local", "gpus": 2}, "gpus must be 0 or 1"),
    ],
)
def test_invalid_executor_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        ExecutorOptions(**options)


@pytest.mark.integration
def test_worker_processes_keep_the_order_of_items(tmp_path):
    job = Job([TaskStage(square_value), ModelStage(NegatingModel(tmp_path)), TaskStage(str)])
    assert list(LocalExecutor(workers=2).run_job(job, range(20))) == [(n, str(-n * n)) for n in range(20)]


@pytest.mark.integration
def test_dead_worker_process_ends_the_run_with_an_error():
    with pytest.raises(RunError, match="A worker process died"):
        list(LocalExecutor(workers=2).run_job(Job([TaskStage(partial(kill_worker_at, 3, None))]), range(6)))
