"""No command replaces an input, or a file that it did not write and that the user did not name as the output."""

import pytest
from PIL import Image

import scenario_gen
from scenario_gen import InputError
from scenario_gen.io.overwrite import reject_input_overwrite
from testing.datasets import FORMAT_V1_DIRECTORY, TRAIN_SAMPLE_ID, copy_fixture_dataset
from testing.helpers import read_dataset_files, write_spec

DATASET_DIRECTORY = FORMAT_V1_DIRECTORY / "dataset"
MPI_JPEG_PATH = DATASET_DIRECTORY / f"mpi/train/{TRAIN_SAMPLE_ID}.jpg"
PANORAMA_PATH = DATASET_DIRECTORY / f"panoramas/train/{TRAIN_SAMPLE_ID}.jpg"


def assert_rejected_without_changes(directory, run_command, message):
    expected_files = read_dataset_files(directory)
    with pytest.raises(InputError, match=message):
        run_command()
    assert read_dataset_files(directory) == expected_files


def test_symbolic_link_to_an_input_is_rejected(tmp_path):
    (tmp_path / "input.png").touch()
    (tmp_path / "link.png").symlink_to("input.png")
    with pytest.raises(InputError, match="would overwrite the input"):
        reject_input_overwrite(tmp_path / "link.png", [tmp_path / "input.png"])


def test_preview_keeps_an_ego_mask(tmp_path):
    Image.new("L", (80, 64), 255).save(tmp_path / "mask.png")
    spec_path = write_spec(tmp_path, "rig: {preset: surround4, width_px: 80, ego_masks: {front: mask.png}}")
    assert_rejected_without_changes(
        tmp_path, lambda: scenario_gen.preview(spec_path, tmp_path / "mask.png"), "would overwrite the input"
    )


def test_preview_keeps_the_files_of_its_source_dataset(tmp_path):
    output_path = min(copy_fixture_dataset(tmp_path / "source").glob("images/*/*"))
    spec_path = write_spec(tmp_path, "scene: {source: dataset, path: source}")
    assert_rejected_without_changes(
        tmp_path, lambda: scenario_gen.preview(spec_path, output_path), "would overwrite the input"
    )


@pytest.mark.integration
@pytest.mark.parametrize("command", ["panorama", "encode_mpi_jpeg"])
@pytest.mark.parametrize("pattern", ["panoramas/val/*.jpg", "mpi/val/*.jpg", "contact_sheet.jpg"])
def test_immersive_command_keeps_the_files_of_its_source_dataset(tmp_path, command, pattern):
    directory = copy_fixture_dataset(tmp_path / "source")
    output_path = min(directory.glob(pattern))
    assert_rejected_without_changes(
        tmp_path, lambda: getattr(scenario_gen, command)(directory, output_path), "would overwrite the input"
    )


@pytest.mark.integration
@pytest.mark.parametrize("filename", ["street.mask.png", "street.labels.json"])
def test_panorama_keeps_a_foreign_file_at_a_sidecar_path(tmp_path, filename):
    Image.new("L", (128, 64)).save(tmp_path / "street.jpg")
    Image.new("L", (128, 64)).save(tmp_path / filename, "PNG")
    assert_rejected_without_changes(
        tmp_path, lambda: scenario_gen.panorama(DATASET_DIRECTORY, tmp_path / "street.jpg"), f"{filename}: exists"
    )


@pytest.mark.integration
def test_panorama_replaces_its_own_files(tmp_path):
    for height_px in (64, 96):
        scenario_gen.panorama(DATASET_DIRECTORY, tmp_path / "street.jpg", height_px=height_px)
    assert Image.open(tmp_path / "street.mask.png").size == (192, 96)


@pytest.mark.integration
def test_view_keeps_a_foreign_script_in_its_output(tmp_path):
    scenario_gen.view(PANORAMA_PATH, tmp_path)
    (tmp_path / "samples/notes.js").write_text("notes")
    scenario_gen.view(PANORAMA_PATH, tmp_path)
    assert (tmp_path / "samples/notes.js").read_text() == "notes"


def train_checker(output_directory):
    scenario_gen.train("checker-compact", output_directory, [f"dataset={DATASET_DIRECTORY}"])


@pytest.mark.integration
@pytest.mark.parametrize(
    ("run_command", "filename"),
    [
        (lambda output: scenario_gen.merge([DATASET_DIRECTORY], output), "data.yaml"),
        (lambda output: scenario_gen.generate("quickstart", output, executor="local"), "train.txt"),
        (lambda output: scenario_gen.panorama(DATASET_DIRECTORY, output), "assets.json"),
        (lambda output: scenario_gen.panorama(DATASET_DIRECTORY, output), f"{TRAIN_SAMPLE_ID}.mask.png"),
        (lambda output: scenario_gen.encode_mpi_jpeg(DATASET_DIRECTORY, output), f"{TRAIN_SAMPLE_ID}.jpg"),
        (lambda output: scenario_gen.decode_mpi_jpeg(MPI_JPEG_PATH, output), "00.png"),
        (lambda output: scenario_gen.view(PANORAMA_PATH, output), "index.html"),
        (train_checker, "config.json"),
        (train_checker, "recipe.json"),
    ],
)
def test_output_directory_with_a_foreign_file_is_rejected(tmp_path, run_command, filename):
    (tmp_path / filename).write_text("{}")
    assert_rejected_without_changes(tmp_path, lambda: run_command(tmp_path), "Choose (a new|another)")
