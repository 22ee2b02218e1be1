"""Bindings to the part of Embree 4's C API that `RayIntersector` needs, in the library that embreex ships.

embreex's own classes copy triangles element by element and cast rays one by one, which takes three times as long.
"""

import ctypes
import weakref
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from embreex import rtcore_scene
from llvmlite.binding import add_symbol
from numba import types

from scenario_gen.core.jit import jit
from scenario_gen.core.transforms import Vector

# Constants of Embree's headers.
_RTC_SCENE_FLAG_ROBUST = 4
_RTC_BUILD_QUALITY_LOW = 0
_RTC_GEOMETRY_TYPE_TRIANGLE = 0
_RTC_RAY_QUERY_FLAG_COHERENT = 1 << 16
_RTC_FEATURE_FLAG_ALL = -1
_RTC_BUFFER_TYPE_INDEX = 0
_RTC_BUFFER_TYPE_VERTEX = 1
_RTC_FORMAT_UINT3 = 0x5003
_RTC_FORMAT_FLOAT3 = 0x9003

# A packet has one column per ray. Its rows are the fields of RTCRayHit8, followed by the mask of valid rays.
_PACKET_WIDTH = 8
_PACKET_ALIGNMENT_BYTES = 64
_ORIGIN_ROW = 0
_DIRECTION_ROW = 4
_TFAR_ROW = 8
_MASK_ROW = 9
_U_ROW = 15
_V_ROW = 16
_PRIMITIVE_ID_ROW = 17
_GEOMETRY_ID_ROW = 18
_VALID_ROW = 21
_PACKET_SIZE = (_VALID_ROW + 1) * _PACKET_WIDTH


def find_embree_library(extension_path: Path) -> Path:
    """Returns the file that provides Embree's symbols to the embreex extension module at `extension_path`.

    That is the library bundled in the wheel, since Windows does not resolve symbols through a module's dependencies.
    Without one, as in a build from source, it is the extension itself: dlsym does search dependencies.
    """
    package_directory = extension_path.parent
    bundle_directories = (package_directory.with_name("embreex.libs"), package_directory / ".dylibs")
    libraries = (path for directory in bundle_directories for path in sorted(directory.glob("*embree4*")))
    return next(libraries, extension_path)


_LIBRARY = ctypes.CDLL(str(find_embree_library(Path(rtcore_scene.__file__))))


def _bind_function(name: str, result_type: Any, *argument_types: Any) -> Any:
    return ctypes.CFUNCTYPE(result_type, *argument_types)((name, _LIBRARY))


def _bind_kernel_function(name: str) -> Any:
    """Links a function of four pointers by `name`, since numba cannot cache a kernel that embeds an address."""
    add_symbol(name, ctypes.cast(_LIBRARY[name], c_void_p).value)
    return types.ExternalFunction(name, types.void(types.uintp, types.uintp, types.uintp, types.uintp))


_intersect_packet = _bind_kernel_function("rtcIntersect8")
_test_packet_occlusion = _bind_kernel_function("rtcOccluded8")


@cache
def _get_device() -> int:
    # One thread, since there is one worker process per core.
    return _bind_function("rtcNewDevice", c_void_p, c_char_p)(b"threads=1")


def _share_buffer(geometry: int, buffer_type: int, item_format: int, array: np.ndarray, item_count: int) -> None:
    """Attaches `array`, which holds `item_count` triples of 4-byte values, to `geometry` without copying it."""
    set_buffer = _bind_function(
        "rtcSetSharedGeometryBuffer", None, c_void_p, c_int, c_int, c_int, c_void_p, c_size_t, c_size_t, c_size_t
    )
    slot, byte_offset, byte_stride = 0, 0, 12
    set_buffer(geometry, buffer_type, slot, item_format, array.ctypes.data, byte_offset, byte_stride, item_count)


