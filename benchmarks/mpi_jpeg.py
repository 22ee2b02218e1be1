"""Measures MPI-JPEG through real JPEG files, on held-out scenes and on layered real images.

python -m benchmarks.mpi_jpeg IMAGE_DIRECTORY [CHECKPOINT]
"""

import argparse
import timeit
from pathlib import Path

import numpy as np

from benchmarks.sampling import get_peak_memory_bytes
from scenario_gen.immersive.encoder import ImmersiveEncoder
from scenario_gen.io.images import list_image_paths
from testing.mpi_reference import compute_codec_metrics, decode_image_bytes, iter_layered_mpis, iter_scene_mpis

SCENE_COUNT = 20
LAYERED_MPI_COUNT = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_directory", type=Path)
    parser.add_argument("checkpoint", nargs="?")
    options = parser.parse_args()
    codec = ImmersiveEncoder(mpi_jpeg_checkpoint=options.checkpoint).codec
    image_paths = list_image_paths(options.image_directory)

    jpeg = codec.encode_planes(next(iter_layered_mpis(image_paths, 1)))
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak memory
    durations_s = timeit.repeat(lambda: codec.decode_planes(decode_image_bytes(jpeg)), number=1, repeat=6)
    print(f"decoding: {np.median(durations_s[1:]):.3f} s, {get_peak_memory_bytes() / 1e9:.2f} GB", flush=True)
    print("layered images", compute_codec_metrics(codec, iter_layered_mpis(image_paths, LAYERED_MPI_COUNT)), flush=True)
    print("scenes", compute_codec_metrics(codec, iter_scene_mpis(SCENE_COUNT)))


if __name__ == "__main__":
    main()
