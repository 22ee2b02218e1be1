"""The line syntax that Wavefront OBJ and MTL files share."""

import math
import re
from collections.abc import Iterator

from scenario_gen.core.errors import InputError

_KEYWORD_PATTERN = re.compile(r"[a-z_][a-z0-9_]*")


def iter_statements(content: bytes, file_name: str) -> Iterator[tuple[int, str, str]]:
    """Yields the line number, the lowercase keyword and the arguments of each statement in `content`."""
    if b"\0" in content.rstrip(b"\0"):
        raise InputError(f"{file_name} is not UTF-8 text. Save it as UTF-8.")
    # Exporters write comments and material names in the system's encoding, and those need only stay distinct.
    text = content.rstrip(b"\0").decode("utf-8-sig", errors="backslashreplace")
    continued_text = ""
    for line_number, line in enumerate(re.split(r"\r\n?|\n", text + "\n"), start=1):
        line = line.strip()
        if line.startswith("#"):
            continue
        if line.endswith("\\"):
            continued_text += line[:-1] + " "
            continue
        fields = (continued_text + line).split(maxsplit=1)
        continued_text = ""
        if not fields:
            continue
        keyword = fields[0].lower()
        if not _KEYWORD_PATTERN.fullmatch(keyword):
            raise InputError(f"{file_name}:{line_number}: expected a keyword and its arguments; got {line[:60]!r}.")
        yield line_number, keyword, fields[1].strip() if len(fields) > 1 else ""


def parse_numbers(arguments: str, allowed_counts: tuple[int, ...]) -> list[float]:
    """Parses the numbers in `arguments`. Raises ValueError unless their count is one of `allowed_counts`."""
    try:
        numbers = list(map(float, arguments.partition("#")[0].split()))
    except ValueError:
        numbers = []
    if len(numbers) not in allowed_counts or not all(map(math.isfinite, numbers)):
        raise ValueError(f"needs {' or '.join(map(str, allowed_counts))} finite numbers; got {arguments[:60]!r}")
    return numbers
