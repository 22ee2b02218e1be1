"""The stored scenes of a dataset as a scene source."""

from dataclasses import dataclass, replace
from functools import lru_cache

from scenario_gen.core.errors import InputError, RunError
from scenario_gen.core.seeds import create_rng
from scenario_gen.dataset.dataset import NO_SCENES_MESSAGE, Dataset, open_dataset
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.scene.scene import Scene
from scenario_gen.scene.storage import deserialize_scene
from scenario_gen.sources.base import RealScene
from scenario_gen.spec.schema import SceneSpec, Spec


@dataclass(frozen=True)
class StoredScene(RealScene):
    def build_scene(self, spec: Spec) -> Scene:
        """Builds the stored Scene. Its actors become background actors, and lose any name that `spec` assigns."""
        scene = _parse_scene(self)
        assigned_names = {edit.created_name for edit in spec.edits}
        actors = (
            replace(actor, is_edited=False, name=None if actor.name in assigned_names else actor.name)
            for actor in scene.actors
        )
        return replace(scene, actors=tuple(actors))


@dataclass(frozen=True)
class DatasetSource:
    """A SceneSource for the scene file of one sample of `dataset`."""

    dataset: Dataset
    sample_id: str
    scene_id: str
    split: str
    relative_path: str
    sha256: str

    def load_scene(self, split_fractions: dict[str, float]) -> RealScene:
        uri = f"{self.dataset.store}/{self.relative_path}"
        content = self.dataset.read_file(self.relative_path)
        if compute_sha256(content) != self.sha256:
            raise InputError(f"{uri}: corrupt: its checksum differs from its record's. Run 'scenario-gen check'.")
        return StoredScene(uri, content, self.scene_id, self.split, self.sample_id)

    def compute_checksum(self) -> str:
        return self.sha256 + self.scene_id + self.split

    def validate_content(self) -> None:
        """Does nothing, since `load_scene` verifies the checksum and the file may be remote."""


def list_dataset_sources(spec: SceneSpec, seed: int) -> list[DatasetSource]:
    """Lists the scenes of the dataset at `spec.path` that are in `spec.split`, shuffled by `seed`."""
    assert spec.path
    dataset = open_dataset(spec.path)
    sources = [
        DatasetSource(dataset, record.id, record.scene, record.split, path, record.digests[path])
        for record in dataset
        if (path := record.scene_file)
    ]
    if not sources:
        raise InputError(f"{dataset.store}: {NO_SCENES_MESSAGE}")
    sources = [source for source in sources if spec.split in (None, source.split)]
    if not sources:
        raise InputError(f"{dataset.store}: has no scene in the split '{spec.split}'.")
    # Consecutive frames of a drive are similar, so a short run in file order would have little diversity.
    return [sources[index] for index in create_rng(seed, "order").permutation(len(sources))]


@lru_cache(maxsize=2)
def _parse_scene(stored_scene: StoredScene) -> Scene:
    # Imported here so that validating a spec does not load numba.
    from scenario_gen.sources.grid_scene import build_scene_from_imported_frame

    scene = deserialize_scene(stored_scene.content, stored_scene.source_path)
    try:
        return build_scene_from_imported_frame(scene) if scene.is_reconstructed else scene.to_ego_frame()
    except InputError as error:
        # One unusable frame fails only its own sample.
        raise RunError(f"{stored_scene.source_path}: {error}") from None
