"""The checkpoints that the checker, Dream360 and MPI-JPEG recipes write work in the commands that load them."""

import pytest
from PIL import Image

from scenario_gen import InputError, decode_mpi_jpeg, encode_mpi_jpeg, generate, panorama, train

pytestmark = pytest.mark.integration


def test_checker_verifies_images(tiny_recipes, load_test_scenario, tmp_path):
    train("checker-compact", tmp_path / "trained", tiny_recipes.make_overrides("checker-compact"))
    scenario = load_test_scenario("samples: 1\nrenderer: {name: syntheocc-fe, steps: 1, attempts: 1, checker: trained}")
    dataset = generate(scenario, tmp_path / "out", executor="local")
    assert dataset.manifest["counts"]["verification"]["images"] == 1


def test_dream360_outpaints(tiny_recipes, tmp_path):
    checkpoint = train("dream360-compact", tmp_path / "trained", tiny_recipes.make_overrides("dream360-compact"))
    image_path = next(tiny_recipes.pinhole_dataset.glob("images/train/*"))
    panorama(image_path, tmp_path / "panorama.jpg", height_px=64, checkpoint=checkpoint)
    assert Image.open(tmp_path / "panorama.jpg").size == (128, 64)


@pytest.mark.parametrize("recipe", ["mpi-jpeg", "mpi-jpeg-compact"])
def test_mpi_jpeg_decodes_only_with_its_checkpoint(tiny_recipes, tmp_path, recipe):
    checkpoint = train(recipe, tmp_path / "trained", tiny_recipes.make_overrides(recipe))
    path = encode_mpi_jpeg(tiny_recipes.pinhole_dataset, tmp_path / "image.jpg", checkpoint=checkpoint)
    assert len(list(decode_mpi_jpeg(path, tmp_path / "planes", checkpoint=checkpoint).iterdir())) == 32
    with pytest.raises(InputError, match="MPI-JPEG checkpoint"):
        decode_mpi_jpeg(path, tmp_path / "rejected")
