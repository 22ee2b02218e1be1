"""Renders the figure in docs/diffusion.md: the MPI, both diffusion renderers and the ray tracer, on held-out scenes.

python -m benchmarks.side_by_side docs/images/diffusion.jpg
"""

import sys

from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.classes import CLASS_PALETTE
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.review.overlays import draw_labels
from testing import held_out

RIG = """{ego_body: false, cameras: [{name: front, position_m: [3.7, 0, 1], pitch_deg: 10,
    lens: {model: equidistant, fov_deg: 190, size_px: [400, 400]}}]}"""
CONDITIONS = ("{time: day}", "{time: day, weather: rain}", "{time: night}")


def render_row(sampler, scene_index, conditions):
    """Returns the title and the tiles of one row."""
    inputs = []
    for renderer in held_out.DIFFUSION_RENDERERS:
        plan = held_out.build_plan(renderer, len(CONDITIONS), RIG, overrides=[f"conditions={conditions}"])
        inputs.append(held_out.prepare_render_input(plan, (scene_index, 0)))
    sample = inputs[0]
    valid_mask = get_pixel_rays(sample.cameras[0].lens).get_valid_mask()
    images = [
        CLASS_PALETTE[sample.warp_first_hit_class(0)] * valid_mask[..., None],
        *(held_out.generate_images(sampler, [render_input])[0] for render_input in inputs),
        sample.references[0].image,
    ]
    title = f"{sample.caption.split(', with')[0]}: semantic MPI | syntheocc-fe | mivifi | raytrace"
    return title, [draw_labels(image, (), 400) for image in images]


def main(output_path):
    sampler = held_out.load_sampler()
    rows = [render_row(sampler, scene_index, conditions) for scene_index, conditions in enumerate(CONDITIONS)]
    make_image_grid(rows).save(output_path, quality=88)


if __name__ == "__main__":
    main(sys.argv[1])
