import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from scipy import stats

from evaluation import score, train
from evaluation.comparison import compute_mean_and_interval
from evaluation.yolo.training import StepBatchDataset
from scenario_gen import InputError
from testing.detection_data import write_square_dataset
from testing.helpers import BIN_DIRECTORY, build_isolation_prefix, read_traced_addresses

VERSION_1_DATASET = Path(__file__).parents[1] / "fixtures/format_v1/dataset"
MINIMAL_OPTIONS = {"init": "scratch", "steps": 2, "batch": 2, "image_px": 64}
LEARNING_OPTIONS = MINIMAL_OPTIONS | {"steps": 200, "batch": 4}


@pytest.fixture(scope="module")
def interrupted_run(tmp_path_factory):
    """The `train`, `test` and `output` arguments of a run that was interrupted after its first checkpoint."""
    directory = tmp_path_factory.mktemp("run")
    training_path = write_square_dataset(directory / "train", 0, 40)
    test_path = write_square_dataset(directory / "test", 1, 10, "car")
    load_batch = StepBatchDataset.__getitem__

    def load_batch_until_interrupt(self, step):
        if step > 100:
            raise InterruptedError
        return load_batch(self, step)

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(InterruptedError):
        monkeypatch.setattr(StepBatchDataset, "__getitem__", load_batch_until_interrupt)
        train(training_path, test_path, directory / "output", **LEARNING_OPTIONS)
    return training_path, test_path, directory / "output"


@pytest.mark.integration
def test_resumed_training_learns(interrupted_run, caplog):
    caplog.set_level(logging.INFO, "evaluation")
    report = train(*interrupted_run, **LEARNING_OPTIONS)
    assert "Resuming after step 100" in caplog.text
    assert report["map50"] > 0.5


@pytest.mark.integration
def test_saved_weights_and_predictions_reproduce_score(interrupted_run, tmp_path):
    expected = train(*interrupted_run, **LEARNING_OPTIONS)["coco"]
    _, test_path, output_directory = interrupted_run
    assert score(test_path, tmp_path, weights=output_directory / "runs/train-seed0/weights.pt")["coco"] == expected
    assert score(test_path, tmp_path, predictions=tmp_path / "predictions.json")["coco"] == expected
    assert {result["category_id"] for result in json.loads((tmp_path / "predictions.json").read_text())} == {3}


@pytest.mark.integration
def test_resume_with_other_settings_is_rejected(interrupted_run):
    with pytest.raises(InputError, match="other settings: steps"):
        train(*interrupted_run, **LEARNING_OPTIONS | {"steps": 2})


@pytest.mark.integration
def test_comparison_runs_every_configuration_and_seed(tmp_path):
    real_path = write_square_dataset(tmp_path / "camera", 0, 5)
    test_path = write_square_dataset(tmp_path / "test", 1, 3)
    report = train(VERSION_1_DATASET, test_path, tmp_path / "out", real=real_path, seeds=2, **MINIMAL_OPTIONS)
    rows = report["comparison"]["arms"]
    assert {row["name"]: row["images"] for row in rows} == {"dataset": 4, "real": 5, "real + dataset": 9}
    assert {len(row["groups"]["vehicle"]["values"]) for row in rows} == {2}
    assert {len(row["classes"]["car"]["values"]) for row in rows} == {2}
    assert len({path.read_bytes() for path in tmp_path.glob("out/runs/*/weights.pt")}) == 6
    assert "real + dataset" in (tmp_path / "out/report.html").read_text()


def test_interval_equals_scipy_t_interval():
    lower_bound, upper_bound = stats.ttest_1samp([0.1, 0.2, 0.4], 0).confidence_interval()
    assert compute_mean_and_interval([0.1, 0.2, 0.4])["interval"] == pytest.approx((upper_bound - lower_bound) / 2)


def test_scene_leakage_is_rejected(tmp_path):
    with pytest.raises(InputError, match="shares 1 scenes"):
        train(VERSION_1_DATASET, VERSION_1_DATASET, tmp_path, test_split="train", **MINIMAL_OPTIONS)


def test_image_leakage_is_rejected(tmp_path):
    training_path = write_square_dataset(tmp_path / "train", 0, 3)
    test_path = write_square_dataset(tmp_path / "test", 1, 3)
    shutil.copy(tmp_path / "test/1.png", tmp_path / "train/3.png")
    with pytest.raises(InputError, match="shares 1 images.*3.png"):
        train(training_path, test_path, tmp_path / "out", **MINIMAL_OPTIONS)


@pytest.mark.integration
def test_training_uses_no_network_and_writes_only_its_output(tmp_path):
    home_directory = tmp_path / "home"
    home_directory.mkdir()
    arguments = ["--train", write_square_dataset(tmp_path / "train", 0, 3), "-o", "out"]
    arguments += ["--test", write_square_dataset(tmp_path / "test", 1, 2)]
    arguments += [f"--{key.replace('_', '-')}={value}" for key, value in MINIMAL_OPTIONS.items()]
    command = [*build_isolation_prefix(tmp_path / "trace"), BIN_DIRECTORY / "scenario-eval", "train", *arguments]
    subprocess.run(command, check=True, cwd=tmp_path, env=os.environ | {"HOME": str(home_directory)})
    assert read_traced_addresses(tmp_path / "trace") <= {"127.0.0.1", "::1"}
    assert list(home_directory.iterdir()) == []
    assert {path.name for path in tmp_path.iterdir()} == {"home", "train", "test", "trace", "out"}


@pytest.mark.integration
@pytest.mark.parametrize(
    ("module", "cli_module", "arguments", "extra"),
    [
        ("ultralytics", "evaluation.cli", ["score", "--weights", "a.pt", "-o", "out", "--test"], "eval"),
        ("fiftyone", "scenario_gen.cli.main", ["review"], "review"),
    ],
)
def test_missing_extra_gives_install_command(tmp_path, module, cli_module, arguments, extra):
    (tmp_path / "a.pt").touch()
    program = f"import sys; sys.modules['{module}'] = None; from {cli_module} import app; app()"
    command = [sys.executable, "-c", program, *arguments, VERSION_1_DATASET]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 2
    assert f'pip install ".[{extra}]"' in result.stderr
