"""Datasets for tests that need no rendering."""

import json
import shutil
from pathlib import Path

FORMAT_V1_DIRECTORY = Path(__file__).parents[1] / "tests/fixtures/format_v1"
TRAIN_SAMPLE_ID = "fixture-0000000-0000"
VAL_SAMPLE_ID = "fixture-0000001-0000"


def copy_fixture_dataset(directory):
    """Copies the version 1 dataset, which has two samples with four cameras and every output, to `directory`."""
    return Path(shutil.copytree(FORMAT_V1_DIRECTORY / "dataset", directory))


def edit_json(path, modify):
    """Rewrites the JSON file `path` after `modify` has changed its content in place."""
    content = json.loads(path.read_text())
    modify(content)
    path.write_text(json.dumps(content))
