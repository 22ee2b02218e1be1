"""Measures the throughput and the accuracy of `import kitti360` on a full-size synthetic drive.

python -m benchmarks.importing OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.raytrace import measure_command
from scenario_gen import open_dataset
from testing.synthetic_kitti360 import STATIC_POINT_DTYPE, compare_with_ground_truth, write_drive

LONG_FRAME_COUNT = 60
SHORT_FRAME_COUNT = 6


def main(output_directory):
    root = output_directory / "drive"
    frames = range(1, LONG_FRAME_COUNT + 1)
    exact_labels = write_drive(
        root, 21, {(1, LONG_FRAME_COUNT): "val"}, frames, width_px=1400, step_m=1.2, azimuth_count=1150
    )
    point_count = next(root.rglob("static/*.ply")).stat().st_size / np.dtype(STATIC_POINT_DTYPE).itemsize

    def measure_import(frame_count):
        output = output_directory / f"first-{frame_count}"
        return measure_command("import", "kitti360", root, "--frames", f"1-{frame_count}", "--workers", 1, "-o", output)

    measure_import(1)  # compiles the kernels
    short_duration_s, _ = measure_import(SHORT_FRAME_COUNT)
    long_duration_s, peak_memory_mb = measure_import(LONG_FRAME_COUNT)
    frame_rate = (LONG_FRAME_COUNT - SHORT_FRAME_COUNT) / (long_duration_s - short_duration_s)
    print(f"{point_count / 1e6:.1f} million points: {frame_rate:.2f} frames per second on one worker")
    print(f"{long_duration_s:.0f} s in total, and a peak of {peak_memory_mb:.0f} MB in the worker")
    dataset = open_dataset(output_directory / f"first-{LONG_FRAME_COUNT}")
    print(compare_with_ground_truth(dataset, exact_labels), dataset.manifest["agreement"])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
