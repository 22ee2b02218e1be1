"""Measures how often verification finds an object that is missing from a diffusion image, or hallucinated in it.

python -m benchmarks.verification [SEED [SCENE_COUNT]]

Each scene is generated with and without two random actors that have a scored label. Verifying one image against the
other's reference render makes those actors missing, or hallucinated.
"""

import sys
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenario_gen.pipeline.labeling import label_scene
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.diffusion.verification import ClassProbabilities, ReferenceRender, Thresholds, verify_labels
from testing import held_out

SCENE_COUNT = 20
REMOVED_ACTOR_COUNT = 2
LARGE_AREA_PX = 200
# By title, the counters of each rate's numerator and denominator.
RATES = {
    "missing objects found": ("missing_found", "removed"),
    "hallucinated objects found": ("hallucinated_found", "removed"),
    f"missing objects of {LARGE_AREA_PX} px or more found": ("large_missing_found", "large"),
    f"hallucinated objects of {LARGE_AREA_PX} px or more found": ("large_hallucinated_found", "large"),
    "errors per unmodified object": ("unmodified_errors", "unmodified"),
    "unmodified images that fail": ("failed_images", "images"),
}


class VerifiedView(NamedTuple):
    generated: ClassProbabilities
    expected: ClassProbabilities
    reference: ReferenceRender


def prepare_scene_pair(plan, key):
    """Returns the renderer's inputs for the complete and the reduced scene `key`, and the removed instance ids."""
    sampled = sample_scene(plan.scenario, *key)
    complete_input = plan.renderer.prepare_input(label_scene(plan, key, sampled)[1])
    scored_ids = {instance for reference in complete_input.references for instance in reference.class_name_by_instance}
    actors = [actor for actor in sampled.scene.actors if actor.instance_id in scored_ids]
    removed_indices = np.random.default_rng(key[0]).permutation(len(actors))[:REMOVED_ACTOR_COUNT]
    removed_actors = [actors[index] for index in removed_indices]
    reduced_scene = AcceleratedScene(sampled.scene.without_actors(removed_actors))
    reduced = replace(sampled, views=tuple(View(reduced_scene, view.camera) for view in sampled.views))
    removed_ids = {actor.instance_id + offset for actor in removed_actors for offset in range(len(actor.components))}
    return complete_input, plan.renderer.prepare_input(label_scene(plan, key, reduced)[1]), removed_ids


def iter_view_pairs(seed=held_out.SEED, scene_count=SCENE_COUNT, renderer="syntheocc-fe"):
    """Yields for each view the complete and the reduced VerifiedView, and the removed instance ids."""
    from scenario_gen.renderers.diffusion.verifiers import load_verifier

    plan = held_out.build_plan(renderer, scene_count, overrides=[f"seed={seed}"])
    scene_pairs = held_out.prepare_render_inputs(plan, prepare_scene_pair)
    verifier = load_verifier(plan.renderer.paths.verifier)
    sampler = held_out.load_sampler()

    def verify_views(render_input):
        images = held_out.generate_images(sampler, [render_input])
        return [
            VerifiedView(verifier(image), verifier(reference.image), reference)
            for image, reference in zip(images, render_input.references, strict=True)
        ]

    for complete_input, reduced_input, removed_ids in scene_pairs:
        for complete, reduced in zip(verify_views(complete_input), verify_views(reduced_input), strict=True):
            yield complete, reduced, removed_ids


def compute_rates(view_pairs, thresholds=Thresholds()):  # noqa: B008
    """Returns by title each rate of RATES over `view_pairs` at `thresholds`, and its denominator."""
    counts = Counter()
    for complete, reduced, removed_ids in view_pairs:
        unmodified = verify_labels(*complete, thresholds)
        missing = verify_labels(reduced.generated, complete.expected, complete.reference, thresholds)
        hallucinated = verify_labels(complete.generated, reduced.expected, reduced.reference, thresholds)
        counts.update(unmodified=len(unmodified.verdicts), unmodified_errors=unmodified.error_count)
        counts.update(images=1, failed_images=unmodified.error_count > 0)
        for instance_id in removed_ids & complete.reference.class_name_by_instance.keys():
            instance_mask = complete.reference.instance_ids == instance_id
            is_missing = missing.verdicts[instance_id] == "missing"
            is_hallucinated = any(mask[instance_mask].any() for _, mask in hallucinated.hallucinated_objects)
            counts.update(removed=1, missing_found=is_missing, hallucinated_found=is_hallucinated)
            if instance_mask.sum() >= LARGE_AREA_PX:
                counts.update(large=1, large_missing_found=is_missing, large_hallucinated_found=is_hallucinated)
    return {
        title: (counts[numerator] / max(counts[denominator], 1), counts[denominator])
        for title, (numerator, denominator) in RATES.items()
    }


if __name__ == "__main__":
    for title, (rate, count) in compute_rates(iter_view_pairs(*map(int, sys.argv[1:]))).items():
        print(f"{title}: {rate:.1%} of {count}")
