"""Finds the objects that are missing from a generated image, and those that the model hallucinated.

The verifier also runs on a ray-traced reference render. An object that it does not find there is left unchecked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from scenario_gen.core.classes import CLASS_GROUPS as BASE_GROUPS
from scenario_gen.core.classes import CLASS_ID, OBJECT_CLASSES
from scenario_gen.core.labels import Mask, Verdict
from scenario_gen.dataset.records import HallucinatedObject, Verification

_CONFUSABLE_GROUPS = (
    BASE_GROUPS["person"],
    BASE_GROUPS["vehicle"],
    (*BASE_GROUPS["bicycle"], "scooter", "wheelchair"),
)
_OTHER_CLASSES = tuple(name for name in OBJECT_CLASSES if not any(name in group for group in _CONFUSABLE_GROUPS))
CLASS_GROUPS = (*_CONFUSABLE_GROUPS, _OTHER_CLASSES)
GROUP_INDEX_BY_CLASS = {name: group_index for group_index, group in enumerate(CLASS_GROUPS) for name in group}
_PROBABILITY_EPSILON = 0.01  # keeps one pixel of probability 0 from making a geometric mean 0
# A detection box that is slightly too large leaves a thin border, which a morphological opening of this size removes.
_DETECTOR_OPENING_PX = 11


@dataclass(frozen=True)
class Thresholds:
    """Tuned with benchmarks/verification.py on a seed other than the published one. Retune them for a new verifier."""

    min_reference_score: float = 0.005  # an object with a lower score in the reference render is unchecked
    min_score_ratio: float = 0.3  # of an object's score in the generated image to its score in the reference render
    # A pixel is hallucinated above this probability that it has a class in the generated image only.
    hallucination_probability: float = 0.8
    detector_hallucination_probability: float = 0.9  # the same threshold if the verifier is a detector
    min_hallucination_area_px: int = 12


class ClassProbabilities(NamedTuple):
    """The output of a verifier for one image."""

    group_probabilities: np.ndarray  # (len(CLASS_GROUPS), H, W)
    boundary_probabilities: np.ndarray | None  # (H, W) probability of an instance boundary; None from a detector


@dataclass(frozen=True)
class ReferenceRender:
    """The ray-traced image of a view at the verification resolution, with its semantic and instance passes."""

    image: np.ndarray  # (H, W, 3) uint8 sRGB
    class_ids: np.ndarray  # (H, W) uint8
    instance_ids: np.ndarray  # (H, W) uint16
    class_name_by_instance: dict[int, str]  # the instances to verify: those whose label is not ignored


@dataclass(frozen=True)
class VerificationResult:
    verdicts: dict[int, Verdict]  # by instance id
    hallucinated_objects: list[tuple[str, np.ndarray]]  # the first class name of the group, and an (H, W) bool mask

    @property
    def error_count(self) -> int:
        return len(self.hallucinated_objects) + list(self.verdicts.values()).count("missing")


def compute_instance_boundaries(instance_ids: np.ndarray) -> np.ndarray:
    """Returns an (H, W) bool mask of the pixels on both sides of each boundary in `instance_ids`."""
    return cv2.morphologyEx(instance_ids, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0


def compute_instance_scores(probabilities: ClassProbabilities, reference: ReferenceRender) -> dict[int, float]:
    """Returns a score in [0, 1] for the presence of each instance of `reference`, by instance id.

    The score is the class probability over the mask times the boundary probability over its boundary. The second
    factor distinguishes an object from one of the same class behind it.
    """
    instance_count = max(reference.class_name_by_instance, default=0) + 1

    def compute_geometric_means(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        # With an arithmetic mean, the part of an object that overlaps another could compensate for the rest.
        instance_ids = reference.instance_ids[mask]
        log_sums = np.bincount(instance_ids, np.log(values[mask] + _PROBABILITY_EPSILON), instance_count)
        pixel_counts = np.bincount(instance_ids, minlength=instance_count)
        return (np.exp(log_sums / np.maximum(pixel_counts, 1)) - _PROBABILITY_EPSILON).clip(0) * (pixel_counts > 0)

    object_mask = reference.instance_ids > 0
    group_scores = [compute_geometric_means(group, object_mask) for group in probabilities.group_probabilities]
    boundary_scores = np.ones(instance_count)
    if probabilities.boundary_probabilities is not None:
        boundary_mask = object_mask & compute_instance_boundaries(reference.instance_ids)
        boundary_scores = compute_geometric_means(probabilities.boundary_probabilities, boundary_mask)
    return {
        instance_id: float(group_scores[GROUP_INDEX_BY_CLASS[class_name]][instance_id] * boundary_scores[instance_id])
        for instance_id, class_name in reference.class_name_by_instance.items()
    }


def verify_labels(
    generated: ClassProbabilities,
    expected: ClassProbabilities,
    reference: ReferenceRender,
    thresholds: Thresholds = Thresholds(),
) -> VerificationResult:
    """Finds missing and hallucinated objects.

    `generated` is the verifier's output on the generated image, and `expected` its output on `reference.image`.
    """
    reference_scores = compute_instance_scores(expected, reference)
    verdicts: dict[int, Verdict] = {}
    for instance_id, score in compute_instance_scores(generated, reference).items():
        reference_score = reference_scores[instance_id]
        if score >= thresholds.min_score_ratio * max(reference_score, thresholds.min_reference_score):
            verdicts[instance_id] = "confirmed"
        elif reference_score >= thresholds.min_reference_score:
            verdicts[instance_id] = "missing"
        else:
            verdicts[instance_id] = "unchecked"
    return VerificationResult(verdicts, list(_find_hallucinated_objects(generated, expected, reference, thresholds)))


def build_verification_record(result: VerificationResult, attempt_count: int, size_px: tuple[int, int]) -> Verification:
    """Converts `result` to its stored form, with masks resized to the camera's (width, height) `size_px`."""
    hallucinated_objects = []
    for class_name, mask in result.hallucinated_objects:
        mask = cv2.resize(mask.view(np.uint8), size_px, interpolation=cv2.INTER_NEAREST_EXACT)
        hallucinated_objects.append(
            HallucinatedObject(class_name, Mask.from_array(mask), cv2.boundingRect(mask), int(mask.sum()))
        )
    return Verification(result.error_count == 0, attempt_count, tuple(hallucinated_objects))


