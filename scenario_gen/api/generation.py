"""Renders a scenario into a dataset, into memory, or into a preview."""

import shlex
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np

from scenario_gen.core import VERSION
from scenario_gen.core.errors import Failure
from scenario_gen.dataset.dataset import Dataset, decode_array, open_dataset_writer
from scenario_gen.dataset.records import RECORD_ADAPTER, Sample
from scenario_gen.engine.executor import ExecutorName, ExecutorOptions
from scenario_gen.pipeline.fingerprint import compute_fingerprint
from scenario_gen.pipeline.loading import ScenarioSource, resolve_scenario
from scenario_gen.pipeline.plan import Plan
from scenario_gen.pipeline.preview import write_preview
from scenario_gen.pipeline.run import DatasetRun
from scenario_gen.pipeline.stages import build_job

_RECORDED_LIBRARIES = ("numpy", "numba", "embreex", "ray", "torch", "diffusers")


@dataclass(frozen=True)
class InMemorySample(Sample):
    """A sample with the `record` and the `files` that a dataset would store."""

    @cached_property
    def images(self) -> list[np.ndarray]:
        """An (H, W, 3) uint8 RGB array per element of `record.pictures`, decoded from its JPEG."""
        return [decode_array(image.file, self.files[image.file]) for image in self.record.pictures]


def generate(
    scenario: ScenarioSource,
    output: str | Path,
    *,
    executor: ExecutorName = "ray",
    workers: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    only: str | None = None,
) -> Dataset:
    """Renders `scenario` into the directory or URL `output`. A second call renders only what is missing or corrupt.

    The `ray` `executor` uses the cluster at `address`, or a private one, up to `workers` CPUs and `gpus` GPUs. The
    `local` one uses this process, or `workers` processes. `only` is the id of the one sample to render, without Ray.
    Raises InputError for invalid input, and RunError if samples failed, after writing the others.
    """
    executor_options = ExecutorOptions(executor, workers, gpus, address)
    plan = _create_plan(scenario)
    fingerprint = compute_fingerprint(plan)
    if only:
        executor_options = ExecutorOptions("local", gpus=0 if gpus == 0 else None)
        fingerprint["--only"] = only
    keys = [plan.parse_sample_id(only)] if only else plan.sample_keys
    with open_dataset_writer(output, fingerprint) as dataset:
        dataset.update_manifest(
            spec=plan.scenario.to_resolved_dict(),
            versions=_get_library_versions(),
            checkpoint=plan.renderer.describe_checkpoint(),
        )
        run = DatasetRun(dataset, keys, plan.format_sample_id, "samples")
        run.process_items(executor_options, lambda executor: build_job(plan, executor.remap_path))
        run.finalize_run(partial(_format_reproduction_command, plan))
    return dataset


def iter_samples(
    scenario: ScenarioSource, *, workers: int | None = None, gpus: int | None = None
) -> Iterator[InMemorySample]:
    """Renders the samples of `scenario` in order as they are requested, and writes nothing.

    `workers` and `gpus` are as for `generate`'s local executor. Raises RunError at a sample that fails.
    """
    executor_options = ExecutorOptions("local", workers, gpus)
    return _iter_planned_samples(_create_plan(scenario), executor_options)


def preview(scenario: ScenarioSource, output: str | Path, *, samples: int = 3, processes: int = 1) -> Path:
    """Renders the first `samples` samples of `scenario`, with labels and a map, into the image `output`.

    Further `processes` are forked, which is safe only in a program that has not yet rendered or started threads.
    """
    write_preview(_create_plan(scenario), Path(output), samples, processes)
    return Path(output)


def _create_plan(scenario: ScenarioSource) -> Plan:
    plan = Plan.from_scenario(resolve_scenario(scenario))
    plan.log_warnings()
    return plan


def _iter_planned_samples(plan: Plan, executor_options: ExecutorOptions) -> Iterator[InMemorySample]:
    with (
        executor_options.open_executor() as executor,
        closing(executor.run_job(build_job(plan), plan.sample_keys)) as results,
    ):
        for _, result in results:
            if isinstance(result, Failure):
                raise result.to_exception()
            # The round trip gives the record the types of a stored one, such as lists for tuples.
            record = RECORD_ADAPTER.validate_json(RECORD_ADAPTER.dump_json(result.record))
            yield InMemorySample(record, result.files)


def _get_library_versions() -> dict[str, str]:
    versions = {"scenario-gen": VERSION}
    for name in _RECORDED_LIBRARIES:
        # The local executor works without Ray.
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def _format_reproduction_command(plan: Plan, sample_id: str) -> str:
    if not plan.scenario.cli_arguments:
        return f"\nTo reproduce it, pass only={sample_id!r} to generate."
    command = ["scenario-gen", "generate", *plan.scenario.cli_arguments, "--only", sample_id, "-o", f"only-{sample_id}"]
    return f"\nTo reproduce it: {shlex.join(command)}"
