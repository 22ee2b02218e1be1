"""Distinguishes a store's URL from a local path."""

import re
from pathlib import Path

from scenario_gen.core.errors import InputError


def parse_url(uri: str | Path) -> str | None:
    """Returns `uri` as a normalized URL, or None if it is a local path.

    `Path` collapses the two slashes after the scheme, so one slash is accepted too.
    """
    match = re.fullmatch(r"([A-Za-z][A-Za-z0-9+]+):/+(.*)", str(uri), re.DOTALL)
    if not match:
        return None
    scheme = match[1].lower()
    location = match[2].rstrip("/")
    # A secret key may contain a slash, so the entire location is searched. The message does not quote it.
    if re.search(r"^[^/]*@|:.*@|\?", location, re.DOTALL):
        raise InputError(f"A {scheme}:// URL cannot contain credentials or options. Set them in the environment.")
    return f"file:///{location}" if scheme == "file" else f"{scheme}://{location}"


def reject_url(path: Path) -> None:
    """Raises InputError if the output `path` is a URL."""
    if url := parse_url(path):
        raise InputError(f"{url}: only a dataset can be written to a URL. Give a local path.")
