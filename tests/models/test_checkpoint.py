import json
import shutil

import pytest

from scenario_gen import InputError
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.models.checker import Checker
from scenario_gen.models.dream360.model import Dream360


@pytest.fixture
def checker_directory(tmp_path):
    return shutil.copytree(get_bundled_paths("checkpoint")["checker"], tmp_path / "checker")


def test_saving_reproduces_loaded_weights(checker_directory, tmp_path):
    Checker.from_checkpoint(checker_directory).save_checkpoint(tmp_path / "copy")
    assert (tmp_path / "copy/model.safetensors").read_bytes() == (checker_directory / "model.safetensors").read_bytes()


def test_truncated_weights_are_rejected(checker_directory):
    (checker_directory / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="missing or corrupt"):
        Checker.from_checkpoint(checker_directory)


def test_newer_format_version_is_rejected(checker_directory):
    (checker_directory / "config.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format version 2"):
        Checker.from_checkpoint(checker_directory)


def test_checkpoint_of_other_model_is_rejected(checker_directory):
    with pytest.raises(InputError, match="not the configuration of a dream360 checkpoint"):
        Dream360.from_checkpoint(checker_directory)


def test_bundled_checkpoints_total_under_30_mb():
    paths = [path for directory in get_bundled_paths("checkpoint").values() for path in directory.iterdir()]
    assert sum(path.stat().st_size for path in paths) < 30e6
