"""The Muon optimizer for convolution kernels as well as matrices. `torch.optim.Muon` accepts only matrices."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ_STEPS = 5
_QUINTIC_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # this polynomial maps every singular value toward 1


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the magnitude of Adam's, so that both optimizers can use one learning rate."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        # Weights of equal shape are batched, because kernel launches would otherwise dominate on a GPU.
        weights_by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                weights_by_shape[weight.shape].append(weight)
        for shape, weights in weights_by_shape.items():
            gradients = torch.stack([weight.grad.flatten(1) for weight in weights])
            state = self.state[weights[0]]
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(gradients)
            momentum = state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            updates = orthogonalize_matrices(gradients.lerp(momentum, _MOMENTUM))
            step_size = group["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(weights, updates.reshape(len(weights), *shape).unbind(), alpha=step_size)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Returns approximately U @ V.T of each SVD of the (B, M, N) `matrices`.

    The Newton-Schulz iteration runs on the smaller Gram matrix, and its product is applied to `matrices` once.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    a, b, c = _QUINTIC_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    identity = torch.eye(matrices.shape[1], device=matrices.device)
    # Rounding can make an eigenvalue slightly negative, for which the iteration diverges.
    gram = torch.baddbmm(1e-6 * identity, matrices, matrices.mT)
    linear_term = a * identity
    product = identity
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = torch.baddbmm(linear_term.add(gram, alpha=b), gram, gram, alpha=c)
        product = factor @ product
        gram = factor @ gram @ factor
    return product @ matrices
