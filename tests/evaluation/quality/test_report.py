import json
from functools import cache

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from evaluation import image_quality
from evaluation.cli import app
from scenario_gen import generate, load_scenario
from testing.helpers import make_single_camera_rig_yaml, write_json, write_spec

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def generate_dataset(tmp_path_factory):
    """Returns a function from spec overrides to the directory of a dataset of the same three scenes."""
    rig = make_single_camera_rig_yaml("{model: equidistant, fov_deg: 190, size_px: [256, 256]}")
    spec_path = write_spec(tmp_path_factory.mktemp("spec"), f"samples: 3\nscene: {{layout: residential}}\n{rig}")

    @cache
    def generate_once(*overrides):
        return generate(load_scenario(spec_path, overrides), tmp_path_factory.mktemp("dataset"), executor="local").root

    return generate_once


@pytest.fixture(scope="module")
def diffusion_run(generate_dataset, tmp_path_factory):
    """The generated dataset, console output and metrics of diffusion images against their ray-traced references."""
    first, second = (
        generate_dataset(f"renderer={{name: syntheocc-fe, verify: false, noise_seed: {seed}}}") for seed in (0, 1)
    )
    output_directory = tmp_path_factory.mktemp("quality")
    arguments = ["quality", first, "--real", generate_dataset(), "--other-seed", second, "-o", output_directory]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    metrics = json.loads((output_directory / "quality.json").read_text())["figures"]
    return first, result.stdout, {name: metric["value"] for name, metric in metrics.items()}


@pytest.mark.network
def test_proxy_metrics_name_their_network(diffusion_run):
    _, stdout, _ = diffusion_run
    assert "Fréchet distance (facebook/dinov2-small)" in stdout
    assert "FID" not in stdout
    assert "LPIPS" not in stdout


@pytest.mark.network
@pytest.mark.parametrize(
    ("name", "lower_bound", "upper_bound"),
    [("frechet_distance", 1, np.inf), ("ssim", 0.2, 0.95), ("variety", 0.01, np.inf), ("miou", 0.3, 1)],
)
def test_diffusion_images_differ_from_references(diffusion_run, name, lower_bound, upper_bound):
    _, _, values = diffusion_run
    assert lower_bound < values[name] < upper_bound


@pytest.mark.network
def test_identical_datasets_score_perfectly(generate_dataset, tmp_path):
    directory = generate_dataset()
    metrics = image_quality(directory, directory, tmp_path, other_seeds=[directory])["figures"]
    assert [metric["value"] for metric in metrics.values()] == pytest.approx([0, 1, 0, 1], abs=1e-3)


@pytest.mark.network
def test_unpaired_real_images_give_distance_but_no_ssim(diffusion_run, real_data_directory, tmp_path):
    directory, _, paired_values = diffusion_run
    coco = json.loads((real_data_directory / "detection_test.json").read_text())
    images = [image | {"file_name": str(real_data_directory / image["file_name"])} for image in coco["images"][:3]]
    real_path = write_json(tmp_path / "real.json", coco | {"images": images, "annotations": []})
    metrics = image_quality(directory, real_path, tmp_path)["figures"]
    assert metrics["frechet_distance"]["value"] > paired_values["frechet_distance"]
    assert metrics["ssim"]["value"] is None
    assert "same scene" in metrics["ssim"]["reason"]


def test_paper_networks_and_hub_segmenter_run_with_random_weights(generate_dataset, tmp_path, monkeypatch):
    import torch_fidelity.feature_extractor_inceptionv3 as inception
    from torchvision.models import AlexNet, AlexNet_Weights
    from transformers import SegformerConfig, SegformerForSemanticSegmentation, SegformerImageProcessor

    monkeypatch.setattr(inception, "load_state_dict_from_url", lambda *_, **__: None)
    monkeypatch.setattr(inception.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
    monkeypatch.setattr(AlexNet_Weights, "get_state_dict", lambda *_, **__: AlexNet().state_dict())
    torch.manual_seed(0)
    segmenter_directory = tmp_path / "segmenter"
    config = SegformerConfig(depths=[1, 1, 1, 1], id2label={0: "road", 1: "Sky"})
    SegformerForSemanticSegmentation(config).save_pretrained(segmenter_directory)
    SegformerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(segmenter_directory)
    night_directory = generate_dataset("conditions={time: night}")
    options = {"other_seeds": [night_directory], "paper_networks": True, "segmenter": str(segmenter_directory)}
    metrics = image_quality(generate_dataset(), night_directory, tmp_path, **options)["figures"]
    assert metrics["fid"]["title"] == "FID (Inception v3)"
    assert np.isfinite(metrics["fid"]["value"])
    assert metrics["lpips"]["value"] > 0
    assert set(metrics["miou"]["classes"]) <= {"road", "sky"}
    assert "segmenter" in metrics["miou"]["title"]
