"""Captions from a vision-language model."""

from PIL import Image

from scenario_gen.models.hub import load_transformers_model

_PROMPT = "What does this photo show? Answer in one detailed sentence."
_MAX_NEW_TOKENS = 60  # Stable Diffusion's text encoder reads 77 tokens, and the conditions come first
_MAX_IMAGE_SIZE_PX = 768
_FILE_PATTERNS = ("*.json", "*.jinja", "*.model", "*.txt", "*.safetensors")


class Captioner:
    """Wraps any chat model that transformers runs as image-text-to-text, such as LLaVA."""

    def __init__(self, name: str) -> None:
        self.pipeline = load_transformers_model(
            name, "image-text-to-text", extra="captions", file_patterns=_FILE_PATTERNS
        )

    def __call__(self, image: Image.Image) -> str:
        """Returns a one-line caption of `image`, which is downscaled in place."""
        image.thumbnail((_MAX_IMAGE_SIZE_PX, _MAX_IMAGE_SIZE_PX))
        messages = [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": _PROMPT}]}]
        options = {"max_new_tokens": _MAX_NEW_TOKENS, "do_sample": False}
        (response,) = self.pipeline(text=messages, return_full_text=False, generate_kwargs=options)
        return " ".join(response["generated_text"].split())
