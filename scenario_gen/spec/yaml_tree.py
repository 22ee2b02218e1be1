"""YAML as a tree of dicts, lists and `YamlScalar`s, in which every scalar keeps its spelling, file and line.

Scalars remain strings until a model gives them a type, so `no` can be a name and `5e0` a number.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import read_text

YamlTree = Any
KeyPath = tuple[str | int, ...]

MAX_BYTES = 1_000_000
MAX_NODES = 100_000
MAX_DEPTH = 32
MAPPING_SOURCE_PATH = Path("<mapping>")  # replaces the file path in messages about a Python mapping
_CASE_SENSITIVE_SECTION = "ego_masks"  # its keys are camera names
_TREE_SIZE_MESSAGE = f"exceeds the limit of {MAX_DEPTH} levels or {MAX_NODES:,} values."


@dataclass(frozen=True)
class SourceLocation:
    label: str  # "file:line", or the option that supplied the value
    search_directories: tuple[Path, ...]  # the directories against which a relative path is resolved


class YamlScalar(str):
    location: SourceLocation


def _make_scalar(text: str, location: SourceLocation) -> YamlScalar:
    scalar = YamlScalar(text)
    scalar.location = location
    return scalar


def format_key_path(key_path: KeyPath) -> str:
    """Returns `key_path` in dotted form, such as `edits.0.add`."""
    return ".".join(map(str, key_path))


def check_file_size(path: Path) -> None:
    """Raises InputError if the file at `path` is larger than `MAX_BYTES`."""
    if path.is_file() and (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(f"{path}: its size of {size:,} bytes exceeds the limit of {MAX_BYTES:,} bytes.")


def read_yaml(path: Path) -> YamlTree:
    """Returns the tree of the YAML file at `path`, with lowercase keys."""
    check_file_size(path)
    return parse_yaml(read_text(path), path, lowercase_keys=True)


def parse_yaml(text: str, path: Path, lowercase_keys: bool = False) -> YamlTree:
    """Returns the tree of `text`, which must be a YAML mapping and was read from `path`."""
    origin = SourceLocation(str(path), (path.absolute().parent,))
    tree = _parse_text(text, origin, has_line_numbers=True, lowercase_keys=lowercase_keys)
    if not isinstance(tree, dict):
        raise InputError(f"{path}:1: expected 'key: value' lines.")
    return tree


def _parse_text(text: str, origin: SourceLocation, has_line_numbers: bool, lowercase_keys: bool) -> YamlTree:
    node_count = 0

    def format_label(mark: yaml.Mark | None) -> str:
        if not has_line_numbers:
            return origin.label
        return f"{origin.label}:{mark.line + 1 if mark else 1}"

    def convert_node(node: yaml.Node, depth: int, lowercase_keys: bool) -> YamlTree:
        nonlocal node_count
        node_count += 1
        location = SourceLocation(format_label(node.start_mark), origin.search_directories)
        if depth > MAX_DEPTH or node_count > MAX_NODES:
            raise InputError(f"{location.label}: {_TREE_SIZE_MESSAGE}")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise InputError(f"{location.label}: the YAML tag '{node.tag}' is not supported.")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else _make_scalar(node.value, location)
        if isinstance(node, yaml.SequenceNode):
            return [convert_node(item, depth + 1, lowercase_keys) for item in node.value]
        children: dict[str, YamlTree] = {}
        merged_children: dict[str, YamlTree] = {}
        for key_node, value_node in node.value:
            key = convert_node(key_node, depth + 1, lowercase_keys)
            if not isinstance(key, YamlScalar):
                raise InputError(f"{format_label(key_node.start_mark)}: a key must be a string.")
            if lowercase_keys:
                key = _make_scalar(key.lower(), key.location)
            value = convert_node(value_node, depth + 1, lowercase_keys and key != _CASE_SENSITIVE_SECTION)
            if key in children:
                raise InputError(f"{key.location.label}: the key '{key}' is repeated.")
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    merged_children = base | merged_children
            else:
                children[key] = value
        return children | {key: value for key, value in merged_children.items() if key not in children}

    try:
        # Text copied from a web page often has no-break spaces where YAML needs ASCII spaces.
        root = yaml.compose(text.replace("\u00a0", " "), Loader=yaml.SafeLoader)
    except yaml.YAMLError as error:
        message = ", ".join(filter(None, (getattr(error, "context", ""), getattr(error, "problem", str(error)))))
        if "'\\t'" in message:
            message = "a tab, where YAML needs spaces"
        raise InputError(f"{format_label(getattr(error, 'problem_mark', None))}: not valid YAML: {message}.") from None
    except RecursionError:
        raise InputError(f"{format_label(None)}: {_TREE_SIZE_MESSAGE}") from None
    return None if root is None else convert_node(root, 0, lowercase_keys)


def convert_mapping(mapping: Mapping[str, Any]) -> YamlTree:
    """Returns the tree that `read_yaml` would return for `mapping` saved as a file in the current directory."""
    location = SourceLocation(str(MAPPING_SOURCE_PATH), (Path.cwd(),))
    node_count = 0

    def make_error(key_path: KeyPath, message: str) -> InputError:
        return InputError(": ".join(filter(None, (location.label, format_key_path(key_path), message))))

    def convert_node(value: Any, key_path: KeyPath, lowercase_keys: bool) -> YamlTree:
        nonlocal node_count
        node_count += 1
        if len(key_path) > MAX_DEPTH or node_count > MAX_NODES:
            raise make_error(key_path[:2], _TREE_SIZE_MESSAGE)
        if isinstance(value, np.ndarray):
            value = list(value) if value.ndim else value[()]
        if value is None:
            return None
        if isinstance(value, list | tuple | range):
            return [convert_node(item, (*key_path, index), lowercase_keys) for index, item in enumerate(value)]
        if not isinstance(value, Mapping):
            if (text := _format_scalar(value)) is None:
                expected = "a string, number, boolean, path, list or mapping"
                raise make_error(key_path, f"expected {expected}; got {type(value).__name__}.")
            return _make_scalar(text, location)
        children: dict[str, YamlTree] = {}
        for original_key, child in value.items():
            if (key := _format_scalar(original_key)) is None:
                raise make_error(key_path, f"a key must be a string; got {original_key!r}.")
            key = _make_scalar(key.lower() if lowercase_keys else key, location)
            if key in children:
                raise make_error(key_path, f"the key '{key}' is repeated.")
            children[key] = convert_node(child, (*key_path, key), lowercase_keys and key != _CASE_SENSITIVE_SECTION)
        return children

    return convert_node(mapping, (), lowercase_keys=True)


def _format_scalar(value: object) -> str | None:
    """Returns `value` as YAML spells it, or None if it is not a scalar."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, str | os.PathLike):
        return os.fsdecode(value)[:]  # slicing returns the value of a str Enum, where str() returns its name
    return str(value) if isinstance(value, Real) else None


