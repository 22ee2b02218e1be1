"""Writes a static WebGL viewer for panoramas and MPIs.

A page that is opened from disk may load scripts, but may not upload an image file to WebGL. Each sample is
therefore a script that contains its images as data URLs.
"""

import base64
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Mask
from scenario_gen.core.logging import track_progress
from scenario_gen.core.transforms import make_camera_pose
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.immersive.encoder import ImmersiveEncoder, get_output_suffix
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.planes import CUBE_FACE_ANGLES_DEG
from scenario_gen.io.files import write_file_atomically
from scenario_gen.io.images import encode_image, read_image
from scenario_gen.io.locks import lock_directory
from scenario_gen.models.mpi_jpeg.constants import FAR_PLANE_M, NEAR_PLANE_M
from scenario_gen.review.contact_sheet import format_sample_title
from scenario_gen.review.overlays import get_label_color

ViewerEntry = dict[str, Any]  # the JSON argument of `showSample` in viewer.js

_PAGE_DIRECTORY = Path(__file__).parent / "viewer_page"
_INDEX_FILENAME = "scenario-gen-samples.js"
_MAX_TEXTURE_WIDTH_PX = 4096
_DEFAULT_FOCAL_FRACTION = 0.4862  # of the image width, for an MPI without a camera; the MPI-JPEG paper's value
_MAX_DISOCCLUSION_FRACTION = 0.12  # of the image height
_LABEL_FILL_ALPHA = 60


def write_viewer(entry_builders: Sequence[Callable[[], ViewerEntry]], output_directory: Path) -> Path:
    """Writes a viewer for the results of `entry_builders` to `output_directory`, and returns the path of its page."""
    sample_paths = [output_directory / "samples" / f"{index}.js" for index in range(len(entry_builders))]
    with lock_directory(output_directory, _INDEX_FILENAME), track_progress("samples", len(entry_builders)) as advance:
        # The index marks the directory as a viewer, so that an interrupted run can be repeated.
        if not (output_directory / _INDEX_FILENAME).exists():
            _write_index(output_directory, sample_count=0)
        for index, build_entry in enumerate(entry_builders):
            write_file_atomically(sample_paths[index], f"showSample({index}, {json.dumps(build_entry())});\n")
            advance()
        for path in _PAGE_DIRECTORY.iterdir():
            write_file_atomically(output_directory / path.name, path.read_bytes())
        _write_index(output_directory, len(entry_builders))
        for stale_path in set(output_directory.glob("samples/*.js")) - set(sample_paths):
            if stale_path.stem.isdecimal():
                stale_path.unlink()
    return output_directory / "index.html"


def _write_index(output_directory: Path, sample_count: int) -> None:
    face_axes = [_flatten_axes(make_camera_pose((0, 0, 0), *angles_deg)) for angles_deg in CUBE_FACE_ANGLES_DEG]
    index = {"sampleCount": sample_count, "faceAxes": face_axes, "nearM": NEAR_PLANE_M, "farM": FAR_PLANE_M}
    write_file_atomically(output_directory / _INDEX_FILENAME, f"const INDEX = {json.dumps(index)};\n")


def _flatten_axes(ego_from_camera: np.ndarray) -> list[float]:
    """Returns the rotation of `ego_from_camera` in WebGL's column-major order."""
    return ego_from_camera[:3, :3].T.ravel().round(6).tolist()


def build_sample_entry(dataset: Dataset, sample_id: str, encoder: ImmersiveEncoder) -> ViewerEntry:
    """Returns the entry of `sample_id` in `dataset`. `encoder` creates the immersive outputs that are not stored."""
    record = dataset.read_record(sample_id)
    files = {output_name: dataset.read_file(path) for output_name, path in record.assets.items()}
    missing_outputs = {"panorama", "mpi-jpeg"} - files.keys()
    if missing_outputs:
        frame = MultiViewFrame.from_dataset(dataset, record)
        if not frame.has_range:
            missing_outputs.discard("mpi-jpeg")
        files |= encoder.encode_frame(frame, missing_outputs)
    entry = {"title": f"{record.scenario}: {format_sample_title(record)}", **_build_panorama_fields(files)}
    if "mpi-jpeg" in files:
        try:
            entry |= _build_mpi_fields(_decode_image(files["mpi-jpeg"]), encoder)
        except InputError as error:
            raise InputError(f"{record.assets['mpi-jpeg']}: {error}") from None
    if "pinhole" in entry:
        camera = record.pictures[0].to_camera()
        size_px = np.array(camera.lens.size_px)
        intrinsics = [*camera.lens.focal_px / size_px, *(np.add(camera.lens.center_px, 0.5) / size_px)]
        entry["pinhole"] = {"intrinsics": intrinsics, "axes": _flatten_axes(camera.ego_from_camera)}
    return entry


