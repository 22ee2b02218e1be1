"""MIVIFI's central experiment: generating fisheye images of content that training showed only in perspective cameras.

scenario-gen generate domain-a -o DIRECTORY/a
scenario-gen generate domain-b -o DIRECTORY/b
python -m benchmarks.cross_domain DIRECTORY [MODEL]...   trains these models, or trains and scores all three
"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import scenario_gen
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.classes import OBJECT_CLASSES
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.models.checker import Checker
from scenario_gen.models.hub import resolve_checkpoint_directory
from scenario_gen.pipeline.labeling import label_scene
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.renderers.diffusion.renderer import DiffusionRenderer
from testing import held_out


class Variant(NamedTuple):
    renderer: str
    domains: str
    loss_mask: bool


VARIANTS = {
    "syntheocc-fe": Variant("syntheocc-fe", "a", loss_mask=True),
    "mivifi": Variant("mivifi", "ab", loss_mask=True),
    "mivifi-unmasked": Variant("mivifi", "ab", loss_mask=False),
}
SCENE_COUNT = 100
DOMAIN_B_MAX_ELEVATION_DEG = 30
RIG = "{preset: kitti360, width_px: 320}"
CONDITIONS = {"day": "{time: day}", "night": "{time: night}", "rain": "{weather: rain}"}
SCENE_OVERRIDES = [
    "scene={layout: {choice: [residential, urban, intersection]}}",
    """edits=[{add: {class: person, name: added, at: [{uniform: [-1, 3]}, {uniform: [2.6, 4.5]}],
    yaw_deg: {uniform: [0, 360]}}}]""",
]


def train_variant(directory, name):
    variant = VARIANTS[name]
    overrides = [
        f"model={variant.renderer}",
        f"dataset={[str(directory / domain) for domain in variant.domains]}",
        f"loss_mask={variant.loss_mask}",
        f"cache={directory}/cache",
        "network={canvas_px: 256, widths: [32, 48, 64], latent_channels: 8, steps: 3}",
        "stages={denoiser: {steps: 1300, batch: 8, crop_px: 96, learning_rate: 3e-3, ema: 0.98}}",
        "class_balance=0.8",
        f"perceptual={held_out.PERCEPTUAL_LOSS_MODEL}",
    ]
    return scenario_gen.train("diffusion-compact", directory / name, overrides)


def prepare_sample(plan, key):
    """Returns the DiffusionInput of sample `key`, and the mask of the added person in its first view, if verifiable."""
    _, request = label_scene(plan, key, sample_scene(plan.scenario, *key))
    render_input = plan.renderer.prepare_input(request)
    reference = render_input.references[0]
    for label in request.labels[0]:
        if label.actor == "added" and label.instance in reference.class_name_by_instance:
            return render_input, reference.instance_ids == label.instance
    return render_input, None


def prepare_samples(directory, renderer_name):
    """Returns the DiffusionInputs of the held-out scenes by condition, and the daytime masks of the added person."""
    overrides = [*SCENE_OVERRIDES, "conditions={}"]
    plan = held_out.build_plan(renderer_name, SCENE_COUNT, RIG, directory / renderer_name, overrides)
    # Validation would reject or ignore the conditions and classes that a checkpoint was not trained on.
    paths = plan.renderer.paths
    renderer = DiffusionRenderer(replace(paths, config=paths.config.model_copy(update={"classes": OBJECT_CLASSES})))
    sweep = f"conditions={{sweep: [{', '.join(CONDITIONS.values())}]}}"
    scenario = held_out.build_plan("raytrace", SCENE_COUNT, RIG, overrides=[*SCENE_OVERRIDES, sweep]).scenario
    samples = held_out.prepare_render_inputs(replace(plan, scenario=scenario, renderer=renderer), prepare_sample)
    inputs, person_masks = zip(*samples, strict=True)
    inputs_by_condition = {name: inputs[index :: len(CONDITIONS)] for index, name in enumerate(CONDITIONS)}
    return inputs_by_condition, person_masks[:: len(CONDITIONS)]


def compute_ious_outside_domain_b(images, inputs):
    masks = []
    for sample in inputs:
        for view_index, camera in enumerate(sample.cameras):
            pixel_rays = get_pixel_rays(sample.get_verification_lens(view_index))
            ray_z = pixel_rays.to_image(pixel_rays.rays @ camera.ego_from_camera[2, :3])
            masks.append(np.abs(ray_z) > np.sin(np.radians(DOMAIN_B_MAX_ELEVATION_DEG)))
    return held_out.compute_ious(images, held_out.get_reference_renders(inputs), masks)


def compute_metrics(images_by_condition, inputs_by_condition, person_masks):
    """Each list of images has both views of each scene. The first view contains the added person."""
    segmenter = Checker.from_checkpoint(resolve_checkpoint_directory(None, "segmenter"))
    is_night, is_rain = {}, {}
    for condition, images in images_by_condition.items():
        predictions = [segmenter.predict_segmentation(image)[2:] for image in images[::2]]
        is_night[condition] = np.array([time_of_day == "night" for time_of_day, _ in predictions])
        is_rain[condition] = np.array([weather == "rain" for _, weather in predictions])
    person_indices = [segmenter.config.classes.index(name) for name in ("person", "rider")]
    is_person_detected = [
        np.isin(segmenter.predict_class_indices(image)[mask], person_indices).mean() > 0.5
        for image, mask in zip(images_by_condition["day"][::2], person_masks, strict=True)
        if mask is not None
    ]
    return {
        "night": is_night["night"].mean(),
        "rain": is_rain["rain"].mean(),
        "person": (np.mean(is_person_detected).round(3), len(is_person_detected)),
        "unprompted night or rain": (is_night["day"] | is_rain["day"]).mean(),
        "outside B's field": compute_ious_outside_domain_b(
            [image for images in images_by_condition.values() for image in images],
            [sample for inputs in inputs_by_condition.values() for sample in inputs],
        ),
    }


def score_variants(directory):
    renderer_names = {variant.renderer for variant in VARIANTS.values()}
    samples_by_renderer = {name: prepare_samples(directory, name) for name in renderer_names}
    rows = []
    for name in (*VARIANTS, "raytrace"):
        inputs_by_condition, person_masks = samples_by_renderer[VARIANTS.get(name, VARIANTS["mivifi"]).renderer]
        images_by_condition = {}
        for condition, inputs in inputs_by_condition.items():
            if name == "raytrace":
                images = [reference.image for reference in held_out.get_reference_renders(inputs)]
            else:
                images = held_out.generate_images(held_out.load_sampler(directory / name), inputs)
            images_by_condition[condition] = images
        print(name, compute_metrics(images_by_condition, inputs_by_condition, person_masks), flush=True)
        tiles = [
            Image.fromarray(images[image_index]).resize((240, 240))
            for image_index in (0, 2)
            for images in images_by_condition.values()
        ]
        rows.append((f"{name}: an added person by day, at night and in rain", tiles))
    make_image_grid(rows).save(directory / "cross-domain.jpg", quality=88)


def main(directory, *names):
    directory = Path(directory).resolve()
    for name in names or VARIANTS:
        train_variant(directory, name)
    if not names:
        score_variants(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
