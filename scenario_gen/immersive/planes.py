"""Builds and reads MPIs: (PLANE_COUNT, H, W, 4) uint8 RGBA planes with straight alpha, the farthest first."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from scenario_gen.cameras.lens_models import make_lens
from scenario_gen.cameras.rig import Camera
from scenario_gen.cameras.warp import compute_reprojection_map
from scenario_gen.core.errors import InputError
from scenario_gen.core.transforms import make_camera_pose
from scenario_gen.immersive.frames import MultiViewFrame
from scenario_gen.immersive.layered_depth import BackgroundScene, DepthLayer, build_background_layer
from scenario_gen.immersive.stitch import Panorama
from scenario_gen.io.files import write_file_atomically
from scenario_gen.io.images import encode_image, list_image_paths, read_image, sort_paths_naturally
from scenario_gen.models.mpi_jpeg.constants import PLANE_COUNT
from scenario_gen.models.mpi_jpeg.model import to_planes
from scenario_gen.raycast.view import View

# The yaw and pitch of each face of a cubemap, which is tiled in two rows of three.
CUBE_FACE_ANGLES_DEG = ((90, 0), (0, 0), (-90, 0), (180, 0), (0, -90), (0, 90))
CUBE_FACE_SIZE_PX = 384
CUBEMAP_SIZE_PX = (3 * CUBE_FACE_SIZE_PX, 2 * CUBE_FACE_SIZE_PX)
MIN_PLANE_SIZE_PX = 64
MAX_PLANE_PIXELS = 4096 * 2048
_CUBEMAP_SOURCE_HEIGHT_PX = 5 * CUBE_FACE_SIZE_PX // 2
_STRIP_PIXELS = 4096  # All planes of a strip fit in the CPU cache.


def convert_to_rgba_planes(output: Tensor) -> np.ndarray:
    """Returns the MPI of `output`, a batch of one image's depth layers or planes as `to_planes` accepts it."""
    height, width = output.shape[-2:]
    planes = torch.empty(PLANE_COUNT, height, width, 4, dtype=torch.uint8)
    strip_height = max(_STRIP_PIXELS // width, 1)
    for top in range(0, height, strip_height):
        strip = to_planes(output[..., top : top + strip_height, :].contiguous())[0]
        planes[:, top : top + strip_height] = strip.mul_(255).add_(0.5).clamp_(0, 255).byte().movedim(1, -1)
    return planes.numpy()


def is_single_pinhole(frame: MultiViewFrame) -> bool:
    """Returns whether `frame` has just one pinhole camera. The MPI of any other frame is a cubemap."""
    return len(frame.camera_images) == 1 and frame.camera_images[0].camera.lens.model == "pinhole"


def build_pinhole_planes(frame: MultiViewFrame) -> np.ndarray:
    """Returns the MPI of the single pinhole image of `frame`, which must have its range."""
    (camera_image,) = frame.camera_images
    assert camera_image.range_m is not None
    return _build_planes(camera_image.camera, camera_image.image, camera_image.range_m, _build_background_scene(frame))


def build_cubemap_planes(frame: MultiViewFrame, panorama: Panorama) -> np.ndarray:
    """Returns the MPI, of CUBEMAP_SIZE_PX, of `frame` and its outpainted `panorama`."""
    face_lens = make_lens("pinhole", (CUBE_FACE_SIZE_PX, CUBE_FACE_SIZE_PX), 90)
    background_scene = _build_background_scene(frame)
    source_size_px = (2 * _CUBEMAP_SOURCE_HEIGHT_PX, _CUBEMAP_SOURCE_HEIGHT_PX)
    source_camera = panorama.camera.with_resolution(source_size_px)
    interpolation = cv2.INTER_AREA if len(panorama.image) > _CUBEMAP_SOURCE_HEIGHT_PX else cv2.INTER_CUBIC
    source_image = cv2.resize(panorama.image, source_size_px, interpolation=interpolation)
    source_range_m = cv2.resize(panorama.range_m, source_size_px, interpolation=cv2.INTER_NEAREST_EXACT)
    faces = []
    for yaw_deg, pitch_deg in CUBE_FACE_ANGLES_DEG:
        camera = Camera("face", face_lens, make_camera_pose(source_camera.ego_from_camera[:3, 3], yaw_deg, pitch_deg))
        pixel_map = compute_reprojection_map(source_camera, camera, None)[0]
        image = cv2.remap(source_image, pixel_map, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        if frame.accelerated_scene:
            range_m = View(frame.accelerated_scene, camera).render_range_pass()
        else:
            range_m = cv2.remap(source_range_m, pixel_map, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
        faces.append(_build_planes(camera, image, range_m, background_scene))
    return np.concatenate([np.concatenate(row, axis=2) for row in (faces[:3], faces[3:])], axis=1)


def _build_background_scene(frame: MultiViewFrame) -> BackgroundScene | None:
    if frame.accelerated_scene and frame.record and frame.record.lighting:
        return BackgroundScene(frame.accelerated_scene.scene, frame.record)
    return None


def _build_planes(
    camera: Camera, image: np.ndarray, range_m: np.ndarray, background_scene: BackgroundScene | None
) -> np.ndarray:
    foreground = DepthLayer.from_range(image, range_m, camera.lens)
    actorless = background_scene.render_depth_layer(camera) if background_scene else None
    channels = []
    for layer in (foreground, build_background_layer(foreground, actorless)):
        channels += [layer.image / np.float32(255), layer.plane_indices]
    return convert_to_rgba_planes(torch.tensor(np.dstack(channels)).movedim(-1, 0)[None])


def read_planes(directory: Path) -> np.ndarray:
    """Returns the MPI whose planes are the PNG files in `directory`, in natural order."""
    paths = sort_paths_naturally(
        path for path in list_image_paths(directory) if path.suffix.lower() == ".png" and path.parent == directory
    )
    if len(paths) != PLANE_COUNT:
        raise InputError(f"{directory}: is not a dataset, and holds {len(paths)} PNG files. An MPI has {PLANE_COUNT}.")
    first_plane = read_image(paths[0], "RGBA")
    height, width = first_plane.shape[:2]
    if min(width, height) < MIN_PLANE_SIZE_PX or width * height > MAX_PLANE_PIXELS:
        raise InputError(
            f"{paths[0]}: a plane must be at least {MIN_PLANE_SIZE_PX} px wide and high, and have at most "
            f"{MAX_PLANE_PIXELS} pixels; got {width} × {height}."
        )
    planes = np.empty((PLANE_COUNT, *first_plane.shape), np.uint8)
    for plane_index, path in enumerate(paths):
        plane = read_image(path, "RGBA")
        if plane.shape != first_plane.shape:
            raise InputError(
                f"{path}: expected {width} × {height} px, as in {paths[0].name}; got {plane.shape[1]} × {len(plane)}."
            )
        planes[plane_index] = plane
    return planes


def write_planes(planes: np.ndarray, output_directory: Path) -> None:
    """Writes the MPI `planes` to `output_directory` as 00.png, 01.png and so on, unless it has PNG files already."""
    if output_directory.is_file() or any(output_directory.glob("*.[pP][nN][gG]")):
        raise InputError(f"{output_directory}: is a file, or already holds PNG files. Choose another directory.")
    for plane_index, plane in enumerate(planes):
        write_file_atomically(output_directory / f"{plane_index:02d}.png", encode_image(plane, "PNG", compress_level=1))
