"""Builds YOLO11n from each kind of initial weights, and loads and saves weights files."""

import logging
import zipfile
from copy import deepcopy
from importlib.util import find_spec
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from ultralytics import YOLO
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel, yaml_model_load

from scenario_gen.core.errors import InputError, RunError, summarize_exception
from scenario_gen.io.files import atomic_write_path

logger = logging.getLogger(__name__)

COCO_WEIGHTS_URL = "https://github.com/ultralytics/assets/releases/download/v8.3.0/yolo11n.pt"
IMAGENET_BACKBONE = "timm/resnet18.a1_in1k"
_IMAGENET_STD = (0.229, 0.224, 0.225)
_RESNET_BLOCK_INDICES = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
_FROZEN_BLOCK_COUNT = 5  # the stem and the first stage, whose filters are domain-independent


def fetch_initial_weights(init: str) -> Path | None:
    """Returns the weights file that `init` selects, downloading it if necessary, or None for `scratch`."""
    if init == "scratch":
        return None
    if init not in ("coco", "imagenet"):
        if not Path(init).is_file():
            raise InputError(f"init must be coco, imagenet, scratch or a YOLO weights file; got '{init}'.")
        return Path(init)
    try:
        return _download_coco_weights() if init == "coco" else _download_imagenet_weights()
    except Exception as error:
        alternative = f"'imagenet', which needs only {IMAGENET_BACKBONE}" if init == "coco" else "'coco'"
        raise RunError(
            f"The weights for init '{init}' cannot be downloaded: {summarize_exception(error)}\n"
            f"Use init {alternative}, or init 'scratch', which needs no download."
        ) from None


def _download_imagenet_weights() -> Path:
    logger.info("init 'imagenet' uses %s from huggingface.co, which is downloaded once.", IMAGENET_BACKBONE)
    return Path(hf_hub_download(IMAGENET_BACKBONE, "model.safetensors"))


def _download_coco_weights() -> Path:
    path = Path(torch.hub.get_dir()) / "checkpoints" / "yolo11n.pt"
    if not path.is_file():
        logger.info("init 'coco' uses %s, which is downloaded once.", COCO_WEIGHTS_URL)
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(COCO_WEIGHTS_URL, str(path), progress=False)
    return path


def _is_foreign_torchscript(path: Path) -> bool:
    """Ultralytics would decode the output of any TorchScript model as YOLO's. Its own exports contain metadata."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.partition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return False
    return "constants.pkl" in members and "extra/config.txt" not in members


def load_weights(path: Path) -> YOLO:
    """Returns the Ultralytics model in `path`. Raises InputError unless it predicts axis-aligned boxes."""
    # Ultralytics would try to download a name that is not a file.
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.suffix.lower() == ".onnx" and find_spec("onnxruntime") is None:
        raise InputError(f"{path}: an ONNX model needs ONNX Runtime. Run: pip install onnxruntime")
    if _is_foreign_torchscript(path):
        raise InputError(
            f"{path}: is a TorchScript model that Ultralytics did not export, so its classes and output layout are "
            "unknown. Run it yourself, and score its detections as predictions."
        )
    try:
        model = YOLO(path.resolve())
    except Exception as error:
        raise InputError(f"{path}: not weights that Ultralytics can load: {summarize_exception(error)}") from None
    if model.task not in ("detect", "segment", "pose"):
        raise InputError(f"{path}: is a {model.task} model, which predicts no axis-aligned boxes.")
    return model


def build_model(init: str, initial_weights: Path | None, class_names: list[str]) -> DetectionModel:
    """Returns a detector for `class_names`, initialized from `initial_weights`, the file that `init` selects."""
    pretrained_model = None
    architecture = yaml_model_load("yolo11n.yaml")
    if init == "imagenet":
        architecture = _replace_backbone_with_resnet(architecture)
    elif initial_weights:
        pretrained_model = load_weights(initial_weights).model
        architecture = deepcopy(pretrained_model.yaml)
    model = DetectionModel(architecture, nc=len(class_names), verbose=False)
    model.names = dict(enumerate(class_names))
    model.args = get_cfg()
    if pretrained_model:
        model.load(pretrained_model, verbose=False)
    elif initial_weights:
        _load_resnet_weights(model.model[0].m, initial_weights)
    return model


def _replace_backbone_with_resnet(architecture: dict) -> dict:
    """Attaches YOLO11's neck and head to the last three stages of a ResNet-18, using only Ultralytics' modules."""
    backbone = [
        [-1, 1, "TorchVision", [512, "resnet18", None, True, 2, True]],
        *([0, 1, "Index", [channel_count, stage]] for channel_count, stage in ((128, 6), (256, 7), (512, 8))),
        *architecture["backbone"][-2:],
    ]
    index_offset = len(backbone) - len(architecture["backbone"])
    remapped_indices = {-1: -1, 4: 1, 6: 2}

    def remap_inputs(inputs: int | list[int]) -> int | list:
        if isinstance(inputs, list):
            return [remap_inputs(layer_index) for layer_index in inputs]
        return remapped_indices.get(inputs, inputs + index_offset)

    head = [[remap_inputs(inputs), *definition] for inputs, *definition in architecture["head"]]
    return architecture | {"backbone": backbone, "head": head}


def _load_resnet_weights(blocks: torch.nn.Sequential, path: Path) -> None:
    weights = {}
    for name, tensor in load_file(path).items():
        block_name, _, parameter_name = name.partition(".")
        if block_name in _RESNET_BLOCK_INDICES:
            weights[f"{_RESNET_BLOCK_INDICES[block_name]}.{parameter_name}"] = tensor
    # YOLO's input is in [0, 1]. Batch norm removes ImageNet's mean, and the first filters absorb its deviation.
    weights["0.weight"] = weights["0.weight"] / torch.tensor(_IMAGENET_STD)[:, None, None]
    blocks.load_state_dict(weights)
    blocks[:_FROZEN_BLOCK_COUNT].requires_grad_(False)


def save_weights(model: DetectionModel, image_px: int, path: Path) -> None:
    """Writes `model` to `path` in Ultralytics' format, with `image_px` as its inference size."""
    model = deepcopy(model).to("cpu", memory_format=torch.contiguous_format)
    model.criterion = None
    model.args = vars(model.args)
    with atomic_write_path(path) as temporary_path:
        torch.save({"model": model.half(), "train_args": {"imgsz": image_px, "task": "detect"}}, temporary_path)
