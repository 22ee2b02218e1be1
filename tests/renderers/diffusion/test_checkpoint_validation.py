import json
import shutil

import pytest

from scenario_gen import InputError, generate
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.pipeline.plan import Plan
from testing.helpers import run_cli, write_spec


@pytest.fixture
def checkpoint_directory(tmp_path):
    """A copy of the bundled checkpoint that claims to be trained only for mivifi, and without fog."""
    directory = shutil.copytree(get_bundled_paths("checkpoint")["diffusion"], tmp_path / "runs/a")
    config = json.loads((directory / "config.json").read_text()) | {"renderers": ["mivifi"]}
    (directory / "config.json").write_text(json.dumps(config).replace('"fog"', '"mist"'))
    return directory


def test_misspelled_directory_is_not_hub_id(checkpoint_directory, load_test_scenario):
    with pytest.raises(InputError, match="neither a directory nor a hub id"):
        load_test_scenario("renderer: {name: mivifi, checkpoint: runs/b}")


def test_untrained_weather_is_rejected(checkpoint_directory, load_test_scenario):
    spec = "renderer: {name: mivifi, checkpoint: runs/a}\nconditions: {weather: {choice: [clear, fog]}}"
    with pytest.raises(InputError, match="spec.yaml:2: conditions.weather: .* not trained on 'fog'"):
        Plan.from_scenario(load_test_scenario(spec))


def test_untrained_renderer_is_rejected(checkpoint_directory, load_test_scenario):
    with pytest.raises(InputError, match="trained for mivifi, not for syntheocc-fe"):
        Plan.from_scenario(load_test_scenario("renderer: {name: syntheocc-fe, checkpoint: runs/a}"))


@pytest.mark.integration
@pytest.mark.parametrize("executor", ["local", "ray"])
def test_corrupt_weights_are_input_error(request, checkpoint_directory, load_test_scenario, tmp_path, executor):
    if executor == "ray":
        request.getfixturevalue("ray_cluster")
    (checkpoint_directory / "model.safetensors").write_bytes(b"cut")
    scenario = load_test_scenario("samples: 1\nrenderer: {name: mivifi, checkpoint: runs/a}")
    with pytest.raises(InputError, match="missing or corrupt"):
        generate(scenario, tmp_path / "out", executor=executor)


@pytest.mark.integration
def test_preview_reports_unknown_prompt_words(tmp_path):
    spec = "samples: 1\nconditions: {prompt: Wet cobblestones street}\nrenderer: {name: mivifi, steps: 1, attempts: 1}"
    result = run_cli("preview", write_spec(tmp_path, spec), "-o", tmp_path / "preview.png")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "preview.png").is_file()
    assert "no effect: wet, cobblestones." in result.stderr
    assert "compact and not photoreal" in result.stderr
