"""The LoRA adapters that distillation trains, so that one checkpoint stores both the teacher and the student."""

import torch
from torch import Tensor, nn


class LoraAdapters(nn.Module):
    """A low-rank update of each matrix and a full update of each vector in `weights`, stored in their order."""

    def __init__(self, weights: dict[str, Tensor], rank: int) -> None:
        super().__init__()
        self.parameter_names = list(weights)
        self.ups = nn.ParameterList()
        self.downs = nn.ParameterList()
        for weight in weights.values():
            fan_in = weight[0].numel()
            weight_rank = min(rank, fan_in, len(weight))
            self.ups.append(torch.zeros(len(weight), weight_rank))
            self.downs.append(torch.randn(weight_rank, fan_in).sign() / fan_in**0.5)

    def merge_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Returns `weights` plus their updates, in float32."""
        with torch.autocast(self.ups[0].device.type, enabled=False):
            updates = zip(self.parameter_names, self.ups, self.downs, strict=True)
            return {name: weights[name] + (up @ down).view(weights[name].shape) for name, up, down in updates}
