import http.server
import sys
import threading
from functools import partial

import pytest
import torch

from evaluation import score
from evaluation.yolo import network
from scenario_gen import InputError, RunError
from testing.detection_data import write_square_dataset


@pytest.fixture
def weights_server(tmp_path, monkeypatch):
    """Serves `tmp_path / "served.pt"` as the COCO weights, with an empty download cache."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(network, "COCO_WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}/served.pt")
        yield
        server.shutdown()


@pytest.mark.integration
def test_failed_download_names_other_initial_weights(weights_server):
    with pytest.raises(RunError, match=r"(?s)cannot be downloaded.*'imagenet'.*'scratch'"):
        network.fetch_initial_weights("coco")


@pytest.mark.integration
def test_coco_weights_are_downloaded_once_and_loaded(weights_server, tmp_path):
    served_model = network.build_model("scratch", None, [str(index) for index in range(80)])
    network.save_weights(served_model, 640, tmp_path / "served.pt")
    network.fetch_initial_weights("coco")
    (tmp_path / "served.pt").unlink()
    model = network.build_model("coco", network.fetch_initial_weights("coco"), ["car"])
    assert torch.equal(model.model[1].conv.weight, served_model.model[1].conv.weight.half().float())


@pytest.mark.integration
@pytest.mark.network
def test_imagenet_backbone_computes_timm_features():
    import timm

    model = network.build_model("imagenet", network.fetch_initial_weights("imagenet"), ["car"])
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).train()
    images = torch.rand(4, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    actual_features = model.train().model[0](images)[6:]
    expected_features = reference(images / torch.tensor(reference.pretrained_cfg["std"])[:, None, None])[2:]
    for actual, expected in zip(actual_features, expected_features, strict=True):
        assert torch.corrcoef(torch.stack([actual.flatten(), expected.flatten()]))[0, 1] > 0.99


@pytest.fixture
def score_weights(tmp_path):
    return lambda path: score(write_square_dataset(tmp_path / "test", 0, 1), tmp_path / "report", weights=path)


def test_missing_onnx_runtime_gives_install_command(score_weights, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (tmp_path / "model.onnx").write_bytes(b"onnx")
    with pytest.raises(InputError, match="pip install onnxruntime"):
        score_weights(tmp_path / "model.onnx")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("filename", ["model.torchscript", "model.pt"])
def test_foreign_torchscript_is_rejected(score_weights, tmp_path, filename):
    torch.jit.trace(torch.nn.Conv2d(3, 8, 1), torch.zeros(1, 3, 8, 8)).save(tmp_path / filename)
    with pytest.raises(InputError, match="TorchScript"):
        score_weights(tmp_path / filename)


@pytest.mark.parametrize("filename", ["model.pt", "model.torchscript", "model.engine", "model.txt"])
def test_corrupt_weights_are_rejected(score_weights, tmp_path, filename):
    (tmp_path / filename).write_bytes(b"corrupt")
    with pytest.raises(InputError, match=filename):
        score_weights(tmp_path / filename)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_ultralytics_torchscript_export_is_scored(score_weights, tmp_path):
    network.save_weights(network.build_model("scratch", None, ["car"]), 64, tmp_path / "model.pt")
    report = score_weights(network.load_weights(tmp_path / "model.pt").export(format="torchscript"))
    assert report["undetected_classes"] == []
