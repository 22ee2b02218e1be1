import numpy as np
import pytest
import torch
from scipy.special import eval_legendre

from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.immersive.inputs import load_single_image_frame
from scenario_gen.immersive.outpaint import outpaint_panorama
from scenario_gen.immersive.stitch import stitch_panorama
from scenario_gen.models.dream360.transformer import OutpaintingTransformer
from scenario_gen.models.dream360.vqgan import compute_spherical_angles, compute_spherical_harmonics


@pytest.fixture(scope="module")
def model():
    return ImmersiveEncoder().outpainter


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


@pytest.mark.integration
def test_outpainting_keeps_observed_pixels(model, real_data_directory):
    path = min(real_data_directory.glob("bdd100k/*/*.jpg"))
    panorama = stitch_panorama(load_single_image_frame(path, 100, 170, -20), height_px=640)
    outpainted = outpaint_panorama(panorama, model, seed=0)
    assert np.array_equal(outpainted.image[panorama.observed_mask], panorama.image[panorama.observed_mask])


@pytest.mark.parametrize("degree", range(4))
def test_spherical_harmonics_satisfy_addition_theorem(degree):
    harmonics = compute_spherical_harmonics(16)[degree**2 : (degree + 1) ** 2]
    polar, longitude = compute_spherical_angles(16)
    cosines = np.cos(polar) * np.cos(polar[3]) + np.sin(polar) * np.sin(polar[3]) * np.cos(longitude - longitude[0, 5])
    expected = (2 * degree + 1) / (4 * np.pi) * eval_legendre(degree, cosines)
    assert np.allclose(np.tensordot(harmonics[:, 3, 5], harmonics, 1), expected, atol=1e-5)


def run_encoder(model, images, masks):
    features, _ = model.target.encode(images, model.target.compute_codebook())
    return features.movedim(-1, 1).repeat_interleave(16, 3)


def run_decoder(model, images, masks):
    code_width = model.target.compute_codebook().shape[1]
    return model.target.decode(images[:, :1, ::16, ::16].movedim(1, -1).expand(-1, -1, -1, code_width))


def run_refiner(model, images, masks):
    return model.refine_panoramas(images[..., ::2, ::2], images, masks)


@pytest.mark.parametrize("run_network", [run_encoder, run_decoder, run_refiner])
@torch.inference_mode()
def test_network_is_equivariant_to_yaw_rotation(model, generator, run_network):
    images = torch.rand(1, 3, 128, 256, generator=generator)
    masks = torch.rand(1, 1, 128, 256, generator=generator).round()
    expected = run_network(model, images, masks).roll(64, 3)
    assert torch.allclose(run_network(model, images.roll(64, 3), masks.roll(64, 3)), expected, atol=1e-3)


@pytest.mark.integration
@torch.inference_mode()
def test_cached_tokens_are_in_top_k_of_uncached_pass(model, generator):
    code_count = len(model.target.compute_codebook())
    condition = torch.randint(code_count, (1, code_count), generator=generator)
    tokens = model.transformer.sample_tokens(condition, 3)
    top_tokens = model.transformer(condition, tokens).topk(model.transformer.top_k + 1).indices
    assert (top_tokens == tokens[..., None]).any(-1).all()


@torch.inference_mode()
def test_cache_does_not_change_sampled_tokens(model, generator):
    transformer = OutpaintingTransformer(model.config.network.model_copy(update={"height_px": 64})).eval()
    for parameter in transformer.parameters():
        parameter.normal_(std=0.2, generator=generator)
    condition = torch.randint(32, (1, 32), generator=generator)
    assert torch.equal(
        transformer.sample_tokens(condition, 3), transformer.sample_tokens(condition, 3, use_cache=False)
    )
