"""The keys of a spec's `renderer` section: one model per renderer, selected by `name` through `RENDERER_SPECS`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny, ValidationInfo
from pydantic.fields import FieldInfo

from scenario_gen.core.errors import format_suggestion
from scenario_gen.spec.validation import Integer, SpecError, StrictModel, find_path

MPI_RENDERERS = ("syntheocc-fe", "mivifi")


def _resolve_directory_or_hub_id(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if path := find_path(value):
        return str(path)
    # A misspelled directory such as runs/mivfi has the form of a hub id, and must not be sent to the hub.
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", value) or find_path(value, Path(value).parts[0]):
        raise ValueError(f"'{value}' is neither a directory nor a hub id.")
    return value


CheckpointReference = Annotated[str, BeforeValidator(_resolve_directory_or_hub_id)]


class RendererSpec(StrictModel):
    """The base of every renderer's options. A renderer without options can use it directly."""

    # How an error message refers to the renderers that accept this model's keys. The default is "the NAME renderer".
    family_description: ClassVar[str | None] = None

    name: str

    @classmethod
    def get_suggested_fields(cls) -> dict[str, FieldInfo]:
        """Returns the fields of all registered renderers, since a misspelled key may belong to any of them."""
        return {key: field for model in RENDERER_SPECS.values() for key, field in model.get_fields_by_key().items()}


def _reject_enabled_verification(verify: bool) -> bool:
    if verify:
        raise ValueError("belongs to a diffusion renderer, not to raytrace.")
    return verify


class RaytraceSpec(RendererSpec):
    name: str = "raytrace"
    # `verify: false` is accepted, so that one override applies to every renderer.
    verify: Annotated[bool, AfterValidator(_reject_enabled_verification)] | None = None


class DiffusionSpec(RendererSpec):
    family_description = "a diffusion renderer"

    checkpoint: CheckpointReference | None = None
    steps: Annotated[Integer, Field(ge=1, le=1000)] | None = None
    guidance: Annotated[float, Field(ge=1, le=30)] | None = None
    verify: bool | None = None
    checker: CheckpointReference | None = None
    noise_seed: Annotated[Integer, Field(ge=0)] | None = None
    attempts: Annotated[Integer, Field(ge=1, le=20)] | None = None


class ControlNetSpec(DiffusionSpec):
    family_description = "the controlnet renderer"

    name: str = "controlnet"
    segmentation: CheckpointReference | None = None
    depth: CheckpointReference | None = None


# Renderer name to the model of its options. Third-party renderers add rows.
RENDERER_SPECS: dict[str, type[RendererSpec]] = {
    "raytrace": RaytraceSpec,
    **dict.fromkeys(MPI_RENDERERS, DiffusionSpec),
    "controlnet": ControlNetSpec,
}


def _validate_by_name(section: Any, info: ValidationInfo) -> Any:
    """Validates `section` with the model that its `name` selects.

    The validation context may hold `renderer_specs`, which adds rows to `RENDERER_SPECS` for this call.
    """
    if not isinstance(section, dict):
        return section
    models: Mapping[str, type[RendererSpec]] = RENDERER_SPECS | (info.context or {}).get("renderer_specs", {})
    requested_name = "raytrace" if section.get("name") is None else section["name"]
    normalized_name = str(requested_name).strip().lower()
    name = next((name for name in models if name.lower() == normalized_name), None)
    if name is None:
        raise SpecError(("name",), f"unknown value '{requested_name}'. {format_suggestion(normalized_name, models)}")
    fields = section | {"name": name}
    for key in sorted(fields.keys() - models[name].get_fields_by_key().keys()):
        owner = next((other for other, model in models.items() if key in model.get_fields_by_key()), None)
        # An empty key is unset, whichever renderer it belongs to.
        if owner and fields.pop(key) is not None:
            family = models[owner].family_description or f"the {owner} renderer"
            raise SpecError((key,), f"belongs to {family}, not to {name}.")
    return models[name].model_validate(fields)


AnyRendererSpec = Annotated[SerializeAsAny[RendererSpec], BeforeValidator(_validate_by_name)]
