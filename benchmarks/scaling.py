"""Measures how time and memory grow with a dataset, and how the executor and a second worker change the throughput.

python -m benchmarks.scaling sizes [IMAGES]...
python -m benchmarks.scaling workers [SAMPLES]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

SMALL_SCENARIO = """
scene: {layout: empty}
rig: {preset: surround4, width_px: 64, ego_body: false}
edits:
  - add: {class: car, asset: box, size_m: [4, 2, 1.5], at: [{uniform: [7, 12]}, {uniform: [-3, 3]}]}
  - add: {class: person, asset: box, size_m: [0.5, 0.5, 1.8], at: [{uniform: [-1, 3]}, {uniform: [2, 4]}]}
"""
# The command line, which then prints its own peak memory, without its workers'.
MEASURED_PROGRAM = """
import atexit, pathlib
from scenario_gen.cli.main import app
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
app()
"""
WARM_UP_SAMPLE_COUNT = 12


def measure_command(directory, command):
    """Returns the seconds and the peak megabytes of `command`."""
    start_time = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", MEASURED_PROGRAM, *command.split()], cwd=directory)
    return time.perf_counter() - start_time, int(output.split()[-1]) / 1000


def measure_sizes(directory, image_counts):
    (directory / "small.yaml").write_text(SMALL_SCENARIO)
    for image_count in image_counts or (2000, 20000):
        generate = f"generate small.yaml --samples {image_count // 4} -o {image_count}"
        commands = {
            "generate": generate,
            "check": f"check {image_count}",
            "merge": f"merge {image_count} -o merged-{image_count}",
            "resume": generate,
        }
        for name, command in commands.items():
            if name == "resume":
                for path in sorted((directory / f"{image_count}/records").iterdir())[-image_count // 80 :]:
                    path.unlink()
            seconds, megabytes = measure_command(directory, command)
            print(f"{image_count} images, {name}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def measure_workers(directory, sample_counts):
    sample_count = sample_counts[0] if sample_counts else 48
    cores = sorted(os.sched_getaffinity(0))
    for executor, worker_count in (("local", 1), ("ray", 1), ("ray", 2)):
        name = f"{executor}-{worker_count}"
        # A run gets one core per worker, which Ray's own processes share.
        affinity = ["taskset", "-c", ",".join(map(str, cores[:worker_count]))]
        arguments = f"generate quickstart --set conditions.time=day --samples {sample_count} -o {name}"
        arguments += f" --executor {executor} --workers {worker_count}"
        command = [*affinity, sys.executable, "-c", MEASURED_PROGRAM, *arguments.split()]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, cwd=directory, check=True, capture_output=True, env=environment)
        times = sorted(path.stat().st_mtime for path in (directory / name / "records").iterdir())
        times = times[WARM_UP_SAMPLE_COUNT - 1 :]
        print(f"{name}: {(times[-1] - times[0]) / (len(times) - 1):.3f} s per sample", flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        measure = {"sizes": measure_sizes, "workers": measure_workers}[sys.argv[1]]
        measure(Path(temporary_directory), [*map(int, sys.argv[2:])])
