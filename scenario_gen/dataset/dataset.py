"""Opens a local or remote dataset for reading or writing."""

import io
import secrets
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsIndex, Unpack, overload

import numpy as np
from PIL import Image
from pydantic import ValidationError

from scenario_gen.core import VERSION
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.errors import InputError, RunError
from scenario_gen.dataset.manifest import (
    FORMAT_NAME,
    FORMAT_VERSION,
    MANIFEST_FILENAME,
    MISSING_FILE_ERRORS,
    Manifest,
    read_manifest,
    write_manifest,
)
from scenario_gen.dataset.records import RECORD_ADAPTER, ImageRecord, Record, Sample
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.paths import join_within_root
from scenario_gen.io.stores.base import Store, open_store
from scenario_gen.io.stores.local import LocalStore
from scenario_gen.io.urls import parse_url
from scenario_gen.scene.scene import Scene
from scenario_gen.scene.storage import deserialize_scene

CONTACT_SHEET_FILENAME = "contact_sheet.jpg"
NO_SCENES_MESSAGE = "stores no scenes. Generate it with 'outputs: [scene]', or import it with its occupancy."
_VERSION_KEY = "scenario-gen's version"


def get_record_path(sample_id: str) -> str:
    """Returns the relative path of the record of `sample_id`."""
    return f"records/{sample_id}.json"


@dataclass
class Dataset:
    """A sequence of one `Record` per sample, ordered by id, that is indexed by position, slice or sample id.

    `len` and indexing use a cached listing. Iteration, `list_sample_ids` and writes through this object refresh it.
    """

    store: Store
    manifest: Manifest
    _sample_ids: list[str] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def is_remote(self) -> bool:
        return not isinstance(self.store, LocalStore)

    @property
    def root(self) -> Path:
        """The directory of a local dataset."""
        if not isinstance(self.store, LocalStore):
            raise InputError(f"{self.store}: is not a local dataset. scenario_gen.local_copy downloads it.")
        return self.store.root

    def resolve_path(self, relative_path: str) -> Path:
        """Returns the absolute path of `relative_path` in a local dataset."""
        return join_within_root(self.root, relative_path)

    def list_image_locations(self) -> list[Path]:
        """Returns the local paths that are or may contain this dataset's images, which no output may replace."""
        if self.is_remote:
            return []
        return [self.root / CONTACT_SHEET_FILENAME, *(path for path in self.root.iterdir() if path.is_dir())]

    def list_sample_ids(self) -> list[str]:
        """Lists the store and returns the sorted ids of its samples."""
        names = self.store.list_directory("records")
        sample_ids = sorted(name.removesuffix(".json") for name in names if name.endswith(".json"))
        self._sample_ids = sample_ids
        return sample_ids.copy()

    def _get_cached_sample_ids(self) -> list[str]:
        sample_ids = self._sample_ids
        return self.list_sample_ids() if sample_ids is None else sample_ids

    def __len__(self) -> int:
        return len(self._get_cached_sample_ids())

    def __iter__(self) -> Iterator[Record]:
        return self.store.map_items(self.read_record, self.list_sample_ids())

    def __contains__(self, item: object) -> bool:
        if isinstance(item, Record):
            return item.id in self and self.read_record(item.id) == item
        if not isinstance(item, str):
            return False
        sample_ids = self._get_cached_sample_ids()
        index = bisect_left(sample_ids, item)
        return index < len(sample_ids) and sample_ids[index] == item

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Record: ...

    @overload
    def __getitem__(self, key: slice) -> list[Record]: ...

    def __getitem__(self, key: SupportsIndex | str | slice) -> Record | list[Record]:
        if isinstance(key, str):
            if key not in self:
                raise KeyError(f"{self.store}: has no sample with the id '{key}'.")
            return self.read_record(key)
        sample_ids = self._get_cached_sample_ids()
        if isinstance(key, slice):
            return list(self.store.map_items(self.read_record, sample_ids[key]))
        try:
            sample_id = sample_ids[key]
        except IndexError:
            raise IndexError(f"index {key} is out of range for a dataset of {len(sample_ids)} samples.") from None
        return self.read_record(sample_id)

    def read_file(self, relative_path: str) -> bytes:
        """Returns the content of `relative_path`, or raises InputError if it is missing."""
        try:
            return self.store.read_file(relative_path)
        except MISSING_FILE_ERRORS:
            raise InputError(f"{self.store}/{relative_path}: missing.") from None

    def read_record(self, sample_id: str) -> Record:
        """Returns the validated record of `sample_id`."""
        path = get_record_path(sample_id)
        try:
            record = RECORD_ADAPTER.validate_json(self.read_file(path))
        except ValidationError as error:
            raise InputError(f"{self.store}/{path}: corrupt record: {error.errors()[0]['msg']}.") from None
        if record.id != sample_id or not record.has_valid_paths():
            raise InputError(f"{self.store}/{path}: its file paths do not match its id and split.")
        return record

    def image(self, picture: ImageRecord) -> np.ndarray:
        """Returns the (H, W, 3) uint8 RGB image of `picture`, an element of `record.pictures`."""
        return self._read_array(picture.file)

    def read_layer(self, image_record: ImageRecord, name: str) -> np.ndarray:
        """Returns the (H, W) layer `name` of `image_record`: `range`, `semantic`, `instance` or `ground`."""
        if name not in image_record.layers:
            advice = "Import it with ground_masks." if name == "ground" else f"Add '{name}' to the scenario's outputs."
            raise InputError(f"{self.store}: has no {name} layer. {advice}")
        return self._read_array(image_record.layers[name])

    def _read_array(self, relative_path: str) -> np.ndarray:
        content = self.read_file(relative_path)
        try:
            return decode_array(relative_path, content)
        except (OSError, ValueError, EOFError, SyntaxError):
            raise InputError(f"{self.store}/{relative_path}: corrupt. Rerun the command that wrote it.") from None

    def scene(self, record: Record) -> Scene:
        """Returns the stored scene of `record`."""
        if record.scene_file is None:
            raise InputError(f"{self.store}: {NO_SCENES_MESSAGE}")
        return deserialize_scene(self.read_file(record.scene_file), f"{self.store}/{record.scene_file}")

    def read_sample(self, record: Record) -> Sample:
        """Returns `record` with all its files. Raises InputError, with one line per missing or corrupt file."""
        files = {}
        errors = []
        for relative_path, expected_checksum in record.digests.items():
            try:
                files[relative_path] = self.read_file(relative_path)
            except InputError as error:
                errors.append(str(error))
                continue
            if compute_sha256(files[relative_path]) != expected_checksum:
                errors.append(f"{self.store}/{relative_path}: modified or corrupt; its checksum does not match.")
        if errors:
            raise InputError("\n".join(errors))
        return Sample(record, files)

    def is_sample_valid(self, sample_id: str) -> bool:
        """Returns whether the record of `sample_id` is readable and all its files match their checksums."""
        try:
            self.read_sample(self.read_record(sample_id))
        except InputError:
            return False
        return True

    def commit_sample(self, sample: Sample) -> None:
        """Writes the files of `sample` and then its record, which makes it part of the dataset."""
        for relative_path, content in sample.files.items():
            self.store.write_file(relative_path, content)
        self.store.write_file(get_record_path(sample.record.id), RECORD_ADAPTER.dump_json(sample.record))
        self._sample_ids = None

    def remove_record(self, sample_id: str) -> None:
        """Removes the record of `sample_id`, so that the sample is no longer part of the dataset."""
        self.store.remove_file(get_record_path(sample_id))
        self._sample_ids = None

    def update_manifest(self, **entries: Unpack[Manifest]) -> None:
        """Sets `entries` in the manifest and writes it."""
        self.manifest.update(entries)
        write_manifest(self.store, self.manifest)


