"""Measures the wall time of whole commands, startup included.

python -m benchmarks.commands [WORD]... [--beside REVISION]

A WORD selects the commands that contain it. With --beside, the code of that git revision runs each command too,
alternating with the working tree's, and without the options that it lacks.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
STREET = "quickstart --set conditions.time=day"
LOCAL = " --executor local"
# Each command, and the number of runs of which the fastest counts.
COMMANDS = [
    ("--help", 5),
    ("validate quickstart", 5),
    ("preview quickstart -o preview.png", 2),
    (f"generate {STREET} --samples 1 -o one", 2),
    (f"generate {STREET} --samples 1 -o one-local{LOCAL}", 2),
    (f"generate {STREET} --samples 100 -o surround4", 1),
    (f"generate {STREET} --samples 100 -o surround4-local --workers 2{LOCAL}", 1),
    (f"generate {STREET} --samples 40 --set rig=kitti360 --set require=[] -o kitti360", 1),
    (f"generate {STREET} --samples 8 --renderer syntheocc-fe -o syntheocc-fe", 1),
    (f"generate {STREET} --samples 8 --renderer mivifi -o mivifi", 1),
    (f"generate {STREET} --samples 8 --set outputs=[panorama,mpi-jpeg] -o immersive", 1),
    ("view immersive -o viewer", 1),
    ("check surround4", 1),
    ("merge surround4 kitti360 -o merged", 1),
]


def time_command(command, source_directory, working_directory):
    """Returns the seconds that the code in `source_directory` takes for `command`."""
    arguments = command.split()
    if arguments[0] == "generate":
        shutil.rmtree(working_directory / arguments[arguments.index("-o") + 1], ignore_errors=True)
    program = [sys.executable, "-c", "from scenario_gen.cli.main import app; app()"]
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    start_time = time.perf_counter()
    subprocess.run([*program, *arguments], cwd=working_directory, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start_time


def extract_revision(revision, directory):
    directory.mkdir()
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    subprocess.run(["tar", "x", "-C", directory], input=archive, check=True)
    shutil.copytree(directory / "scenarios", directory / "scenario_gen/scenarios")
    return directory


def main(directory):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--beside", metavar="REVISION")
    options = parser.parse_args()
    sources = {"current": ROOT}
    if options.beside:
        sources[options.beside] = extract_revision(options.beside, directory / "source")
    for name, source_directory in sources.items():
        (directory / name).mkdir()
        # This compiles the kernels.
        time_command(
            "generate quickstart --only quickstart-0000000-0001 -o warm-up", source_directory, directory / name
        )
    for command, run_count in COMMANDS:
        if not any(word in command for word in options.words):
            continue
        times = {name: [] for name in sources}
        for _ in range(run_count):
            for name, source_directory in sources.items():
                supported_command = command if name == "current" else command.removesuffix(LOCAL)
                times[name].append(time_command(supported_command, source_directory, directory / name))
        print(*(f"{name} {min(values):6.2f} s " for name, values in times.items()), command, flush=True)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
