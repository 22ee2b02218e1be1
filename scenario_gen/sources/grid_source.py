"""Occupancy grid files as a scene source."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.io.hashing import compute_file_sha256
from scenario_gen.scene.scene import Scene
from scenario_gen.sources.base import RealScene
from scenario_gen.sources.grid_files import get_grid_scene_id, list_grid_files, parse_grid, read_grid_bytes
from scenario_gen.sources.nuscenes_splits import get_grid_split
from scenario_gen.spec.schema import SceneSpec, Spec


@dataclass(frozen=True)
class GridScene(RealScene):
    grid_format: str

    def build_scene(self, spec: Spec) -> Scene:
        """Builds a Scene from the grid, with an asset for each of its objects."""
        return _parse_scene(self)


@dataclass(frozen=True)
class GridSource:
    """A SceneSource for one Occ3D or SurroundOcc file."""

    path: Path
    grid_format: str

    def load_scene(self, split_fractions: dict[str, float]) -> RealScene:
        content = read_grid_bytes(self.path)
        scene_id = get_grid_scene_id(self.path)
        split = get_grid_split(scene_id, split_fractions)
        return GridScene(str(self.path), content, scene_id, split, sample_id=None, grid_format=self.grid_format)

    def compute_checksum(self) -> str:
        # The scene id, and so the split, can depend on the path.
        return compute_file_sha256(self.path) + get_grid_scene_id(self.path)

    def validate_content(self) -> None:
        parse_grid(read_grid_bytes(self.path), self.path, self.grid_format)


def list_grid_sources(spec: SceneSpec, seed: int) -> list[GridSource]:
    """Lists the grids under `spec.path` in path order, which does not depend on `seed`."""
    assert spec.path
    assert spec.format
    return [GridSource(path, spec.format) for path in list_grid_files(Path(spec.path), spec.format)]


@lru_cache(maxsize=2)
def _parse_scene(grid_scene: GridScene) -> Scene:
    # Imported here so that validating a spec does not load numba.
    from scenario_gen.sources.grid_scene import build_scene_from_grid

    voxels = parse_grid(grid_scene.content, grid_scene.source_path, grid_scene.grid_format)
    try:
        return build_scene_from_grid(voxels)
    except InputError as error:
        raise InputError(f"{grid_scene.source_path}: {error}") from None
