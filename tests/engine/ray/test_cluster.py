"""A real Ray cluster in a network namespace of its own. Its nodes cannot see the driver's directory."""

import os
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest
import trimesh
from PIL import Image

from scenario_gen import generate, open_dataset
from scenario_gen.core.resources import get_bundled_paths
from testing.helpers import (
    BIN_DIRECTORY,
    count_records,
    find_marked_processes,
    read_dataset_files,
    skip_without_namespaces,
    start_process,
    wait_until,
    write_spec,
)

pytestmark = pytest.mark.integration

HOST = "192.0.2.1"  # on the namespace's loopback: Ray lets no node join at 127.0.0.1
HEAD = f"{HOST}:6379"


class Cluster:
    def __init__(self, directory, network):
        self.directory = directory
        self.project = directory / "projet é"
        self.node_names = []
        self.project.mkdir()
        (directory / "ray_bootstrap_config.yaml").write_text("{}")
        network.stdout.readline()
        self.node_namespace_prefix = ["nsenter", "-U", "-n", "--preserve-credentials", "-t", str(network.pid)]
        self.environment = os.environ | {
            **{"HOME": str(directory), "RAY_USAGE_STATS_ENABLED": "0"},
            **{"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a-test-token", "SPT_NOENV": "1"},
            "GRPC_ENABLE_FORK_SUPPORT": "0",
            **{"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"},
        }

    def start_node(self, name, *options):
        self.node_names.append(name)
        hide_project = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', self.project]
        command = [
            *self.node_namespace_prefix,
            *hide_project,
            BIN_DIRECTORY / "ray",
            "start",
            "--object-store-memory=200000000",
            *options,
        ]
        command.append(f"--node-ip-address={HOST}")
        environment = self.environment | {"TEST_MARK": f"{self.directory}/{name}"}
        with (self.directory / f"{name}.log").open("w") as log:
            assert not subprocess.call(command, env=environment, cwd=self.directory, stdout=log, stderr=log)

    def kill_node(self, name):
        for process in find_marked_processes(f"{self.directory}/{name}"):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def start_generate(self, *arguments, on_a_node=True):
        hide_ray_directory = (
            [] if on_a_node else ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /tmp/ray && exec "$@"', "sh"]
        )
        return start_process(
            *self.node_namespace_prefix,
            *hide_ray_directory,
            BIN_DIRECTORY / "scenario-gen",
            "generate",
            *arguments,
            env=self.environment,
        )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    skip_without_namespaces()
    script = f"ip link set lo up && ip address add {HOST} dev lo && echo && exec sleep 1200"
    with start_process("unshare", "-rn", "sh", "-c", script) as network:
        cluster = Cluster(tmp_path_factory.mktemp("cluster"), network)
        try:
            cluster.start_node(
                "head", "--head", "--num-cpus=0", "--include-dashboard=false", "--ray-client-server-port=10001"
            )
            yield cluster
        finally:
            for name in cluster.node_names:
                cluster.kill_node(name)


def test_run_continues_on_a_new_node_after_losing_its_only_one(cluster, reference_run):
    spec, expected = reference_run
    output_directory = cluster.project / "out"
    with cluster.start_generate(spec, "-o", output_directory, "--address", HEAD) as process:
        cluster.start_node("first", f"--address={HEAD}", "--num-cpus=1")
        wait_until(lambda: count_records(output_directory) >= 5, process)
        cluster.kill_node("first")
        assert count_records(output_directory) < 60
        cluster.start_node("second", f"--address={HEAD}", "--num-cpus=1")
        assert process.wait(300) == 0, process.communicate()
    assert read_dataset_files(output_directory) == expected
    assert open_dataset(output_directory).manifest["timings"][0]["samples"] == 60


def test_input_files_reach_nodes_without_a_shared_filesystem(cluster, real_data_directory, occ3d_grid_path):
    project = cluster.project
    shutil.copytree(
        real_data_directory / "kitti360/calibration", project / "calibration", copy_function=shutil.copyfile
    )
    shutil.copytree(get_bundled_paths("checkpoint")["diffusion"], project / "my model")
    shutil.copyfile(occ3d_grid_path, project / "grid.npz")
    Image.new("L", (64, 64), 255).crop((0, -8, 64, 56)).save(project / "mask.png")
    box = trimesh.creation.box()
    box.visual = trimesh.visual.TextureVisuals(uv=box.vertices[:, :2] + 0.5, image=Image.new("RGB", (8, 8), "red"))
    (project / "meshes").mkdir()
    box.export(project / "meshes/crate.obj")
    spec = f"""
        samples: 1
        scene: {{sweep: [{{source: occupancy, format: occ3d, path: grid.npz}}, {{layout: empty}}]}}
        rig: {{calibration: "{project}/calibration", width_px: 64, ego_masks: {{image_02: mask.png}}}}
        edits: [{{add: {{class: barrier, mesh: meshes/crate.obj, height_m: 1, at: [1, 3]}}}}]
        renderer: {{name: syntheocc-fe, checkpoint: my model, steps: 1, attempts: 1}}
    """
    spec = write_spec(project, spec)
    if "second" not in cluster.node_names:
        cluster.start_node("second", f"--address={HEAD}", "--num-cpus=1")
    before = set(os.listdir("/tmp"))
    with cluster.start_generate(
        spec, "-o", project / "remote", "--address", f"ray://{HOST}:10001", on_a_node=False
    ) as process:
        assert process.wait(300) == 0, process.communicate()
    assert read_dataset_files(project / "remote") == read_dataset_files(
        generate(spec, project / "local", executor="local").root
    )
    assert not [name for name in set(os.listdir("/tmp")) - before if len(name) == 37]


@pytest.mark.parametrize(
    ("address", "cause"), [(f"{HOST}:9", "cannot connect"), ("http://head", "HOST:PORT"), (HEAD, "ray://")]
)
def test_invalid_address_is_rejected_immediately(cluster, address, cause):
    with cluster.start_generate(
        "quickstart", "-o", cluster.project / "wrong", "--address", address, on_a_node=False
    ) as process:
        assert process.wait(60) == 2
        assert cause in process.stderr.read()
