"""Triangle meshes with per-face color, material and class, and the lights that they carry."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from scenario_gen.core.transforms import Vector, transform_points
from scenario_gen.scene.lights import NO_LIGHTS, Lights, concatenate_lights


class Material(IntEnum):
    """The shading model of a face. The values are stored in scene files, so they must not change."""

    DIFFUSE = 0
    ASPHALT = 1
    PAVING = 2
    GRASS = 3
    WALL = 4
    FOLIAGE = 5
    GLASS = 6
    EMISSIVE = 7  # emits the face's color
    PAINT = 8
    METALLIC = 9
    METAL = 10
    BRICK = 11
    TILES = 12
    MARKING = 13
    CONCRETE = 14
    CLOTH = 15


@dataclass(frozen=True, eq=False)
class Mesh:
    """F triangles that share no vertices. Every field but `lights` has one entry per face."""

    triangles: np.ndarray  # (F, 3, 3) float32 meters, counterclockwise when seen from outside
    colors: np.ndarray  # (F, 3) float32 linear albedo; a texture multiplies it by its tint channel
    materials: np.ndarray  # (F,) uint8 `Material`
    class_ids: np.ndarray  # (F,) uint8
    normals: np.ndarray  # (F, 3, 3) int8 vertex normals; all 0 for a flat-shaded face
    texture_ids: np.ndarray  # (F,) uint16 id in the texture atlas; 0 for no texture
    uvs: np.ndarray  # (F, 3, 2) float32 texture coordinates; the texture repeats outside [0, 1]
    emission_modes: np.ndarray  # (F,) uint8: 0 never emits, 1 emits after dark, 2 and above emit by day too
    lights: Lights

    @classmethod
    def from_triangles(
        cls,
        triangles: np.ndarray,
        color: Vector | float,
        material: int = Material.DIFFUSE,
        class_id: int = 0,
        texture_id: int | np.integer = 0,
        uvs: np.ndarray | None = None,
        emission_mode: int = 1,
    ) -> "Mesh":
        """Creates a flat-shaded mesh without lights. `color` is a gray level, one RGB color or (F, 3) colors."""
        face_count = len(triangles)
        return cls(
            triangles=triangles.astype(np.float32, copy=False),
            colors=np.full((face_count, 3), color, np.float32),
            materials=np.full(face_count, material, np.uint8),
            class_ids=np.full(face_count, class_id, np.uint8),
            normals=np.zeros((face_count, 3, 3), np.int8),
            texture_ids=np.full(face_count, texture_id, np.uint16),
            uvs=np.zeros((face_count, 3, 2), np.float32) if uvs is None else uvs.astype(np.float32),
            emission_modes=np.full(face_count, emission_mode, np.uint8),
            lights=NO_LIGHTS,
        )

    @classmethod
    def concatenate(cls, meshes: Iterable["Mesh"]) -> "Mesh":
        """Joins the faces and the lights of one or more meshes, in order."""
        meshes = list(meshes)
        face_arrays = {name: np.concatenate([getattr(mesh, name) for mesh in meshes]) for name in FACE_FIELD_NAMES}
        return cls(**face_arrays, lights=concatenate_lights(mesh.lights for mesh in meshes))

    def __len__(self) -> int:
        return len(self.triangles)

    def __getitem__(self, face_selection: np.ndarray | slice) -> "Mesh":
        """Returns the faces that a mask, an index array or a slice selects, without any lights."""
        return Mesh(**{name: getattr(self, name)[face_selection] for name in FACE_FIELD_NAMES}, lights=NO_LIGHTS)

    def with_lights(self, *light_sets: Lights) -> "Mesh":
        """Returns a copy with `light_sets` appended to its lights."""
        return replace(self, lights=concatenate_lights([self.lights, *light_sets]))

    def transform(self, matrix: np.ndarray) -> "Mesh":
        """Applies the rigid (4, 4) `matrix` to the triangles, the normals and the lights."""
        matrix = matrix.astype(np.float32)
        rotation = matrix[:3, :3]
        normals = np.rint(self.normals.reshape(-1, 3) @ rotation.T).astype(np.int8).reshape(-1, 3, 3)
        lights = self.lights._replace(
            position_m=transform_points(matrix, self.lights.position_m),
            direction=self.lights.direction @ rotation.T,
        )
        return replace(self, triangles=transform_points(matrix, self.triangles), normals=normals, lights=lights)

    def scale(self, factors: Vector | float, about: Vector = (0, 0, 0)) -> "Mesh":
        """Translates the point `about` to the origin, and then scales by `factors`.

        Normals and light directions are unchanged, which is accurate enough for shading.
        """
        matrix = np.eye(4, dtype=np.float32)
        matrix[:3] = np.column_stack([np.eye(3), np.negative(about)]) * np.reshape(factors, (-1, 1))
        lights = self.lights._replace(position_m=transform_points(matrix, self.lights.position_m))
        return replace(self, triangles=transform_points(matrix, self.triangles), lights=lights)

    def translate(self, offset_m: Vector) -> "Mesh":
        """Adds `offset_m` to the positions of the vertices and the lights."""
        return self.scale(1, about=np.negative(offset_m))

    def with_paint_color(self, color: Vector, material: int = Material.PAINT) -> "Mesh":
        """Returns a copy whose `Material.PAINT` faces have `color` and `material`."""
        is_paint = self.materials == Material.PAINT
        colors = np.where(is_paint[:, None], np.asarray(color, np.float32), self.colors)
        return replace(self, colors=colors, materials=np.where(is_paint, np.uint8(material), self.materials))

    def with_emission_mode(self, emission_mode: int) -> "Mesh":
        """Returns a copy in which every face has `emission_mode`. Mode 0 also removes the lights."""
        emission_modes = np.full(len(self), emission_mode, np.uint8)
        return replace(self, emission_modes=emission_modes, lights=self.lights if emission_mode else NO_LIGHTS)

    def with_class_id(self, class_id: int) -> "Mesh":
        return replace(self, class_ids=np.full(len(self), class_id, np.uint8))

    @cached_property
    def bounds(self) -> np.ndarray:
        """The (2, 3) minimum and maximum corners of the axis-aligned bounding box."""
        coordinates = np.ascontiguousarray(self.triangles.reshape(-1, 3).T)
        return np.array([coordinates.min(axis=1), coordinates.max(axis=1)], float)

    def subtract_box(self, min_corner: np.ndarray, max_corner: np.ndarray) -> "Mesh":
        """Removes the surface and the lights inside an axis-aligned box. Triangles that cross it are clipped."""
        is_disjoint = (self.triangles.min(axis=1) > max_corner) | (self.triangles.max(axis=1) < min_corner)
        is_disjoint = is_disjoint.any(axis=1)
        source_face_indices = []
        fragments = []
        for face_index in np.flatnonzero(~is_disjoint):
            vertices = np.hstack([self.triangles[face_index], self.uvs[face_index], self.normals[face_index]])
            face_fragments = _clip_polygon_outside_box(list(vertices), min_corner, max_corner)
            fragments += face_fragments
            source_face_indices += [face_index] * len(face_fragments)
        triangles, uvs, normals = np.split(np.array(fragments, np.float32).reshape(-1, 3, 8), [3, 5], axis=2)
        source_faces = self[np.array(source_face_indices, int)]
        clipped = replace(source_faces, triangles=triangles, uvs=uvs, normals=normals.astype(np.int8))
        is_axis_outside = (self.lights.position_m < min_corner) | (self.lights.position_m > max_corner)
        outside_lights = self.lights.select(np.flatnonzero(is_axis_outside.any(axis=1)))
        return Mesh.concatenate([self[is_disjoint], clipped]).with_lights(outside_lights)


FACE_FIELD_NAMES = tuple(field.name for field in fields(Mesh) if field.name != "lights")


def _clip_polygon_outside_box(
    polygon: list[np.ndarray], min_corner: np.ndarray, max_corner: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Triangulates the part of a convex `polygon` outside a box. Each vertex is x, y, z and then its attributes."""
    triangles = []
    for axis in range(3):
        for sign, bound in ((-1, min_corner[axis]), (1, max_corner[axis])):
            outside, polygon = _split_polygon(polygon, [sign * (vertex[axis] - bound) for vertex in polygon])
            triangles += [(outside[0], outside[index], outside[index + 1]) for index in range(1, len(outside) - 1)]
    return triangles


def _split_polygon(polygon: list[np.ndarray], distances: list[float]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Splits a convex `polygon` at a plane, given each vertex's signed distance. The positive side is first."""
    positive_side: list[np.ndarray] = []
    negative_side: list[np.ndarray] = []
    for index, (vertex, distance) in enumerate(zip(polygon, distances, strict=True)):
        previous_distance = distances[index - 1]
        if (distance > 0) != (previous_distance > 0):
            intersection = vertex + (polygon[index - 1] - vertex) * (distance / (distance - previous_distance))
            positive_side.append(intersection)
            negative_side.append(intersection)
        if distance > 0:
            positive_side.append(vertex)
        else:
            negative_side.append(vertex)
    return positive_side, negative_side


def quads_to_triangles(quads: np.ndarray) -> np.ndarray:
    """Converts Q quads of shape (..., 4, D) to (2Q, 3, D) triangles. Quad q gives triangles 2q and 2q + 1."""
    return quads.reshape(-1, 4, quads.shape[-1])[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3, quads.shape[-1])
