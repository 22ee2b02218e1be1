"""Which changes of the input `generate` accepts when it resumes a dataset."""

import shutil

import pytest
from PIL import Image

from scenario_gen import InputError, check, generate, load_scenario
from scenario_gen.pipeline.fingerprint import compute_fingerprint
from scenario_gen.pipeline.plan import Plan
from testing.datasets import FORMAT_V1_DIRECTORY, copy_fixture_dataset
from testing.helpers import read_dataset_files, write_spec

pytestmark = pytest.mark.integration

RIG = "rig: {preset: dashcam, width_px: 64}\n"
CAR_SPEC = RIG + "samples: 3\nedits: [{add: {class: car, asset: box, size_m: [4, 2, 1], at: [{uniform: [8, 9]}, 0]}}]"


def generate_locally(spec_path, output_directory, *overrides):
    return generate(load_scenario(spec_path, overrides), output_directory, executor="local")


def test_larger_sample_count_extends_the_dataset(tmp_path):
    spec_path = write_spec(tmp_path, CAR_SPEC)
    generate_locally(spec_path, tmp_path / "extended", "samples=2")
    extended = generate_locally(spec_path, tmp_path / "extended")
    assert [timing["samples"] for timing in extended.manifest["timings"]] == [2, 1]
    assert read_dataset_files(extended.root) == read_dataset_files(generate_locally(spec_path, tmp_path / "new").root)


def test_changed_seed_is_rejected_without_modifying_the_dataset(tmp_path):
    spec_path = write_spec(tmp_path, CAR_SPEC)
    generate_locally(spec_path, tmp_path / "output", "samples=1")
    with pytest.raises(InputError, match="Changed: seed"):
        generate_locally(spec_path, tmp_path / "output", "seed=5")
    assert check(tmp_path / "output") == []


@pytest.fixture
def calibrated_project(real_data_directory, tmp_path):
    """A directory with a spec and its calibration, which has been generated into `tmp_path / "output"`."""
    project = tmp_path / "project"
    source = real_data_directory / "kitti360/calibration"
    shutil.copytree(source, project / "calibration", copy_function=shutil.copyfile)
    spec_path = write_spec(project, "samples: 1\nrig: {calibration: calibration, width_px: 64}")
    generate_locally(spec_path, tmp_path / "output")
    return project


def test_moved_project_resumes(calibrated_project, tmp_path):
    project = calibrated_project.rename(tmp_path / "moved")
    assert generate_locally(project / "spec.yaml", tmp_path / "output").manifest["timings"][-1]["samples"] == 0


def test_changed_input_file_is_rejected(calibrated_project, tmp_path):
    lens_path = calibrated_project / "calibration/image_02.yaml"
    lens_path.write_text(lens_path.read_text().replace("xi: 2.2", "xi: 2.3"))
    with pytest.raises(InputError, match="files that the spec names"):
        generate_locally(calibrated_project / "spec.yaml", tmp_path / "output")


@pytest.fixture
def project(tmp_path):
    """A directory with two different ego masks, and two different meshes."""
    import trimesh

    for index, name in enumerate("ab"):
        mask = Image.new("L", (80, 64), 255)
        mask.paste(0, (0, 50 + index, 80, 64))
        mask.save(tmp_path / f"{name}.png")
        trimesh.creation.box((1, 1, 1 + index)).export(tmp_path / f"{name}.obj")
    return tmp_path


def format_mask_rig(ego_masks):
    return f"samples: 1\nrig: {{preset: surround4, width_px: 80, ego_masks: {ego_masks}}}"


def format_mesh_edits(*meshes):
    edits = (
        f"{{add: {{class: car, mesh: {mesh}, height_m: 1, at: [{9 + 5 * i}, 0]}}}}" for i, mesh in enumerate(meshes)
    )
    return f"edits: [{', '.join(edits)}]"


def compute_spec_fingerprint(directory, text):
    return compute_fingerprint(Plan.from_scenario(load_scenario(write_spec(directory, text))))


def test_mask_on_another_camera_is_rejected(project):
    generate_locally(write_spec(project, format_mask_rig("{front: a.png}")), project / "output")
    with pytest.raises(InputError, match="Changed: the keys that name files"):
        generate_locally(project / "spec.yaml", project / "output", "samples=2", "rig.ego_masks={rear: a.png}")


@pytest.mark.parametrize(
    ("original_spec", "changed_spec"),
    [
        (format_mask_rig("{front: a.png}"), format_mask_rig("{front: a.png, rear: a.png}")),
        (format_mask_rig("{front: a.png, rear: b.png}"), format_mask_rig("{rear: a.png, front: b.png}")),
        (format_mesh_edits("a.obj", "b.obj", "a.obj"), format_mesh_edits("a.obj", "b.obj", "b.obj")),
        (format_mesh_edits("{choice: [a.obj, b.obj]}"), format_mesh_edits("{sweep: [a.obj, b.obj]}")),
        (
            format_mesh_edits("{choice: [a.obj, b.obj], weights: [1, 2]}"),
            format_mesh_edits("{choice: [a.obj, b.obj], weights: [2, 1]}"),
        ),
        (
            "conditions: {time: {sweep: [day, night]}, weather: {sweep: [clear, fog]}}",
            "conditions: {weather: {sweep: [clear, fog]}, time: {sweep: [day, night]}}",
        ),
    ],
)
def test_fingerprint_distinguishes_specs_with_the_same_files(project, original_spec, changed_spec):
    assert compute_spec_fingerprint(project, original_spec) != compute_spec_fingerprint(project, changed_spec)


def test_fingerprint_ignores_the_name_of_a_mesh_file(project):
    expected_fingerprint = compute_spec_fingerprint(project, format_mesh_edits("a.obj"))
    (project / "a.obj").rename(project / "c.obj")
    assert compute_spec_fingerprint(project, format_mesh_edits("c.obj")) == expected_fingerprint


def test_dataset_of_another_version_is_rejected_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr("scenario_gen.dataset.dataset.VERSION", "9.0.0")
    directory = copy_fixture_dataset(tmp_path / "dataset")
    with pytest.raises(InputError, match="by scenario-gen 0.1.0, which version 9.0.0 cannot resume"):
        generate_locally(FORMAT_V1_DIRECTORY / "scenario.yaml", directory)
    assert check(directory) == []
