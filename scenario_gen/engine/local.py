"""Runs a job without Ray: in this process, or with its CPU stages in a process pool."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import islice
from multiprocessing import get_context
from typing import Any

from scenario_gen.core.errors import InputError, RunError, call_capturing_errors, summarize_exception
from scenario_gen.engine.model_runner import GPU_BATCH_SIZE, ModelRunner
from scenario_gen.engine.stages import Job, ModelStage

_MAX_WORKERS_PER_CORE = 4
Functions = list[Callable[[Any], Any]]
Results = Iterator[tuple[Any, Any]]  # each work item with its current value

_worker_functions: Functions = []


def validate_worker_count(workers: int) -> None:
    """Raises InputError if this machine cannot usefully run `workers` processes."""
    core_count = os.cpu_count() or 1
    if workers > _MAX_WORKERS_PER_CORE * core_count:
        raise InputError(
            f"workers must be at most {_MAX_WORKERS_PER_CORE * core_count} on a machine with {core_count} CPU cores; "
            f"got {workers}."
        )


class LocalExecutor:
    """Yields results in the order of the items, and does not retry.

    With more than one of `workers`, CPU stages run in new processes. A model runs in this process, on a GPU if there
    is one and `gpus` is not 0. `use_fork` starts workers faster, but is safe only in a process without threads.
    """

    remap_path = None

    def __init__(self, workers: int = 1, gpus: int | None = None, use_fork: bool = False) -> None:
        validate_worker_count(workers)
        self.workers = workers
        self.gpus = gpus
        self.use_fork = use_fork
        self._model_runner: ModelRunner | None = None

    def run_job(self, job: Job, items: Iterable[Any]) -> Generator[tuple[Any, Any], None, None]:
        """Yields each of `items` with the result of `job` for it, or with a Failure."""
        first_stage, model_stage, last_stage = job.fuse_stages()
        functions = [stage.function for stage in (first_stage, last_stage) if stage]
        results: Results = ((item, call_capturing_errors(job.load_input, item)) for item in items)
        with self._open_mapper(functions) as map_function:
            results = map_function(0, results)
            if model_stage:
                results = map_function(1, self._run_model(model_stage, results))
            yield from results

    def get_report(self) -> dict[str, Any]:
        """Returns the manifest entries `workers` and `model_workers`."""
        reports = [self._model_runner.get_report()] if self._model_runner else []
        return {"workers": self.workers, "model_workers": reports}

    def _run_model(self, stage: ModelStage, inputs: Results) -> Results:
        # Consecutive jobs with an equal model, as from a dataset that renders on demand, load it once.
        if self._model_runner is None or self._model_runner.model != stage.model:
            self._model_runner = self._load_model(stage)
        runner = self._model_runner
        while batch := list(islice(inputs, runner.batch_size)):
            items, values = zip(*batch, strict=True)
            yield from zip(items, runner.process_batch(values), strict=True)

    def _load_model(self, stage: ModelStage) -> ModelRunner:
        runner = ModelRunner(stage.model, thread_count=None, is_gpu_allowed=self.gpus != 0, batch_size=1)
        if runner.device_name != "cpu":
            runner.batch_size = GPU_BATCH_SIZE
        elif self.gpus:
            raise InputError(f"gpus is {self.gpus}, but torch can use no GPU. Omit it to use the CPU.")
        return runner

    @contextmanager
    def _open_mapper(self, functions: Functions) -> Iterator[Callable[[int, Results], Results]]:
        """Yields a function that lazily applies `functions[index]` to the values of a stream."""
        if self.workers == 1:
            yield lambda index, inputs: ((item, call_capturing_errors(functions[index], x)) for item, x in inputs)
            return
        pool = self._start_pool(functions)

        def map_in_pool(index: int, inputs: Results) -> Results:
            in_flight: deque[tuple[Any, Future[Any]]] = deque()
            while True:
                for item, value in islice(inputs, 2 * self.workers - len(in_flight)):
                    in_flight.append((item, pool.submit(_call_worker_function, index, value)))
                if not in_flight:
                    return
                item, future = in_flight.popleft()
                yield item, future.result()

        try:
            yield map_in_pool
        except BrokenExecutor as error:
            raise RunError(
                f"A worker process died: {summarize_exception(error)} Finished samples are kept, and the same command "
                "resumes. The ray executor retries such a sample."
            ) from None
        finally:
            pool.shutdown()

    def _start_pool(self, functions: Functions) -> ProcessPoolExecutor:
        options: dict[str, Any] = {"initializer": _set_worker_functions, "initargs": (functions,)}
        if self.use_fork:
            return ProcessPoolExecutor(self.workers, get_context("fork"), **options)
        # Unlike multiprocessing's spawn, loky does not run the caller's script again in each worker.
        import loky

        return loky.ProcessPoolExecutor(self.workers, env={"OMP_NUM_THREADS": "1"}, **options)


def _set_worker_functions(functions: Functions) -> None:
    _worker_functions[:] = functions


def _call_worker_function(index: int, value: Any) -> Any:
    return call_capturing_errors(_worker_functions[index], value)
