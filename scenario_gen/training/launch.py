"""Trains a recipe's stages in order, in one process or with distributed data parallelism."""

import os
import shutil
import socket
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from scenario_gen.core.errors import InputError, RunError
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.io.locks import lock_resumable_directory
from scenario_gen.models.config import CONFIG_FILENAME, WEIGHTS_FILENAME
from scenario_gen.models.device import select_device
from scenario_gen.training.base import AnyDataModule
from scenario_gen.training.loop import SUMMARY_FILENAME, train_stage
from scenario_gen.training.recipe import (
    CheckerRecipe,
    DiffusionRecipe,
    Dream360Recipe,
    MpiJpegRecipe,
    Recipe,
    load_recipe,
)

_RECIPE_FILENAME = "recipe.json"
# These recipe keys may change between a run and its resumption.
_MUTABLE_KEYS: dict[str, Any] = {"cache": True, "stages": {"__all__": {"save_every", "compile"}}}


def train(
    recipe: str | Path, output: str | Path, overrides: Iterable[str] = (), *, processes: int | None = None
) -> Path:
    """Trains `recipe` into the directory `output`, which is a valid checkpoint throughout. A second call resumes.

    `processes` defaults to one per GPU. With more than one, call this under `if __name__ == "__main__":`.
    """
    config = load_recipe(recipe, overrides)
    output_directory = Path(output)
    process_count = _resolve_process_count(processes)
    data_module = build_data_module(config, config.cache or output_directory / "cache")
    with lock_resumable_directory(output_directory, _RECIPE_FILENAME, _describe_run(data_module, process_count)):
        if not (output_directory / CONFIG_FILENAME).exists():
            _write_initial_checkpoint(data_module, output_directory)
        if process_count == 1:
            _train_stages(data_module, output_directory)
        else:
            _spawn_processes(process_count, data_module, output_directory)
        if config.cache is None:
            shutil.rmtree(data_module.cache.directory, ignore_errors=True)
    return output_directory


def build_data_module(recipe: Recipe, cache_directory: Path) -> AnyDataModule:
    # The imports are deferred because importing diffusers takes seconds.
    if isinstance(recipe, CheckerRecipe):
        from scenario_gen.training.stages.checker import CheckerDataModule

        return CheckerDataModule(recipe, cache_directory)
    if isinstance(recipe, Dream360Recipe):
        from scenario_gen.training.stages.dream360 import Dream360DataModule

        return Dream360DataModule(recipe, cache_directory)
    if isinstance(recipe, MpiJpegRecipe):
        from scenario_gen.training.stages.mpi_jpeg_data import MpiJpegDataModule

        return MpiJpegDataModule(recipe, cache_directory)
    assert isinstance(recipe, DiffusionRecipe)
    from scenario_gen.training.stages.diffusion_data import DiffusionDataModule

    return DiffusionDataModule(recipe, cache_directory)


def find_loopback_interface() -> str:
    """Returns the name of the loopback network interface: `lo` on Linux, `lo0` on macOS and BSD."""
    names = [name for _, name in socket.if_nameindex()]
    for name in names:
        if name in ("lo", "lo0"):
            return name
    raise InputError(f"Training with several processes needs the loopback interface lo or lo0; found {names}.")


def _resolve_process_count(requested_count: int | None) -> int:
    gpu_count = torch.cuda.device_count() if select_device().type == "cuda" else 0
    cpu_count = os.cpu_count() or 1
    process_count = requested_count or gpu_count or 1
    if not 1 <= process_count <= (gpu_count or cpu_count):
        raise InputError(
            f"processes must be in [1, {gpu_count or cpu_count}] on this machine, "
            f"which has {gpu_count} GPUs and {cpu_count} CPU cores; got {process_count}."
        )
    return process_count


def _describe_run(data_module: AnyDataModule, process_count: int) -> dict[str, Any]:
    """Returns the settings that must be equal for a run to resume."""
    recipe = data_module.recipe
    init_digest = None
    if recipe.init and (recipe.init / WEIGHTS_FILENAME).is_file():
        init_digest = compute_file_sha256(recipe.init / WEIGHTS_FILENAME)
    settings = recipe.model_dump(mode="json", exclude=_MUTABLE_KEYS)
    return settings | {"dataset": data_module.digest, "init": init_digest, "processes": process_count}


def _write_initial_checkpoint(data_module: AnyDataModule, output_directory: Path) -> None:
    torch.manual_seed(data_module.recipe.seed)
    try:
        data_module.build_model().save_checkpoint(output_directory)
    except InputError:
        # Nothing has been trained, so the corrected recipe may reuse this directory.
        shutil.rmtree(output_directory / "cache", ignore_errors=True)
        (output_directory / _RECIPE_FILENAME).unlink()
        raise


def _spawn_processes(process_count: int, data_module: AnyDataModule, output_directory: Path) -> None:
    # The processes rendezvous through a file and communicate over loopback, so no port is open to other machines.
    interface = find_loopback_interface()
    with TemporaryDirectory() as rendezvous_directory:
        rendezvous_url = f"file://{rendezvous_directory}/store"
        args = (process_count, rendezvous_url, interface, data_module, output_directory)
        try:
            torch.multiprocessing.spawn(_run_process, args, process_count)
        except (torch.multiprocessing.ProcessRaisedException, torch.multiprocessing.ProcessExitedException) as error:
            # The message ends with the child's traceback, whose last line is the exception.
            raise RunError(f"A training process failed: {str(error).strip().splitlines()[-1]}") from error


def _run_process(
    rank: int,
    process_count: int,
    rendezvous_url: str,
    interface: str,
    data_module: AnyDataModule,
    output_directory: Path,
) -> None:
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(process_count),
        LOCAL_WORLD_SIZE=str(process_count),
        MASTER_ADDR="127.0.0.1",
        GLOO_SOCKET_IFNAME=interface,
        NCCL_SOCKET_IFNAME=interface,
    )
    torch.set_num_threads(max(torch.get_num_threads() // process_count, 1))
    backend = "gloo"
    if select_device().type == "cuda":
        torch.cuda.set_device(rank)
        backend = "nccl"
    torch.distributed.init_process_group(backend, rendezvous_url, rank=rank, world_size=process_count)
    _train_stages(data_module, output_directory)
    torch.distributed.destroy_process_group()


def _train_stages(data_module: AnyDataModule, output_directory: Path) -> None:
    recipe = data_module.recipe
    # A discriminator's parameters are unused before `critic_from`.
    ddp_options = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    accelerator = Accelerator(cpu=select_device().type == "cpu", kwargs_handlers=[ddp_options])
    for name in recipe.DEFAULT_LOSS_WEIGHTS:
        if name not in recipe.stages or (output_directory / name / SUMMARY_FILENAME).exists():
            continue
        # Each stage starts from the saved checkpoint, so an interruption between stages does not change the result.
        torch.manual_seed(recipe.seed)
        model = data_module.model_class.from_checkpoint(output_directory)
        train_stage(data_module.stage_classes[name](model, data_module, name), output_directory, accelerator)
        del model
        accelerator.free_memory()
