"""Resolution and loading of the model that a spec or an option names. Importing this does not import torch."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenario_gen.core.errors import InputError, summarize_exception
from scenario_gen.core.extras import require_extra
from scenario_gen.core.resources import get_bundled_paths
from scenario_gen.io.files import read_text
from scenario_gen.models.config import CONFIG_FILENAME, WEIGHTS_FILENAME

logger = logging.getLogger(__name__)

DIFFUSERS_WEIGHTS_FILENAME = "diffusion_pytorch_model.safetensors"
DEFAULT_FILE_PATTERNS = ("*.json", WEIGHTS_FILENAME)
STABLE_DIFFUSION_FILE_PATTERNS = (
    "*.json",
    "tokenizer/*.txt",
    f"*/{DIFFUSERS_WEIGHTS_FILENAME}",
    f"text_encoder/{WEIGHTS_FILENAME}",
)


def resolve_model_directory(name: str | Path, file_patterns: Sequence[str] = DEFAULT_FILE_PATTERNS) -> Path:
    """Returns the directory `name`, or downloads the files of hub id `name` that match `file_patterns`.

    No code and no pickle is downloaded.
    """
    path = Path(name)
    if path.is_dir():
        return path.resolve()
    # A misspelled local path must not be sent to the hub.
    if len(path.parts) != 2 or Path(path.parts[0]).exists():
        raise InputError(f"'{name}' is neither a directory nor a hub id.")
    from huggingface_hub import snapshot_download

    logger.info("The model '%s' is not a directory; downloading its uncached files from huggingface.co.", name)
    try:
        return Path(snapshot_download(str(name), allow_patterns=list(file_patterns)))
    except Exception as error:
        raise InputError(
            f"'{name}' is not a directory, and could not be downloaded as a hub id: {summarize_exception(error)}"
        ) from None


def is_native_checkpoint(directory: Path) -> bool:
    """Distinguishes a scenario-gen checkpoint from a transformers model, whose files have the same names."""
    return '"format_version"' in read_text(directory / CONFIG_FILENAME)


def resolve_checkpoint_directory(name: str | Path | None, default: str) -> Path:
    """Returns the directory of the scenario-gen checkpoint `name`, or of the bundled checkpoint `default` for None."""
    if name is None:
        return get_bundled_paths("checkpoint")[default]
    return resolve_model_directory(name, (CONFIG_FILENAME, WEIGHTS_FILENAME))


def load_transformers_model(
    name: str | Path,
    task: str | None = None,
    *,
    extra: str = "full",
    file_patterns: Sequence[str] = DEFAULT_FILE_PATTERNS,
) -> Any:
    """Loads the directory or hub id `name` from safetensors, without running any of the model's own code.

    Returns the transformers pipeline for `task` on `select_device()`, or without `task` the float32 base model on the
    CPU. `extra` is the package extra to suggest if transformers is not installed.
    """
    require_extra("transformers", extra)
    directory = str(resolve_model_directory(name, file_patterns))
    import torch
    from transformers import AutoModel, pipeline

    from scenario_gen.models.device import select_device

    try:
        if task is None:
            return AutoModel.from_pretrained(
                directory, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
        return pipeline(
            task, directory, device=select_device(), trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"'{name}' cannot be loaded as a transformers {task or 'feature-extraction'} model "
            f"with safetensors weights: {summarize_exception(error)}"
        ) from None
