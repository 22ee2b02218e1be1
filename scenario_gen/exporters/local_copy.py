"""Caches a remote dataset in a local directory, for libraries that read only local files."""

import logging
from pathlib import Path

import platformdirs
from filelock import FileLock

from scenario_gen.core.logging import track_progress
from scenario_gen.dataset.dataset import Dataset, open_dataset
from scenario_gen.dataset.manifest import read_manifest
from scenario_gen.exporters.export import write_exports
from scenario_gen.exporters.registry import EXPORTERS
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.stores.base import open_store
from scenario_gen.io.stores.local import LocalStore
from scenario_gen.io.urls import parse_url

logger = logging.getLogger(__name__)


def local_copy(uri: str | Path) -> Path:
    """Returns `uri` if it is a local path, or else a copy of that dataset in the user's cache directory.

    Only samples that have changed since the last call are downloaded.
    """
    if not parse_url(uri):
        return Path(uri)
    store = open_store(uri)
    if isinstance(store, LocalStore):
        return store.root
    source = open_dataset(uri)
    cache_key = compute_sha256(f"{source.store} {source.manifest.get('id')}")[:16]
    # The last component keeps the dataset's name, which reports show.
    directory = platformdirs.user_cache_path("scenario-gen").resolve() / cache_key / Path(str(source.store)).name
    directory.mkdir(parents=True, exist_ok=True)
    copy = Dataset(LocalStore(directory), source.manifest.copy())
    with FileLock(directory.parent / ".lock"):
        if not _is_up_to_date(copy, source):
            logger.info("Copying %s to %s.", source.store, directory)
            _synchronize_samples(copy, source)
            write_exports(copy)
            copy.update_manifest()
    return directory


def _is_up_to_date(copy: Dataset, source: Dataset) -> bool:
    cached_manifest = read_manifest(copy.store)
    # The copy has the exports of this process, which may differ from those of the source.
    expected_manifest = {**source.manifest, "exports": list(EXPORTERS)}
    return bool(source.manifest.get("complete")) and cached_manifest == expected_manifest


def _synchronize_samples(copy: Dataset, source: Dataset) -> None:
    def download_sample(sample_id: str) -> None:
        record = source.read_record(sample_id)
        if not (copy.is_sample_valid(sample_id) and copy.read_record(sample_id) == record):
            copy.commit_sample(source.read_sample(record))

    sample_ids = source.list_sample_ids()
    for sample_id in set(copy.list_sample_ids()) - set(sample_ids):
        copy.remove_record(sample_id)
    with track_progress("samples copied", len(sample_ids)) as advance:
        for _ in source.store.map_items(download_sample, sample_ids):
            advance()
