"""Times a labeled 1400 × 1400 fisheye image from `generate`, against Blender Cycles on the same triangles and cores.

python -m benchmarks.raytrace OUTPUT_DIRECTORY     (needs `blender` on the PATH, with numpy)

The time of `generate` is the difference between a long and a short run: it excludes start-up, and includes layout,
labels and writing. Blender's excludes start-up and scene construction. Cycles path-traces 16 samples per pixel, which
the built-in renderer does not, and produces no textures or labels.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from scenario_gen import load_scenario
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.scene.mesh import Material

SIZE_PX = 1400
FOV_DEG = 185
CAMERA_COUNT = 2
SHORT_SAMPLE_COUNT = 6
LONG_SAMPLE_COUNT = 46
CYCLES_SAMPLE_COUNT = 3
SPEC = f"""
seed: 41
scene: {{layout: {{choice: [urban, residential, intersection]}}}}
rig:
  cameras:
    - {{name: left, lens: &lens {{model: equidistant, fov_deg: {FOV_DEG}, size_px: [{SIZE_PX}, {SIZE_PX}]}},
       position_m: [0.8, 0.6, 1.9], yaw_deg: 90}}
    - {{name: right, lens: *lens, position_m: [0.8, -0.6, 1.9], yaw_deg: -90}}
"""


def iter_worker_peak_memory_mb():
    """Yields the peak resident memory of each Ray worker process."""
    for status_path in Path("/proc").glob("[0-9]*/status"):
        try:
            status = status_path.read_text()
        except OSError:
            continue
        match = re.search(r"VmHWM:\s+(\d+)", status)
        if match and status.startswith("Name:\tray::"):
            yield int(match[1]) / 1024


def measure_command(*arguments):
    """Runs scenario-gen with `arguments`. Returns its duration in seconds, and a worker's peak memory in MB."""
    start_time = time.perf_counter()
    peak_memory_mb = 0
    command = [Path(sys.executable).with_name("scenario-gen"), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_memory_mb = max([peak_memory_mb, *iter_worker_peak_memory_mb()])
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start_time, peak_memory_mb


def export_scene(spec_path, sample_index):
    """Writes sample `sample_index` of `spec_path` in the form that cycles_scene.py reads. Returns the file's path."""
    sampled = sample_scene(load_scenario(spec_path), sample_index)
    mesh = sampled.views[0].accelerated_scene.mesh
    scene_path = spec_path.parent / f"cycles-{sample_index}.npz"
    np.savez(
        scene_path,
        triangles=mesh.triangles,
        colors=mesh.colors,
        is_glossy=np.isin(mesh.materials, (Material.PAINT, Material.METALLIC)),
        sun_direction=sample_lighting(sampled.spec.conditions, sampled.seed).sky.sun_direction,
        poses=[view.world_from_camera for view in sampled.views],
        size_px=SIZE_PX,
        fov_deg=FOV_DEG,
    )
    return scene_path


def measure_cycles(spec_path):
    """Returns Cycles' mean time per image of `spec_path`, in seconds."""
    scene_paths = [export_scene(spec_path, index) for index in range(CYCLES_SAMPLE_COUNT)]
    script_path = Path(__file__).with_name("cycles_scene.py")
    command = ["blender", "-b", "--python-exit-code", "1", "-P", script_path, "--", *scene_paths]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return np.mean([float(seconds) for seconds in re.findall(r"SECONDS (\S+)", output)])


def main():
    output_directory = Path(sys.argv[1]).resolve()
    output_directory.mkdir(parents=True)
    spec_path = output_directory / "streets.yaml"
    spec_path.write_text(SPEC)

    def measure_generate(sample_count):
        dataset_directory = output_directory / f"dataset-{sample_count}"
        return measure_command("generate", spec_path, "--samples", sample_count, "-o", dataset_directory)

    measure_generate(1)  # compiles the kernels
    short_run_s, _ = measure_generate(SHORT_SAMPLE_COUNT)
    long_run_s, peak_memory_mb = measure_generate(LONG_SAMPLE_COUNT)
    raytrace_s = (long_run_s - short_run_s) / (CAMERA_COUNT * (LONG_SAMPLE_COUNT - SHORT_SAMPLE_COUNT))
    print(f"raytrace: {raytrace_s:.2f} s per image, with a peak of {peak_memory_mb:.0f} MB per worker")
    cycles_s = measure_cycles(spec_path)
    print(f"Cycles at 16 samples per pixel: {cycles_s:.1f} s per image, {cycles_s / raytrace_s:.1f} times as long")


if __name__ == "__main__":
    main()
