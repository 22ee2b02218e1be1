"""Selects the implementation of Detector for a name."""

import pkgutil
import re
from pathlib import Path

from scenario_gen.core.errors import InputError
from scenario_gen.detection.base import Detector
from scenario_gen.detection.python_callable import CallableDetector, DetectorFunction

DetectorSource = str | Path | DetectorFunction
# Ultralytics is under the AGPL, so its adapter is in the evaluation package, and is loaded only for such a file.
_ULTRALYTICS_DETECTOR = "evaluation.yolo.inference:UltralyticsDetector"
_WEIGHTS_SUFFIXES = {".pt", ".pth", ".onnx", ".torchscript", ".engine", ".tflite", ".safetensors"}
_CALLABLE_PATTERN = re.compile(r"[\w.]+:[\w.]+")
_HUB_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def get_detector_name(source: DetectorSource) -> str:
    """Returns the name of `source` for a report, without any local directory."""
    if callable(source):
        return getattr(source, "__name__", type(source).__name__)
    return Path(source).resolve().name if Path(source).exists() else str(source)


def load_detector(source: DetectorSource, image_px: int | None = None) -> Detector:
    """Loads `source`: an Ultralytics file, a Hugging Face id or directory, `package.module:callable`, or a function.

    `image_px` is the input size of an Ultralytics model, and defaults to its training size.
    """
    if not callable(source) and Path(source).is_file():
        return pkgutil.resolve_name(_ULTRALYTICS_DETECTOR)(Path(source), image_px)
    is_callable = callable(source) or _CALLABLE_PATTERN.fullmatch(str(source))
    if not is_callable and not _is_transformers_model(str(source)):
        raise InputError(
            f"{source}: no such file. A detector is an Ultralytics file, a Hugging Face id or directory, "
            "or package.module:callable."
        )
    if image_px is not None:
        raise InputError(f"image_px applies only to an Ultralytics file, not to {source}; got {image_px}.")
    if callable(source):
        return CallableDetector(source, get_detector_name(source))
    if is_callable:
        return CallableDetector.from_name(str(source))
    from scenario_gen.detection.huggingface import HuggingFaceDetector

    return HuggingFaceDetector(source)


def _is_transformers_model(name: str) -> bool:
    # The path of a missing weights file, such as runs/best.pt, must not be sent to the hub.
    is_hub_id = _HUB_ID_PATTERN.fullmatch(name) and Path(name).suffix.lower() not in _WEIGHTS_SUFFIXES
    return Path(name).is_dir() or bool(is_hub_id)
