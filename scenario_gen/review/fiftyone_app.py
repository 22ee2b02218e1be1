"""Starts FiftyOne with its usage tracking disabled, and reports an unusable database with setup instructions."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from scenario_gen.core.errors import InputError, RunError
from scenario_gen.core.extras import require_extra
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.detection.class_map import ClassMap
from scenario_gen.detection.ground_truth import read_ground_truth
from scenario_gen.detection.results import read_results

if TYPE_CHECKING:
    import fiftyone as fo

logger = logging.getLogger(__name__)

_CONTENT_SECURITY_POLICY = b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"
# FiftyOne connects to its database while it is imported, so these exception types cannot be imported first.
_FIFTYONE_DATABASE_ERROR_NAMES = ("FiftyOneConfigError", "ServiceListenTimeout")


@contextmanager
def _connect_fiftyone() -> Iterator[None]:
    """Imports FiftyOne, and converts the database errors of the block to RunError."""
    require_extra("fiftyone", "review")
    os.environ["FIFTYONE_DO_NOT_TRACK"] = "true"
    from pymongo.errors import PyMongoError

    try:
        import fiftyone

        fiftyone.config.do_not_track = True
        yield
    except Exception as error:
        error_name = type(error).__name__
        if not (isinstance(error, PyMongoError | ConnectionError) or error_name in _FIFTYONE_DATABASE_ERROR_NAMES):
            raise
        # The URI may contain a password, so neither it nor the driver's message is included.
        if os.environ.get("FIFTYONE_DATABASE_URI"):
            cause = "The MongoDB in FIFTYONE_DATABASE_URI cannot be used"
        else:
            cause = "FiftyOne has no bundled MongoDB"
        raise RunError(
            f"{cause} ({error_name}). Install one, such as conda-forge's 'mongodb', and then:\n"
            "  mkdir -p db && mongod --dbpath db --bind_ip 127.0.0.1 &\n"
            "  export FIFTYONE_DATABASE_URI=mongodb://127.0.0.1:27017"
        ) from None


def load_fiftyone_dataset(
    dataset: Dataset,
    predictions: Path | None,
    split: str,
    classes: ClassMap,
    min_score: float,
    box_format: str | None = None,
) -> "fo.Dataset":
    """Returns `dataset` in FiftyOne, with the COCO results at `predictions` evaluated on `split`.

    `classes` and `box_format` are as in `read_results`. Results below `min_score` are omitted.
    """
    if not len(dataset):
        raise InputError(f"{dataset.root}: has no samples.")
    if predictions:
        ground_truth = read_ground_truth(dataset.root, split)
        detections = read_results(predictions, ground_truth, classes, box_format)
        if detections.unmatched_class_counts:
            class_names = ", ".join(detections.unmatched_class_counts)
            logger.warning("Omitted the predictions of classes that the dataset does not have: %s.", class_names)
    with _connect_fiftyone():
        from scenario_gen.review.fiftyone_sync import add_predictions, sync_dataset

        collection = sync_dataset(dataset)
        if predictions:
            add_predictions(collection, ground_truth, detections, split, min_score)
        return collection


def load_rejected_sample_ids(dataset: Dataset) -> set[str]:
    """Returns the ids of the samples of `dataset` that are tagged as rejected in FiftyOne."""
    with _connect_fiftyone():
        import fiftyone

        from scenario_gen.review.fiftyone_sync import get_fiftyone_dataset_name, get_rejected_sample_ids

        name = get_fiftyone_dataset_name(dataset)
        # An empty result would conceal that the tags are in another database.
        if not fiftyone.dataset_exists(name):
            raise InputError(f"{dataset.root}: has not been reviewed in this FiftyOne database.")
        return get_rejected_sample_ids(fiftyone.load_dataset(name))


def serve_app(dataset_name: str, port: int, host: str) -> None:
    """Serves FiftyOne's app on `host` and `port` until it is interrupted, and logs the URL of `dataset_name`.

    `fiftyone.launch_app` cannot set a content security policy, without which the page fetches fonts from Google.
    """
    from fiftyone.server.app import app
    from fiftyone.server.events import set_port
    from hypercorn.asyncio import serve as run_server
    from hypercorn.config import Config

    class SameOriginConfig(Config):
        def response_headers(self, protocol: str) -> list[tuple[bytes, bytes]]:
            return [*super().response_headers(protocol), (b"content-security-policy", _CONTENT_SECURITY_POLICY)]

    try:
        listener = socket.create_server((host, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port} of host {host}: {error.strerror}. Choose another port."
        ) from None
    set_port(port)
    config = SameOriginConfig.from_mapping(bind=[f"fd://{listener.detach()}"], loglevel="WARNING", graceful_timeout=0.5)
    logger.info("Open http://127.0.0.1:%s/datasets/%s\nCtrl-C stops the app. Tags are kept.", port, dataset_name)
    asyncio.run(run_server(app, config))
