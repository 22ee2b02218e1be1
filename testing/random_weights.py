"""Stable Diffusion, its ControlNets, SyntheOcc's files and a ResNet with random weights, from library classes only."""

import string

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from safetensors.torch import save_file
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer, ResNetConfig, ResNetModel

# The published configuration of Stable Diffusion 2.1, where it differs from the classes' defaults.
FULL_SIZE_CONFIG = {
    "unet": {
        "sample_size": 96,
        "attention_head_dim": (5, 10, 20, 20),
        "cross_attention_dim": 1024,
        "upcast_attention": True,
    },
    "vae": {"block_out_channels": (128, 256, 512, 512), "layers_per_block": 2},
    "text": {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 23, "num_attention_heads": 16},
}
TINY_CONFIG = {
    "unet": {
        "block_out_channels": (16, 16, 32, 32),
        "attention_head_dim": 2,
        "cross_attention_dim": 16,
        "norm_num_groups": 8,
    },
    "vae": {"block_out_channels": (8, 8, 8, 8), "norm_num_groups": 4},
    "text": {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2},
}


def build_unet(config):
    return UNet2DConditionModel(**config["unet"], use_linear_projection=True)


def write_stable_diffusion(directory, config):
    """Writes a pipeline with the sizes `config` into `directory`, and returns its UNet."""
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = {token: token_id for token_id, token in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    schedule = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}
    pipeline = StableDiffusionPipeline(
        AutoencoderKL(**config["vae"], **blocks).half(),
        CLIPTextModel(CLIPTextConfig(**config["text"], hidden_act="gelu")).half(),
        CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
        build_unet(config).half(),
        DDIMScheduler(**schedule, clip_sample=False, prediction_type="v_prediction"),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.save_pretrained(directory)
    return pipeline.unet


def write_controlnet(directory, unet):
    """Writes a ControlNet for `unet` whose zero-initialized layers are random, so that its input has an effect."""
    network = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(8, 8, 8, 8))
    for weight in network.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.3)
    network.save_pretrained(directory)


def build_syntheocc_tensors(unet):
    """Returns the state dictionaries `controlnet` and `unet`, with the names and shapes of SyntheOcc's source code."""
    controlnet = ControlNetModel.from_unet(unet, load_weights_from_unet=False)
    controlnet_state = {
        name: tensor for name, tensor in controlnet.state_dict().items() if "cond_embedding" not in name
    }
    width = unet.config.block_out_channels[0]
    for layer_index, in_channels in ((0, 257), (2, width)):
        prefix = f"controlnet_cond_embedding.position_encoder.{layer_index}"
        controlnet_state[f"{prefix}.weight"] = torch.randn(width, in_channels, 1, 1) / in_channels
        controlnet_state[f"{prefix}.bias"] = torch.zeros(width)
    unet_state = dict(unet.state_dict())
    for name in [name for name in unet_state if name.endswith("transformer_blocks.0.norm1.weight")]:
        block = name.removesuffix(".norm1.weight")
        width = len(unet_state[name])
        for layer in ("attn4.to_q", "attn4.to_k", "attn4.to_v", "attn4.to_out.0", "connector"):
            unet_state[f"{block}.{layer}.weight"] = torch.randn(width, width) / width
        for vector in ("norm4.weight", "norm4.bias", "attn4.to_out.0.bias", "connector.bias"):
            unet_state[f"{block}.{vector}"] = torch.rand(width)
    return {"controlnet": controlnet_state, "unet": unet_state}


def write_syntheocc(directory, unet):
    """Writes weights for `unet` into `directory`, in the layout of SyntheOcc's repository."""
    for component, state in build_syntheocc_tensors(unet).items():
        path = directory / "train_syntheocc" / component / "diffusion_pytorch_model.safetensors"
        path.parent.mkdir(parents=True)
        save_file({name: tensor.half() for name, tensor in state.items()}, path)


def write_tiny_models(directory):
    """Writes `base`, `syntheocc`, the ControlNets `segmentation` and `depth`, and `resnet` into `directory`."""
    torch.manual_seed(0)
    unet = write_stable_diffusion(directory / "base", TINY_CONFIG)
    write_syntheocc(directory / "syntheocc", unet)
    for name in ("segmentation", "depth"):
        write_controlnet(directory / name, unet)
    config = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic")
    ResNetModel(config).save_pretrained(directory / "resnet")
    return directory