def apply_override(tree: YamlTree, override: str, source_path: Path) -> None:
    """Applies `override`, of the form `key.path=value`, to `tree` in place. The YAML value replaces the entire node.

    A relative path in the value is resolved against the directory of `source_path`, then the current directory.
    """
    dotted_path, separator, value_text = override.partition("=")
    # Messages quote the option, and must not leak the password of a URL.
    label = f"--set {dotted_path}=…" if "://" in value_text else f"--set {override}"
    location = SourceLocation(label, (source_path.absolute().parent, Path.cwd()))
    keys = dotted_path.strip().replace("[", ".").replace("]", "").split(".")
    if not separator or not all(keys):
        raise InputError(f"{label}: expected key.path=value.")
    keys = [key if parent.lower() == _CASE_SENSITIVE_SECTION else key.lower() for parent, key in pairwise(["", *keys])]
    if len(keys) > MAX_DEPTH:
        raise InputError(f"{label}: {_TREE_SIZE_MESSAGE}")
    lowercase_keys = keys[-1] != _CASE_SENSITIVE_SECTION
    value = _parse_text(value_text, location, has_line_numbers=False, lowercase_keys=lowercase_keys)
    node = tree
    for depth, key_text in enumerate(keys):
        key: str | int = _make_scalar(key_text, location)
        is_last = depth == len(keys) - 1
        parent_path = ".".join(keys[:depth])
        if isinstance(node, list):
            if not key_text.isdecimal() or int(key_text) > len(node):
                raise InputError(f"{label}: '{parent_path}' is a list of {len(node)}, indexed from 0; got '{key}'.")
            key = int(key_text)
            if key == len(node):
                node.append(None)
        elif not isinstance(node, dict):
            raise InputError(f"{label}: '{parent_path}' is a scalar and has no keys; set '{parent_path}' itself.")
        elif is_last or key not in node:
            node.pop(key, None)  # so that errors name the option, not the line that it replaced
            node[key] = None
        if is_last:
            node[key] = value
        elif node[key] is None:
            node[key] = {}
        node = node[key]


def locate_key_path(tree: YamlTree, key_path: KeyPath, default: str) -> str:
    """Returns the location label of the longest prefix of `key_path` that exists in `tree`, or else `default`."""
    label = default
    for key in key_path:
        if isinstance(tree, dict) and key in tree:
            located_key = next(tree_key for tree_key in tree if tree_key == key)
            tree = tree[key]
        elif isinstance(tree, list) and isinstance(key, int) and key < len(tree):
            tree = tree[key]
            located_key = next(iter(tree), None) if isinstance(tree, dict) else None
        else:
            break
        for candidate in (located_key, tree):
            if hasattr(candidate, "location"):
                label = candidate.location.label
    return label
