"""The mIoU of the bundled diffusion model's images against their scenes, on held-out scenes and a held-out rig.

python -m benchmarks.fidelity [SCENE_COUNT]
"""

import sys

from testing import held_out

RIGS = {"surround4": held_out.SURROUND_RIG, "kitti360": held_out.HELD_OUT_RIG}


def main(scene_count=20):
    sampler = held_out.load_sampler()
    for renderer in held_out.DIFFUSION_RENDERERS:
        for rig_name, rig in RIGS.items():
            inputs = held_out.prepare_render_inputs(held_out.build_plan(renderer, scene_count, rig))
            references = held_out.get_reference_renders(inputs)
            print(renderer, rig_name, held_out.compute_ious(held_out.generate_images(sampler, inputs), references))
            reference_images = [reference.image for reference in references]
            print("  reference renders", held_out.compute_ious(reference_images, references), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
