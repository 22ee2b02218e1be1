import json
import socket
import subprocess

import pytest
import torch
from safetensors.torch import load_file

from scenario_gen import InputError, train
from scenario_gen.training.launch import find_loopback_interface
from testing.helpers import BIN_DIRECTORY, build_isolation_prefix, read_traced_addresses
from testing.tiny_training import FIXTURE_DATASET

RECIPE = f"""
model: syntheocc-fe
dataset: {FIXTURE_DATASET}
network: {{canvas_px: 32, widths: [16, 16], steps: 4, distilled_steps: 2}}
stages:
  denoiser: {{steps: 4, batch: 2, accumulation: 2, crop_px: 32}}
  distillation: {{steps: 4, batch: 4, crop_px: 32}}
"""


@pytest.fixture
def recipe_path(tmp_path):
    path = tmp_path / "recipe.yaml"
    path.write_text(RECIPE)
    return path


@pytest.mark.parametrize(("names", "expected"), [(["eth0", "lo"], "lo"), (["lo0", "gif0", "en0"], "lo0")])
def test_loopback_interface_is_found_on_linux_and_macos(monkeypatch, names, expected):
    monkeypatch.setattr(socket, "if_nameindex", lambda: list(enumerate(names, start=1)))
    assert find_loopback_interface() == expected


def test_missing_loopback_interface_is_rejected(monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "eth0")])
    with pytest.raises(InputError, match="loopback interface .* found .'eth0'."):
        find_loopback_interface()


@pytest.mark.parametrize("processes", [-1, 10_000])
def test_invalid_process_count_is_rejected(recipe_path, tmp_path, processes):
    with pytest.raises(InputError, match=f"processes must be in .* got {processes}"):
        train(recipe_path, tmp_path / "run", processes=processes)


@pytest.mark.integration
def test_mismatched_init_leaves_output_directory_reusable(recipe_path, tmp_path):
    with pytest.raises(InputError, match="has network.widths"):
        train(recipe_path, tmp_path / "run", ["init=diffusion"])
    assert list(tmp_path.glob("run/[!.]*")) == []


@pytest.mark.integration
def test_two_processes_train_one_model_over_loopback(recipe_path, tmp_path):
    command = [BIN_DIRECTORY / "scenario-gen", "train", recipe_path, "-o", tmp_path / "two", "--processes", "2"]
    subprocess.run([*build_isolation_prefix(tmp_path / "trace"), *command], check=True)
    assert json.loads((tmp_path / "two/distillation/summary.json").read_text())["processes"] == 2
    assert read_traced_addresses(tmp_path / "trace") - {"::1"} == {"127.0.0.1"}
    # Rank 0 reads the same batches as a single process, so any difference is due to rank 1's gradient.
    single = load_file(train(recipe_path, tmp_path / "one") / "model.safetensors")
    distributed = load_file(tmp_path / "two/model.safetensors")
    assert torch.equal(single["codec.basis"], distributed["codec.basis"])
    assert not torch.equal(single["unet.conv_in.weight"], distributed["unet.conv_in.weight"])
