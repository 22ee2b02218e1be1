"""These tests need neither Ray nor a download. SCENARIO_GEN_TEST_DEVICE=cpu runs them without a GPU."""

import os

import pytest
import torch

from scenario_gen.core.gpu_assignment import assign_gpu


@pytest.fixture(scope="session")
def device_type():
    device_type = os.environ.get("SCENARIO_GEN_TEST_DEVICE") or "cuda"
    if device_type == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA, or SCENARIO_GEN_TEST_DEVICE=cpu")
    return device_type


@pytest.fixture(autouse=True)
def assign_device(device_type):
    with assign_gpu(device_type == "cuda"):
        yield
