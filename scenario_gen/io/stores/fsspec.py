"""The store for an fsspec URL, which may have high latency and outages."""

import errno
import logging
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath
from typing import IO, TypeVar

import fsspec
import tenacity

from scenario_gen.core.errors import InputError, RunError, summarize_exception
from scenario_gen.core.extras import require_extra
from scenario_gen.core.threads import map_in_threads
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.stores.lease import Lease

logger = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRY_TIMEOUT_S = 600
_THREAD_COUNT = 16
_METADATA_VARIABLE = "AWS_EC2_METADATA_DISABLED"
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_NO_CREDENTIALS_MESSAGE = (
    "no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. "
    f"To use an EC2 instance role, set {_METADATA_VARIABLE}=false"
)


class FsspecStore:
    """Implements `Store` on `url`, with retries, and with a lease as its lock."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.has_connected = False
        self.is_unreachable = False
        self.stop_event = threading.Event()
        self.lease: Lease | None = None
        is_s3 = url.startswith(("s3:", "s3a:"))
        if is_s3:
            require_extra("s3fs", "s3")
        try:
            self.filesystem, self.prefix = fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
            if is_s3:
                with _disable_instance_metadata():
                    self.filesystem.connect()
        except Exception as error:
            raise InputError(f"{url}: cannot be opened: {_describe_error(error)}.") from None

    def __str__(self) -> str:
        return self.url

    def read_file(self, relative_path: str) -> bytes:
        return self._call_with_retry(self.filesystem.cat_file, relative_path)

    def compute_checksum(self, relative_path: str) -> str:
        def hash_object(key: str) -> str:
            with self.filesystem.open(key) as stream:
                return compute_sha256(stream)

        return self._call_with_retry(hash_object, relative_path)

    def write_file(self, relative_path: str, content: bytes | IO[bytes], durable: bool = False) -> None:
        self._upload_file(relative_path, content, mode="overwrite")

    def create_file(self, relative_path: str, content: bytes) -> None:
        """Writes `content` to `relative_path`, or raises FileExistsError if that file exists."""
        self._upload_file(relative_path, content, mode="create")

    def remove_file(self, relative_path: str) -> None:
        with suppress(FileNotFoundError):
            self._call_with_retry(self.filesystem.rm_file, relative_path)

    def list_directory(self, relative_path: str) -> list[str]:
        try:
            keys = self._call_with_retry(lambda key: self.filesystem.ls(key, detail=False), relative_path)
        except FileNotFoundError:
            return []
        prefix_length = len(self._get_key(relative_path)) + 1
        names = (key[prefix_length:].rstrip("/") for key in keys)
        return [name for name in names if name and not name.startswith(".")]

    def map_items(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map_in_threads(function, items, _THREAD_COUNT, on_interrupt=self.stop_event.set)

    @contextmanager
    def acquire_lock(self, marker: str) -> Iterator[None]:
        names = self.list_directory("")
        if names and marker not in names:
            raise InputError(f"{self}: contains files that this command did not write. Choose a new or empty prefix.")
        try:
            with Lease(self) as self.lease:
                yield
        except FileNotFoundError as error:
            raise InputError(f"{self}: {_describe_error(error)}.") from None

    def _upload_file(self, relative_path: str, content: bytes | IO[bytes], mode: str) -> None:
        def put_object(key: str) -> None:
            # An object store has no directories, and `makedirs` would create a bucket from a misspelled name.
            if not self.filesystem.async_impl:
                self.filesystem.makedirs(key.rpartition("/")[0], exist_ok=True)
            if isinstance(content, bytes):
                self.filesystem.pipe_file(key, content, mode=mode)
            else:
                content.seek(0)
                with self.filesystem.open(key, "wb") as target:
                    shutil.copyfileobj(content, target)

        if self.lease and self.lease.is_lost:
            raise RunError(f"{self}: another run acquired the lease while the store was unreachable.")
        self._call_with_retry(put_object, relative_path)

    def _get_key(self, relative_path: str) -> str:
        path = PurePosixPath(relative_path)
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"{self}: the path '{relative_path}' leads outside the dataset.")
        return f"{self.prefix}/{relative_path}".rstrip("/")

    def _call_with_retry(self, request: Callable[[str], Result], relative_path: str) -> Result:
        """Calls `request` on the key of `relative_path`, with exponential backoff for up to `RETRY_TIMEOUT_S`.

        Raises InputError without retrying if no request has succeeded yet, since the URL is then probably wrong.
        """
        key = self._get_key(relative_path)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_transient_error),
            wait=tenacity.wait_exponential(multiplier=0.25, max=5),
            stop=tenacity.stop_after_delay(RETRY_TIMEOUT_S) | tenacity.stop_when_event_set(self.stop_event),
            sleep=tenacity.sleep_using_event(self.stop_event),
            before_sleep=self._report_outage,
            reraise=True,
        )
        try:
            result = retrying(request, key)
        except (FileNotFoundError, FileExistsError):
            self._mark_connected()
            raise
        except Exception as error:
            if not self.has_connected:
                raise InputError(f"{self}: cannot be used: {_describe_error(error)}.") from None
            self.stop_event.set()
            raise OSError(errno.EIO, _describe_error(error)) from None
        self._mark_connected()
        return result

    def _is_transient_error(self, error: BaseException) -> bool:
        if not self.has_connected or not isinstance(error, Exception):
            return False
        if isinstance(error, FileNotFoundError | FileExistsError | PermissionError):
            return False
        return getattr(error, "errno", None) != errno.ENOSPC

    def _report_outage(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        if error and not self.is_unreachable:
            self.is_unreachable = True
            logger.warning("%s: %s. Retrying for up to %d s.", self, _describe_error(error), RETRY_TIMEOUT_S)

    def _mark_connected(self) -> None:
        self.has_connected = True
        self.is_unreachable = False


@contextmanager
def _disable_instance_metadata() -> Iterator[None]:
    """Keeps botocore from requesting credentials from the cloud metadata address, unless the user has configured it."""
    if _METADATA_VARIABLE in os.environ:
        yield
        return
    os.environ[_METADATA_VARIABLE] = "true"
    try:
        yield
    finally:
        os.environ.pop(_METADATA_VARIABLE, None)


def _describe_error(error: BaseException) -> str:
    if type(error).__name__ == "NoCredentialsError":
        return _NO_CREDENTIALS_MESSAGE
    # A server's message can quote the request. It is redacted first, since truncation could split a secret.
    message = str(error).strip() or type(error).__name__
    for variable in _SECRET_VARIABLES:
        if secret := os.environ.get(variable):
            message = message.replace(secret, variable)
    return summarize_exception(Exception(message)).rstrip(".")
