"""The entries of a calibration file in YAML, JSON or XML, including OpenCV's dialects of each."""

import base64
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import is_rigid, make_pose_from_quaternion, orthonormalize_pose
from scenario_gen.spec.yaml_tree import KeyPath, YamlTree, format_key_path, locate_key_path, parse_yaml

_JSON_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|(?<![\w:])//[^\n]*')
_YAML_DOCUMENT_MARKER = re.compile(r"^(%YAML.*|--- *|\.\.\. *)$", re.MULTILINE)
_YAML_KEY_WITHOUT_SPACE = re.compile(r"((?:^|[{,]) *[A-Za-z_][\w-]*:)(?=[^\s/])", re.MULTILINE)
# OpenCV's base64 data starts with a header of 24 bytes: the element type, padded with spaces.
_BASE64_DATA = re.compile(r"(?:\$base64\$)?(\w{4,8}(?:ICAg){6}[\w+/=]*)")
_BASE64_HEADER_SIZE = 24
_BASE64_DTYPES = {b"d": "<f8", b"f": "<f4", b"i": "<i4"}


@dataclass(frozen=True)
class CalibrationNode:
    """A node of a calibration file. Its errors name the file, the line and the key path."""

    file_path: Path
    root: YamlTree
    key_path: KeyPath = ()

    @classmethod
    def from_text(cls, file_path: Path, text: str) -> "CalibrationNode":
        """Returns the root node of `text`, which was read from `file_path`."""
        if text.lstrip().startswith("<"):
            try:
                return cls(file_path, _convert_xml_element(ElementTree.fromstring(text.strip())))
            except (ElementTree.ParseError, RecursionError) as error:
                raise InputError(f"{file_path}: not valid XML: {error}.") from None
        # These substitutions turn JSON and OpenCV's dialects into standard YAML, and keep the line numbers.
        if text.lstrip().startswith("{"):
            text = _JSON_STRING_OR_COMMENT.sub(r"\1", text).replace("\t", " ")
        else:
            text = _YAML_KEY_WITHOUT_SPACE.sub(r"\1 ", _YAML_DOCUMENT_MARKER.sub("", text))
        return cls(file_path, parse_yaml(re.sub(r"(\\\\)|\\(')", r"\1\2", text), file_path))

    @property
    def value(self) -> YamlTree:
        return reduce(getitem, self.key_path, self.root)

    def list_keys(self) -> list[Any]:
        """Returns the keys of a mapping or the indices of a list. A scalar has none."""
        value = self.value
        if isinstance(value, dict):
            return list(value)
        return list(range(len(value))) if isinstance(value, list) else []

    def make_error(self, message: str) -> InputError:
        """Returns an InputError with `message`, prefixed by the location and the key path of this node."""
        label = locate_key_path(self.root, self.key_path, str(self.file_path))
        if not self.key_path:
            return InputError(f"{label}: {message}")
        return InputError(f"{label}: '{format_key_path(self.key_path)}' {message}")

    def make_option_error(self, options: Collection[str]) -> InputError:
        """Returns the error for a node whose value is not one of `options`."""
        return self.make_error(f"must be one of {', '.join(options)}; got '{str(self.value)[:80]}'.")

    def find_child(self, *names: str | int) -> "CalibrationNode | None":
        """Returns the child with the first of `names` that exists, ignoring case, or None."""
        keys = self.list_keys()
        keys_by_lowercase = {str(key).lower(): key for key in keys}
        for name in names:
            key = name if name in keys else keys_by_lowercase.get(str(name).lower())
            if key is not None:
                return CalibrationNode(self.file_path, self.root, (*self.key_path, key))
        return None

    def __getitem__(self, name: str | int) -> "CalibrationNode":
        child = self.find_child(name)
        if child is None:
            raise self.make_error(f"has no '{name}'." if self.key_path else f"'{name}' is missing.")
        return child

    def get_text(self) -> str:
        """Returns this scalar without surrounding whitespace and quotes. A null is empty."""
        return str(self.value or "").strip().strip('"')

    def get_lowercase_text(self) -> str:
        """Returns the result of `get_text` in lowercase."""
        return self.get_text().lower()

    def get_camera_name(self) -> str:
        """Returns the `camera_name` or `name` of this mapping, or else the name of the file without its suffixes."""
        name = self.find_child("camera_name", "name")
        return (name and name.get_text()) or Path(self.file_path.name.removesuffix(".gz")).stem

    def get_numbers(self, *counts: int) -> list[float]:
        """Returns the finite numbers of a scalar, a list or a matrix with `data`, in row-major order.

        Raises InputError unless there are as many as one of `counts`. Without `counts`, any count is valid.
        """
        tokens = _flatten_tokens((self.find_child("data") or self).value)
        try:
            values = [float(token) for token in tokens]
        except (TypeError, ValueError):
            values = [np.nan]
        if not np.isfinite(values).all() or (counts and len(values) not in counts):
            expected = " or ".join(map(str, counts)) or "only"
            raise self.make_error(f"needs {expected} number(s); got '{' '.join(map(str, tokens))[:80]}'.")
        return values

    def get_scalar(self, name: str, default: float | None = None) -> float:
        """Returns the number under the key `name`, which is required unless there is a `default`."""
        if default is not None and self.find_child(name) is None:
            return default
        return self[name].get_numbers(1)[0]

    def get_scalars(self, *names: str) -> list[float]:
        """Returns the number under each of the keys `names`."""
        return [self.get_scalar(name) for name in names]

    def find_scalars(self, *names: str) -> list[float] | None:
        """Returns the result of `get_scalars`, or None if none of the keys `names` exists."""
        return self.get_scalars(*names) if self.find_child(*names) else None

    def get_rigid_transform(self) -> np.ndarray:
        """Returns the (4, 4) pose of this node, which holds all its entries or its first three rows."""
        matrix = np.reshape([*self.get_numbers(12, 16), 0, 0, 0, 1][:16], (4, 4))
        if not is_rigid(matrix):
            raise self.make_error(f"must be a rigid transform; got {matrix.round(4).tolist()}.")
        return orthonormalize_pose(matrix)

    def make_pose(self, position_m: Sequence[float], xyzw: Sequence[float]) -> np.ndarray:
        """Returns the (4, 4) pose of `position_m` and the unit quaternion `xyzw`, which were read from this node."""
        if abs(np.linalg.norm(xyzw) - 1) > 0.01:
            raise self.make_error(f"must have a unit quaternion; got {list(xyzw)}.")
        return make_pose_from_quaternion(position_m, xyzw)


