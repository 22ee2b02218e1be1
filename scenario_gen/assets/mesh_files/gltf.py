"""Places the triangles of a glTF 2.0 scene by its nodes, instances, morph targets and skins."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import scipy  # its subpackages are imported on first use

from scenario_gen.assets.mesh_files.dependencies import DependencyReader
from scenario_gen.assets.mesh_files.gltf_document import GltfDocument, JsonObject, get_extension
from scenario_gen.assets.mesh_files.gltf_materials import build_surface
from scenario_gen.assets.mesh_files.surface import Surface, validate_face_count
from scenario_gen.core.errors import InputError, summarize_exception

_IMPLEMENTED_EXTENSIONS = (
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_transmission",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
)
# These change neither the placement nor the base color of the default scene.
_SHADING_EXTENSIONS = (
    "KHR_lights_punctual",
    "KHR_materials_anisotropy",
    "KHR_materials_clearcoat",
    "KHR_materials_dispersion",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_iridescence",
    "KHR_materials_sheen",
    "KHR_materials_specular",
    "KHR_materials_unlit",
    "KHR_materials_variants",
    "KHR_materials_volume",
)
_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN = 4, 5, 6


def read_gltf_surfaces(path: Path, reader: DependencyReader) -> list[Surface]:
    """Returns the surfaces of the default scene of the `.gltf` or `.glb` file `path`. Animations are not applied."""
    try:
        document = GltfDocument(path, reader)
        for name in document.root.get("extensionsRequired", []):
            if name not in (*_IMPLEMENTED_EXTENSIONS, *_SHADING_EXTENSIONS):
                raise _make_extension_error(name)
        with np.errstate(all="ignore"):  # `bake_surfaces` rejects values that are not finite
            return _SceneReader(document).read_surfaces()
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
        raise InputError(f"is not valid glTF 2.0: {type(error).__name__}: {summarize_exception(error)}") from None


def _make_extension_error(name: str) -> InputError:
    return InputError(f"requires the glTF extension {name}, which is not supported. Export the file without it.")


class _SceneReader:
    def __init__(self, document: GltfDocument) -> None:
        self._document = document
        self._nodes: list[JsonObject] = document.root.get("nodes", [])
        self._face_count = 0
        child_indices = {child for node in self._nodes for child in node.get("children", [])}
        self._root_indices = [index for index in range(len(self._nodes)) if index not in child_indices]
        # A joint need not be in the default scene, so every node gets a transform.
        self._world_from_node: dict[int, np.ndarray] = {}
        stack = [(index, np.eye(4)) for index in self._root_indices]
        while stack:
            index, world_from_parent = stack.pop()
            if index in self._world_from_node:
                raise InputError(f"nodes[{index}] has more than one parent.")
            node = document.get_element("nodes", index)
            self._world_from_node[index] = world_from_parent @ _get_local_transform(node)
            stack += [(child, self._world_from_node[index]) for child in node.get("children", [])]
        if len(self._world_from_node) < len(self._nodes):
            raise InputError(f"nodes[{min(child_indices - self._world_from_node.keys())}] is in or under a cycle.")

    def read_surfaces(self) -> list[Surface]:
        surfaces = []
        for index in self._iter_visible_nodes():
            if "mesh" not in self._nodes[index]:
                continue
            mesh = self._document.get_element("meshes", self._nodes[index]["mesh"])
            morph_weights = self._nodes[index].get("weights") or mesh.get("weights") or []
            for primitive in mesh["primitives"]:
                has_faces = primitive.get("mode", _TRIANGLES) in (_TRIANGLES, _TRIANGLE_STRIP, _TRIANGLE_FAN)
                if has_faces and "POSITION" in primitive["attributes"]:
                    surfaces.append(self._read_primitive(index, primitive, morph_weights))
        return surfaces

    def _iter_visible_nodes(self) -> Iterator[int]:
        stack = list(self._root_indices)
        if self._document.root.get("scenes"):
            stack = list(self._document.get_element("scenes", self._document.root.get("scene", 0)).get("nodes", []))
        visited_indices = set()
        while stack:
            index = stack.pop()
            node = self._document.get_element("nodes", index)
            if index not in visited_indices and get_extension(node, "KHR_node_visibility").get("visible", True):
                visited_indices.add(index)
                stack += node.get("children", [])
                yield index

    def _read_primitive(self, node_index: int, primitive: JsonObject, morph_weights: list[float]) -> Surface:
        attributes = primitive["attributes"]
        has_raw_positions = "bufferView" in self._document.get_element("accessors", attributes["POSITION"])
        if not has_raw_positions and get_extension(primitive, "KHR_draco_mesh_compression"):
            raise _make_extension_error("KHR_draco_mesh_compression")
        positions = self._read_morphed_attribute(primitive, "POSITION", morph_weights)
        faces = self._read_faces(primitive, len(positions))
        node = self._nodes[node_index]
        if "skin" in node and "JOINTS_0" in attributes:
            # The joints place a skinned mesh, and the transform of its own node is ignored.
            positions = self._apply_skin(positions, attributes, self._document.get_element("skins", node["skin"]))
            world_from_mesh = np.eye(4)
        else:
            world_from_mesh = self._world_from_node[node_index]
        transforms = world_from_mesh @ self._read_instance_transforms(node)
        self._face_count += len(faces) * len(transforms)
        validate_face_count(self._face_count)

        # A reflection reverses the winding order, so the vertices of a mirrored instance are reordered.
        is_mirrored = np.linalg.det(transforms[:, :3, :3]) < 0
        instance_faces = np.where(is_mirrored[:, None, None], faces[:, ::-1], faces)
        triangles = np.einsum("nij,nfvj->nfvi", transforms[:, :3, :3], positions[instance_faces])
        triangles += transforms[:, None, None, :3, 3]

        def read_attribute(name: str) -> np.ndarray | None:
            if name not in attributes:
                return None
            return self._read_morphed_attribute(primitive, name, morph_weights)[instance_faces.reshape(-1, 3)]

        return build_surface(self._document, primitive.get("material"), triangles.reshape(-1, 3, 3), read_attribute)

    def _read_morphed_attribute(self, primitive: JsonObject, name: str, morph_weights: list[float]) -> np.ndarray:
        values = self._document.read_accessor(primitive["attributes"][name]).astype(float)
        for weight, target in zip(morph_weights, primitive.get("targets", []), strict=False):
            if weight and name in target:
                offsets = self._document.read_accessor(target[name])
                values[:, : offsets.shape[1]] += weight * offsets
        return values

    def _read_faces(self, primitive: JsonObject, vertex_count: int) -> np.ndarray:
        """Returns the (F, 3) vertex indices of the triangles of `primitive`."""
        indices = np.arange(vertex_count)
        if "indices" in primitive:
            indices = self._document.read_accessor(primitive["indices"])[:, 0]
            if indices.max(initial=0) >= vertex_count:
                raise InputError(
                    f"accessors[{primitive['indices']}] has index {indices.max()}, for {vertex_count} vertices."
                )
        mode = primitive.get("mode", _TRIANGLES)
        if mode == _TRIANGLES:
            return indices.reshape(-1, 3)
        first = np.arange(len(indices) - 2)
        if mode == _TRIANGLE_STRIP:
            return indices[np.column_stack([first, first + 1 + first % 2, first + 2 - first % 2])]
        return indices[np.column_stack([first + 1, first + 2, np.zeros_like(first)])]

    def _apply_skin(self, positions: np.ndarray, attributes: JsonObject, skin: JsonObject) -> np.ndarray:
        """Returns the (V, 3) `positions` in the world frame, by linear blend skinning."""
        joint_transforms = np.array([self._world_from_node[index] for index in skin["joints"]])
        if "inverseBindMatrices" in skin:
            columns = self._document.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4)
            joint_transforms = joint_transforms @ columns.transpose(0, 2, 1)[: len(joint_transforms)]
        set_count = next(index for index in count() if f"JOINTS_{index}" not in attributes)
        joints = np.hstack([self._document.read_accessor(attributes[f"JOINTS_{i}"]) for i in range(set_count)])
        weights = np.hstack([self._document.read_accessor(attributes[f"WEIGHTS_{i}"]) for i in range(set_count)])
        weights[weights.sum(axis=1) == 0, 0] = 1  # a vertex without weights follows its first joint
        joints[weights == 0] = 0  # the joint of an unused slot may be any value
        if joints.max() >= len(joint_transforms):
            raise InputError(f"JOINTS refers to joint {joints.max()}, but the skin has {len(joint_transforms)}.")
        weights = weights / weights.sum(axis=1, keepdims=True)
        homogeneous = np.column_stack([positions, np.ones(len(positions))])
        skinned = np.zeros_like(positions)
        for slot_joints, slot_weights in zip(joints.T, weights.T, strict=True):
            skinned += slot_weights[:, None] * np.einsum("vij,vj->vi", joint_transforms[slot_joints, :3], homogeneous)
        return skinned

    def _read_instance_transforms(self, node: JsonObject) -> np.ndarray:
        """Returns the (N, 4, 4) transforms of the instances of `node` in its frame; without any, the identity."""
        attributes = get_extension(node, "EXT_mesh_gpu_instancing").get("attributes", {})
        values = {
            name.lower(): self._document.read_accessor(attributes[name])
            for name in ("TRANSLATION", "ROTATION", "SCALE")
            if name in attributes
        }
        return _compose_transforms(values)


def _get_local_transform(node: JsonObject) -> np.ndarray:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    return _compose_transforms(node)[0]


def _compose_transforms(properties: JsonObject) -> np.ndarray:
    """Returns (N, 4, 4) matrices from the optional `translation`, `rotation` and `scale`, each one or N vectors."""
    translations = np.atleast_2d(properties.get("translation", (0, 0, 0)))
    quaternions = np.atleast_2d(properties.get("rotation", (0, 0, 0, 1)))
    scales = np.atleast_2d(properties.get("scale", (1, 1, 1)))
    transforms = np.tile(np.eye(4), (max(len(translations), len(quaternions), len(scales)), 1, 1))
    transforms[:, :3, :3] = scipy.spatial.transform.Rotation.from_quat(quaternions).as_matrix() * scales[:, None]
    transforms[:, :3, 3] = translations
    return transforms
