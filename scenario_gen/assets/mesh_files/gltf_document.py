"""The container of a glTF 2.0 file: its JSON, buffers, accessors and images."""

import base64
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_to_bytes

import numpy as np

from scenario_gen.assets.mesh_files.dependencies import (
    DependencyReader,
    decode_texture,
    find_dependency,
    require_dependency,
)
from scenario_gen.assets.mesh_files.surface import MAX_FACE_COUNT
from scenario_gen.core.errors import InputError

JsonObject = dict[str, Any]

_COMPONENT_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_MAX_ACCESSOR_COUNT = 3 * MAX_FACE_COUNT
_GLB_HEADER_BYTES = 12
_GLB_CHUNK_HEADER_BYTES = 8


def get_extension(element: JsonObject, name: str) -> JsonObject:
    """Returns the properties of extension `name` on a glTF `element`, or an empty object."""
    return element.get("extensions", {}).get(name, {})


class GltfDocument:
    """A `.gltf` or `.glb` file. Buffers and images are read on first use, so unused ones need not exist."""

    def __init__(self, path: Path, reader: DependencyReader) -> None:
        self._directory = path.parent
        self._reader = reader
        self._buffers: dict[int, bytes] = {}
        self._images: dict[int, np.ndarray] = {}
        content = reader.read_file(path)
        chunks = _split_glb(content) if content.startswith(b"glTF") else {b"JSON": content}
        self._binary_chunk = chunks.get(b"BIN\0")
        try:
            self.root: JsonObject = json.loads(chunks[b"JSON"].rstrip(b"\0"))
        except ValueError as error:
            raise InputError(f"is neither binary glTF nor valid JSON: {error}") from None
        version = self.root["asset"]["version"]
        if not str(version).startswith("2."):
            raise InputError(f"asset.version must be 2.x; got {version}.")

    def get_element(self, collection: str, index: int) -> JsonObject:
        """Returns element `index` of a top-level array such as `nodes`."""
        elements = self.root.get(collection, [])
        if not 0 <= index < len(elements):
            raise InputError(f"refers to {collection}[{index}], but has {len(elements)} {collection}.")
        return elements[index]

    def read_accessor(self, index: int) -> np.ndarray:
        """Returns accessor `index` as (count, components): int64 for plain integers, and otherwise float64."""
        accessor = self.get_element("accessors", index)
        dtype = np.dtype(_COMPONENT_DTYPES[accessor["componentType"]])
        shape = (accessor["count"], _COMPONENT_COUNTS[accessor["type"]])
        if shape[0] > _MAX_ACCESSOR_COUNT:
            raise InputError(f"accessors[{index}].count is {shape[0]:,}; the maximum is {_MAX_ACCESSOR_COUNT:,}.")
        values = self._read_array(accessor, dtype, shape) if "bufferView" in accessor else np.zeros(shape, dtype)
        if sparse := accessor.get("sparse"):
            index_dtype = np.dtype(_COMPONENT_DTYPES[sparse["indices"]["componentType"]])
            rows = self._read_array(sparse["indices"], index_dtype, (sparse["count"], 1))[:, 0]
            values[rows] = self._read_array(sparse["values"], dtype, (sparse["count"], shape[1]))
        if dtype.kind == "f":
            return values.astype(float)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(dtype).max, -1)
        return values.astype(np.int64)

    def read_image(self, index: int) -> np.ndarray:
        """Returns image `index` as (H, W, 4) uint8 RGBA."""
        if index not in self._images:
            image = self.get_element("images", index)
            name = image.get("name", f"images[{index}]")
            if "uri" in image:
                content = self._read_uri(image["uri"], "texture")
                name = name if image["uri"].startswith("data:") else image["uri"]
            else:
                content = bytes(self._read_buffer_view(image["bufferView"]))
            self._images[index] = decode_texture(content, name)
        return self._images[index]

    def _read_array(self, reference: JsonObject, dtype: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        view_index = reference["bufferView"]
        content = self._read_buffer_view(view_index)[reference.get("byteOffset", 0) :]
        element_bytes = shape[1] * dtype.itemsize
        stride = self.get_element("bufferViews", view_index).get("byteStride") or element_bytes
        if stride < element_bytes or (shape[0] - 1) * stride + element_bytes > len(content):
            raise InputError(
                f"bufferViews[{view_index}] is too small for {shape[0]} elements of {element_bytes} bytes."
            )
        return np.ndarray(shape, dtype, content, strides=(stride, dtype.itemsize)).copy()

    def _read_buffer_view(self, index: int) -> memoryview:
        view = self.get_element("bufferViews", index)
        buffer_index = view["buffer"]
        if buffer_index not in self._buffers:
            buffer = self.get_element("buffers", buffer_index)
            if "uri" in buffer:
                self._buffers[buffer_index] = self._read_uri(buffer["uri"], "buffer")
            elif buffer_index == 0 and self._binary_chunk is not None:
                self._buffers[buffer_index] = self._binary_chunk
            else:
                extensions = ", ".join(view.get("extensions", {})) or "no extension"
                raise InputError(f"buffers[{buffer_index}] has no data, and bufferViews[{index}] has {extensions}.")
        content = self._buffers[buffer_index]
        start = view.get("byteOffset", 0)
        end = start + view["byteLength"]
        if not 0 <= start <= end <= len(content):
            raise InputError(
                f"buffers[{buffer_index}] is truncated: it has {len(content)} bytes, "
                f"but bufferViews[{index}] ends at byte {end}."
            )
        return memoryview(content)[start:end]

    def _read_uri(self, uri: str, description: str) -> bytes:
        if uri.startswith("data:"):
            header, _, payload = uri.partition(",")
            return base64.b64decode(payload) if header.endswith(";base64") else unquote_to_bytes(payload)
        if re.match(r"(?!file:)[a-z][a-z0-9+.-]+://", uri, re.IGNORECASE):
            raise InputError(f"{description} '{uri}' is a URL. Download it, and refer to it by a relative path.")
        name = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", uri)
        # Some exporters do not percent-encode file names.
        path = find_dependency(self._directory, unquote(name)) or require_dependency(self._directory, name, description)
        return self._reader.read_file(path)


def _split_glb(content: bytes) -> dict[bytes, bytes]:
    """Returns the first chunk of each type in the GLB file `content`."""
    version, byte_count = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise InputError(f"the GLB version must be 2; got {version}.")
    if len(content) < byte_count:
        raise InputError(f"is truncated: it has {len(content)} of {byte_count} bytes.")
    chunks: dict[bytes, bytes] = {}
    offset = _GLB_HEADER_BYTES
    while offset + _GLB_CHUNK_HEADER_BYTES <= byte_count:
        chunk_bytes, chunk_type = struct.unpack_from("<I4s", content, offset)
        offset += _GLB_CHUNK_HEADER_BYTES
        chunks.setdefault(chunk_type, content[offset : offset + chunk_bytes])
        offset += chunk_bytes
    return chunks
