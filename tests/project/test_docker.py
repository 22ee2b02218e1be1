"""The container files, read by their own tools. No image is built."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import kubernetes_validate
import pytest
import ray
import yaml
from typer.main import get_command

from scenario_gen import load_scenario
from scenario_gen.cli.main import app
from testing.helpers import run_cli, write_spec

DOCKER_DIRECTORY = Path(__file__).parents[2] / "docker"

pytestmark = pytest.mark.integration


def assert_parses(arguments):
    if arguments[0] == "ray":
        assert run_cli(*arguments[1:], "--help", program="ray").returncode == 0  # an unknown option is rejected first
    else:
        assert get_command(app).commands[arguments[1]].make_context(arguments[1], arguments[2:]).params


@pytest.fixture(scope="module")
def compose_services():
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose")
    command = [
        "docker-compose",
        "-f",
        DOCKER_DIRECTORY / "compose.yaml",
        "--profile",
        "*",
        "config",
        "--format",
        "json",
    ]
    return json.loads(subprocess.check_output(command, env=os.environ | {"RAY_AUTH_TOKEN": "x"}))["services"]


@pytest.fixture(scope="module")
def ray_job():
    config_map, job = yaml.safe_load_all((DOCKER_DIRECTORY / "rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    pods = [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    return SimpleNamespace(config_map=config_map, spec=job["spec"], cluster=cluster, pods=pods)


def test_compose_publishes_only_to_loopback(compose_services):
    ports = [port for service in compose_services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"]


def test_compose_commands_parse(compose_services):
    for name in ("head", "worker", "fiftyone"):
        assert_parses(compose_services[name]["command"])
    assert_parses([*compose_services["generate"]["entrypoint"], "quickstart", "-o", "out"])


def test_images_are_pinned_to_the_platform_that_embree_has_wheels_for(compose_services):
    assert {service["platform"] for service in compose_services.values() if "build" in service} == {"linux/amd64"}


def test_ray_job_matches_the_kubernetes_schema(ray_job):
    pods = ({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}} | pod for pod in ray_job.pods)
    for resource in (ray_job.config_map, *pods):
        assert kubernetes_validate.validate(resource, "1.34", strict=True)


def test_ray_job_runs_as_non_root(ray_job):
    assert all(pod["spec"]["securityContext"]["runAsNonRoot"] for pod in ray_job.pods)


def test_ray_job_names_the_tested_ray_version(ray_job):
    assert ray_job.cluster["rayVersion"] == ray.__version__


def test_ray_job_entrypoint_parses(ray_job):
    assert_parses(ray_job.spec["entrypoint"].split())


def test_ray_job_scenario_is_valid(ray_job, tmp_path):
    assert load_scenario(write_spec(tmp_path, ray_job.config_map["data"]["scenario.yaml"])).base_spec.samples
