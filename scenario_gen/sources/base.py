"""The interface of the files from which a scenario takes real scenes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from scenario_gen.scene.scene import Scene
from scenario_gen.spec.schema import Spec


@dataclass(frozen=True)
class RealScene(ABC):
    """The unparsed content of one scene file. The driver reads it, and any worker can build the Scene from it."""

    source_path: str  # for error messages
    content: bytes
    scene_id: str
    split: str
    sample_id: str | None  # of the dataset sample that stores the scene

    @abstractmethod
    def build_scene(self, spec: Spec) -> Scene:
        """Builds the Scene to which the edits of `spec` are applied."""


class SceneSource(Protocol):
    """One scene file that has been located but not yet read."""

    def load_scene(self, split_fractions: dict[str, float]) -> RealScene:
        """Reads the file. A scene that has no split of its own is assigned one by `split_fractions`."""

    def compute_checksum(self) -> str:
        """Returns a string that changes whenever the result of `load_scene` does."""

    def validate_content(self) -> None:
        """Raises InputError if the file is not of the declared format."""
