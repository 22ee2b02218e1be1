"""Field types for YAML trees, and pydantic's errors reformatted with the file, line and key path."""

import math
import os
from collections.abc import Sequence
from difflib import get_close_matches
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args
from unicodedata import normalize

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.io.paths import resolve_portable_path
from scenario_gen.io.urls import parse_url
from scenario_gen.spec.yaml_tree import (
    MAPPING_SOURCE_PATH,
    KeyPath,
    SourceLocation,
    YamlTree,
    format_key_path,
    locate_key_path,
)

DISTRIBUTION_KEYS = ("uniform", "normal", "choice", "sweep")
_MAX_REPORTED_ERRORS = 5
_TYPE_ERROR_MESSAGES = {"model_type": "expected 'key: value' entries", "tuple_type": "expected a list"}


class SampledNumber(float):
    """A number sampled from a distribution. It is rounded where an integer is expected."""

    location: SourceLocation


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def get_fields_by_key(cls) -> dict[str, FieldInfo]:
        """Returns the fields by their YAML keys."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def get_suggested_fields(cls) -> dict[str, FieldInfo]:
        """Returns the fields whose keys are suggested for an unknown key."""
        return cls.get_fields_by_key()

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, section: Any) -> Any:
        """Lets a key without a value take its default, as when all its lines are commented out."""
        if not isinstance(section, dict):
            return section
        fields = cls.get_fields_by_key()
        return {key: value for key, value in section.items() if value is not None or key not in fields}


class SpecError(ValueError):
    """An error that is detected after parsing. `path` is the key path of the invalid value."""

    def __init__(self, path: KeyPath, message: str) -> None:
        super().__init__(message)
        self.path = path


def _coerce_integer(value: Any) -> Any:
    """Rounds a sampled number and parses exponent notation. Pydantic converts and checks the result."""
    if isinstance(value, SampledNumber):
        return round(value)
    if isinstance(value, str) and "e" in value.lower():
        try:
            parsed = float(value)
        except ValueError:
            return value
        return parsed if math.isfinite(parsed) else value
    return value


def find_path(value: Any, prefix: str | None = None) -> Path | None:
    """Resolves the path in the scalar `value`, or only its `prefix`, against the directory of the scalar's file.

    Returns None if the path does not exist.
    """
    directories = value.location.search_directories if hasattr(value, "location") else (Path.cwd(),)
    # Unlike pathlib's methods, these os.path functions do not raise for an unknown user or an invalid name.
    candidates = (resolve_portable_path(directory, os.path.expanduser(prefix or value)) for directory in directories)
    return next((path.resolve() for path in candidates if os.path.exists(path)), None)


def _resolve_existing_path(value: Any) -> Any:
    if not isinstance(value, str | Path):
        return value
    path = find_path(value) if value else None
    if path is None:
        raise ValueError(f"'{value}' does not exist. Paths are relative to the file that names them.")
    return path


def resolve_path_or_url(value: object) -> Path | str:
    """Returns `value` as a URL string, or as the absolute Path of an existing file or directory."""
    if not isinstance(value, str | Path):
        raise ValueError(f"expected a path or a URL; got {type(value).__name__}.")
    return parse_url(value) or _resolve_existing_path(value)


Integer = Annotated[int, BeforeValidator(_coerce_integer)]
PositiveFloat = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(lambda name: normalize("NFC", name))]
ExistingPath = Annotated[Path, BeforeValidator(_resolve_existing_path)]
PathOrUrl = Annotated[Path | str, PlainValidator(resolve_path_or_url, json_schema_input_type=str), PlainSerializer(str)]


def make_enum_metadata(options: Sequence[str]) -> tuple[BeforeValidator, WithJsonSchema]:
    """Returns the `Annotated` metadata of a `str` that must be one of `options`, ignoring case."""

    def normalize_option(value: object) -> str:
        option = str(value).strip().lower()
        if option not in options:
            raise ValueError(f"unknown value '{value}'. {format_suggestion(option, options)}")
        return option

    return BeforeValidator(normalize_option), WithJsonSchema({"enum": list(options)})


ModelT = TypeVar("ModelT", bound=StrictModel)


def validate_tree(
    model: type[ModelT],
    tree: YamlTree,
    source_path: Path,
    key_path: KeyPath = (),
    context: dict[str, Any] | None = None,
) -> ModelT:
    """Returns the node of `tree` at `key_path` as a `model`. `context` is pydantic's validation context.

    Raises InputError with one line per error, which names the line of `source_path` and the key path.
    """
    try:
        return model.model_validate(reduce(getitem, key_path, tree), context=context)
    except ValidationError as validation_error:
        errors = [error for error in validation_error.errors() if _is_root_cause(error)]
    # A misspelled key also causes a missing key, and the misspelling is the more useful error.
    errors.sort(key=lambda error: error["type"] != "extra_forbidden")
    descriptions = (_describe_error(model, error) for error in errors[:_MAX_REPORTED_ERRORS])
    raise InputError(
        "\n".join(format_spec_error(tree, source_path, key_path + path, message) for path, message in descriptions)
    )


def format_spec_error(tree: YamlTree, source_path: Path, key_path: KeyPath, message: str) -> str:
    """Returns `message`, prefixed by `key_path` and its location in `tree`, which was read from `source_path`."""
    default_label = str(source_path) if source_path == MAPPING_SOURCE_PATH else f"{source_path}:1"
    label = locate_key_path(tree, key_path, default_label)
    return f"{label}: {format_key_path(key_path)}: {message}" if key_path else f"{label}: {message}"


def _is_root_cause(error: ErrorDetails) -> bool:
    """Returns False for a list that is too short only because pydantic dropped its invalid items."""
    return error["type"] != "too_short" or len(error["input"]) < error["ctx"]["min_length"]


def _describe_error(model: type[StrictModel], error: ErrorDetails) -> tuple[KeyPath, str]:
    """Returns the key path to report for one pydantic `error` of `model`, and the message."""
    key_path, error_type, value = error["loc"], error["type"], error["input"]
    if error_type == "extra_forbidden":
        key = str(key_path[-1])
        return key_path, f"unknown key '{key}'. {format_suggestion(key, _list_known_keys(model, key_path[:-1]))}"
    if error_type == "missing":
        if isinstance(key_path[-1], str):
            return key_path[:-1], f"'{key_path[-1]}' is missing."
        return key_path[:-1], f"has too few numbers; got {len(value)}."
    if isinstance(value, dict) and len(value) == 1:
        (key,) = value
        if key not in DISTRIBUTION_KEYS and get_close_matches(key.lower(), DISTRIBUTION_KEYS, cutoff=0.75):
            return (*key_path, key), f"unknown key '{key}'. {format_suggestion(key, DISTRIBUTION_KEYS)}"
    if error_type == "value_error":
        cause = error["ctx"]["error"]
        return key_path + getattr(cause, "path", ()), str(cause)
    if error_type == "too_short":
        return key_path, f"needs at least {error['ctx']['min_length']} item(s); got {len(value)}."
    if error_type == "too_long":
        return key_path, f"takes at most {error['ctx']['max_length']} item(s); got {len(value)}."
    message = _TYPE_ERROR_MESSAGES.get(error_type, error["msg"].replace("Input should", "should"))
    return key_path, f"{message}, got '{value}'." if isinstance(value, str | float) else f"{message}."


def _list_known_keys(model: type[StrictModel], key_path: KeyPath) -> list[str]:
    """Returns the keys that the section of `model` at `key_path` accepts."""
    for key in key_path:
        if field := model.get_suggested_fields().get(str(key)):
            model = _find_nested_model(field.annotation) or model
    return list(model.get_suggested_fields())


def _find_nested_model(annotation: object) -> type[StrictModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, StrictModel):
        return annotation
    return next(filter(None, map(_find_nested_model, get_args(annotation))), None)
