import numpy as np
import pytest
from PIL import Image

import scenario_gen
from scenario_gen import RunError, generate, iter_samples
from testing.helpers import SMALL_RIG, read_dataset_files

SPEC = {
    "samples": 2,
    "scene": {"layout": "empty"},
    "rig": {"preset": "surround4", "width_px": 64},
    "edits": [{"add": {"class": "cone", "name": "cone", "at": [{"uniform": [4.5, 5]}, 0]}}],
}
STREET = f"samples: 2\nscene: {{layout: residential}}\nrig: {SMALL_RIG}\noutputs: [range, instance, scene]\n"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return generate(SPEC, tmp_path_factory.mktemp("mapping") / "out", executor="local")


def test_iter_samples_yields_the_records_that_generate_stores(dataset):
    assert [sample.record for sample in iter_samples(SPEC)] == list(dataset)


def test_iter_samples_yields_the_images_that_generate_stores(dataset):
    sample = next(iter_samples(SPEC))
    assert np.array_equal(sample.images, [dataset.image(image) for image in dataset[0].pictures])


def test_iter_samples_renders_lazily():
    assert next(iter_samples(SPEC | {"samples": 1_000_000})).record.id.endswith("0000000-0000")


def test_iter_samples_raises_at_a_failed_sample():
    with pytest.raises(RunError, match="'cone' needs range_m"):
        list(iter_samples(SPEC | {"require": [{"actor": "cone", "range_m": [50, 60]}]}))


def test_only_renders_the_same_sample_as_a_whole_run(dataset, tmp_path):
    assert list(generate(SPEC, tmp_path / "out", only=dataset[1].id)) == [dataset[1]]


def test_preview_has_a_row_per_sample(tmp_path):
    heights = [Image.open(scenario_gen.preview(SPEC, tmp_path / f"{n}.png", samples=n)).height for n in (1, 2)]
    assert heights[1] == pytest.approx(2 * heights[0], abs=8)


@pytest.mark.integration
@pytest.mark.parametrize("renderer", ["raytrace", "{name: syntheocc-fe, steps: 1, attempts: 1}"])
def test_both_executors_write_identical_datasets(ray_cluster, load_test_scenario, tmp_path, renderer):
    scenario = load_test_scenario(f"{STREET}renderer: {renderer}")
    expected = read_dataset_files(generate(scenario, tmp_path / "local", executor="local").root)
    assert read_dataset_files(generate(scenario, tmp_path / "ray", workers=1).root) == expected


@pytest.mark.integration
@pytest.mark.parametrize("executor", ["ray", "local"])
def test_two_workers_write_the_same_files_as_one(ray_cluster, reference_run, tmp_path, executor):
    spec_path, expected = reference_run
    assert read_dataset_files(generate(spec_path, tmp_path / "out", executor=executor, workers=2).root) == expected
