import numpy as np
import pytest
import torch

from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.io.images import list_image_paths
from scenario_gen.models.mpi_jpeg.differentiable_jpeg import get_quantization_tables, simulate_jpeg
from scenario_gen.models.mpi_jpeg.planes import render_novel_views
from testing.mpi_reference import (
    compute_codec_metrics,
    compute_psnr,
    iter_layered_mpis,
    iter_scene_mpis,
    recompress_jpeg,
    render_mpi_view,
)


@pytest.fixture(scope="module")
def planes(real_data_directory):
    return next(iter_layered_mpis(list_image_paths(real_data_directory / "panoramas"), 1))


@pytest.fixture(scope="module")
def image(planes):
    return render_mpi_view(planes).round().astype(np.uint8)


@pytest.fixture(scope="module")
def codec():
    return ImmersiveEncoder().codec


@pytest.fixture(scope="module")
def scene_metrics(codec):
    return compute_codec_metrics(codec, iter_scene_mpis(2), ["unedited"])


def to_batch(image):
    return torch.tensor(image).movedim(-1, 0)[None].float()


def test_differentiable_jpeg_matches_libjpeg(image):
    simulated = simulate_jpeg(to_batch(image), torch.tensor(get_quantization_tables(90)))[0].movedim(0, -1).numpy()
    expected = recompress_jpeg(image)
    assert compute_psnr(simulated, expected) > compute_psnr(image, expected) + 8


def test_differentiable_jpeg_has_unit_gradient(image):
    images = to_batch(image).requires_grad_()
    simulate_jpeg(images, torch.tensor(get_quantization_tables(90))).sum().backward()
    assert images.grad.median() == pytest.approx(1, abs=0.01)


def test_training_renderer_matches_opencv(planes):
    batch = torch.tensor(planes).movedim(-1, 1)[None] / 255
    view = 255 * render_novel_views(batch, torch.tensor([[0.068, -0.034, 0]]), (249, 249))[0].movedim(0, -1).numpy()
    assert compute_psnr(view, render_mpi_view(planes, (0.068, -0.034))) > 48


@pytest.mark.integration
def test_embedding_is_close_to_baseline_jpeg(scene_metrics):
    assert scene_metrics["embedding"] > scene_metrics["baseline JPEG"] - 2.5


@pytest.mark.integration
def test_restored_scene_beats_single_plane(scene_metrics):
    assert scene_metrics["unedited: views"] > scene_metrics["unedited: planar"] + 3


@pytest.mark.integration
@pytest.mark.parametrize(
    ("edit_name", "min_gain_db"), [("unedited", 2), ("15% brighter", 2), ("cropped", 2), ("resized to 90%", 1)]
)
def test_planes_are_restored_after_edit(codec, planes, edit_name, min_gain_db):
    metrics = compute_codec_metrics(codec, [planes], [edit_name])
    assert metrics[f"{edit_name}: views"] > metrics[f"{edit_name}: planar"] + min_gain_db
