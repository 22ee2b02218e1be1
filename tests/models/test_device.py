import subprocess

import pytest
import torch

from scenario_gen.core.gpu_assignment import assign_gpu
from scenario_gen.models import device
from scenario_gen.models.device import select_device


@pytest.fixture
def unusable_gpu(monkeypatch):
    """Simulates a machine on which nvidia-smi lists a GPU but CUDA is unavailable."""
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    listing = subprocess.CompletedProcess([], 0, stdout=b"GPU 0: NVIDIA L4 (UUID: GPU-0)\n")
    monkeypatch.setattr(device.subprocess, "run", lambda *args, **kwargs: listing)
    device._warn_about_unusable_gpu.cache_clear()
    yield
    device._warn_about_unusable_gpu.cache_clear()


def test_cuda_is_selected_if_available(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert select_device().type == "cuda"


def test_cpu_is_selected_without_gpu_assignment(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with assign_gpu(False):
        assert select_device().type == "cpu"


@pytest.mark.parametrize(("cuda_version", "advice"), [(None, "built without CUDA"), ("13.0", "NVIDIA driver")])
def test_unusable_gpu_warns_once(unusable_gpu, monkeypatch, caplog, cuda_version, advice):
    monkeypatch.setattr(torch.version, "cuda", cuda_version)
    assert [select_device().type for _ in range(2)] == ["cpu", "cpu"]
    (message,) = caplog.messages
    assert advice in message


@pytest.mark.parametrize(
    ("visible_devices", "warning_count"), [("", 0), ("-1", 0), ("NoDevFiles", 0), ("0", 1), ("1,0", 1), ("GPU-8f", 1)]
)
def test_only_visible_gpu_warns(unusable_gpu, monkeypatch, caplog, visible_devices, warning_count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    select_device()
    assert len(caplog.messages) == warning_count


def test_machine_without_gpu_does_not_warn(unusable_gpu, monkeypatch, caplog):
    def run_missing_program(*args, **kwargs):
        raise FileNotFoundError

    monkeypatch.setattr(device.subprocess, "run", run_missing_program)
    monkeypatch.setattr(device.Path, "glob", lambda self, pattern: iter(()))
    select_device()
    assert caplog.messages == []
