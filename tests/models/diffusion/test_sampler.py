import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.models.diffusion import sampler as sampler_module
from scenario_gen.models.diffusion.conditioning import Conditioning
from scenario_gen.models.diffusion.sampler import DiffusionSampler, ViewBatch
from scenario_gen.pipeline.plan import Plan
from testing import held_out
from testing.baseline_sampler import BaselineSampler
from testing.helpers import write_spec
from testing.image_metrics import compute_psnr_db

pytestmark = pytest.mark.integration

SPEC = """
    scene: {layout: residential}
    rig: {preset: surround4, width_px: 64}
    renderer: {name: syntheocc-fe, verify: false}
"""
SELF_NEIGHBORS = ((0, 0), (1, 1))


@pytest.fixture(scope="module")
def make_views(tmp_path_factory):
    """Returns a function that builds a batch of two 96 px crops."""
    plan = Plan.from_scenario(load_scenario(write_spec(tmp_path_factory.mktemp("crops"), SPEC)))
    mpi_layers, *pixel_arrays = held_out.prepare_render_input(plan, (0, 0)).conditioning
    crops = Conditioning(mpi_layers[:2, 24:48, 32:56], *(array[:2, 96:192, 128:224] for array in pixel_arrays))

    def make_views(seeds=(1, 2), neighbor_indices=((1, 1), (0, 0))):
        return ViewBatch(crops, np.array(neighbor_indices), ["street, dusk"] * 2, seeds)

    return make_views


@pytest.fixture(scope="module")
def student():
    return held_out.load_sampler()


@pytest.fixture(scope="module")
def teacher():
    return held_out.load_sampler(steps=20, guidance=1.5)


@pytest.fixture(scope="module")
def baseline_images(teacher, make_views):
    return BaselineSampler(teacher.model, 20, 1.5)(make_views())


def test_sampling_is_deterministic(student, make_views):
    assert np.array_equal(student(make_views()), student(make_views()))


@pytest.mark.parametrize("seeds", [(3, 2), (1, 3)], ids=["same-view", "neighbor"])
def test_view_depends_on_seed(student, make_views, seeds):
    assert not np.array_equal(student(make_views())[0], student(make_views(seeds))[0])


def test_view_without_neighbors_ignores_other_seeds(student, make_views):
    expected = student(make_views((1, 2), SELF_NEIGHBORS))[0]
    assert np.array_equal(student(make_views((1, 3), SELF_NEIGHBORS))[0], expected)


def test_guidance_changes_images(teacher, make_views):
    unguided, guided = (DiffusionSampler(teacher.model, 2, guidance)(make_views()) for guidance in (1, 3))
    assert not np.array_equal(unguided, guided)


def test_batching_does_not_change_images(student, make_views):
    images = student(ViewBatch.concatenate_views([make_views((5, 6)), make_views()]))
    assert compute_psnr_db(images[2], student(make_views())[0]) > 40


def test_cached_sampler_is_closer_to_baseline_than_another_seed(teacher, make_views, baseline_images):
    other_seed_images = BaselineSampler(teacher.model, 20, 1.5)(make_views((3, 4)))
    other_seed_psnr_db = compute_psnr_db(other_seed_images, baseline_images)
    assert compute_psnr_db(teacher(make_views()), baseline_images) > other_seed_psnr_db + 3


def test_sampler_without_approximations_matches_baseline(teacher, make_views, baseline_images, monkeypatch):
    monkeypatch.setattr(sampler_module, "FEATURE_CACHE_INTERVAL", 1)
    monkeypatch.setattr(sampler_module, "MIN_GUIDED_TIMESTEP", 0)
    assert compute_psnr_db(teacher(make_views()), baseline_images) > 40
