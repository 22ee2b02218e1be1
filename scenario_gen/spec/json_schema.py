"""The JSON Schema of a scenario file, for editors."""

from typing import Any

from scenario_gen.spec.renderer_schema import RENDERER_SPECS
from scenario_gen.spec.schema import RUN_LEVEL_KEYS, Spec

_DISTRIBUTION_REFERENCE = {"$ref": "#/$defs/Distribution"}


def _allow_distributions(node: dict[str, Any]) -> dict[str, Any]:
    """Returns a schema that accepts `node`, or a distribution instead of it or of any of its items."""
    fixed_node = dict(node)
    if "anyOf" in node:
        return node | {"anyOf": [_allow_distributions(option) for option in node["anyOf"]]}
    if "prefixItems" in node:
        fixed_node["prefixItems"] = [_allow_distributions(item) for item in node["prefixItems"]]
    if "items" in node:
        fixed_node["items"] = _allow_distributions(node["items"])
    return {"anyOf": [fixed_node, _DISTRIBUTION_REFERENCE]}


def _build_renderer_definitions() -> dict[str, Any]:
    """Returns `RendererSpec`, with the keys of all registered renderers, and the definitions that it references."""
    definitions: dict[str, Any] = {}
    properties: dict[str, Any] = {}
    for model in RENDERER_SPECS.values():
        model_schema = model.model_json_schema()
        definitions |= model_schema.get("$defs", {})
        for key, node in model_schema["properties"].items():
            # Two renderers may give one key different types.
            properties[key] = node if properties.get(key, node) == node else {"anyOf": [properties[key], node]}
    properties["name"] = {"default": "raytrace", "enum": list(RENDERER_SPECS), "title": "Name"}
    renderer = {"additionalProperties": False, "properties": properties, "title": "RendererSpec", "type": "object"}
    return definitions | {"RendererSpec": renderer}


def build_json_schema() -> dict[str, Any]:
    """Returns the JSON Schema of a scenario file, including the renderers that are currently registered."""
    schema = Spec.model_json_schema()
    varying_models = [model for name, model in schema["$defs"].items() if name not in ("RendererSpec", "LabelRules")]
    for model in varying_models:
        model["properties"] = {key: _allow_distributions(node) for key, node in model["properties"].items()}
    schema["$defs"] |= _build_renderer_definitions()
    top_level = schema["properties"]
    top_level |= {key: _allow_distributions(node) for key, node in top_level.items() if key not in RUN_LEVEL_KEYS}
    top_level["rig"]["anyOf"].append({"type": "string", "description": "A rig file, or a preset's name"})

    pair = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    options = {"type": "array", "minItems": 1}
    weights = {"type": "array", "items": {"type": "number", "minimum": 0}}
    forms: list[dict] = [
        {"uniform": pair},
        {"normal": pair},
        {"choice": options, "weights": weights},
        {"sweep": options},
    ]
    schema["$defs"]["Distribution"] = {
        "oneOf": [
            {"type": "object", "properties": form, "required": [next(iter(form))], "additionalProperties": False}
            for form in forms
        ]
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "scenario-gen scenario"}
