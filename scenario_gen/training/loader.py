"""Loads a stage's batches, in parallel worker processes when training on a GPU."""

import os
import sys
from collections.abc import Generator

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from scenario_gen.core.errors import InputError
from scenario_gen.core.seeds import create_rng
from scenario_gen.training.base import AnyTrainingStage, TensorBatch
from scenario_gen.training.cache import ArrayDict

_MAX_WORKER_COUNT = 12  # each worker keeps two batches in shared memory
_RESERVED_CPU_COUNT = 2  # for the training loop and the thread that pins memory


class _BatchDataset(Dataset):
    def __init__(self, stage: AnyTrainingStage, rank: int) -> None:
        self.stage = stage
        self.rank = rank

    def __getitem__(self, batch_index: int) -> ArrayDict | InputError:
        rng = create_rng(self.stage.data_module.recipe.seed, self.stage.name, self.rank, batch_index)
        try:
            return self.stage.sample_batch(rng)
        except InputError as error:
            # DataLoader would add the worker's traceback to the message of a raised exception.
            return error


def count_loader_workers(device: torch.device, process_count: int) -> int:
    """Returns the number of data loader workers for each of `process_count` training processes.

    On a CPU the network needs every core, and loading is a small part of a step. Workers need fork, hence Linux.
    """
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    cpu_count = len(os.sched_getaffinity(0)) // process_count
    return min(max(cpu_count - _RESERVED_CPU_COUNT, 1), _MAX_WORKER_COUNT)


def iterate_batches(
    stage: AnyTrainingStage, batch_indices: range, device: torch.device, rank: int, process_count: int
) -> Generator[TensorBatch, None, None]:
    """Yields the batches `batch_indices` of process `rank` on `device`. Closing the generator stops the workers."""
    worker_count = count_loader_workers(device, process_count)
    loader = DataLoader(
        _BatchDataset(stage, rank),
        batch_size=None,
        sampler=batch_indices,
        num_workers=worker_count,
        pin_memory=device.type == "cuda",
        # A spawned training process defaults to spawn, which would pickle the stage with its CUDA and compiled modules.
        multiprocessing_context="fork" if worker_count else None,
    )
    # OpenCV's thread pool does not survive a fork, and one pool per worker would oversubscribe the cores.
    opencv_thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        batches = iter(loader)
    finally:
        cv2.setNumThreads(opencv_thread_count)
    try:
        for batch in batches:
            if isinstance(batch, InputError):
                raise batch
            yield {name: tensor.to(device, non_blocking=True) for name, tensor in batch.items()}
    finally:
        del batches  # a traceback would otherwise keep the workers alive
