"""Each bundled model gives the same result on CUDA as on the CPU, up to bfloat16 and TF32 rounding."""

import numpy as np
import pytest
import torch
from PIL import Image

import scenario_gen
from scenario_gen.core.gpu_assignment import assign_gpu
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.io.images import read_image
from scenario_gen.models.checker import Checker
from scenario_gen.models.checkpoint import autocast_bfloat16, denormalize_images, normalize_images
from scenario_gen.models.device import select_device
from scenario_gen.models.diffusion.sampler import DiffusionSampler
from scenario_gen.models.dream360.model import Dream360
from scenario_gen.pipeline.plan import Plan
from testing import held_out
from testing.helpers import make_single_camera_rig_yaml, write_spec
from testing.image_metrics import compute_psnr_db
from testing.tiny_training import FIXTURE_DATASET

pytestmark = pytest.mark.gpu

RIG = make_single_camera_rig_yaml("{model: equidistant, fov_deg: 180, size_px: [160, 160]}")
SPEC = f"samples: 1\n{RIG}edits: [{{add: {{class: car, at: [5, 1]}}}}]\n"


def run_on_both_devices(function):
    """Returns the results of `function()` on the CPU and on the device under test."""
    with assign_gpu(False):
        expected = function()
    return expected, function()


def load_bundled_model(model_class, name):
    return model_class.from_checkpoint(get_bundled_paths("checkpoint")[name])


@pytest.fixture(scope="module")
def diffusion_input(device_type, tmp_path_factory):
    spec_path = write_spec(tmp_path_factory.mktemp("diffusion"), f"{SPEC}renderer: syntheocc-fe")
    return held_out.prepare_render_input(Plan.from_scenario(scenario_gen.load_scenario(spec_path)), (0, 0))


@pytest.fixture
def sampler_device_types(monkeypatch):
    """Collects the device type of every call of a DiffusionSampler."""
    device_types = set()
    sample = DiffusionSampler.__call__

    def record_device(sampler, views):
        device_types.add(sampler.device.type)
        return sample(sampler, views)

    monkeypatch.setattr(DiffusionSampler, "__call__", record_device)
    return device_types


def test_checkpoint_loads_onto_selected_device(device_type):
    assert select_device().type == device_type
    assert load_bundled_model(Checker, "checker").device.type == device_type


@pytest.mark.parametrize("options", [{}, {"steps": 12, "guidance": 1.5}], ids=["distilled", "guided"])
def test_diffusion_matches_cpu(diffusion_input, options):
    expected, actual = run_on_both_devices(
        lambda: held_out.generate_images(held_out.load_sampler(**options), [diffusion_input])[0]
    )
    assert compute_psnr_db(actual, expected) > 30


@pytest.mark.parametrize("name", ["checker", "segmenter"])
def test_segmentation_matches_cpu(diffusion_input, name):
    def predict_classes():
        model = load_bundled_model(Checker, name)
        with autocast_bfloat16(model.device):
            return model.predict_class_indices(diffusion_input.references[0].image)

    expected, actual = run_on_both_devices(predict_classes)
    assert (actual == expected).mean() > 0.98


def test_dream360_networks_match_cpu():
    """Sampling amplifies rounding differences, so each network runs on fixed tokens."""
    image = Image.open(next(FIXTURE_DATASET.glob("panoramas/train/*.jpg")))

    def run_networks():
        model = load_bundled_model(Dream360, "dream360")
        network = model.config.network
        pixels = np.array(image.resize((4 * network.height_px, 2 * network.height_px)))
        panoramas = normalize_images(pixels[None], model.device)
        masks = torch.zeros_like(panoramas[:, :1])
        masks[..., : network.height_px] = 1
        codebook = model.target.compute_codebook()
        tokens = torch.arange(len(codebook), device=model.device)[None]
        coarse = model.target.decode(codebook[tokens.view(1, *network.token_grid_shape)])
        refined = denormalize_images(model.refine_panoramas(coarse, panoramas, masks))
        return refined, model.transformer(tokens, tokens).softmax(-1).cpu()

    (expected_image, expected_probabilities), (image_on_device, probabilities) = run_on_both_devices(run_networks)
    assert compute_psnr_db(image_on_device, expected_image) > 35
    torch.testing.assert_close(probabilities, expected_probabilities, atol=0.01, rtol=0)


def test_outpainting_is_repeatable(tiny_recipes, tmp_path):
    image_path = next(tiny_recipes.pinhole_dataset.glob("images/train/*"))
    for name in ("first.jpg", "second.jpg"):
        scenario_gen.panorama(image_path, tmp_path / name, height_px=64)
    first = read_image(tmp_path / "first.jpg")
    assert first[:8].mean() > 20  # the zenith is outside the camera's field of view
    assert compute_psnr_db(read_image(tmp_path / "second.jpg"), first) > 40


def test_mpi_jpeg_matches_cpu(tiny_recipes, tmp_path_factory):
    def encode_image():
        return scenario_gen.encode_mpi_jpeg(tiny_recipes.pinhole_dataset, tmp_path_factory.mktemp("mpi") / "image.jpg")

    expected_path, path = run_on_both_devices(encode_image)
    assert compute_psnr_db(read_image(path), read_image(expected_path)) > 35

    def decode_alpha():
        directory = scenario_gen.decode_mpi_jpeg(path, tmp_path_factory.mktemp("mpi") / "planes")
        return np.stack([np.array(Image.open(plane_path))[..., 3] for plane_path in sorted(directory.glob("*.png"))])

    expected_alpha, alpha = run_on_both_devices(decode_alpha)
    assert compute_psnr_db(alpha, expected_alpha) > 30


@pytest.mark.parametrize("renderer", held_out.DIFFUSION_RENDERERS)
def test_local_executor_renders_on_device(load_test_scenario, sampler_device_types, device_type, tmp_path, renderer):
    scenario = load_test_scenario(f"{SPEC}renderer: {{name: {renderer}, attempts: 1}}")
    gpus = None if device_type == "cuda" else 0
    dataset = scenario_gen.generate(scenario, tmp_path / "out", executor="local", gpus=gpus)
    assert sampler_device_types == {device_type}
    assert scenario_gen.check(dataset.root) == []


def test_local_executor_without_gpus_renders_on_cpu(load_test_scenario, sampler_device_types, tmp_path):
    scenario = load_test_scenario(f"{SPEC}renderer: {{name: syntheocc-fe, verify: false}}")
    scenario_gen.generate(scenario, tmp_path / "out", executor="local", gpus=0)
    assert sampler_device_types == {"cpu"}


def test_controlnet_renders_on_device(load_test_scenario, tiny_recipes, device_type):
    models = tiny_recipes.models_directory
    options = f"checkpoint: {models}/base, segmentation: {models}/segmentation, depth: {models}/depth"
    plan = Plan.from_scenario(
        load_test_scenario(f"{SPEC}renderer: {{name: controlnet, {options}, steps: 1, verify: false}}")
    )
    assert torch.device(plan.renderer.load_model(None)).type == device_type
    ((_, (view,)),) = plan.renderer.render_batch([held_out.prepare_render_input(plan, (0, 0))])
    assert view.canvas_image.std() > 0
