"""Rejects a training set that overlaps the test set."""

from scenario_gen.core.errors import InputError
from scenario_gen.dataset.scene_ids import find_common_scenes
from scenario_gen.detection.ground_truth import GroundTruth
from scenario_gen.io.hashing import compute_file_sha256


def compute_image_digests(data: GroundTruth) -> dict[str, str]:
    """Returns the file name of each image in `data`, keyed by the SHA-256 of the file's content."""
    try:
        return {
            compute_file_sha256(data.get_image_path(image_index)): image.file_name
            for image_index, image in enumerate(data.images)
        }
    except OSError as error:
        raise InputError(f"{data.annotation_path}: lists {error.filename}: {error.strerror}.") from None


def validate_no_leakage(
    training_set: GroundTruth, test_set: GroundTruth, digests: dict[GroundTruth, dict[str, str]]
) -> None:
    """Raises InputError if `training_set` and `test_set` have a scene or an image in common.

    `digests` holds the result of `compute_image_digests` for both sets.
    """
    training_scenes = {image.scene for image in training_set.images if image.scene is not None}
    test_scenes = {image.scene for image in test_set.images if image.scene is not None}
    common_scenes = find_common_scenes(training_scenes, test_scenes)
    common_images = [name for digest, name in digests[training_set].items() if digest in digests[test_set]]
    for unit, names in (("scenes", common_scenes), ("images", common_images)):
        if names:
            raise InputError(
                f"{training_set.annotation_path} shares {len(names)} {unit} with the test set "
                f"{test_set.annotation_path}, such as '{min(names)}'. The score would not measure generalization."
            )
