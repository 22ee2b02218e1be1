"""Datasets on a real S3 server, SeaweedFS, behind a proxy that simulates outages."""

import os
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import evaluation
from scenario_gen import InputError, check, generate, local_copy, merge, open_dataset
from scenario_gen.dataset.dataset import Dataset
from scenario_gen.io.stores import lease
from scenario_gen.io.stores.base import open_store
from testing.helpers import (
    SMALL_RIG,
    make_perfect_detections,
    read_dataset_files,
    read_val_coco,
    run_cli,
    wait_until,
    write_json,
    write_spec,
)

s3fs = pytest.importorskip("s3fs")
pytestmark = pytest.mark.integration

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "TESTKEYID", "AWS_SECRET_ACCESS_KEY": "test/secret+key"}
DATASET_URL = "s3://team/sets/première nuit"
SPEC = f"""
samples: 12
splits: {{train: 0.5, val: 0.5}}
rig: {SMALL_RIG}
edits: [{{add: {{class: car, asset: box, size_m: [4, 2, 1.5], at: [{{uniform: [7, 12]}}, 0]}}}}]
outputs: [scene]
"""


class OutageProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, upstream_port):
        super().__init__(("127.0.0.1", 0), None)
        self.upstream_port = upstream_port
        self.is_down = False
        self.dropped_connection_count = 0

    def finish_request(self, client, _):
        self.dropped_connection_count += self.is_down
        with socket.create_connection(("127.0.0.1", self.upstream_port)) as upstream:
            threading.Thread(target=self.forward_bytes, args=(upstream, client), daemon=True).start()
            self.forward_bytes(client, upstream)

    def forward_bytes(self, source, target):
        with suppress(OSError):
            while (data := source.recv(65536)) and not self.is_down:
                target.sendall(data)
        for connection in (source, target):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def find_free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    options = [f"{role}.port{suffix}" for role in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")]
    ports = find_free_ports(len(options))
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.peers=none", "-s3"]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"]
    command += [f"-{option}={port}" for option, port in zip(options, ports, strict=True)]
    proxy = OutageProxy(upstream_port=ports[0])
    directory = tmp_path_factory.mktemp("weed")
    environment = CREDENTIALS | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{proxy.server_address[1]}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "XDG_CACHE_HOME": str(directory),
        "no_proxy": "*",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        server = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        try:
            wait_until(lambda: is_listening(proxy.upstream_port), server)
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir("team")
            yield proxy
        finally:
            server.kill()


@pytest.fixture(scope="module")
def spec_path(tmp_path_factory):
    return write_spec(tmp_path_factory.mktemp("spec"), SPEC)


@pytest.fixture(scope="module")
def local_dataset(spec_path):
    return generate(spec_path, spec_path.parent / "dataset", executor="local")


@pytest.fixture(scope="module")
def url(proxy, spec_path):
    """The URL of a dataset whose run had an outage after a few samples."""
    commit_sample = Dataset.commit_sample

    def commit_with_outage(dataset, sample):
        if sample.record.id.endswith("05-0000"):
            proxy.is_down = True
            threading.Thread(target=end_outage, args=[dataset.store]).start()
        commit_sample(dataset, sample)

    def end_outage(store):
        # The store notices the outage only after the client library has exhausted its own retries.
        wait_until(lambda: store.is_unreachable)
        proxy.is_down = False

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Dataset, "commit_sample", commit_with_outage)
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        generate(spec_path, DATASET_URL, executor="local")
    return DATASET_URL


@pytest.fixture(scope="module")
def download_directory(url, tmp_path_factory):
    directory = tmp_path_factory.mktemp("download")
    s3fs.S3FileSystem(skip_instance_cache=True).get(f"{url}/", str(directory), recursive=True)
    return directory


def test_outage_does_not_change_the_dataset(proxy, download_directory, local_dataset):
    assert proxy.dropped_connection_count > 0
    assert read_dataset_files(download_directory) == read_dataset_files(local_dataset.root)


@pytest.mark.parametrize("secret", CREDENTIALS.values())
def test_manifest_has_no_credentials(download_directory, secret):
    assert secret not in (download_directory / "manifest.json").read_text()


