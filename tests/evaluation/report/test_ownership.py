import pytest

from evaluation import image_quality, score, train
from evaluation.report.ownership import write_output_files
from evaluation.report.writer import REPORT_FILENAMES
from scenario_gen import InputError
from testing.detection_data import make_street_labels, score_results, write_square_dataset
from testing.helpers import make_perfect_detections

LABELS = make_street_labels(1)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture
def report_directory(tmp_path):
    score_results(tmp_path, LABELS, [])
    return tmp_path / "report"


def test_earlier_report_is_replaced(tmp_path, report_directory):
    score_results(tmp_path, LABELS, make_perfect_detections(LABELS))
    assert (report_directory / "summary.md").read_text().startswith("## mAP 1.000")


@pytest.mark.parametrize("filename", REPORT_FILENAMES)
def test_foreign_file_beside_earlier_report_is_kept(tmp_path, report_directory, filename):
    (report_directory / filename).write_text("written by the user")
    files = read_files(report_directory)
    with pytest.raises(InputError, match=f"{filename}: was not written by scenario-eval"):
        score_results(tmp_path, LABELS, make_perfect_detections(LABELS))
    assert read_files(report_directory) == files


def test_foreign_predictions_beside_earlier_report_are_kept(tmp_path, report_directory):
    (report_directory / "predictions.json").write_text("[]")
    with pytest.raises(InputError, match="predictions.json: was not written by scenario-eval"):
        score(tmp_path / "labels.json", report_directory, weights=tmp_path / "weights.pt")


def test_predictions_in_output_directory_can_be_scored(tmp_path, report_directory):
    (report_directory / "predictions.json").write_text("[ ]")
    score(tmp_path / "labels.json", report_directory, predictions=report_directory / "predictions.json")
    assert (report_directory / "predictions.json").read_text() == "[ ]"


def test_written_predictions_are_replaced(tmp_path):
    write_output_files(tmp_path, {"predictions.json": "[1]"})
    write_output_files(tmp_path, {"predictions.json": "[2]"})
    assert (tmp_path / "predictions.json").read_text() == "[2]"


def test_edited_predictions_are_kept(tmp_path):
    write_output_files(tmp_path, {"predictions.json": "[1]"})
    (tmp_path / "predictions.json").write_text("[2]")
    with pytest.raises(InputError, match="was not written by scenario-eval"):
        write_output_files(tmp_path, {"predictions.json": "[3]"})


def test_baseline_is_not_replaced(tmp_path, report_directory):
    with pytest.raises(InputError, match="is an input of this run"):
        score_results(tmp_path, LABELS, [], baseline=report_directory)


def test_quality_keeps_foreign_file(tmp_path):
    (tmp_path / "quality.json").write_text("{}")
    with pytest.raises(InputError, match="quality.json: was not written by scenario-eval"):
        image_quality("generated", "real", tmp_path)


def test_train_keeps_foreign_file(tmp_path):
    (tmp_path / "summary.md").write_text("written by the user")
    with pytest.raises(InputError, match="summary.md: was not written by scenario-eval"):
        train(write_square_dataset(tmp_path / "train", 0, 1), write_square_dataset(tmp_path / "test", 1, 1), tmp_path)
