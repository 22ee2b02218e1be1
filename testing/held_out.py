"""Scenes that no bundled model was trained on, and the metrics that the diffusion benchmarks share."""

import io
import os

import numpy as np
from PIL import Image

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.errors import Failure
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.engine.stages import Job, TaskStage
from scenario_gen.io.images import encode_image
from scenario_gen.pipeline.labeling import label_scene
from scenario_gen.pipeline.plan import Plan
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.renderers.diffusion.canvas import warp_from_canvas

SEED = 7000
PERCEPTUAL_LOSS_MODEL = "timm/resnet18.a1_in1k"  # for training; no metric here uses it
DIFFUSION_RENDERERS = ("syntheocc-fe", "mivifi")
SURROUND_RIG = "{preset: surround4, width_px: 480}"
HELD_OUT_RIG = "{preset: kitti360, width_px: 400}"
_GPU_BATCH_SIZE = 8


def build_plan(renderer, scene_count, rig=SURROUND_RIG, checkpoint=None, overrides=()):
    """Returns the plan for `scene_count` scenes of training-mix under a seed that no training used."""
    renderer_keys = f"name: {renderer}" + (f", checkpoint: {checkpoint}" if checkpoint else "")
    defaults = [f"seed={SEED}", f"samples={scene_count}", f"rig={rig}", "sensor={}", f"renderer={{{renderer_keys}}}"]
    return Plan.from_scenario(load_scenario("training-mix", [*defaults, *overrides]))


def map_in_parallel(function, items):
    """Returns `function`'s result for each of `items`, from BENCHMARK_WORKERS processes or one per core."""
    executor = LocalExecutor(int(os.environ.get("BENCHMARK_WORKERS", 0)) or os.cpu_count())
    results = [result for _, result in executor.run_job(Job([TaskStage(function)]), items)]
    for result in results:
        if isinstance(result, Failure):
            raise result.to_exception()
    return results


def prepare_render_input(plan, key):
    """Returns the DiffusionInput of the sample `key` of `plan`."""
    _, request = label_scene(plan, key, sample_scene(plan.scenario, *key))
    return plan.renderer.prepare_input(request)


def prepare_render_inputs(plan, prepare=prepare_render_input):
    """Returns `prepare(plan, key)` for each sample of `plan`."""
    return map_in_parallel(lambda key: prepare(plan, key), plan.sample_keys)


def generate_images(sampler, inputs, attempt=1):
    """Returns every view of the DiffusionInputs `inputs` at its reference render's size, after JPEG compression."""
    from scenario_gen.models.diffusion.sampler import ViewBatch
    from scenario_gen.renderers.diffusion.model import build_view_batch

    batch_size = _GPU_BATCH_SIZE if sampler.device.type == "cuda" else 1
    images = []
    for start in range(0, len(inputs), batch_size):
        samples = inputs[start : start + batch_size]
        batches = [build_view_batch(sample, list(range(len(sample.cameras))), attempt) for sample in samples]
        canvas_images = iter(sampler(ViewBatch.concatenate_views(batches)))
        for sample in samples:
            for view_index, canvas in enumerate(sample.canvases):
                image = warp_from_canvas(next(canvas_images), canvas.lens, sample.get_verification_lens(view_index))
                images.append(np.array(Image.open(io.BytesIO(encode_image(image, "JPEG", quality=92)))))
    return images


def load_sampler(checkpoint=None, **options):
    from scenario_gen.models.diffusion.denoiser import Denoiser
    from scenario_gen.models.diffusion.sampler import DiffusionSampler
    from scenario_gen.models.hub import resolve_checkpoint_directory

    return DiffusionSampler(Denoiser.from_checkpoint(resolve_checkpoint_directory(checkpoint, "diffusion")), **options)


def get_reference_renders(inputs):
    return [reference for sample in inputs for reference in sample.references]


def compute_ious(images, references, masks=None):
    """Scores the bundled segmenter on `images` against the exact semantic passes, without ego and no-ray pixels."""
    from evaluation.quality.networks import MIOU_INDEX_BY_CLASS_ID, MeanIoU, Segmenter

    segment, mean_iou = Segmenter(), MeanIoU()
    for image, reference, mask in zip(images, references, masks or [True] * len(references), strict=True):
        with enable_half_precision():
            mean_iou.add_prediction(
                segment(image),
                MIOU_INDEX_BY_CLASS_ID[reference.class_ids],
                (reference.class_ids < CLASS_ID["ego"]) & mask,
            )
    return mean_iou.compute_metrics()


class FrechetDistance:
    """The Fréchet distance of DINOv2's features to those of `real_images`, and the diversity between two seeds."""

    def __init__(self, real_images):
        from evaluation.quality.networks import load_proxy_metrics
        from scenario_gen.models import DINOV2

        self.perceptual_metrics = load_proxy_metrics(os.environ.get("BENCHMARK_DINOV2", DINOV2))
        self.reference_features = self.extract_features(real_images)

    def extract_features(self, images):
        from evaluation.quality.distances import extract_features

        with enable_half_precision():
            return extract_features(self.perceptual_metrics.extract_features, images)

    def compute_distance(self, images):
        from evaluation.quality.distances import compute_frechet_distance

        return round(compute_frechet_distance(self.extract_features(images), self.reference_features), 1)

    def compute_diversity(self, images, other_images):
        from evaluation.quality.distances import preprocess_image

        with enable_half_precision():
            distances = [
                self.perceptual_metrics.compute_distances(preprocess_image(image), preprocess_image(other)).item()
                for image, other in zip(images, other_images, strict=False)
            ]
        return round(float(np.mean(distances)), 3)


def enable_half_precision():
    from scenario_gen.models.checkpoint import autocast_bfloat16
    from scenario_gen.models.device import select_device

    return autocast_bfloat16(select_device())
