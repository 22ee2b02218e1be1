"""Decodes video files in frame order, since seeking is inexact in many containers."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from scenario_gen.core.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".h264", ".hevc")


class VideoFrame(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    timestamp_us: int  # since the start of the video


def count_video_frames(path: Path) -> int:
    """Returns the number of frames in the video at `path`, without decoding them. Its header has only an estimate."""
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    frame_count = sum(iter(capture.grab, False))
    capture.release()
    if not frame_count:
        raise InputError(f"{path}: cannot be read as a video. It is truncated, or its codec is not supported.")
    return frame_count


class VideoReader:
    """Reads the video at `path`, with its rotation metadata applied. Ascending indices decode each frame once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._open_capture()

    def _open_capture(self) -> None:
        self._capture = cv2.VideoCapture(str(self.path), cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._next_index = 0

    def read_frame(self, frame_index: int) -> VideoFrame | None:
        """Returns the frame at `frame_index`, from 0, or None if it cannot be decoded."""
        if frame_index < self._next_index:
            self._open_capture()
        while self._next_index < frame_index:
            self._capture.grab()
            self._next_index += 1
        is_decoded, image = self._capture.read()
        self._next_index += 1
        if not is_decoded:
            return None
        return VideoFrame(
            cv2.cvtColor(image, cv2.COLOR_BGR2RGB), round(1000 * self._capture.get(cv2.CAP_PROP_POS_MSEC))
        )