def test_finished_run_releases_its_lease(download_directory):
    assert list(download_directory.glob(".lease/*")) == []


def test_resume_repairs_corrupt_remote_files(url, spec_path):
    dataset = open_dataset(url)
    image_path = dataset[0].pictures[0].file
    dataset.store.write_file(image_path, b"truncated")
    assert check(url)[0].startswith(f"{image_path}: modified or corrupt")
    assert generate(spec_path, url, executor="local").manifest["timings"][-1]["samples"] == 1
    assert check(url) == []


def test_merge_reads_a_remote_dataset(url, local_dataset, tmp_path):
    assert read_dataset_files(merge([url], tmp_path).root) == read_dataset_files(local_dataset.root)


def test_local_copy_has_all_files_but_the_contact_sheet(url, local_dataset):
    expected_files = read_dataset_files(local_dataset.root)
    del expected_files[Path("contact_sheet.jpg")]
    assert read_dataset_files(local_copy(url)) == expected_files


def test_score_reads_a_remote_dataset(url, local_dataset, tmp_path):
    results_path = write_json(tmp_path / "results.json", make_perfect_detections(read_val_coco(local_dataset)))
    assert evaluation.score(url, tmp_path / "report", predictions=results_path)["map"] == pytest.approx(1)


def test_remote_dataset_serves_as_scene_source(url, local_dataset, tmp_path):
    def render_from_source(source, name):
        spec_path = write_spec(tmp_path, f"samples: 2\nscene: {{source: dataset, path: '{source}'}}")
        return read_dataset_files(generate(spec_path, tmp_path / name, executor="local").root)

    assert render_from_source(url, "remote") == render_from_source(local_dataset.root, "local")


@pytest.fixture
def locked_store(proxy, monkeypatch, tmp_path):
    monkeypatch.setattr(lease, "HEARTBEAT_INTERVAL_S", 0.1)
    monkeypatch.setattr(lease, "LEASE_TIMEOUT_S", 2)
    store = open_store(f"s3://team/{tmp_path.name}")
    with store.acquire_lock("manifest.json"):
        yield store


def test_live_lease_excludes_other_writers(locked_store):
    with pytest.raises(InputError, match="another run"), open_store(str(locked_store)).acquire_lock("manifest.json"):
        pass


def test_lease_without_heartbeat_expires(locked_store):
    locked_store.lease.release_event.set()
    successor = open_store(str(locked_store))
    with successor.acquire_lock("manifest.json"):
        assert successor.lease.generation == locked_store.lease.generation + 1


@pytest.mark.usefixtures("url")
@pytest.mark.parametrize(
    ("output_url", "environment", "message"),
    [
        ("s3://TESTKEYID:test/secret+key@team/a", {}, "cannot contain credentials"),
        ("s3://team/a", {"AWS_SECRET_ACCESS_KEY": "test/secret+key2"}, "cannot be used"),
        ("s3://team/sets", {}, "did not write"),
        ("s4://team/a", {}, "not known"),
    ],
)
def test_invalid_output_is_rejected_without_printing_credentials(output_url, environment, message):
    result = run_cli("generate", "quickstart", "-o", output_url, env=os.environ | environment)
    assert result.returncode == 2
    assert message in result.stderr
    assert [secret for secret in CREDENTIALS.values() if secret in result.stderr + result.stdout] == []


class RecordingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_paths.append(self.path)
        self.send_error(404)

    do_PUT = do_GET


@pytest.mark.parametrize("opts_in", [False, True])
def test_instance_metadata_is_requested_only_on_opt_in(tmp_path, opts_in):
    with HTTPServer(("127.0.0.1", 0), RecordingHandler) as server:
        server.request_paths = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mock_url = f"http://127.0.0.1:{server.server_port}/"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        environment |= {"AWS_EC2_METADATA_SERVICE_ENDPOINT": mock_url, "AWS_ENDPOINT_URL": mock_url}
        environment |= {"HOME": str(tmp_path), "no_proxy": "*"}
        if opts_in:
            environment["AWS_EC2_METADATA_DISABLED"] = "false"
        result = run_cli("check", "s3://team/a", env=environment)
        server.shutdown()
    assert result.returncode == 2
    assert "no credentials" in result.stderr
    assert bool(server.request_paths) == opts_in
