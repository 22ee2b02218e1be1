"""The copy of an image in which its ignore regions are erased, for the YOLO export."""

import io
import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from scenario_gen.core.errors import InputError
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.exporters.yolo_example import YoloObject, build_yolo_example
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.images import encode_image

_COMMENT_PREFIX = b"scenario-gen:"
_BLANK_COMMENT = _COMMENT_PREFIX + b"0" * 64


@dataclass(frozen=True)
class MaskedImage:
    """Implements `LazyContent` for the image `source_path` of `dataset`, without the ignored ones of `objects`.

    JPEG encoders differ between versions, so the copy cannot be validated by encoding it again. Instead, its JPEG
    comment is a checksum of its inputs and its own bytes.
    """

    dataset: Dataset
    source_path: str
    source_checksum: str
    objects: list[YoloObject]

    def build_content(self) -> bytes:
        source = self.dataset.read_file(self.source_path)
        if compute_sha256(source) != self.source_checksum:
            raise InputError(f"{self.dataset.store}/{self.source_path}: corrupt. Rerun the command that wrote it.")
        with Image.open(io.BytesIO(source)) as image:
            pixels, _ = build_yolo_example(np.asarray(image.convert("RGB")), self.objects)
            # With the source's quantization tables, re-encoding adds almost no error outside the erased regions.
            options: dict[str, Any] = {"quality": 95}
            if isinstance(image, JpegImagePlugin.JpegImageFile):
                options = {"qtables": image.quantization, "subsampling": JpegImagePlugin.get_sampling(image)}
        content = encode_image(pixels, "JPEG", comment=_BLANK_COMMENT, **options)
        return content.replace(_BLANK_COMMENT, self._compute_comment(content), 1)

    def is_current(self, content: bytes) -> bool:
        start = content.find(_COMMENT_PREFIX)
        if start < 0:
            return False
        comment = content[start : start + len(_BLANK_COMMENT)]
        return comment == self._compute_comment(content.replace(comment, _BLANK_COMMENT, 1))

    def _compute_comment(self, content_with_blank_comment: bytes) -> bytes:
        regions = [(list(entry.bbox), entry.is_ignored, entry.mask and entry.mask.counts) for entry in self.objects]
        inputs = json.dumps([self.source_checksum, regions]).encode()
        return _COMMENT_PREFIX + compute_sha256(inputs + content_with_blank_comment).encode()
