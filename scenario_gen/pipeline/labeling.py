"""The stage that reads labels and render passes off a sampled scene, before it is rendered."""

import io
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenario_gen.cameras.rig import Camera
from scenario_gen.dataset.captions import build_template_caption
from scenario_gen.dataset.records import ImageRecord, build_sample_path
from scenario_gen.io.images import encode_image
from scenario_gen.io.paths import make_slug
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.pipeline.plan import Plan, SampleKey
from scenario_gen.pipeline.sampling import SampledScene
from scenario_gen.raycast.view import View
from scenario_gen.renderers.base import RenderRequest
from scenario_gen.scene.scene import Scene
from scenario_gen.scene.storage import serialize_scene
from scenario_gen.spec.schema import RENDER_PASS_OUTPUTS, Spec


@dataclass(frozen=True)
class SampleGeometry:
    """Everything about a sample that does not depend on its pixels. It can be pickled."""

    spec: Spec
    seed: int
    cameras: tuple[Camera, ...]
    image_records: tuple[ImageRecord, ...]  # with geometric labels
    record_fields: dict[str, Any]
    files: dict[str, bytes]  # the render passes and the scene, by relative path
    scene: Scene | None  # only if the immersive outputs need it


def label_scene(plan: Plan, key: SampleKey, sampled: SampledScene) -> tuple[SampleGeometry, RenderRequest]:
    """Computes the labels and render passes of `sampled`, the scene of sample `key`, and the request to render it."""
    spec = sampled.spec
    sample_id = plan.format_sample_id(key)
    files: dict[str, bytes] = {}
    image_records = []
    for view in sampled.views:
        pass_paths = {}
        for name in spec.outputs:
            if name in RENDER_PASS_OUTPUTS:
                suffix, content = _encode_render_pass(view, name)
                path = build_sample_path(name, sampled.split, sample_id, f"-{make_slug(view.camera.name)}{suffix}")
                pass_paths[name] = path
                files[path] = content
        labels = compute_view_labels(view)
        image_records.append(ImageRecord.from_camera(view.camera, sampled.split, sample_id, labels, layers=pass_paths))
    scene_path = None
    if "scene" in spec.outputs:
        scene_path = build_sample_path("scenes", sampled.split, sample_id, ".npz")
        files[scene_path] = serialize_scene(sampled.scene)

    conditions = spec.conditions.model_dump(include={"time", "weather", "prompt"}, exclude_none=True)
    prompt = spec.conditions.prompt if plan.renderer.uses_prompt else None
    caption = build_template_caption(conditions, image_records, sampled.scene.is_indoors, prompt)
    visible_names = {label.actor for image_record in image_records for label in image_record.labels}
    actor_names = (actor.name for actor in sampled.scene.actors if actor.name and actor.is_edited)
    record_fields = {
        "id": sample_id,
        "scenario": spec.name,
        "scene": sampled.scene_id,
        "split": sampled.split,
        "renderer": spec.renderer.name,
        "label_source": plan.renderer.label_source,
        "conditions": conditions | {"lens": spec.sensor.soiling},
        "caption": caption,
        "time_s": spec.time_s,
        "sweep": plan.scenario.get_swept_values(spec),
        "unmatched_edits": sampled.unmatched_edits,
        "unseen_actors": tuple(name for name in actor_names if name not in visible_names),
        "scene_file": scene_path,
        "ego_size_m": sampled.rig.ego.size_m if sampled.rig.is_ego_visible else None,
        "source_sample": sampled.source_sample,
    }
    geometry = SampleGeometry(
        spec=spec,
        seed=sampled.seed,
        cameras=tuple(view.camera for view in sampled.views),
        image_records=tuple(image_records),
        record_fields=record_fields,
        files=files,
        scene=sampled.scene if plan.has_immersive_outputs else None,
    )
    labels_by_view = tuple(image_record.labels for image_record in image_records)
    return geometry, RenderRequest(spec, sampled.seed, sampled.views, labels_by_view, caption)


def _encode_render_pass(view: View, name: str) -> tuple[str, bytes]:
    """Returns the file suffix and the content of the pass `name`."""
    if name == "range":
        buffer = io.BytesIO()
        np.save(buffer, view.render_range_pass())
        return ".npy", buffer.getvalue()
    ids = view.render_semantic_pass() if name == "semantic" else view.render_instance_pass()
    return ".png", encode_image(ids, "PNG", compress_level=3)
