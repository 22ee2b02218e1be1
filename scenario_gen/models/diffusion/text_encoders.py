"""Caption encoders. `tokenize_captions` returns (B, L) token ids, and `forward` maps them to (B, L, D) embeddings."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from scenario_gen.models.config import extract_unique_words

WORD_EMBEDDING_DIM = 32
_MAX_WORD_COUNT = 16


class WordEmbedding(nn.Embedding):
    """A learned embedding of each word in `vocabulary`. Other words are dropped, and token 0 is padding."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__(len(vocabulary) + 1, WORD_EMBEDDING_DIM)
        self.token_ids = {word: token_id for token_id, word in enumerate(vocabulary, start=1)}

    def tokenize_captions(self, captions: Sequence[str]) -> np.ndarray:
        tokens = np.zeros((len(captions), _MAX_WORD_COUNT), np.int64)
        for row, caption in zip(tokens, captions, strict=True):
            token_ids = [self.token_ids[word] for word in extract_unique_words(caption) if word in self.token_ids]
            row[: len(token_ids)] = token_ids[:_MAX_WORD_COUNT]
        return tokens


class ClipTextEncoder(nn.Module):
    def __init__(self, base_directory: Path) -> None:
        from transformers import CLIPTextModel, CLIPTokenizer

        super().__init__()
        self.tokenizer = CLIPTokenizer.from_pretrained(base_directory / "tokenizer")
        self.encoder = CLIPTextModel.from_pretrained(base_directory / "text_encoder", use_safetensors=True).float()

    def tokenize_captions(self, captions: Sequence[str]) -> np.ndarray:
        max_length = self.encoder.config.max_position_embeddings
        encoding = self.tokenizer(list(captions), padding="max_length", max_length=max_length, truncation=True)
        return np.array(encoding.input_ids)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.encoder(tokens).last_hidden_state
