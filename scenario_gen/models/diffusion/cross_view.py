"""SyntheOcc's cross-view attention."""

from typing import Any

from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import Attention
from torch import Tensor, nn

from scenario_gen.models.blocks import zero_parameters

CROSS_VIEW_MODULE_NAMES = ("norm4", "attn4", "connector")


class CrossViewBlock(nn.Module):
    """A transformer block that also attends to both neighboring views. The tensor names are SyntheOcc's."""

    def __init__(self, block: BasicTransformerBlock) -> None:
        super().__init__()
        self.norm1 = block.norm1
        self.attn1 = block.attn1
        self.norm2 = block.norm2
        self.attn2 = block.attn2
        self.norm3 = block.norm3
        self.ff = block.ff
        width = block.attn1.query_dim
        head_count = block.attn1.heads
        self.norm4 = nn.LayerNorm(width)
        self.attn4 = Attention(width, heads=head_count, dim_head=width // head_count)
        self.connector = zero_parameters(nn.Linear(width, width))

    def forward(
        self, tokens: Tensor, encoder_hidden_states: Tensor, cross_attention_kwargs: dict[str, Tensor], **_: Any
    ) -> Tensor:
        """`cross_attention_kwargs["neighbor_indices"]` holds the (B, 2) batch indices of each view's neighbors."""
        tokens = tokens + self.attn1(self.norm1(tokens))
        tokens = tokens + self.attn2(self.norm2(tokens), encoder_hidden_states)
        queries = self.norm4(tokens)
        left, right = cross_attention_kwargs["neighbor_indices"].T
        tokens = tokens + self.connector(self.attn4(queries, queries[left]) + self.attn4(queries, queries[right]))
        return tokens + self.ff(self.norm3(tokens))


def add_cross_view_attention(unet: nn.Module) -> None:
    """Replaces every transformer block of `unet` with a `CrossViewBlock`."""
    for parent in list(unet.modules()):
        for name, child in parent.named_children():
            if isinstance(child, BasicTransformerBlock):
                setattr(parent, name, CrossViewBlock(child))
