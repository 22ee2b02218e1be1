"""Helpers that several test packages share."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from scenario_gen.core.errors import Failure
from scenario_gen.engine.local import LocalExecutor
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.pipeline.plan import Plan
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.pipeline.stages import StageHooks, build_job

BIN_DIRECTORY = Path(sys.executable).parent
SMALL_RIG = "{preset: surround4, width_px: 160}"


def make_single_camera_rig_yaml(
    lens="{model: equidistant, fov_deg: 200, size_px: [400, 400]}", mount="position_m: [0, 0, 1]"
):
    return f"rig: {{ego_body: false, cameras: [{{name: front, lens: {lens}, {mount}}}]}}\n"


def write_spec(directory, text, name="spec.yaml"):
    """Writes the YAML `text`, with an empty scene and a single camera unless it has its own. Returns the path."""
    text = textwrap.dedent(text).strip() + "\n"
    keys = [line.split(":")[0] for line in text.splitlines()]
    if "scene" not in keys:
        text += "scene: {layout: empty}\n"
    if "rig" not in keys:
        text += make_single_camera_rig_yaml()
    (directory / name).write_text(text, encoding="utf-8")
    return directory / name


def sample_first_view(scenario, index=0, combination=0):
    return sample_scene(scenario, index, combination).views[0]


def compute_labels_by_actor(view):
    return {label.actor: label for label in compute_view_labels(view) if label.actor}


def render_sample(scenario, index=0, combination=0):
    """Runs the stages up to JPEG encoding. Returns the RenderedSample, the SampledScene and the renderer's input."""
    hooks = StageHooks(
        inspect_input=lambda sampled, request, render_input: (sampled, render_input),
        finish_sample=lambda rendered, inspection: (rendered, *inspection),
    )
    ((_, result),) = LocalExecutor().run_job(
        build_job(Plan.from_scenario(scenario), hooks=hooks), [(index, combination)]
    )
    if isinstance(result, Failure):
        raise result.to_exception()
    return result


def render_first_camera(scenario, index=0, combination=0):
    """Returns the first camera's image before JPEG encoding, its final labels by actor, and its view."""
    rendered, sampled, _ = render_sample(scenario, index, combination)
    labels = {label.actor: label for label in rendered.record.pictures[0].labels if label.actor}
    return rendered.images[0].astype(int), labels, sampled.views[0]


def run_cli(*arguments, program="scenario-gen", **options):
    return subprocess.run([BIN_DIRECTORY / program, *map(str, arguments)], capture_output=True, text=True, **options)


def read_dataset_files(directory):
    """Returns the content of every file of a dataset except its manifest, which holds timings."""
    paths = (path for path in directory.rglob("[!.]*") if path.is_file() and path.name != "manifest.json")
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


def make_perfect_detections(coco, drop=lambda image, annotation: False):
    """Returns a perfect detector's results for the document `coco`, without the annotations that `drop` selects."""
    images = {image["id"]: image for image in coco["images"]}
    return [
        {key: annotation[key] for key in ("image_id", "category_id", "bbox")} | {"score": 0.9}
        for annotation in coco["annotations"]
        if not annotation["iscrowd"] and not drop(images[annotation["image_id"]], annotation)
    ]


def read_val_coco(dataset):
    return json.loads((dataset.root / "annotations/instances_val.json").read_text())


def skip_without_namespaces():
    if not shutil.which("strace") or subprocess.run(["unshare", "-rn", "ip", "link"], capture_output=True).returncode:
        pytest.skip("needs strace, ip and namespaces")


def wait_until(condition, process=None, timeout_s=180):
    """Waits until `condition()` is true. Fails if `process` ends first."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.02)


@contextmanager
def start_process(*command, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*map(str, command)], start_new_session=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def find_marked_processes(mark):
    """Returns the processes with TEST_MARK=`mark` in their environment. Ray's workers keep it only with SPT_NOENV."""
    return [
        process
        for process in psutil.process_iter(["environ", "status"])
        if (process.info["environ"] or {}).get("TEST_MARK") == str(mark) and process.info["status"] != "zombie"
    ]


def count_records(directory):
    return len(list(directory.glob("records/[!.]*")))


def build_isolation_prefix(trace_path, before="true"):
    """Returns a prefix that runs a command with only loopback, and logs its socket calls to `trace_path`.

    A regression then reaches no outside address. The shell command `before` runs first, in the same namespace.
    """
    skip_without_namespaces()
    namespace = ["unshare", "-rn", "sh", "-c", f'ip link set lo up && {before} && exec "$@"', "sh"]
    tracer = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg", "-o", trace_path]
    return [*namespace, *tracer]


def read_traced_addresses(trace_path):
    """Returns the IP addresses in a trace, and "DNS" for a name lookup, even if the resolver is on loopback."""
    text = trace_path.read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', text))
    if "htons(53)" in text:
        addresses.add("DNS")
    return addresses