def _flatten_tokens(value: YamlTree) -> list[Any]:
    if isinstance(value, list):
        return [token for item in value for token in _flatten_tokens(item)]
    if not isinstance(value, str):
        return [value]
    tokens = value.split()
    return _decode_base64("".join(tokens)) or tokens


def _decode_base64(text: str) -> list[float] | None:
    """Returns the numbers in `text` if it is valid base64 data from OpenCV, and otherwise None."""
    match = _BASE64_DATA.fullmatch(text)
    if match is None:
        return None
    try:
        content = base64.b64decode(match[1], validate=True)
        dtype = _BASE64_DTYPES[content[:_BASE64_HEADER_SIZE].strip(b" 0123456789")]
        return np.frombuffer(content, dtype, offset=_BASE64_HEADER_SIZE).tolist()
    except (KeyError, ValueError):
        return None


def _convert_xml_element(element: ElementTree.Element) -> YamlTree:
    if not len(element):
        return element.text or ""
    # OpenCV writes the items of a sequence with the tag "_".
    if all(child.tag == "_" for child in element):
        return [_convert_xml_element(child) for child in element]
    children = {child.tag: _convert_xml_element(child) for child in element}
    if len(children) < len(element):
        raise ElementTree.ParseError(f"a key in <{element.tag}> is repeated")
    return children