def _find_hallucinated_objects(
    generated: ClassProbabilities, expected: ClassProbabilities, reference: ReferenceRender, thresholds: Thresholds
) -> Iterator[tuple[str, np.ndarray]]:
    is_detector = generated.boundary_probabilities is None
    threshold = thresholds.detector_hallucination_probability if is_detector else thresholds.hallucination_probability
    opening_px = _DETECTOR_OPENING_PX if is_detector else 1
    for class_names, generated_probability, expected_probability in zip(
        CLASS_GROUPS, generated.group_probabilities, expected.group_probabilities, strict=True
    ):
        group_mask = np.isin(reference.class_ids, [CLASS_ID[name] for name in class_names]).view(np.uint8)
        is_outside_group = cv2.dilate(group_mask, np.ones((3, 3), np.uint8)) == 0
        candidate_mask = is_outside_group & (reference.class_ids < CLASS_ID["ego"])
        candidate_mask &= generated_probability * (1 - expected_probability) > threshold
        component_count, component_ids, statistics, _ = cv2.connectedComponentsWithStats(
            cv2.morphologyEx(candidate_mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((opening_px, opening_px), np.uint8))
        )
        for component_id in range(1, component_count):
            if statistics[component_id, cv2.CC_STAT_AREA] >= thresholds.min_hallucination_area_px:
                yield class_names[0], component_ids == component_id
