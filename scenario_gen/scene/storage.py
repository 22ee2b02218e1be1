"""Serializes a `Scene` as one `.npz` file of arrays and a JSON index, without pickle."""

import io
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import numpy as np

from scenario_gen.core.errors import InputError
from scenario_gen.io.arrays import CORRUPT_ARRAY_ERRORS, load_arrays
from scenario_gen.scene.lights import Lights
from scenario_gen.scene.mesh import FACE_FIELD_NAMES, Mesh
from scenario_gen.scene.scene import Actor, Scene, SceneObject
from scenario_gen.scene.voxels import VoxelGrid

_MAX_UNCOMPRESSED_BYTES = 2_000_000_000
_ACTOR_VALUE_FIELD_NAMES = [field.name for field in fields(Actor) if field.name != "components"]
# The key under which format version 1 stores a field, where that differs from the field's name.
_STORED_KEYS = {
    # Mesh
    "colors": "colours",
    "class_ids": "classes",
    "texture_ids": "skins",
    "emission_modes": "glows",
    # SceneObject and VoxelGrid
    "collision_bounds": "footing",
    "frame_from_grid": "pose",
    # Actor
    "actor_type": "kind",
    "components": "parts",
    "is_edited": "edited",
    "instance_id": "instance",
    # Scene
    "ego_mesh": "ego",
    "instance_count": "instances",
    "is_reconstructed": "surveyed",
    "is_indoors": "indoors",
}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}
# The columns of the stored (L, 10) `lights` array.
_LIGHT_COLUMNS: dict[str, slice | int] = {
    "position_m": slice(0, 3),
    "direction": slice(3, 6),
    "intensity": slice(6, 9),
    "spot_exponent": 9,
}
_LIGHT_COLUMN_COUNT = 10


def serialize_scene(scene: Scene) -> bytes:
    """Returns the content of the `.npz` file. All meshes are concatenated, and the index gives each one's range."""
    writer = _ObjectWriter()
    index = {
        "world": [writer.add_object(scene_object) for scene_object in scene.world],
        "actors": [writer.add_actor(actor) for actor in scene.actors],
        "ego_mesh": writer.add_object(SceneObject(scene.ego_mesh)) if scene.ego_mesh else None,
        "instance_count": scene.instance_count,
        "is_reconstructed": scene.is_reconstructed,
        "is_indoors": scene.is_indoors,
    }
    mesh = Mesh.concatenate(writer.meshes)
    arrays = {
        "world_from_ego": scene.world_from_ego,
        **writer.grid_arrays,
        "index": np.array(json.dumps(_to_stored_keys(index))),
        **{name: getattr(mesh, name) for name in FACE_FIELD_NAMES},
        "lights": _pack_lights(mesh.lights),
    }
    return _encode_npz(_to_stored_keys(arrays))


def deserialize_scene(content: bytes, name: str) -> Scene:
    """Reads what `serialize_scene` returned. Raises InputError, with `name` as the file's name, if it is corrupt."""
    try:
        return _decode_scene(load_arrays(content, name, _MAX_UNCOMPRESSED_BYTES))
    except InputError:
        raise
    except (*CORRUPT_ARRAY_ERRORS, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{name}: corrupt or incomplete scene file: {error}") from None


class _ObjectWriter:
    """Collects the meshes and voxel grids of scene objects, and returns an index entry for each object."""

    def __init__(self) -> None:
        self.meshes: list[Mesh] = []
        self.grid_arrays: dict[str, np.ndarray] = {}
        self._face_count = 0
        self._light_count = 0

    def add_object(self, scene_object: SceneObject) -> dict[str, Any]:
        mesh = scene_object.mesh
        entry: dict[str, Any] = {
            "faces": [self._face_count, self._face_count + len(mesh)],
            "lights": [self._light_count, self._light_count + mesh.lights.light_count],
        }
        self.meshes.append(mesh)
        self._face_count += len(mesh)
        self._light_count += mesh.lights.light_count
        if scene_object.collision_bounds is not None:
            entry["collision_bounds"] = scene_object.collision_bounds.tolist()
        if voxels := scene_object.voxels:
            array_name = f"grid_{len(self.meshes)}"
            self.grid_arrays[array_name] = voxels.class_ids
            entry |= {"grid": array_name, "voxel_m": voxels.voxel_m, "frame_from_grid": voxels.frame_from_grid.tolist()}
        return _to_stored_keys(entry)

    def add_actor(self, actor: Actor) -> dict[str, Any]:
        entry = {name: getattr(actor, name) for name in _ACTOR_VALUE_FIELD_NAMES}
        entry["components"] = [self.add_object(component) for component in actor.components]
        return _to_stored_keys(entry)


def _to_stored_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {_STORED_KEYS.get(name, name): value for name, value in values.items()}


def _to_field_names(stored_values: Mapping[str, Any]) -> dict[str, Any]:
    return {_FIELD_NAMES.get(key, key): value for key, value in stored_values.items()}


def _pack_lights(lights: Lights) -> np.ndarray:
    rows = np.empty((lights.light_count, _LIGHT_COLUMN_COUNT), np.float32)
    for name, columns in _LIGHT_COLUMNS.items():
        rows[:, columns] = getattr(lights, name)
    return rows


def _unpack_lights(rows: np.ndarray) -> Lights:
    return Lights(
        **{name: np.ascontiguousarray(rows[:, columns], np.float32) for name, columns in _LIGHT_COLUMNS.items()}
    )


def _encode_npz(arrays: Mapping[str, np.ndarray]) -> bytes:
    """Does what `numpy.savez_compressed` does, but at the fastest compression level, which that cannot select."""
    archive_buffer = io.BytesIO()
    with ZipFile(archive_buffer, "w") as archive:
        for name, array in arrays.items():
            array_buffer = io.BytesIO()
            np.save(array_buffer, array)
            archive.writestr(ZipInfo(f"{name}.npy"), array_buffer.getbuffer(), ZIP_DEFLATED, compresslevel=1)
    return archive_buffer.getvalue()


def _decode_scene(arrays: Any) -> Scene:
    index = _to_field_names(json.loads(arrays["index"].item()))
    face_arrays = {name: arrays[_STORED_KEYS.get(name, name)] for name in FACE_FIELD_NAMES}
    scene_mesh = Mesh(**face_arrays, lights=_unpack_lights(arrays["lights"]))

    def decode_object(stored_entry: dict[str, Any]) -> SceneObject:
        entry = _to_field_names(stored_entry)
        lights = scene_mesh.lights.select(slice(*entry["lights"]))
        mesh = scene_mesh[slice(*entry["faces"])].with_lights(lights)
        voxels = None
        if "grid" in entry:
            voxels = VoxelGrid(arrays[entry["grid"]], entry["voxel_m"], np.array(entry["frame_from_grid"]))
        collision_bounds = np.array(entry["collision_bounds"]) if "collision_bounds" in entry else None
        return SceneObject(mesh, voxels, collision_bounds)

    def decode_actor(stored_entry: dict[str, Any]) -> Actor:
        entry = _to_field_names(stored_entry)
        entry["components"] = tuple(map(decode_object, entry["components"]))
        entry["position_m"] = tuple(entry["position_m"])
        return Actor(**entry)

    return Scene(
        world=tuple(map(decode_object, index["world"])),
        actors=tuple(map(decode_actor, index["actors"])),
        is_reconstructed=index["is_reconstructed"],
        is_indoors=index["is_indoors"],
        ego_mesh=decode_object(index["ego_mesh"]).mesh if index["ego_mesh"] else None,
        world_from_ego=arrays["world_from_ego"],
        instance_count=index["instance_count"],
    )
