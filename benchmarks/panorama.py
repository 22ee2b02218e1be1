"""Measures Dream360 on the held-out panoramas in each DIRECTORY, with the bundled or the given checkpoints.

python -m benchmarks.panorama outpaint DIRECTORY... [--checkpoint DIR]... [--limit N]
python -m benchmarks.panorama codes DIRECTORY... --checkpoint DIR...
python -m benchmarks.panorama time DIRECTORY
"""

import argparse
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.sampling import get_peak_memory_bytes
from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.immersive.inputs import load_single_image_frame
from scenario_gen.immersive.outpaint import outpaint_panorama
from scenario_gen.immersive.stitch import Panorama, create_panorama_camera
from scenario_gen.io.images import list_image_paths, read_image
from scenario_gen.models.checkpoint import denormalize_images, normalize_images
from scenario_gen.training.panorama_masks import compute_panorama_rays, compute_visibility_mask, sample_view_parameters
from testing.held_out import FrechetDistance

HEIGHT_PX = 512
PATCH_SIZE_PX = 160
PATCH_STRIDE_PX = 16
PATCHES_PER_IMAGE = 5


def resize_panorama(image, height_px):
    return cv2.resize(image, (2 * height_px, height_px), interpolation=cv2.INTER_AREA)


def mask_panorama(image, seed):
    """Returns `image` as a Panorama that is observed only by a random view of `seed`, as in training."""
    torch.manual_seed(seed)
    view_parameters = torch.tensor(sample_view_parameters(np.random.default_rng(seed)))[None]
    observed_mask = compute_visibility_mask(view_parameters, compute_panorama_rays(HEIGHT_PX))[0, 0].numpy() > 0
    return Panorama(
        camera=create_panorama_camera(np.zeros(3), HEIGHT_PX),
        image=image * observed_mask[..., None],
        observed_mask=observed_mask,
        instance_ids=np.zeros(observed_mask.shape, np.uint16),
        range_m=np.ones(observed_mask.shape, np.float32),
    )


def sample_patch_slices(observed_mask, seed):
    """Returns random patches of which at least 90% is outside `observed_mask`."""
    hole_fractions = cv2.boxFilter((~observed_mask).astype(np.float32), -1, (PATCH_SIZE_PX,) * 2, anchor=(0, 0))
    candidates = np.argwhere(hole_fractions[:-PATCH_SIZE_PX:PATCH_STRIDE_PX, :-PATCH_SIZE_PX:PATCH_STRIDE_PX] > 0.9)
    corners = PATCH_STRIDE_PX * np.random.default_rng(seed).permutation(candidates)[:PATCHES_PER_IMAGE]
    return [np.s_[top : top + PATCH_SIZE_PX, left : left + PATCH_SIZE_PX] for top, left in corners]


def describe_seam(images):
    """Compares the difference across the left and right edges of `images` with that of other adjacent columns."""
    differences = [np.abs(image.astype(int) - np.roll(image, 1, axis=1)).mean(axis=(0, 2)) for image in images]
    seam, *others = np.mean(differences, axis=0)
    return f"{seam / np.mean(others):.2f} times the mean; {np.mean(others >= seam):.0%} of the others are as large"


def inpaint_panoramas(panoramas, method):
    return [cv2.inpaint(panorama.image, (~panorama.observed_mask).view(np.uint8), 3, method) for panorama in panoramas]


def measure_outpainting(images, checkpoints):
    panoramas = [mask_panorama(image, seed) for seed, image in enumerate(images)]
    patch_slices = [sample_patch_slices(panorama.observed_mask, seed) for seed, panorama in enumerate(panoramas)]

    def extract_patches(results):
        return [image[patch] for image, patches in zip(results, patch_slices, strict=True) for patch in patches]

    frechet = FrechetDistance(extract_patches(images))
    print(f"{len(images)} panoramas, {sum(map(len, patch_slices))} patches")
    for name, method in (("Telea", cv2.INPAINT_TELEA), ("Navier-Stokes", cv2.INPAINT_NS)):
        results = inpaint_panoramas(panoramas, method)
        print(f"OpenCV, {name}:", frechet.compute_distance(extract_patches(results)), flush=True)
    for checkpoint in checkpoints:
        model = ImmersiveEncoder(checkpoint).outpainter
        results = [outpaint_panorama(panorama, model, seed).image for seed, panorama in enumerate(panoramas)]
        distance = frechet.compute_distance(extract_patches(results))
        print(f"{checkpoint or 'bundled'}: {distance}, seam {describe_seam(results)}", flush=True)


@torch.inference_mode()
def measure_reconstruction(images, checkpoints):
    for checkpoint in checkpoints:
        model = ImmersiveEncoder(checkpoint).outpainter
        height_px = model.config.network.height_px
        row_weights = np.sin((np.arange(height_px) + 0.5) * np.pi / height_px)
        used_tokens = set()
        psnrs = []
        for image in images:
            model_input = resize_panorama(image, height_px)
            reconstruction, _, tokens = model.target(normalize_images(model_input[None], model.device))
            row_errors = np.square(denormalize_images(reconstruction)[0] - model_input.astype(float)).mean(axis=(1, 2))
            psnrs.append(10 * np.log10(255**2 / np.average(row_errors, weights=row_weights)))
            used_tokens.update(tokens.flatten().tolist())
        used_fraction = len(used_tokens) / tokens.numel()
        print(f"{checkpoint or 'bundled'}: WS-PSNR {np.mean(psnrs):.2f} dB, {used_fraction:.1%} of the codes used")


@torch.inference_mode()
def measure_latency(path):
    encoder = ImmersiveEncoder(height_px=HEIGHT_PX)
    durations_s = timeit.repeat(
        lambda: encoder.encode_frame(load_single_image_frame(path, 70, 0, 0), ["panorama"]), number=1, repeat=4
    )
    print(f"from an image to its files: {np.median(durations_s[1:]):.2f} s, {get_peak_memory_bytes() / 1e9:.2f} GB")

    model = encoder.outpainter
    height_px = model.config.network.height_px
    images = normalize_images(resize_panorama(read_image(path), height_px)[None], model.device)
    observed_masks = torch.zeros_like(images[:, :1])
    observed_masks[..., height_px // 4 : -height_px // 4, 3 * height_px // 4 : -3 * height_px // 4] = 1
    condition_input = model.build_condition_input(images, observed_masks)
    _, condition_tokens = model.condition.encode(condition_input, model.condition.compute_codebook())
    tokens = []
    for use_cache in (True, False):
        start_time = time.perf_counter()
        tokens.append(model.transformer.sample_tokens(condition_tokens.flatten(1), 0, use_cache))
        print(f"use_cache={use_cache}: {time.perf_counter() - start_time:.2f} s")
    print("equal tokens:", torch.equal(*tokens))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["outpaint", "codes", "time"])
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--checkpoint", action="append")
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    paths = [path for directory in options.directories for path in list_image_paths(directory)[: options.limit]]
    if options.measurement == "time":
        measure_latency(paths[0])
        return
    measure = measure_outpainting if options.measurement == "outpaint" else measure_reconstruction
    measure([resize_panorama(read_image(path), HEIGHT_PX) for path in paths], options.checkpoint or [None])


if __name__ == "__main__":
    main()
