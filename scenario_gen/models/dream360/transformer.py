"""The autoregressive transformer that predicts a complete panorama's tokens from those of a masked one."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scenario_gen.models.blocks import zero_parameters
from scenario_gen.models.config import Dream360NetworkConfig


class _TransformerLayer(nn.Module):
    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = zero_parameters(nn.Linear(width, width))
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), zero_parameters(nn.Linear(4 * width, width))
        )

    def forward(self, features: Tensor, cache: Tensor | None, start: int) -> Tensor:
        """`cache` holds (2, B, heads, 2L, D) keys and values. With `start` > 0, `features` is that one position."""
        projected = self.project(features).unflatten(-1, (3, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        queries = projected[0]
        keys_values = projected[1:]
        if cache is not None:
            end = start + features.shape[1]
            cache[:, :, :, start:end] = keys_values
            keys_values = cache[:, :, :, :end]
        attended = functional.scaled_dot_product_attention(
            queries, keys_values[0], keys_values[1], is_causal=start == 0
        )
        features = features + self.merge(attended.transpose(1, 2).flatten(2))
        return features + self.feed(features)


class OutpaintingTransformer(nn.Module):
    """The sequence is the L condition tokens followed by the L target tokens, both in row-major order."""

    def __init__(self, network: Dream360NetworkConfig) -> None:
        super().__init__()
        row_count, column_count = network.token_grid_shape
        token_count = row_count * column_count
        width = network.width
        self.top_k = min(network.top_k, token_count)
        self.head_count = network.heads
        # The last row of each embedding is padding.
        self.given = nn.Embedding(token_count + 1, width // 4)  # the token at a condition position
        self.aligned = nn.Embedding(token_count + 1, width // 4)  # the condition token at a target position
        self.before = nn.Embedding(token_count + 1, width // 4)  # the previous target token
        self.above = nn.Embedding(token_count + 1, width // 4)  # the target token in the previous row
        self.mix = nn.Linear(width, width)
        self.rows = nn.Parameter(torch.randn(2, row_count, 1, width))
        self.columns = nn.Parameter(torch.randn(column_count, width))
        self.layers = nn.ModuleList(_TransformerLayer(width, network.heads) for _ in range(network.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), zero_parameters(nn.Linear(width, token_count)))
        self.dropout = nn.Dropout(0.05)

    def _embed_tokens(self, condition: Tensor, target: Tensor, span: slice = slice(None)) -> Tensor:
        """Returns the input embeddings at the positions `span` of the 2L-long sequence."""
        length = condition.shape[1]
        column_count = len(self.columns)
        padding = torch.full_like(condition, length)
        sequences = (
            (self.given, [condition, padding]),
            (self.aligned, [padding, condition]),
            (self.before, [padding, padding[:, :1], target[:, :-1]]),
            (self.above, [padding, padding[:, :column_count], target[:, :-column_count]]),
        )
        embeddings = torch.cat([embedding(torch.cat(segments, 1)[:, span]) for embedding, segments in sequences], -1)
        positions = torch.arange(2 * length, device=condition.device)[span]
        position_embeddings = (
            self.rows.flatten(0, 2)[positions // column_count] + self.columns[positions % column_count]
        )
        return self.mix(self.dropout(embeddings)) + 0.3 * position_embeddings

    def _run_layers(self, features: Tensor, caches: Tensor | None = None, start: int = 0) -> Tensor:
        for index, layer in enumerate(self.layers):
            features = layer(features, None if caches is None else caches[index], start)
        return features

    def forward(self, condition: Tensor, target: Tensor) -> Tensor:
        """Returns the (B, L, K) logits of each `target` token, given `condition` and the preceding target tokens."""
        return self.head(self._run_layers(self._embed_tokens(condition, target))[:, condition.shape[1] :]).float()

    def sample_tokens(self, condition: Tensor, seed: int, use_cache: bool = True) -> Tensor:
        """Returns (B, L) target tokens by top-k sampling. `use_cache` affects only the speed."""
        batch_size, length = condition.shape
        uniform = torch.rand(length, batch_size, length, generator=torch.Generator().manual_seed(seed))
        gumbel_noise = -(-uniform.log()).log().to(condition.device)
        target = torch.zeros_like(condition)
        caches = None
        if use_cache:
            head_dim = self.mix.out_features // self.head_count
            cache_shape = (len(self.layers), 2, batch_size, self.head_count, 2 * length, head_dim)
            caches = torch.empty(cache_shape, device=condition.device)
        for index in range(length):
            start = length + index if use_cache and index > 0 else 0
            embeddings = self._embed_tokens(condition, target, slice(start, length + index + 1))
            logits, candidates = self.head(self._run_layers(embeddings, caches, start)[:, -1]).topk(self.top_k)
            choice = (logits + gumbel_noise[index].gather(1, candidates)).argmax(1, keepdim=True)
            target[:, index] = candidates.gather(1, choice)[:, 0]
        return target
