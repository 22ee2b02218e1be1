"""Runs a user's Python function as a detector."""

import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, FiniteFloat, TypeAdapter, ValidationError

from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.detection.base import Detection

DetectorFunction = Callable[[np.ndarray], Any]
# numpy and torch values have this method.
_TO_PYTHON = BeforeValidator(lambda value: value.tolist() if hasattr(value, "tolist") else value)
_Coordinate = Annotated[FiniteFloat, _TO_PYTHON]
_Length = Annotated[FiniteFloat, Field(ge=0), _TO_PYTHON]


class _Result(BaseModel):
    bbox: Annotated[tuple[_Coordinate, _Coordinate, _Length, _Length], _TO_PYTHON]
    score: _Coordinate
    category_name: str


_RESULTS_ADAPTER = TypeAdapter(list[_Result])


class CallableDetector:
    """Calls `function` on one image at a time. Messages call it `name`."""

    device_name = "cpu"

    def __init__(self, function: DetectorFunction, name: str) -> None:
        self.function = function
        self.name = name

    @classmethod
    def from_name(cls, name: str) -> "CallableDetector":
        """Imports `name`, given as `package.module:callable`, with the current directory on the module search path."""
        # The entry stays, since the function may import more of its project when it is called.
        if str(Path.cwd()) not in sys.path:
            sys.path.insert(0, str(Path.cwd()))
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"detector {name}: cannot be imported: {summarize_exception(error)}") from None
        if not callable(function):
            raise InputError(f"detector {name}: must be callable; got a {type(function).__name__}.")
        return cls(function, name)

    def detect_objects(self, images: Sequence[np.ndarray]) -> list[list[Detection]]:
        """Returns the detections in each of the (H, W, 3) uint8 RGB `images`."""
        # The function gets a copy, since it may draw on the image or normalize it in place.
        return [self._validate_results(self.function(image.copy())) for image in images]

    def _validate_results(self, results: Any) -> list[Detection]:
        try:
            validated_results = _RESULTS_ADAPTER.validate_python(results)
        except ValidationError as error:
            problem = error.errors()[0]
            location = "".join(f"[{key!r}]" for key in problem["loc"])
            raise InputError(
                f'detector {self.name}: must return a list of {{"bbox": [x, y, w, h], "score": 0.9, "category_name": '
                f'"person"}}. result{location}: {problem["msg"]}; got {problem["input"]!r:.100}.'
            ) from None
        return [Detection(result.bbox, result.score, result.category_name) for result in validated_results]
