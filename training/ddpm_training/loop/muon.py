"""Muon (Jordan et al. 2024): momentum, made orthogonal before it is applied.

torch.optim.Muon takes only matrices, one at a time. This one takes convolutions too, and treats
all weights of one shape as a batch, which matters when the network is small.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

_RIDGE = 2e-7


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring all singular values near 1 by five Newton-Schulz steps, for a batch of matrices.

    Each step multiplies X by a polynomial in X Xᵀ. The steps are taken on that square matrix alone,
    which for a convolution is a ninth of the size, and X is multiplied once at the end.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    norms = matrices.norm(dim=(1, 2), keepdim=True) + 1e-12
    gram = matrices @ matrices.mT / norms**2
    # Rounding must not leave an eigenvalue below zero, where the steps diverge.
    gram.diagonal(dim1=1, dim2=2).add_(_RIDGE)
    factors: list[Tensor] = []
    for step in range(5):
        if step:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315))
        factors[-1].diagonal(dim1=1, dim2=2).add_(3.4445)
    return reduce(torch.matmul, reversed(factors)) / norms @ matrices


def _rows(weight: Tensor) -> Tensor:
    """A row for each output channel; a view, since weights are kept channels last."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr, "momentum": 0.9})
        self.found_inf: Tensor | float = 0.0
        """1 makes a step do nothing, as it does for fused Adam. The gradients must be finite."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        alike, moving = defaultdict(list), 1 - self.found_inf
        for weight in group["params"]:
            alike[weight.shape].append(weight)
        for weights in alike.values():
            gradient = torch.stack([_rows(weight.grad) for weight in weights])
            state = self.state[weights[0]]
            if not state:
                state["momentum"] = torch.zeros_like(gradient)
            momentum = state["momentum"].lerp_(gradient, moving * (1 - group["momentum"]))
            ahead = gradient.lerp_(momentum, group["momentum"])
            rate = group["lr"] * max(1, ahead.shape[1] / ahead.shape[2]) ** 0.5
            updates = orthogonalise(ahead).mul_(moving * rate)
            torch._foreach_sub_(list(map(_rows, weights)), updates.unbind())
