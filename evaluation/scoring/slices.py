"""Subsets of a test set, selected by properties of the image, of the object, or of both."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from scenario_gen.core.errors import InputError, format_suggestion
from scenario_gen.detection.ground_truth import Annotations, GroundTruth, normalize_class_name

SliceTerms = dict[str, str]

SIZE_AREA_RANGES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
STANDARD_BINS = {"range": ("0-5", "5-10", "10-20", "20-40", "40+"), "angle": ("0-30", "30-60", "60-80", "80-90", "90+")}
_OCCLUSION_RANGES = {"none": (0.9, np.inf), "partial": (0.5, 0.9), "heavy": (-np.inf, 0.5)}  # of visible_fraction
_BIN_PATTERN = re.compile(r"\d+(\.\d+)?(\+|-\d+(\.\d+)?)")
_OBJECT_MASK_KEYS = ("actor", "range", "occlusion", "angle")
_MAX_SUGGESTIONS = 30


@dataclass
class Slice:
    """A filter on the I images and N annotations of a test set. A field that is None selects everything."""

    terms: SliceTerms = field(default_factory=dict)
    image_mask: np.ndarray | None = None  # (I,) bool
    object_mask: np.ndarray | None = None  # (N,) bool
    class_index: int | None = None
    area_range: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        return ",".join(f"{key}={value}" for key, value in self.terms.items()) or "all"

    def select_labels(self, annotations: Annotations) -> np.ndarray:
        """Returns the (N,) bool mask of the `annotations` in this slice, including ignore regions."""
        mask = np.ones(len(annotations.area), bool)
        if self.image_mask is not None:
            mask &= self.image_mask[annotations.image_index]
        if self.object_mask is not None:
            mask &= self.object_mask
        if self.class_index is not None:
            mask &= annotations.class_index == self.class_index
        if self.area_range:
            mask &= (annotations.area >= self.area_range[0]) & (annotations.area <= self.area_range[1])
        return mask


def parse_slice_terms(text: str) -> SliceTerms:
    """Parses `text` such as `actor=child,time=night`. A comma that no key follows belongs to the value."""
    if text.strip().lower() in ("", "all"):
        return {}
    pairs = [term.partition("=") for term in re.split(r",(?=\s*[\w.]+\s*=)", text)]
    terms = {key.strip().lower(): value.strip() for key, _, value in pairs}
    if len(terms) < len(pairs) or not all(terms.values()):
        raise InputError(f"A slice is KEY=VALUE pairs with distinct keys, as in actor=child,time=night; got '{text}'.")
    return terms


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.10g}"
    return json.dumps(value, separators=(",", ":"))


def _intersect_masks(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    return second if first is None else first & second


class Slicer:
    """Builds the slices of `test_set`."""

    def __init__(self, test_set: GroundTruth) -> None:
        self.test_set = test_set
        self.image_indices_by_key: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for image_index, image in enumerate(test_set.images):
            properties = {
                "camera": image.camera,
                **{key: image.conditions.get(key) for key in ("time", "weather", "lens")},
                "scenario": image.scenario,
                "renderer": image.renderer,
                **image.sweep,
            }
            for key, value in properties.items():
                if value is not None and key not in ("conditions.time", "conditions.weather"):
                    self.image_indices_by_key[key][_format_value(value)].append(image_index)
        annotations = test_set.annotations
        self.object_measurements = {
            "range": annotations.range_m,
            "angle": annotations.off_axis_deg,
            "occlusion": annotations.visible_fraction,
        }
        self.values_by_key: dict[str, list[str]] = {
            "class": test_set.class_names,
            "actor": sorted(set(annotations.actor) - {None}),
            "size": list(SIZE_AREA_RANGES),
            **{
                key: list(STANDARD_BINS.get(key, _OCCLUSION_RANGES))
                for key, measurements in self.object_measurements.items()
                if np.isfinite(measurements).any()
            },
            **{key: list(values) for key, values in self.image_indices_by_key.items()},
        }

    def list_standard_slices(self) -> list[SliceTerms]:
        """Returns the entire test set, every value of every key, and each named actor at each time and weather."""
        single_terms = [{key: value} for key, values in self.values_by_key.items() for value in values]
        varying_keys = [key for key in ("time", "weather") if len(self.values_by_key.get(key, ())) > 1]
        actor_terms = [
            {"actor": actor, key: value}
            for actor in self.values_by_key["actor"]
            for key in varying_keys
            for value in self.values_by_key[key]
        ]
        return [{}, *single_terms, *actor_terms]

    def build_slice(self, terms: SliceTerms) -> Slice:
        """Returns the slice that `terms` select, with its terms in canonical order and spelling.

        Raises InputError for a key or a value that the test set does not have.
        """
        known_keys = [key for key, values in self.values_by_key.items() if values]
        for key in terms:
            if key not in known_keys:
                suggestion = format_suggestion(key, known_keys)
                raise InputError(f"{self.test_set.annotation_path}: cannot be sliced by '{key}'. {suggestion}")
        subset = Slice({key: self._canonicalize_value(key, terms[key]) for key in known_keys if key in terms})
        for key, value in subset.terms.items():
            if key == "class":
                subset.class_index = self.test_set.class_names.index(value)
            elif key == "size":
                subset.area_range = SIZE_AREA_RANGES[value]
            elif key in _OBJECT_MASK_KEYS:
                subset.object_mask = _intersect_masks(subset.object_mask, self._select_objects(key, value))
            else:
                image_mask = np.zeros(len(self.test_set.images), bool)
                image_mask[self.image_indices_by_key[key][value]] = True
                subset.image_mask = _intersect_masks(subset.image_mask, image_mask)
        return subset

    def _canonicalize_value(self, key: str, value: str) -> str:
        known_values = self.values_by_key[key]
        if value in known_values or (key in STANDARD_BINS and _BIN_PATTERN.fullmatch(value)):
            return value
        for known_value in known_values:
            if normalize_class_name(known_value) == normalize_class_name(value):
                return known_value
        suggestion = format_suggestion(value, known_values[:_MAX_SUGGESTIONS])
        raise InputError(f"{self.test_set.annotation_path}: has no {key} '{value}'. {suggestion}")

    def _select_objects(self, key: str, value: str) -> np.ndarray:
        if key == "actor":
            return self.test_set.annotations.actor == value
        if key == "occlusion":
            lower_bound, upper_bound = _OCCLUSION_RANGES[value]
        else:
            lower_bound, upper_bound = map(float, value.replace("+", "-inf").split("-"))
        measurements = self.object_measurements[key]
        return (measurements >= lower_bound) & (measurements < upper_bound)
