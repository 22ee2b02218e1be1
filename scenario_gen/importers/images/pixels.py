"""Converts a source image to the JPEG that a dataset stores, in the orientation of its calibration and labels."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from scenario_gen.cameras.lens import has_same_aspect_ratio
from scenario_gen.core.errors import InputError
from scenario_gen.importers.common import SkippedFrameError, SkipReason
from scenario_gen.importers.images.video import VideoFrame
from scenario_gen.io.images import encode_image, read_image

Size = tuple[int, int]  # width and height in pixels
_JPEG_OPTIONS = {"quality": 95, "subsampling": 0}
_JPEG_END_MARKER = b"\xff\xd9"
_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)


class EncodedImage(NamedTuple):
    jpeg: bytes
    size_px: Size


def load_image_file(path: Path, lens_size_px: Size, label_size_px: Size | None) -> EncodedImage:
    """Returns the image at `path` as a JPEG that every decoder shows in the same orientation.

    Its EXIF orientation is applied, unless only the stored pixels fit `lens_size_px` and `label_size_px`.
    """
    try:
        content = path.read_bytes()
        with Image.open(io.BytesIO(content)) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            sizes_px = [image.size[::-1], image.size] if orientation in _TRANSPOSING_ORIENTATIONS else [image.size]
            is_plain_jpeg = image.format == "JPEG" and image.mode in ("RGB", "L") and orientation == 1
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise SkippedFrameError(SkipReason.CORRUPT_IMAGE, path) from None
    size_px = _select_size(sizes_px, str(path), lens_size_px, label_size_px)
    try:
        pixels = read_image(path, size_px=size_px)
    except InputError:
        raise SkippedFrameError(SkipReason.CORRUPT_IMAGE, path) from None
    # Ultralytics overwrites a JPEG that has data after its end marker, which would invalidate its checksum.
    if is_plain_jpeg and content.endswith(_JPEG_END_MARKER):
        return EncodedImage(content, size_px)
    return _encode_pixels(pixels)


def encode_video_frame(
    frame: VideoFrame | None, description: str, lens_size_px: Size, label_size_px: Size | None
) -> EncodedImage:
    """Returns the JPEG of `frame`, which is None if it could not be decoded. Errors name `description`."""
    if frame is None:
        raise SkippedFrameError(SkipReason.CORRUPT_IMAGE, description)
    height, width = frame.image.shape[:2]
    _select_size([(width, height)], description, lens_size_px, label_size_px)
    return _encode_pixels(frame.image)


def _encode_pixels(pixels: np.ndarray) -> EncodedImage:
    return EncodedImage(encode_image(pixels, "JPEG", **_JPEG_OPTIONS), (pixels.shape[1], pixels.shape[0]))


def _select_size(sizes_px: list[Size], description: str, lens_size_px: Size, label_size_px: Size | None) -> Size:
    """Returns the first of `sizes_px` that is a uniform scale of `lens_size_px` and equals any `label_size_px`."""
    calibrated_sizes_px = [size_px for size_px in sizes_px if has_same_aspect_ratio(size_px, lens_size_px)]
    if not calibrated_sizes_px:
        example = f"{description} ({_format_size(sizes_px[0])}; calibrated for {_format_size(lens_size_px)})"
        raise SkippedFrameError(SkipReason.WRONG_IMAGE_SIZE, example)
    for size_px in calibrated_sizes_px:
        if label_size_px in (None, size_px):
            return size_px
    raise InputError(
        f"{description}: is {_format_size(calibrated_sizes_px[0])} in the orientation of its calibration, but its "
        f"labels are for {_format_size(label_size_px or lens_size_px)}."
    )


def _format_size(size_px: Size) -> str:
    return f"{size_px[0]} × {size_px[1]} px"
