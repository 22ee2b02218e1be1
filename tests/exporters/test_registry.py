"""An exporter that is defined outside the package."""

from unittest.mock import patch

import pytest

from scenario_gen import check, generate, merge
from scenario_gen.exporters.registry import EXPORTERS, register_exporter
from testing.datasets import FORMAT_V1_DIRECTORY, VAL_SAMPLE_ID
from testing.helpers import write_spec


class CaptionExporter:
    def __init__(self, context):
        self.index = context.create_temporary_file()

    def add_record(self, record):
        self.index.write(f"{record.id}\n".encode())
        yield f"captions/{record.id}.txt", record.caption.encode()

    def finish(self):
        self.index.seek(0)
        yield "captions/index.txt", self.index


@pytest.fixture(autouse=True)
def caption_exporter():
    with patch.dict(EXPORTERS):
        register_exporter("captions", CaptionExporter)
        yield


@pytest.fixture
def dataset(tmp_path):
    return merge([FORMAT_V1_DIRECTORY / "dataset"], tmp_path / "dataset")


@pytest.mark.integration
def test_generate_writes_the_registered_format(tmp_path):
    dataset = generate(write_spec(tmp_path, "samples: 2"), tmp_path / "dataset", executor="local")
    assert dataset.read_file("captions/index.txt").decode().split() == ["spec-0000000-0000", "spec-0000001-0000"]
    assert dataset.read_file("captions/spec-0000001-0000.txt") == b"street, day, clear"


def test_check_verifies_the_registered_format(dataset):
    dataset.store.write_file(f"captions/{VAL_SAMPLE_ID}.txt", b"modified")
    assert check(dataset.root) == [f"captions/{VAL_SAMPLE_ID}.txt: does not match the records."]


def test_check_does_not_expect_a_format_registered_later():
    assert check(FORMAT_V1_DIRECTORY / "dataset") == []


def test_check_warns_of_an_unregistered_format(dataset, caplog):
    del EXPORTERS["captions"]
    assert check(dataset.root) == []
    assert "'captions' is not registered" in caplog.text


def test_duplicate_name_is_rejected():
    with pytest.raises(ValueError, match="got 'coco'"):
        register_exporter("coco", CaptionExporter)
