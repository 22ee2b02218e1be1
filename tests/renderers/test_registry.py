"""A renderer from outside the package."""

import pytest

import scenario_gen
from scenario_gen import InputError, generate, register_renderer
from scenario_gen.spec.renderer_schema import RENDERER_SPECS
from testing.toy_stages import SilhouetteRenderer, SilhouetteSpec

SPEC = "samples: 1\nedits: [{add: {class: car, at: [6, 0]}}]\nrenderer: {name: silhouette, level: 0.9}"


@pytest.fixture(autouse=True)
def silhouette_renderer():
    register_renderer("silhouette", SilhouetteRenderer, SilhouetteSpec)
    yield
    del RENDERER_SPECS["silhouette"]


@pytest.mark.parametrize("executor", ["local", pytest.param("ray", marks=pytest.mark.integration)])
def test_registered_renderer_generates_a_labeled_dataset(load_test_scenario, tmp_path, request, executor):
    if executor == "ray":
        request.getfixturevalue("ray_cluster")
    dataset = generate(load_test_scenario(SPEC), tmp_path / "out", executor=executor)
    (image_record,) = dataset[0].pictures
    (label,) = image_record.labels
    assert dataset[0].renderer == "silhouette"
    assert ((dataset.image(image_record)[..., 1] > 100) != label.mask.to_array()).sum() < 0.01 * label.area
    assert scenario_gen.check(dataset.root) == []


def test_options_of_a_registered_renderer_are_validated(load_test_scenario):
    with pytest.raises(InputError, match="renderer.level"):
        load_test_scenario(SPEC, "renderer.level=bright")


def test_built_in_renderer_cannot_be_replaced():
    with pytest.raises(InputError, match="got 'raytrace'"):
        register_renderer("raytrace", SilhouetteRenderer)
