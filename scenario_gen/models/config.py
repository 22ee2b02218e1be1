"""The configurations of networks and checkpoints. Importing this does not import torch."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from scenario_gen.core.errors import InputError
from scenario_gen.io.files import read_text
from scenario_gen.spec.renderer_schema import CheckpointReference
from scenario_gen.spec.validation import Integer, PositiveFloat, StrictModel, make_enum_metadata

FORMAT_VERSION = 1
CONFIG_FILENAME = "config.json"
WEIGHTS_FILENAME = "model.safetensors"

PositiveInteger = Annotated[Integer, Field(ge=1)]
ChannelCount = Annotated[Integer, Field(ge=8, le=4096, multiple_of=8)]
_DiffusionWidth = Annotated[ChannelCount, Field(multiple_of=16)]


class UNetConfig(StrictModel):
    """A convolutional network that halves the resolution from each level to the next."""

    widths: Annotated[tuple[ChannelCount, ...], Field(min_length=1, max_length=6)]
    blocks: tuple[Annotated[Integer, Field(ge=0, le=32)], ...]  # residual blocks at each level
    patch_px: Annotated[Integer, Field(ge=1, le=8)] = 1  # the stride of the first level

    @property
    def stride_px(self) -> int:
        return self.patch_px * 2 ** (len(self.widths) - 1)

    @model_validator(mode="after")
    def _validate_block_counts(self) -> Self:
        if len(self.blocks) != len(self.widths):
            raise ValueError(f"blocks must have one entry per width ({len(self.widths)}); got {len(self.blocks)}.")
        return self


class DiffusionNetworkConfig(StrictModel):
    # Stable Diffusion 2.1, whose autoencoder, text encoder and UNet stay frozen.
    base: CheckpointReference | None = None
    canvas_px: Annotated[Integer, Field(ge=32, le=2048)] = 384
    shells: Annotated[str, *make_enum_metadata(("embedded", "numbers"))] = "embedded"
    steps: Annotated[Integer, Field(ge=1, le=1000)] = 20
    guidance: Annotated[float, Field(ge=1, le=30)] = 1.5
    distilled_steps: Annotated[Integer, Field(ge=1, le=8)] = 4
    adapter_rank: PositiveInteger = 16
    # The remaining keys describe a compact network, which has no base.
    widths: Annotated[tuple[_DiffusionWidth, ...], Field(min_length=2)] = (48, 64, 96, 128)
    latent_channels: Annotated[Integer, Field(ge=3, le=48)] = 12
    prediction: Annotated[str, *make_enum_metadata(("sample", "v_prediction"))] = "sample"
    noise_scale: PositiveFloat = 4

    @property
    def latent_stride_px(self) -> int:
        """The downsampling factor of the autoencoder."""
        return 8 if self.base else 4

    @property
    def size_multiple_px(self) -> int:
        """The width and height of a canvas or a crop must be multiples of this."""
        return self.latent_stride_px * (1 if self.base else 2 ** (len(self.widths) - 1))

    @model_validator(mode="after")
    def _validate_canvas_size(self) -> Self:
        if self.canvas_px % self.size_multiple_px:
            raise ValueError(f"canvas_px must be a multiple of {self.size_multiple_px}; got {self.canvas_px}.")
        return self


class Dream360NetworkConfig(StrictModel):
    height_px: Annotated[Integer, Field(ge=16, le=1024)] = 256  # of the first stage; the second doubles it
    target: UNetConfig = UNetConfig(widths=(48, 80, 112), blocks=(1, 2, 2), patch_px=4)
    condition: UNetConfig = UNetConfig(widths=(24, 32, 48), blocks=(1, 1, 1), patch_px=4)
    mapping: UNetConfig = UNetConfig(widths=(16, 24, 32), blocks=(1, 1, 1), patch_px=4)
    codebook: Annotated[str, *make_enum_metadata(("spherical", "plain"))] = "spherical"
    code_width: PositiveInteger = 8
    layers: PositiveInteger = 6
    heads: PositiveInteger = 4
    width: ChannelCount = 160
    top_k: PositiveInteger = 100
    refiner: UNetConfig = UNetConfig(widths=(32, 56, 72, 88), blocks=(1, 1, 1, 2), patch_px=2)

    @property
    def token_grid_shape(self) -> tuple[int, int]:
        """The rows and columns of tokens. Their product is also the codebook size."""
        rows = self.height_px // self.target.stride_px
        return rows, 2 * rows

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        strides_px = [self.target.stride_px, self.condition.stride_px, self.mapping.stride_px]
        if len(set(strides_px)) > 1:
            raise ValueError(f"target, condition and mapping must have equal strides; got {strides_px}.")
        if self.height_px % self.target.stride_px or 2 * self.height_px % self.refiner.stride_px:
            raise ValueError(
                f"height_px must be a multiple of target's stride ({self.target.stride_px}) and of half of "
                f"refiner's stride ({self.refiner.stride_px}); got {self.height_px}."
            )
        if self.width % self.heads:
            raise ValueError(f"width must be a multiple of heads ({self.heads}); got {self.width}.")
        return self


class MpiJpegNetworkConfig(StrictModel):
    embedding: UNetConfig = UNetConfig(widths=(24, 40, 64), blocks=(1, 1, 3), patch_px=2)
    restoration: UNetConfig = UNetConfig(widths=(32, 48, 64), blocks=(1, 1, 8), patch_px=2)
    fusion_width: ChannelCount = 8
    carriers: Annotated[Integer, Field(ge=0, le=13)] = 12
    carrier_step: PositiveFloat = 14
    head: Annotated[str, *make_enum_metadata(("surfaces", "planes"))] = "surfaces"

    @model_validator(mode="after")
    def _validate_strides(self) -> Self:
        strides_px = [self.embedding.stride_px, self.restoration.stride_px]
        if any(8 % stride_px for stride_px in strides_px) or (self.carriers and strides_px != [8, 8]):
            raise ValueError(
                "the strides of embedding and restoration must divide JPEG's block size of 8, "
                f"and equal it if carriers > 0; got {strides_px}."
            )
        return self


class CheckpointConfig(StrictModel):
    format_version: int = FORMAT_VERSION


class DiffusionConfig(CheckpointConfig):
    model: Literal["diffusion"] = "diffusion"
    network: DiffusionNetworkConfig
    renderers: tuple[str, ...]  # the renderers on whose canvases it was trained
    vocabulary: tuple[str, ...]  # empty with a base model, which accepts any text
    classes: tuple[str, ...]  # the object classes in its training data
    distilled: bool = False

    def find_unknown_words(self, text: str) -> list[str]:
        """Returns the words of `text` that the text encoder ignores."""
        return [] if self.network.base else [word for word in extract_unique_words(text) if word not in self.vocabulary]


class CheckerConfig(CheckpointConfig):
    model: Literal["checker"] = "checker"
    network: UNetConfig
    classes: tuple[str, ...]


class Dream360Config(CheckpointConfig):
    model: Literal["dream360"] = "dream360"
    network: Dream360NetworkConfig


class MpiJpegConfig(CheckpointConfig):
    model: Literal["mpi-jpeg"] = "mpi-jpeg"
    network: MpiJpegNetworkConfig


ConfigT = TypeVar("ConfigT", bound=CheckpointConfig)


def extract_unique_words(text: str) -> list[str]:
    """Returns the lowercase words of `text` in order, without duplicates."""
    return list(dict.fromkeys(re.findall(r"\w+", text.lower())))


def read_checkpoint_config(directory: Path, config_class: type[ConfigT]) -> ConfigT:
    """Reads the configuration of the checkpoint `directory`. Raises InputError unless it is a valid `config_class`."""
    config_path = directory / CONFIG_FILENAME
    if not (config_path.is_file() and (directory / WEIGHTS_FILENAME).is_file()):
        raise InputError(
            f"{directory}: not a checkpoint, which is a directory with {CONFIG_FILENAME} and {WEIGHTS_FILENAME}."
        )
    try:
        fields = json.loads(read_text(config_path))
        if isinstance(fields, dict) and fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{directory}: has format version {fields['format_version']}. Upgrade scenario-gen.")
        return config_class.model_validate(fields)
    except (json.JSONDecodeError, ValidationError) as error:
        model_name = config_class.model_fields["model"].default
        message = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error.msg
        raise InputError(f"{config_path}: not the configuration of a {model_name} checkpoint: {message}") from None