class EmbreeScene:
    """A bounding volume hierarchy over (F, 3, 3) `triangles`."""

    def __init__(self, triangles: np.ndarray) -> None:
        # Embree keeps pointers to these arrays. It reads 16 bytes at a time, so they are padded.
        self._vertices = np.concatenate([triangles.ravel(), [0]], dtype=np.float32)
        self._indices = np.arange(3 * len(triangles) + 1, dtype=np.uint32)
        device = _get_device()
        scene = _bind_function("rtcNewScene", c_void_p, c_void_p)(device)
        weakref.finalize(self, _bind_function("rtcReleaseScene", None, c_void_p), scene)
        geometry = _bind_function("rtcNewGeometry", c_void_p, c_void_p, c_int)(device, _RTC_GEOMETRY_TYPE_TRIANGLE)
        _share_buffer(geometry, _RTC_BUFFER_TYPE_VERTEX, _RTC_FORMAT_FLOAT3, self._vertices, 3 * len(triangles))
        _share_buffer(geometry, _RTC_BUFFER_TYPE_INDEX, _RTC_FORMAT_UINT3, self._indices, len(triangles))
        # Without this flag, rays pass between triangles that share an edge.
        _bind_function("rtcSetSceneFlags", None, c_void_p, c_int)(scene, _RTC_SCENE_FLAG_ROBUST)
        _bind_function("rtcSetSceneBuildQuality", None, c_void_p, c_int)(scene, _RTC_BUILD_QUALITY_LOW)
        _bind_function("rtcSetGeometryBuildQuality", None, c_void_p, c_int)(geometry, _RTC_BUILD_QUALITY_LOW)
        _bind_function("rtcCommitGeometry", None, c_void_p)(geometry)
        _bind_function("rtcAttachGeometry", c_int, c_void_p, c_void_p)(scene, geometry)
        _bind_function("rtcReleaseGeometry", None, c_void_p)(geometry)
        _bind_function("rtcCommitScene", None, c_void_p)(scene)
        error_code = _bind_function("rtcGetDeviceError", c_int, c_void_p)(device)
        if error_code:
            raise MemoryError(f"Embree failed to build a scene of {len(triangles)} triangles (RTCError {error_code}).")
        self._handle = np.uintp(scene)

    def query_rays(
        self, origins_m: Vector, rays: np.ndarray, max_distances_m: np.ndarray | float, find_nearest: bool
    ) -> tuple[np.ndarray, ...]:
        """Returns the (N,) face indices, ranges and barycentric u and v of the (N, 3) `rays`.

        `origins_m` and `max_distances_m` are broadcast. If `find_nearest` is false, only the range is meaningful: it is
        -inf for an occluded ray.
        """
        # Allocated outside the kernel, where numba would free them after taking their addresses.
        buffer = np.zeros(_PACKET_SIZE + _PACKET_ALIGNMENT_BYTES // 4, np.float32)
        aligned_start = -buffer.ctypes.data % _PACKET_ALIGNMENT_BYTES // 4
        packet = buffer[aligned_start : aligned_start + _PACKET_SIZE].reshape(-1, _PACKET_WIDTH)
        intersect_arguments = np.zeros(16, np.int32)  # RTCIntersectArguments
        intersect_arguments[:2] = _RTC_RAY_QUERY_FLAG_COHERENT, _RTC_FEATURE_FLAG_ALL
        # Copies of one array type, so that the kernel is compiled once.
        face_indices, hit_values = _query_packets(
            self._handle,
            packet,
            intersect_arguments,
            np.array(np.broadcast_to(origins_m, rays.shape), np.float32, order="C"),
            np.array(rays, np.float32, order="C"),
            np.array(np.broadcast_to(max_distances_m, len(rays)), np.float32, order="C"),
            find_nearest,
        )
        return face_indices, *hit_values


@jit()
def _query_packets(
    scene: int,
    packet: np.ndarray,
    intersect_arguments: np.ndarray,
    origins_m: np.ndarray,
    rays: np.ndarray,
    max_distances_m: np.ndarray,
    find_nearest: bool,
) -> tuple[np.ndarray, np.ndarray]:
    integer_packet = packet.view(np.int32)
    face_indices = np.empty(len(rays), np.int32)
    hit_values = np.empty((3, len(rays)), np.float32)
    for start in range(0, len(rays), _PACKET_WIDTH):
        for lane in range(_PACKET_WIDTH):
            i = min(start + lane, len(rays) - 1)
            component_sum = np.float32(0)
            for axis in range(3):
                packet[_ORIGIN_ROW + axis, lane] = origins_m[i, axis]
                packet[_DIRECTION_ROW + axis, lane] = rays[i, axis]
                component_sum += origins_m[i, axis] + rays[i, axis]
            packet[_TFAR_ROW, lane] = max_distances_m[i]
            packet[_U_ROW, lane] = 0
            packet[_V_ROW, lane] = 0
            integer_packet[_MASK_ROW, lane] = -1
            integer_packet[_PRIMITIVE_ID_ROW, lane] = -1
            integer_packet[_GEOMETRY_ID_ROW, lane] = -1
            # A ray that is not finite could corrupt the traversal of the other rays in its packet.
            integer_packet[_VALID_ROW, lane] = -1 if np.isfinite(component_sum) else 0
        pointers = integer_packet[_VALID_ROW].ctypes.data, scene, packet.ctypes.data, intersect_arguments.ctypes.data
        if find_nearest:
            _intersect_packet(*pointers)
        else:
            _test_packet_occlusion(*pointers)
        for lane in range(min(_PACKET_WIDTH, len(rays) - start)):
            face_indices[start + lane] = integer_packet[_PRIMITIVE_ID_ROW, lane]
            for value_index, row in enumerate((_TFAR_ROW, _U_ROW, _V_ROW)):
                hit_values[value_index, start + lane] = packet[row, lane]
    return face_indices, hit_values
