import os
from pathlib import Path

import pytest

import scenario_gen
from testing.helpers import SMALL_RIG, read_dataset_files, write_spec
from testing.tiny_training import TinyRecipes


@pytest.fixture(scope="session")
def real_data_directory():
    """Real files whose licenses keep them out of the repository. docs/development.md lists them."""
    if not (directory := os.environ.get("SCENARIO_GEN_DATA")):
        pytest.skip("SCENARIO_GEN_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def occ3d_grid_path(real_data_directory):
    return next(real_data_directory.glob("nuscenes/gts/*/*/labels.npz"))


@pytest.fixture(scope="session")
def ray_cluster():
    """One Ray for the tests that are not about starting it."""
    from scenario_gen.engine.ray.cluster import start_local_ray

    with start_local_ray(cpus=2):
        yield


@pytest.fixture
def load_test_scenario(tmp_path):
    """Loads YAML text, with `--set` overrides. The scene and the rig have small defaults."""
    return lambda text="", *overrides: scenario_gen.load_scenario(write_spec(tmp_path, text), overrides)


@pytest.fixture(scope="session")
def reference_run(tmp_path_factory):
    """The path of a spec with 60 cheap samples, and the files of its dataset, which is `data` beside the spec."""
    directory = tmp_path_factory.mktemp("reference")
    spec = """
        samples: 60
        rig: {preset: surround4, width_px: 64}
        edits:
          - add: {class: car, asset: box, size_m: [4, 2, 1.5], at: [{uniform: [7, 12]}, 0]}
          - remove: {class: bus}
        outputs: [scene]
    """
    spec_path = write_spec(directory, spec)
    return spec_path, read_dataset_files(scenario_gen.generate(spec_path, directory / "data", executor="local").root)


@pytest.fixture(scope="session")
def street_dataset(tmp_path_factory):
    """A dataset with both splits, every pass and a named child, by day and by night. Copy it before changing it."""
    directory = tmp_path_factory.mktemp("street")
    spec = f"""
        name: "<script>alert(1)</script> street"
        samples: 12
        splits: {{train: 0.5, val: 0.5}}
        scene: {{layout: residential}}
        rig: {SMALL_RIG}
        edits:
          - add: {{class: person, name: child, height_m: 1.15, at: [{{uniform: [5, 6]}}, {{uniform: [-1, 1]}}]}}
          - add: {{class: cone, name: "<img src=x onerror=alert(1)>|", at: [-2.2, 0.5]}}
        conditions: {{time: {{sweep: [day, night]}}}}
        outputs: [range, semantic, instance, scene]
    """
    return scenario_gen.generate(write_spec(directory, spec), directory / "data", executor="local")


@pytest.fixture(scope="session")
def tiny_recipes(tmp_path_factory):
    """The overrides and the random-weight models with which each bundled recipe trains in seconds."""
    return TinyRecipes(tmp_path_factory.mktemp("tiny-recipes"))
