"""The schema and the validation of a dataset's `manifest.json`."""

import json
from typing import Any, TypedDict, cast

from scenario_gen.core.errors import InputError
from scenario_gen.io.stores.base import Store

FORMAT_NAME = "scenario-gen dataset"
FORMAT_VERSION = 1
MANIFEST_FILENAME = "manifest.json"
MISSING_FILE_ERRORS = (FileNotFoundError, IsADirectoryError, NotADirectoryError)
_ENTRY_TYPES = {"id": str, "fingerprint": dict, "counts": dict, "failures": dict, "timings": list, "exports": list}


class Manifest(TypedDict, total=False):
    """The entries of `manifest.json`. Which ones are present depends on the command and on its progress."""

    format: str
    format_version: int
    id: str  # random, and constant across resumes
    complete: bool
    fingerprint: dict[str, str]  # a hash of each input that must not change on resume
    classes: dict[str, int]
    versions: dict[str, str]
    counts: dict[str, Any]
    exports: list[str]  # the names of the exporters whose files the dataset has
    contact_sheet_sha256: str
    failures: dict[str, str]  # error messages by sample id
    timings: list[dict[str, float]]  # one entry per run
    # Written by `generate`.
    spec: dict[str, Any]
    checkpoint: dict[str, str] | None
    workers: int
    model_workers: list[dict[str, Any]]
    # Written by `import`.
    source: str
    label_source: str  # only if the source has 2D labels or none
    skipped: dict[str, dict[str, Any]]
    agreement: dict[str, Any] | None
    # Written by `merge`.
    merge: dict[str, int]
    sources: list["Manifest"]
    # Written by `caption`, and by `panorama` and `mpi-jpeg`.
    captioner: str
    assets: list[str]


def read_manifest(store: Store) -> Manifest | None:
    """Returns the validated manifest of `store`, or None if it has no manifest."""
    try:
        content = store.read_file(MANIFEST_FILENAME)
    except MISSING_FILE_ERRORS:
        return None
    try:
        manifest = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{store}/{MANIFEST_FILENAME}: not valid JSON: {error}.") from None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_NAME:
        raise InputError(f"{store}: its {MANIFEST_FILENAME} does not describe a scenario-gen dataset.")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{store}: has format version {manifest.get('format_version')}, and this scenario-gen reads version "
            f"{FORMAT_VERSION}. Upgrade scenario-gen."
        )
    for key, expected_type in _ENTRY_TYPES.items():
        if key in manifest and not isinstance(manifest[key], expected_type):
            raise InputError(
                f"{store}/{MANIFEST_FILENAME}: '{key}' must be a {expected_type.__name__}; "
                f"got {type(manifest[key]).__name__}."
            )
    return cast(Manifest, manifest)


def write_manifest(store: Store, manifest: Manifest) -> None:
    """Writes `manifest` to `store` durably, since it is the only file that a resumed run cannot regenerate."""
    store.write_file(MANIFEST_FILENAME, (json.dumps(manifest, indent=2) + "\n").encode(), durable=True)
