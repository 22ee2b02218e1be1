"""Runs against a real MongoDB, which is started from the `mongod` on PATH."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import urllib.request
from pathlib import PurePosixPath

import numpy as np
import pytest
from pycocotools.coco import COCO

from scenario_gen import check, export_reviewed, generate, open_in_fiftyone, panorama
from testing.helpers import (
    BIN_DIRECTORY,
    build_isolation_prefix,
    make_perfect_detections,
    read_traced_addresses,
    read_val_coco,
    run_cli,
    write_json,
)
from testing.image_imports import RED_BOX, run_import, write_coco, write_images

pytestmark = pytest.mark.integration

# Starts the command in its arguments, and prints the HTTP status of the URL that it logs.
REQUEST_APP_SCRIPT = """
import subprocess, sys, urllib.request
with subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, text=True) as app:
    url = next(line.split()[1] for line in app.stderr if line.startswith("Open "))
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).status)
    app.terminate()
"""


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def mongodb(tmp_path_factory):
    if not shutil.which("mongod"):
        pytest.skip("needs mongod")
    directory = tmp_path_factory.mktemp("mongodb")
    port = find_free_port()
    command = ["mongod", "--dbpath", directory, "--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIFTYONE_DATABASE_URI", f"mongodb://127.0.0.1:{port}")
        yield
        server.terminate()


@pytest.fixture(scope="module")
def collection(mongodb, street_dataset):
    return open_in_fiftyone(street_dataset.root)


@pytest.fixture
def single_sample_dataset(load_test_scenario, tmp_path):
    scenario = load_test_scenario("samples: 1\nrig: {preset: kitti360, width_px: 96}")
    return generate(scenario, tmp_path / "data", executor="local")


def test_usage_tracking_is_disabled(collection):
    import fiftyone as fo

    assert fo.config.do_not_track


def test_each_sample_is_group_of_cameras(collection, street_dataset):
    assert set(collection.group_slices) == {"front", "left", "rear", "right"}
    assert len(collection) == len(street_dataset)


def test_images_have_record_fields(collection, street_dataset):
    images = collection.select_group_slices()
    for image in read_val_coco(street_dataset)["images"]:
        sample = images[str(street_dataset.root / image["file_name"])]
        assert sample.time == image["conditions"]["time"]
        assert sample.scenario == image["scenario"]
        assert sample.camera == image["camera"]


def test_coco_export_round_trips_labels(collection, street_dataset, tmp_path):
    import fiftyone as fo

    view = collection.select_group_slices().match({"split": "val"})
    view.export(
        labels_path=str(tmp_path / "exported.json"),
        dataset_type=fo.types.COCODetectionDataset,
        label_field="ground_truth",
        tolerance=0,
        export_media=False,
    )
    expected_coco = COCO(street_dataset.root / "annotations/instances_val.json")
    exported_coco = COCO(tmp_path / "exported.json")
    assert len(exported_coco.anns) == len(expected_coco.anns) > 100
    exported_ids = {image["file_name"]: image_id for image_id, image in exported_coco.imgs.items()}
    for image_id, image in expected_coco.imgs.items():
        detections = view[str(street_dataset.root / image["file_name"])].ground_truth.detections
        exported_annotations = exported_coco.imgToAnns[exported_ids[PurePosixPath(image["file_name"]).name]]
        rows = zip(expected_coco.imgToAnns[image_id], exported_annotations, detections, strict=True)
        for expected, exported, detection in rows:
            assert exported["bbox"] == pytest.approx(expected["bbox"], abs=1e-6)
            assert exported["iscrowd"] == expected["iscrowd"]
            expected_class = expected_coco.cats[expected["category_id"]]["name"]
            assert exported_coco.cats[exported["category_id"]]["name"] == expected_class
            x, y, width, height = map(int, expected["bbox"])
            assert np.array_equal(detection.mask, expected_coco.annToMask(expected)[y : y + height, x : x + width])
            attributes = dict(expected["attributes"])
            assert detection.index == attributes.pop("instance")
            attributes |= {f"box_3d_{key}": value for key, value in attributes.pop("box_3d").items()}
            assert {key: exported.get(key) for key in attributes} == attributes


def test_label_attributes_are_declared(collection):
    assert "ground_truth.detections.range_m" in collection.get_field_schema(flat=True)


def list_labels(dataset):
    return [label for record in dataset for image_record in record.pictures for label in image_record.labels]


def test_flagged_view_selects_ignore_regions(collection, street_dataset):
    expected_count = sum(label.ignore is not None for label in list_labels(street_dataset))
    assert collection.load_saved_view("flagged").count("ground_truth.detections") == expected_count > 0


def test_faint_view_selects_low_legibility(collection, street_dataset):
    expected_count = sum(label.legibility < 0.5 for label in list_labels(street_dataset))
    assert collection.load_saved_view("faint").count("ground_truth.detections") == expected_count


@pytest.mark.parametrize("dropped_count", [5, 0])
def test_predictions_replace_previous_evaluation(collection, street_dataset, tmp_path, dropped_count):
    results = make_perfect_detections(read_val_coco(street_dataset))[dropped_count:]
    predictions_path = write_json(tmp_path / "results.json", results)
    images = open_in_fiftyone(street_dataset.root, predictions=predictions_path).select_group_slices()
    assert images.sum("eval_tp") == len(results)
    assert images.sum("eval_fp") == 0
    assert images.sum("eval_fn") == dropped_count
    assert images.count("ground_truth.detections") == street_dataset.manifest["counts"]["labels"]


@pytest.fixture
def rejected_image(collection):
    image = collection.select_group_slices("rear").first()
    image.tags = ["rejected"]
    image.save()
    return image


def test_tags_survive_moving_dataset(collection, rejected_image, street_dataset, tmp_path):
    moved_root = shutil.copytree(street_dataset.root, tmp_path / "moved")
    assert run_cli("review", moved_root, "--no-app").returncode == 0
    collection.reload()
    assert collection.load_saved_view("rejected").values("filepath") == [str(moved_root / rejected_image.file)]
    assert len(collection) == len(street_dataset)


def test_export_omits_rejected_sample(rejected_image, street_dataset, tmp_path):
    exported = export_reviewed(street_dataset.root, tmp_path / "exported")
    assert list(exported) == [record for record in street_dataset if record.id != rejected_image.sample]
    assert check(exported.root) == []
    assert json.loads((exported.root / "manifest.json").read_text())["merge"]["left_out"] == 1


def test_app_is_served_with_content_security_policy(collection, street_dataset):
    port = find_free_port()
    command = [BIN_DIRECTORY / "scenario-gen", "review", street_dataset.root, "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as app:
        try:
            url = next(line.split()[1] for line in app.stderr if line.startswith("Open "))
            assert url == f"http://127.0.0.1:{port}/datasets/{collection.name}"
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
                assert b"FiftyOne" in response.read()
                assert "default-src 'self'" in response.headers["content-security-policy"]
        finally:
            app.terminate()
    assert app.returncode == 0


def test_unreachable_database_is_reported_without_password(street_dataset):
    uri = f"mongodb://user:secret@127.0.0.1:{find_free_port()}/?serverSelectionTimeoutMS=200"
    result = run_cli("review", street_dataset.root, "--no-app", env=os.environ | {"FIFTYONE_DATABASE_URI": uri})
    assert result.returncode == 1
    assert "mongod --dbpath" in result.stderr
    assert "secret" not in result.stderr + result.stdout
    assert "Traceback" not in result.stderr


def test_added_panorama_becomes_group_slice(mongodb, single_sample_dataset):
    dataset = single_sample_dataset
    assert "panorama" not in open_in_fiftyone(dataset.root).group_slices
    panorama(dataset.root, dataset.root)
    (group,) = open_in_fiftyone(dataset.root).iter_groups()
    assert set(group) == {"image_02", "image_03", "panorama"}
    assert group["panorama"].filepath == str(dataset.resolve_path(dataset[0].assets["panorama"]))


def test_review_uses_only_loopback(mongodb, single_sample_dataset, tmp_path):
    start_database = (
        "mongod --dbpath . --bind_ip 127.0.0.1 --nounixsocket --fork --logpath log --pidfilepath $PWD/pid >&2"
    )
    prefix = build_isolation_prefix(tmp_path / "trace", start_database)
    review_command = [BIN_DIRECTORY / "scenario-gen", "review", single_sample_dataset.root]
    command = [*prefix, sys.executable, "-c", REQUEST_APP_SCRIPT, *review_command]
    environment = os.environ | {"FIFTYONE_DATABASE_URI": "mongodb://127.0.0.1:27017"}
    try:
        assert b"200" in subprocess.check_output(command, cwd=tmp_path, env=environment).split()
    finally:
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGTERM)
    assert read_traced_addresses(tmp_path / "trace") - {"::1"} == {"127.0.0.1"}


def test_imported_boxes_with_incomplete_labels_have_no_false_positives(mongodb, tmp_path):
    write_images(tmp_path / "source", "1.jpg")
    labels = write_coco(tmp_path / "coco.json", {"1.jpg": [{}]})
    dataset = run_import(tmp_path, labels=labels, incomplete_labels=True, split="val")
    results = [{"image_id": 1, "category_id": 5, "bbox": bbox, "score": 0.9} for bbox in (RED_BOX, [60, 30, 20, 20])]
    sample = open_in_fiftyone(dataset.root, predictions=write_json(tmp_path / "results.json", results)).first()
    assert (sample.source_file_name, sample.ground_truth.detections[0].mask) == ("1.jpg", None)
    assert [detection.eval for detection in sample.predictions.detections] == ["tp", "ignored"]
    assert (sample.eval_tp, sample.eval_fp) == (1, 0)
