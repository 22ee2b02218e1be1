"""YOLO11 through Ultralytics. Only this package needs the `eval` extra.

Ultralytics reads its settings at first import, so that import happens here: with no DNS lookup, no usage events,
no package installation, and a temporary directory instead of the user's settings directory.
"""

import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

import cv2
import torch
from PIL import Image

from scenario_gen.core.extras import require_extra

require_extra("ultralytics", "eval")
_settings_directory = TemporaryDirectory(prefix="scenario-eval-")
_OFFLINE_ENVIRONMENT = {
    "YOLO_OFFLINE": "1",
    "YOLO_AUTOINSTALL": "0",
    "YOLO_VERBOSE": "0",
    "YOLO_CONFIG_DIR": _settings_directory.name,
}
# The import sets both libraries to one thread.
TORCH_THREAD_COUNT = torch.get_num_threads()
_opencv_thread_count = cv2.getNumThreads()
# It also replaces `Image.open` with a function that installs a plugin whenever a file is not an image.
with patch.dict(os.environ, _OFFLINE_ENVIRONMENT), patch.object(Image, "open", Image.open):
    import ultralytics.models.yolo  # noqa: F401
cv2.setNumThreads(_opencv_thread_count)
