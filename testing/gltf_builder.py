"""Writes small glTF files element by element, as the specification lays them out."""

import base64
import io
import json

import numpy as np
from PIL import Image

UNIT_TRIANGLE = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
UNIT_SQUARE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 0, 0), (1, 1, 0), (0, 1, 0)]
UNIT_SQUARE_UVS = [(x, 1 - y) for x, y, _ in UNIT_SQUARE]  # an upright image
_COMPONENT_TYPES = {"int8": 5120, "uint8": 5121, "int16": 5122, "uint16": 5123, "uint32": 5125, "float32": 5126}
_ACCESSOR_TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4"}


def _encode_data_uri(content):
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


class GltfBuilder:
    """Each `add` method returns the new element's index. Without a `scenes` array, every root node is read."""

    def __init__(self):
        self.root = {"asset": {"version": "2.0"}}

    def add(self, collection, **element):
        self.root.setdefault(collection, []).append(element)
        return len(self.root[collection]) - 1

    def add_buffer_view(self, array, **properties):
        buffer = self.add("buffers", byteLength=array.nbytes, uri=_encode_data_uri(array.tobytes()))
        return self.add("bufferViews", buffer=buffer, byteLength=array.nbytes, **properties)

    def add_accessor(self, values, dtype="float32", **properties):
        array = np.array(values, dtype).reshape(len(values), -1)
        return self.add(
            "accessors",
            bufferView=self.add_buffer_view(array),
            componentType=_COMPONENT_TYPES[dtype],
            count=len(array),
            type=_ACCESSOR_TYPES[array.shape[1]],
            **properties,
        )

    def add_mesh(self, positions=UNIT_TRIANGLE, attributes=None, **primitive):
        attributes = {"POSITION": self.add_accessor(positions), **(attributes or {})}
        return self.add("meshes", primitives=[{"attributes": attributes, **primitive}])

    def add_texture(self, texels, **properties):
        stream = io.BytesIO()
        Image.fromarray(np.array(texels, np.uint8)).save(stream, "PNG")
        return self.add("textures", source=self.add("images", uri=_encode_data_uri(stream.getvalue())), **properties)

    def add_square(self, material, uvs=UNIT_SQUARE_UVS, **attributes):
        """Adds a node with the unit square in the xy plane, and the JSON `material`."""
        attributes["TEXCOORD_0"] = self.add_accessor(uvs)
        mesh = self.add_mesh(UNIT_SQUARE, attributes, material=self.add("materials", **material))
        return self.add("nodes", mesh=mesh)

    def write(self, directory):
        path = directory / "mesh.gltf"
        path.write_text(json.dumps(self.root))
        return path
