"""Decodes JSON files into typed structures, with errors that name the file and the position."""

import re
from pathlib import Path
from typing import Any

import msgspec

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import read_text

_EXCERPT_LENGTH = 12


def decode_json(path: Path, schema: Any, description: str) -> Any:
    """Returns the content of `path` as the type `schema`. Errors say that the file is not `description`."""
    text = read_text(path)
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except RecursionError:
        raise InputError(f"{path}: not {description}: it is nested too deeply.") from None
    except msgspec.DecodeError as error:
        offset_match = re.search(r"\(byte (\d+)\)", str(error))
        if offset_match is None:
            raise InputError(f"{path}: not {description}: {error}.") from None
        # A byte offset alone does not reveal the cause, such as a NaN.
        content = text.encode()
        offset = int(offset_match[1])
        line_number = content.count(b"\n", 0, offset) + 1
        excerpt = content[offset : offset + _EXCERPT_LENGTH].decode(errors="ignore")
        raise InputError(f"{path}:{line_number}: not {description}: {error}, at {excerpt!r}.") from None