def decode_array(relative_path: str, content: bytes) -> np.ndarray:
    """Decodes `content` as a NumPy array or an image, according to the suffix of `relative_path`."""
    if relative_path.endswith(".npy"):
        return np.load(io.BytesIO(content))
    with Image.open(io.BytesIO(content)) as image:
        return np.array(image.convert("RGB") if relative_path.endswith(".jpg") else image)


def is_dataset(uri: str | Path) -> bool:
    """Returns whether `uri` is a URL or a directory with a manifest."""
    return bool(parse_url(uri)) or (Path(uri) / MANIFEST_FILENAME).is_file()


def open_dataset(folder: str | Path) -> Dataset:
    """Opens the dataset at `folder`, a path or an fsspec URL."""
    store = open_store(folder)
    manifest = read_manifest(store)
    if manifest is None:
        raise InputError(f"{parse_url(folder) or folder}: not a dataset, as it has no {MANIFEST_FILENAME}.")
    return Dataset(store, manifest)


@contextmanager
def open_dataset_writer(uri: str | Path, fingerprint: dict[str, str]) -> Iterator[Dataset]:
    """Locks `uri` and yields a new dataset, or the one that an earlier run with the same `fingerprint` started."""
    store = open_store(uri)
    fingerprint = {_VERSION_KEY: VERSION, **fingerprint}
    read_manifest(store)  # Rejects another program's manifest before a lock file is created beside it.
    try:
        with store.acquire_lock(MANIFEST_FILENAME):
            new_manifest = Manifest(format=FORMAT_NAME, format_version=FORMAT_VERSION, id=secrets.token_hex(6))
            dataset = Dataset(store, read_manifest(store) or new_manifest)
            if len(dataset):
                _validate_fingerprint(dataset, fingerprint)
            # Earlier failures are cleared, so that an interrupted run can be told from one that finished with failures.
            dataset.update_manifest(complete=False, failures={}, fingerprint=fingerprint, classes=CLASS_ID)
            yield dataset
    except OSError as error:
        message = str(error) if error.filename or not error.strerror else f"{store}: {error.strerror}"
        raise RunError(f"{message}. Finished samples are kept, and the same command resumes the run.") from error


def _validate_fingerprint(dataset: Dataset, fingerprint: dict[str, str]) -> None:
    stored = dataset.manifest.get("fingerprint", {})
    if changed_keys := [key for key in fingerprint | stored if stored.get(key) != fingerprint.get(key)]:
        if _VERSION_KEY in changed_keys:
            reason = f"by scenario-gen {stored.get(_VERSION_KEY)}, which version {VERSION} cannot resume"
        else:
            reason = f"from other input. Changed: {', '.join(changed_keys)}"
        raise InputError(
            f"{dataset.store}: contains a dataset that was written {reason}. "
            "Choose another output directory, or delete this one."
        )
