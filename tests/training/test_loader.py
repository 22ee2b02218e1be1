import multiprocessing
import os
import sys

import pytest
import torch
from PIL import Image

from scenario_gen import InputError, train
from scenario_gen.core.gpu_assignment import assign_gpu
from scenario_gen.training import loader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="data loader workers need Linux")


@pytest.mark.parametrize(
    ("device_type", "cpu_count", "process_count", "expected"),
    [("cpu", 16, 1, 0), ("cuda", 16, 1, 12), ("cuda", 16, 2, 6), ("cuda", 2, 1, 1), ("cuda", 200, 1, 12)],
)
def test_worker_count_follows_cpu_count(monkeypatch, device_type, cpu_count, process_count, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cpu_count)))
    assert loader.count_loader_workers(torch.device(device_type), process_count) == expected


@pytest.mark.integration
def test_workers_do_not_change_weights(tiny_recipes, monkeypatch, tmp_path):
    overrides = tiny_recipes.make_overrides("checker-compact")
    with assign_gpu(False):
        expected = train("checker-compact", tmp_path / "serial", overrides)
        monkeypatch.setattr(loader, "count_loader_workers", lambda *args: 2)
        actual = train("checker-compact", tmp_path / "parallel", overrides)
    assert (actual / "model.safetensors").read_bytes() == (expected / "model.safetensors").read_bytes()


@pytest.mark.integration
def test_input_error_in_worker_keeps_message_and_stops_workers(tiny_recipes, monkeypatch, tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("RGB", (40, 30)).save(tmp_path / "images/photo.png")
    overrides = [*tiny_recipes.make_overrides("dream360-compact"), f"dataset={tmp_path}/images", "shares="]
    monkeypatch.setattr(loader, "count_loader_workers", lambda *args: 2)
    children = set(multiprocessing.active_children())
    with pytest.raises(InputError, match=r"^\S+photo.png: a panorama must have an aspect ratio of 2:1; got 40x30\.$"):
        train("dream360-compact", tmp_path / "run", overrides)
    assert set(multiprocessing.active_children()) <= children
