"""Test MPIs, and an OpenCV renderer and metrics for them that are independent of the training code."""

import io
from collections import defaultdict

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from scenario_gen import InputError, load_scenario
from scenario_gen.immersive.planes import build_pinhole_planes
from scenario_gen.io.images import encode_image, read_image
from testing.immersive_frames import render_frame

WIDTH_PX = 512
HEIGHT_PX = 288
FOCAL_PX = 249
# The camera translations of the MPI-JPEG paper's evaluation.
TRANSLATIONS_M = [offset for step in (-0.068, -0.034, 0.034, 0.068) for offset in ((step, 0), (0, step))]
RANDOM_PINHOLE_RIG = """rig={ego_body: false, cameras: [{name: a, position_m: [2, 0, {uniform: [0.7, 1.8]}],
    yaw_deg: {uniform: [0, 360]}, lens: {model: pinhole, size_px: [512, 288], focal_px: [249, 249]}}]}"""
INTERIOR_SLICE = np.s_[18:-18, 18:-18]  # A translated view has no content at its borders.


def decode_image_bytes(content):
    """Returns the image that `content` encodes."""
    return np.array(Image.open(io.BytesIO(content)))


def recompress_jpeg(image):
    """Returns `image` after JPEG compression at quality 90."""
    return decode_image_bytes(encode_image(image, "JPEG", quality=90))


def apply_parallax(image, translation_m, inverse_depth):
    """Returns the fronto-parallel `image` at `inverse_depth`, seen from a camera at the (x, y) `translation_m`."""
    x, y = np.multiply(translation_m, FOCAL_PX * inverse_depth)
    matrix = np.float32([[1, 0, -x], [0, 1, -y]])
    return cv2.warpAffine(image, matrix, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def render_mpi_view(planes, translation_m=(0, 0)):
    """Returns the (H, W, 3) float32 composite of the (N, H, W, 4) uint8 `planes` from `translation_m`."""
    image = None
    for plane, inverse_depth in zip(planes, np.linspace(0.01, 1, len(planes)), strict=True):
        if image is None or plane[..., 3].any():
            plane = apply_parallax(plane.astype(np.float32), translation_m, inverse_depth)
            alpha = plane[..., 3] / 255
            colors = np.ascontiguousarray(plane[..., :3])
            image = colors if image is None else cv2.blendLinear(colors, image, alpha, 1 - alpha)
    return image


def compute_psnr(first, second):
    """Returns the PSNR in dB between the images `first` and `second`, whose values are in [0, 255]."""
    mean_squared_error = np.square(np.subtract(first, second, dtype=np.float32)).mean()
    return float(10 * np.log10(255**2 / max(mean_squared_error, 1e-3)))


def compute_interior_psnr(first, second):
    """Returns the PSNR in dB between the images `first` and `second` without their borders."""
    return compute_psnr(first[INTERIOR_SLICE], second[INTERIOR_SLICE])


def compute_best_planar_psnr(image, expected_view, translation_m):
    """Returns the PSNR against `expected_view` of `image` as one plane at the best depth, from `translation_m`."""
    return max(
        compute_interior_psnr(apply_parallax(image, translation_m, inverse_depth), expected_view)
        for inverse_depth in np.linspace(0, 1, 33)
    )


def iter_scene_mpis(count):
    """Yields the MPIs of `count` procedural scenes that the bundled checkpoint was not trained on."""
    scenario = load_scenario("training-mix", [RANDOM_PINHOLE_RIG, "sensor={}"], seed=7200, samples=count)
    for index in range(count):
        yield build_pinhole_planes(render_frame(scenario, index))


def iter_layered_mpis(image_paths, count):
    """Yields `count` MPIs, each of a background and three cutouts from the images at `image_paths`.

    The nearest cutout is on the last plane, whose parallax is 16.9 px.
    """
    for seed in range(count):
        rng = np.random.default_rng(seed)
        planes = np.zeros((32, HEIGHT_PX, WIDTH_PX, 4), np.uint8)
        for plane_index in (0, rng.integers(6, 14), rng.integers(16, 26), 31):
            image = read_image(image_paths[rng.integers(len(image_paths))])
            left = rng.integers(image.shape[1] - WIDTH_PX + 1)
            center = (rng.uniform(0.15, 0.85, 2) * (WIDTH_PX, HEIGHT_PX)).astype(int)
            radii = rng.integers(40, 100, 2)
            alpha = np.full((HEIGHT_PX, WIDTH_PX), 255 if plane_index == 0 else 0, np.uint8)
            if plane_index % 2:
                cv2.ellipse(alpha, center, radii, rng.uniform(0, 180), 0, 360, color=255, thickness=cv2.FILLED)
            else:
                cv2.rectangle(alpha, center - radii, center + radii, color=255, thickness=cv2.FILLED)
            planes[plane_index] = np.dstack([image[130 : 130 + HEIGHT_PX, left : left + WIDTH_PX], alpha])
        yield planes


def brighten_image(image):
    """Returns the RGB or RGBA `image` with 15% brighter colors."""
    colors = Image.fromarray(np.ascontiguousarray(image[..., :3]))
    return np.dstack([ImageEnhance.Brightness(colors).enhance(1.15), image[..., 3:]])


def crop_image(image):
    """Returns `image` cropped off its JPEG block grid."""
    return image[13:-18, 21:-30]


def shrink_image(image):
    """Returns `image` at 90% of WIDTH_PX and HEIGHT_PX. Channels are resized separately, to keep straight alpha."""
    return np.dstack([Image.fromarray(channel).resize((461, 259)) for channel in np.moveaxis(image, -1, 0)])


EDITS = {"unedited": None, "15% brighter": brighten_image, "cropped": crop_image, "resized to 90%": shrink_image}


def compute_codec_metrics(codec, mpis, edit_names=tuple(EDITS)):
    """Returns the mean PSNRs of `codec` on `mpis`, after each of `edit_names`, and the counts of rejected images.

    "embedding" and "baseline JPEG" are of the JPEG itself. "views" are of the restored MPI at TRANSLATIONS_M, and
    "planar" of the best single plane.
    """
    psnrs = defaultdict(list)
    rejection_counts = defaultdict(int)
    for planes in mpis:
        image = render_mpi_view(planes).round().astype(np.uint8)
        embedding = decode_image_bytes(codec.encode_planes(planes))
        psnrs["embedding"].append(compute_psnr(embedding, image))
        psnrs["baseline JPEG"].append(compute_psnr(recompress_jpeg(image), image))
        for name in edit_names:
            edit = EDITS[name]
            expected_planes = np.stack([edit(plane) for plane in planes]) if edit else planes
            try:
                restored_planes, _ = codec.decode_planes(recompress_jpeg(edit(embedding)) if edit else embedding)
            except InputError:
                rejection_counts[f"{name}: rejected"] += 1
                continue
            center_view = render_mpi_view(expected_planes)
            for translation_m in TRANSLATIONS_M:
                expected_view = render_mpi_view(expected_planes, translation_m)
                restored_view = render_mpi_view(restored_planes, translation_m)
                psnrs[f"{name}: views"].append(compute_interior_psnr(restored_view, expected_view))
                psnrs[f"{name}: planar"].append(compute_best_planar_psnr(center_view, expected_view, translation_m))
    return {name: round(float(np.mean(values)), 2) for name, values in psnrs.items()} | rejection_counts
