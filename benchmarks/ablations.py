"""Short training runs of the compact diffusion model, each of which changes one design choice.

python -m benchmarks.ablations DATASET OUTPUT_DIRECTORY [VARIANT]...
"""

import json
import sys
from pathlib import Path

import scenario_gen
from testing import held_out

DENOISER_STAGE = "{denoiser: {steps: 300, batch: 6, crop_px: 96, learning_rate: 3e-3, ema: 0.98}}"
DECODER_STAGE = "{decoder: {steps: 300, batch: 6, crop_px: 96, ema: 0.98}}"
NETWORK = {"canvas_px": 320, "widths": [32, 48, 64], "latent_channels": 8, "noise_scale": 4, "steps": 2, "guidance": 1}
NETWORK_CHANGES_BY_VARIANT = {
    "baseline": {},
    "learned-decoder": {},
    "perceptual-loss": {},
    "16-channels": {"latent_channels": 16},
    "class-numbers": {"shells": "numbers"},
    "noise-times-1.5": {"noise_scale": 1.5},
    "v-prediction": {"prediction": "v_prediction"},
}
SCENE_COUNT = 10


def train_variant(dataset_directory, output_directory, variant):
    """Returns the checkpoint of `variant`. `learned-decoder` continues from that of `baseline`."""
    overrides = [
        f"dataset={dataset_directory}",
        "model=syntheocc-fe",
        f"network={NETWORK | NETWORK_CHANGES_BY_VARIANT[variant]}",
        f"cache={output_directory}/cache",
    ]
    if variant == "learned-decoder":
        overrides += [f"init={output_directory}/baseline", f"stages={DECODER_STAGE}"]
    else:
        overrides.append(f"stages={DENOISER_STAGE}")
    if variant == "perceptual-loss":
        overrides.append(f"perceptual={held_out.PERCEPTUAL_LOSS_MODEL}")
    return scenario_gen.train("diffusion-compact", output_directory / variant, overrides)


def evaluate_checkpoint(checkpoint):
    inputs = held_out.prepare_render_inputs(held_out.build_plan("syntheocc-fe", SCENE_COUNT, checkpoint=checkpoint))
    images = held_out.generate_images(held_out.load_sampler(checkpoint), inputs)
    references = held_out.get_reference_renders(inputs)
    frechet_distance = held_out.FrechetDistance([reference.image for reference in references]).compute_distance(images)
    return held_out.compute_ious(images, references) | {"frechet": frechet_distance}


def main(dataset_directory, output_directory, *variants):
    for variant in variants or NETWORK_CHANGES_BY_VARIANT:
        checkpoint = train_variant(Path(dataset_directory).resolve(), Path(output_directory).resolve(), variant)
        print(json.dumps({"variant": variant} | evaluate_checkpoint(checkpoint)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
