"""The stages after the renderer: the sensor model, the final labels, and encoding."""

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from scenario_gen.core.seeds import derive_seed
from scenario_gen.dataset.records import ImageRecord, Record, Sample
from scenario_gen.io.images import encode_image
from scenario_gen.labeling.ignore_rules import finalize_label, get_geometric_ignore_reason
from scenario_gen.pipeline.labeling import SampleGeometry
from scenario_gen.renderers.base import RenderOutput
from scenario_gen.sensor.simulation import simulate_sensor

if TYPE_CHECKING:
    from scenario_gen.immersive.encoder import ImmersiveEncoder


@dataclass(frozen=True)
class RenderedSample:
    """A sample before JPEG encoding."""

    geometry: SampleGeometry
    images: tuple[np.ndarray, ...]  # (H, W, 3) uint8 RGB per camera
    record: Record  # with the final labels, and without checksums


def postprocess_sample(geometry: SampleGeometry, output: RenderOutput) -> RenderedSample:
    """Applies the sensor model to each view of `output`, and finalizes the labels of `geometry`."""
    views = [_postprocess_view(geometry, output, index) for index in range(len(geometry.cameras))]
    images, image_records = zip(*views, strict=True)
    record = Record(**geometry.record_fields, pictures=image_records, lighting=output.lighting, digests={})
    return RenderedSample(geometry, images, record)


def encode_sample(rendered: RenderedSample) -> Sample:
    """Returns the files of `rendered`, and its record with their checksums."""
    quality = rendered.geometry.spec.sensor.jpeg_quality
    image_files = {
        image_record.file: encode_image(image, "JPEG", quality=quality)
        for image, image_record in zip(rendered.images, rendered.record.pictures, strict=True)
    }
    return Sample.with_checksums(rendered.record, rendered.geometry.files | image_files)


def encode_immersive_sample(rendered: RenderedSample) -> Sample:
    """Returns `encode_sample(rendered)` with the panorama and the MPI-JPEG that its spec's `outputs` request."""
    # These modules import torch, which a worker needs for nothing else.
    from scenario_gen.immersive.encoder import add_immersive_outputs
    from scenario_gen.immersive.frames import MultiViewFrame

    sample = encode_sample(rendered)
    range_passes = [None] * len(rendered.images)
    frame = MultiViewFrame.from_record(sample.record, rendered.images, range_passes, rendered.geometry.scene)
    return add_immersive_outputs(sample, _get_immersive_encoder().encode_frame(frame, rendered.geometry.spec.outputs))


def _postprocess_view(geometry: SampleGeometry, output: RenderOutput, index: int) -> tuple[np.ndarray, ImageRecord]:
    view = output.views[index]
    camera = geometry.cameras[index]
    image_record = geometry.image_records[index]
    rules = geometry.spec.labels
    sensor_seed = derive_seed(geometry.seed, "sensor", camera.name)
    sensor_output = simulate_sensor(view.radiance, camera.lens, geometry.spec.sensor, sensor_seed, view.bloom_strength)
    labels = []
    for label in image_record.labels:
        reason = view.ignore_reasons.get(label.instance) or get_geometric_ignore_reason(label, rules, None)
        verdict = view.verdicts.get(label.instance)
        label = replace(label, ignore=reason)
        labels.append(finalize_label(label, sensor_output, output.extinction_per_m, verdict, rules.min_legibility))
    return sensor_output.image, replace(image_record, labels=tuple(labels), verification=view.verification)


@cache
def _get_immersive_encoder() -> "ImmersiveEncoder":
    from scenario_gen.immersive.encoder import ImmersiveEncoder

    return ImmersiveEncoder()
