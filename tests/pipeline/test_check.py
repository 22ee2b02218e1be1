import pytest

from scenario_gen import check, open_dataset
from testing.datasets import copy_fixture_dataset, edit_json
from testing.helpers import run_cli


@pytest.fixture
def directory(tmp_path):
    return copy_fixture_dataset(tmp_path / "moved é")


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("images/val/*", b"truncated", "modified or corrupt"),
        ("labels/train/*", b"0 0.5 0.5 0.1 0.1\n", "does not match the records"),
        ("records/*", b"{", "corrupt record"),
        ("contact_sheet.jpg", b"", "missing or corrupt"),
    ],
)
def test_corrupt_file_is_reported(directory, pattern, content, message):
    min(directory.glob(pattern)).write_bytes(content)
    assert message in "\n".join(check(directory))


@pytest.mark.parametrize(
    ("pattern", "message"), [("range/val/*", "missing"), ("labels/val/*", "missing"), ("records/*", "has no record")]
)
def test_missing_file_is_reported(directory, pattern, message):
    min(directory.glob(pattern)).unlink()
    assert message in "\n".join(check(directory))


@pytest.mark.parametrize(
    ("pattern", "modify", "message"),
    [
        ("annotations/*", lambda coco: coco["annotations"].pop(), "does not match the records"),
        ("records/*", lambda record: record["pictures"][0]["labels"].pop(), "has no label"),
        ("records/*", lambda record: record["pictures"][0]["labels"][0].update(area=10**6), "its mask"),
        ("records/*", lambda record: record.update(split="../up"), "corrupt record"),
        ("manifest.json", lambda manifest: manifest["counts"].update(labels=0), "counts do not match"),
        ("manifest.json", lambda manifest: manifest.update(complete=False), "did not finish"),
    ],
)
def test_inconsistent_json_is_reported(directory, pattern, modify, message):
    edit_json(min(directory.glob(pattern)), modify)
    assert message in "\n".join(check(directory))


def test_scene_in_two_splits_is_reported(directory):
    scene_id = open_dataset(directory)[0].scene
    edit_json(max(directory.glob("records/*")), lambda record: record.update(scene=scene_id))
    assert "in both train and val" in check(directory)[0]


@pytest.mark.integration
@pytest.mark.parametrize(("removed_path", "exit_code"), [("absent", 0), ("data.yaml", 1), ("manifest.json", 2)])
def test_exit_code(directory, removed_path, exit_code):
    (directory / removed_path).unlink(missing_ok=True)
    assert run_cli("check", directory).returncode == exit_code
