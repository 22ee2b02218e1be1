"""Renders a few samples, with their labels and a map, into one image."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import Image

from scenario_gen.core.errors import Failure, InputError
from scenario_gen.dataset.dataset import open_dataset
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.io.files import atomic_write_path
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.io.overwrite import reject_input_overwrite
from scenario_gen.pipeline.plan import Plan
from scenario_gen.pipeline.postprocessing import RenderedSample
from scenario_gen.pipeline.sampling import SampledScene
from scenario_gen.pipeline.stages import StageHooks, build_job
from scenario_gen.raycast.view import View
from scenario_gen.renderers.base import Renderer, RenderRequest
from scenario_gen.review.contact_sheet import compute_tile_width, format_sample_title
from scenario_gen.review.overlays import draw_labels, render_top_down_map
from scenario_gen.spec.validation import StrictModel

MAX_PREVIEW_SAMPLES = 32
_FORMAT_BY_SUFFIX = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MIN_VIEW_SIZE_PX = 8
Row = tuple[str, list[Image.Image]]  # a title, and the tiles


def write_preview(plan: Plan, output_path: Path, sample_count: int, process_count: int) -> None:
    """Writes the first `sample_count` samples of `plan` to `output_path`, using `process_count` forked processes."""
    image_format = _FORMAT_BY_SUFFIX.get(output_path.suffix.lower())
    if not image_format or output_path.is_dir():
        raise InputError(f"output must be a .png or .jpg file; got {output_path}.")
    reject_input_overwrite(output_path, plan.list_input_files())
    for scene in plan.real_scene_specs:
        if scene.source == "dataset" and scene.path:
            reject_input_overwrite(output_path, open_dataset(scene.path).list_image_locations())
    keys = list(islice(plan.sample_keys, min(sample_count, MAX_PREVIEW_SAMPLES)))
    hooks = StageHooks(
        # A model's output depends on the ratio of the camera's resolution to its own.
        transform_scene=None if plan.renderer.uses_model else _downscale_scene,
        inspect_input=partial(_render_debug_tiles, plan.renderer),
        finish_sample=_build_rows,
    )
    # A model starts threads, after which forking is unsafe.
    workers = 1 if plan.renderer.uses_model else min(process_count, len(keys))
    rows: list[Row] = []
    for _, result in LocalExecutor(workers, use_fork=True).run_job(build_job(plan, hooks=hooks), keys):
        if isinstance(result, Failure):
            raise result.to_exception()
        rows += result
    with atomic_write_path(output_path) as temporary_path:
        make_image_grid(rows).save(temporary_path, image_format, compress_level=1, quality=88)


def _get_tile_width(view_count: int) -> int:
    return compute_tile_width(view_count + 1)  # the map is one more tile


def _downscale_scene(sampled: SampledScene) -> SampledScene:
    """Reduces the views to the size of a tile, and scales the spec's values in pixels alike."""
    min_width_px = min(view.camera.lens.size_px[0] for view in sampled.views)
    scale = min(_get_tile_width(len(sampled.views)) / min_width_px, 1)

    def scale_fields(section: StrictModel, names: Iterable[str]) -> StrictModel:
        return section.model_copy(update={name: getattr(section, name) * scale for name in names})

    def downscale_view(view: View) -> View:
        width, height = (max(round(size * scale), _MIN_VIEW_SIZE_PX) for size in view.camera.lens.size_px)
        return View(view.accelerated_scene, view.camera.with_resolution((width, height)))

    changes = {
        "labels": scale_fields(sampled.spec.labels, ["min_size_px"]),
        "sensor": scale_fields(sampled.spec.sensor, ["blur_px", "fringe_px"]),
        "outputs": (),
    }
    views = tuple(map(downscale_view, sampled.views))
    return replace(sampled, spec=sampled.spec.model_copy(update=changes), views=views)


def _render_debug_tiles(
    renderer: Renderer, sampled: SampledScene, request: RenderRequest, render_input: Any
) -> tuple[Image.Image, list[Row]]:
    """Returns the top-down map, and the renderer's own rows."""
    cameras = tuple(view.camera for view in sampled.views)
    tile_width = _get_tile_width(len(cameras))
    width, height = cameras[0].lens.size_px
    tile_height = max(round(height * tile_width / width), 1)
    rows = [
        (title, [draw_labels(image, (), tile_width) for image in images])
        for title, images in renderer.render_debug_images(request, render_input).items()
    ]
    return render_top_down_map(sampled.views[0].accelerated_scene, cameras, tile_height), rows


def _build_rows(rendered: RenderedSample, debug_tiles: tuple[Image.Image, list[Row]]) -> list[Row]:
    top_down_map, debug_rows = debug_tiles
    tile_width = _get_tile_width(len(rendered.images))
    tiles = [
        draw_labels(image, image_record.labels, tile_width)
        for image, image_record in zip(rendered.images, rendered.record.pictures, strict=True)
    ]
    return [(format_sample_title(rendered.record), [*tiles, top_down_map]), *debug_rows]
