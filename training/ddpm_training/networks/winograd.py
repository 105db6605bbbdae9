"""3×3 convolutions and their gradients by Winograd's method F(4, 3) (Lavin and Gray 2016).

It needs a quarter of the products, which is a gain for training on a CPU in fp32.
"""

from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpm_core.winograd import transforms

_SIDE, _WINDOW = 4, 6
"""Of a tile of the result, and of the values that it reads."""
_NARROWEST, _FEWEST_TILES = 48, 32
"""Below these, transforming the maps or the weights costs more than the products save."""

_OVERLAPS = (
    (slice(None), slice(None), slice(None), slice(1, -1)),
    (slice(1, None), slice(0, 1), slice(None, -1), slice(-1, None)),
    (slice(None, -1), slice(-1, None), slice(1, None), slice(0, 1)),
)
"""Along one axis: which tiles, and which of their places, are which windows' places."""
_WRAPS = (
    (slice(0, 1), slice(0, 1), slice(-1, None), slice(-1, None)),
    (slice(-1, None), slice(-1, None), slice(0, 1), slice(0, 1)),
)
"""The further overlaps of a map that wraps round."""


@cache
def _matrices() -> tuple[Tensor, ...]:
    """Bᵀ, G and Aᵀ, for both axes at once."""
    one = transforms(_SIDE)
    return tuple(torch.tensor(np.kron(m, m)).float() for m in (one.into, one.kernel, one.out))


def _transformed(matrix: Tensor, tiles: Tensor) -> Tensor:
    """`tiles` is (tiles, places, channels)."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


def _products(tiles: Tensor, kernels: Tensor) -> Tensor:
    """Each place of all the tiles times its own matrix."""
    return torch.bmm(tiles.transpose(0, 1), kernels).transpose(0, 1)


class _Convolve(torch.autograd.Function):
    """On maps with their channels last, whose sides are whole tiles."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, wraps: bool) -> Tensor:
        into, kernel, out = _matrices()
        count, height, width, inputs = x.shape
        windows = functional.pad(x, (0, 0, 1, 1, 1, 1), "circular" if wraps else "constant")
        windows = windows.unfold(1, _WINDOW, _SIDE).unfold(2, _WINDOW, _SIDE).movedim(3, -1)
        tiles = _transformed(into, windows.reshape(-1, _WINDOW**2, inputs))
        kernels = _transformed(kernel, weight.flatten(2).mT).transpose(0, 1)
        context.save_for_backward(tiles, kernels)
        context.overlaps = _OVERLAPS + _WRAPS * wraps
        answers = _transformed(out, _products(tiles, kernels.mT))
        answers = answers.view(*windows.shape[:3], _SIDE, _SIDE, -1).transpose(2, 3)
        return torch.add(answers, bias, out=x.new_empty(answers.shape)).view(
            count, height, width, -1
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        into, kernel, out = _matrices()
        tiles, kernels = context.saved_tensors
        count, height, width, outputs = gradient.shape
        rows, columns = height // _SIDE, width // _SIDE
        answers = gradient.reshape(count, rows, _SIDE, columns, _SIDE, outputs).transpose(2, 3)
        answers = answers.reshape(-1, _SIDE**2, outputs)
        products = _transformed(out.T, answers)
        of_kernels = torch.bmm(products.permute(1, 2, 0), tiles.transpose(0, 1))
        of_weight = _transformed(kernel.T, of_kernels.transpose(0, 1)).mT.unflatten(2, (3, 3))
        windows = _transformed(into.T, _products(products, kernels))
        windows = windows.view(count, rows, columns, _WINDOW, _WINDOW, -1).transpose(2, 3)
        of_x = windows[:, :, 1:-1, :, 1:-1].contiguous()
        for down, across in list(product(context.overlaps, repeat=2))[1:]:
            of_x[:, *down[:2], *across[:2]].add_(windows[:, *down[2:], *across[2:]])
        return of_x.view(count, height, width, -1), of_weight, answers.flatten(0, 1).sum(0), None


class Convolution(nn.Conv2d):
    """A 3×3 convolution that keeps the map's size, and learns by the quicker method."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=1)

    def forward(self, input: Tensor) -> Tensor:
        if not self._gains(input):
            return super().forward(input)
        height, width = input.shape[2:]
        x = input.permute(0, 2, 3, 1)
        if height % _SIDE or width % _SIDE:
            x = functional.pad(x, (0, 0, 0, -width % _SIDE, 0, -height % _SIDE))
        answer = _Convolve.apply(x, self.weight, self.bias, self.padding_mode == "circular")
        return answer[:, :height, :width].permute(0, 3, 1, 2)

    def _gains(self, x: Tensor) -> bool:
        exact = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        wide = min(self.in_channels, self.out_channels) >= _NARROWEST
        tiles = len(x) * (x.shape[2] // _SIDE) * (x.shape[3] // _SIDE)
        fits = self.padding_mode == "zeros" or not any(side % _SIDE for side in x.shape[2:])
        return self.training and exact and wide and fits and tiles >= _FEWEST_TILES