def build_file_entry(path: Path, encoder: ImmersiveEncoder) -> ViewerEntry:
    """Returns the entry of the panorama or MPI-JPEG at `path`. `encoder` decodes an MPI-JPEG."""
    image = read_image(path)
    is_equirectangular = image.shape[1] == 2 * len(image)
    sidecar_paths = {
        output_name: path.with_name(path.stem + get_output_suffix(output_name))
        for output_name in ("invented", "panorama_labels")
    }
    has_mask = sidecar_paths["invented"].is_file()
    # The signature search takes seconds on a large image without planes, so a known panorama skips it.
    if not (is_equirectangular and has_mask):
        try:
            return {"title": path.name, "captions": [], **_build_mpi_fields(image, encoder)}
        except InputError as error:
            if not is_equirectangular:
                raise InputError(f"{path}: is not a panorama, and {error}") from None
    files = {"panorama": path.read_bytes()}
    if has_mask:
        files |= {name: sidecar.read_bytes() for name, sidecar in sidecar_paths.items() if sidecar.is_file()}
    return {"title": path.name, **_build_panorama_fields(files)}


def _decode_image(content: bytes, mode: str = "RGB") -> np.ndarray:
    return np.array(Image.open(io.BytesIO(content)).convert(mode))


def _encode_data_url(image: np.ndarray, image_format: str, **options: Any) -> str:
    height, width = image.shape[:2]
    if width > _MAX_TEXTURE_WIDTH_PX:
        size_px = (_MAX_TEXTURE_WIDTH_PX, _MAX_TEXTURE_WIDTH_PX * height // width)
        image = cv2.resize(image, size_px, interpolation=cv2.INTER_AREA)
    return f"data:image/{image_format};base64,{base64.b64encode(encode_image(image, image_format, **options)).decode()}"


def _build_panorama_fields(files: dict[str, bytes]) -> ViewerEntry:
    image = _decode_image(files["panorama"])
    fields: ViewerEntry = {"panorama": _encode_data_url(image, "jpeg", quality=92), "captions": []}
    if "invented" in files:
        fields["invented"] = _encode_data_url(_decode_image(files["invented"], "L"), "png")
    if "panorama_labels" in files:
        document = json.loads(files["panorama_labels"])
        overlay = _draw_label_overlay(document["labels"], image.shape[:2])
        fields["labels"] = _encode_data_url(overlay, "png", compress_level=3)
        fields["captions"] = [
            {
                "text": label["actor"] or label["class_name"],
                "positionM": np.subtract(label["center_m"], document["position_m"]).tolist(),
                "isNamedActor": bool(label["actor"]),
            }
            for label in document["labels"]
            if not label["ignore"] and label["center_m"]
        ]
    return fields


def _draw_label_overlay(labels: list[dict[str, Any]], shape: tuple[int, ...]) -> np.ndarray:
    """Returns an (H, W, 4) uint8 image of `shape` with the translucent masks and opaque outlines of `labels`."""
    label_indices = np.zeros(shape, np.uint16)
    colors = np.zeros((len(labels) + 1, 4), np.uint8)
    for index, label in enumerate(labels, 1):
        label_indices[Mask(**label["segmentation"] or label["box_region"]).to_array()] = index
        colors[index] = (*get_label_color(label["class_name"], is_ignored=bool(label["ignore"])), _LABEL_FILL_ALPHA)
    overlay = colors[label_indices]
    is_boundary = cv2.morphologyEx(label_indices, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    overlay[is_boundary & (label_indices > 0), 3] = 255
    return overlay


def _build_mpi_fields(image: np.ndarray, encoder: ImmersiveEncoder) -> ViewerEntry:
    planes, is_cubemap = encoder.codec.decode_planes(image)
    height, width = image.shape[:2]
    kernel_size = 2 * round(_MAX_DISOCCLUSION_FRACTION * height / 2) + 1
    kernel = np.ones((kernel_size, kernel_size), np.uint8)
    transmittance = np.ones((height, width), np.float32)
    # Clearing the pixels that no translation disoccludes makes the files several times smaller.
    for plane in planes[:0:-1]:
        can_be_visible = cv2.dilate((transmittance > 0.01).view(np.uint8), kernel)
        transmittance *= 1 - plane[..., 3] / np.float32(255)
        plane *= can_be_visible[..., None]
    fields: ViewerEntry = {
        "planes": [_encode_data_url(plane, "webp", quality=90, method=0, exact=True) for plane in planes]
    }
    if not is_cubemap:
        intrinsics = [_DEFAULT_FOCAL_FRACTION, _DEFAULT_FOCAL_FRACTION * width / height, 0.5, 0.5]
        fields["pinhole"] = {"intrinsics": intrinsics, "axes": _flatten_axes(make_camera_pose((0, 0, 0)))}
    return fields
