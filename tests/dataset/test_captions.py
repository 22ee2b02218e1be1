import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import scenario_gen
from scenario_gen.dataset.captions import build_template_caption
from testing.datasets import FORMAT_V1_DIRECTORY, copy_fixture_dataset
from testing.helpers import read_val_coco, write_spec

NIGHT_RAIN = {"time": "night", "weather": "rain"}
BUS_SPEC = """
samples: 1
splits: {val: 1}
rig: {preset: dashcam, width_px: 512}
edits: [{add: {class: bus, asset: school_bus, at: [15, 0], yaw_deg: 70}}]
"""


@pytest.mark.parametrize(
    ("class_names", "expected_suffix"),
    [
        ([], ""),
        (["tow_bar"], ", with 1 tow bar"),
        (["bus", "person", "car", "person"], ", with 2 people, 1 car and 1 bus"),
    ],
)
def test_template_counts_each_object_once(class_names, expected_suffix):
    image_record = scenario_gen.open_dataset(FORMAT_V1_DIRECTORY / "dataset")[0].pictures[0]
    labels = [replace(image_record.labels[0], class_name=name, instance=i) for i, name in enumerate(class_names)]
    image_records = [replace(image_record, labels=labels)] * 2
    assert build_template_caption(NIGHT_RAIN, image_records) == f"street, night, rain{expected_suffix}"


def test_indoor_template_omits_weather():
    assert build_template_caption(NIGHT_RAIN, [], is_indoors=True, prompt="wet floor") == "garage, night, wet floor"


@pytest.fixture
def captioner_directory(tmp_path):
    from huggingface_hub import snapshot_download

    snapshot = snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "*.safetensors"])
    directory = tmp_path / "captioner"
    shutil.copytree(snapshot, directory, copy_function=lambda source, target: Path(target).symlink_to(source))
    # One tile per image instead of 17 keeps the test fast.
    config_path = directory / "preprocessor_config.json"
    config = json.loads(config_path.read_text()) | {"do_image_splitting": False}
    config_path.unlink()
    config_path.write_text(json.dumps(config))
    return directory


@pytest.mark.integration
@pytest.mark.network
def test_vision_language_model_extends_the_template(captioner_directory, tmp_path):
    dataset = scenario_gen.generate(write_spec(tmp_path, BUS_SPEC), tmp_path / "dataset", executor="local")
    scenario_gen.caption(dataset.root, captioner_directory)
    (image,) = read_val_coco(dataset)["images"]
    template, _, sentence = image["caption"].partition(". ")
    assert template == "street, day, clear, with 1 bus"
    assert "bus" in sentence
    assert scenario_gen.check(dataset.root) == []


@pytest.mark.integration
def test_directory_without_a_model_is_rejected(tmp_path):
    directory = copy_fixture_dataset(tmp_path / "dataset")
    with pytest.raises(scenario_gen.InputError, match="cannot be loaded as a transformers image-text-to-text model"):
        scenario_gen.caption(directory, directory)
