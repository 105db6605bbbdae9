"""The ways to write a convolution as Gather and MatMul, and which is cheapest."""

import math
from dataclasses import dataclass

import numpy as np

from ddpm_core.schedule import Array
from ddpm_inference.graph import winograd
from ddpm_inference.graph.layers import Layer

# What work costs on one core, in multiply-adds of a large matrix product.
_FETCH = 12.0
"""Reading a weight from memory, which every call does once."""
_PACK = 30.0
"""Reading a weight and packing it, as a batched MatMul does with its second operand."""
_COPY = 6.0
"""Moving one activation."""
_LANES = 16
"""A product's columns are computed in runs of this many."""
_TILES_IN_CACHE = 64


@dataclass(frozen=True)
class Method:
    tile: int = 0
    """The side of Winograd's output tile, or 0 for direct convolution."""
    doubling: bool = False
    """Whether the input is read from before it was enlarged."""
    weights_first: bool = False
    """Whether the weights are the first operand. It spares packing them, for a transpose."""

    def matrices(self) -> tuple[Array, Array, Array]:
        return (winograd.doubling_transforms if self.doubling else winograd.transforms)(self.tile)

    def cost(self, layer: Layer, batch: int) -> float:
        outputs, inputs, *kernel = layer.weights["weight"].shape
        lanes = -(-outputs // _LANES) * _LANES
        if not self.tile:
            rows = batch * math.prod(layer.shape[1:])
            return math.prod(kernel) * inputs * (rows * (lanes + 3 * _COPY) + lanes * _FETCH)
        count = math.prod(-(-side // self.tile) for side in layer.shape[1:])
        pieces = len(pieces_of(count, batch))
        tiles = batch * count // pieces
        # Tiles that overhang the map cost one more Gather, to drop what is spare.
        overhang = any(side % self.tile for side in layer.shape[1:])
        copies = 7 * inputs + (4 + overhang) * outputs
        products = inputs * lanes * (tiles + _PACK)
        if self.weights_first:
            copies += 3 * inputs + 2 * outputs
            products = inputs * outputs * (-(-tiles // _LANES) * _LANES + _FETCH)
        return pieces * len(self.matrices()[0]) ** 2 * (products + tiles * copies * _COPY)


def best_method(layer: Layer, batch: int, doubled: bool) -> Method:
    """The cheapest method for this layer on `batch` pictures at a time."""
    methods = [Method()]
    kernel, settings = layer.weights["weight"].shape[2:], layer.settings
    if kernel == (3, 3) and settings["stride"] == 1 and list(settings["pads"]) == [1] * 4:
        for tile in winograd.TILES:
            methods += [Method(tile, doubled and tile % 2 == 0, first) for first in (False, True)]
    return min(methods, key=lambda method: method.cost(layer, batch))


def windows(
    rows: Array, outside: int, size: int, stride: int, start: int, count: tuple[int, ...]
) -> Array:
    """The row of each position of each window, as (size², windows).

    `rows` holds each position's row, and the first window begins `start` before the corner.
    """
    padded = np.pad(rows, (start, size + stride), constant_values=outside)
    views = np.lib.stride_tricks.sliding_window_view(padded, (size, size))[::stride, ::stride]
    return views[: count[0], : count[1]].reshape(-1, size * size).T


def pieces_of(tiles: int, batch: int) -> list[Array]:
    """A map's tiles, in runs that stay in cache from the Gather to the last transform."""
    return np.array_split(np.arange(tiles), min(tiles, -(-tiles * batch // _TILES_IN_CACHE)))


def tile_rows(pieces: list[Array], count: tuple[int, ...], tile: int) -> Array:
    """Each position's row in a map stored by piece, then by place in the tile, then by tile."""
    places = np.arange(tile**2)[:, None]
    rows = np.hstack([each[0] * tile**2 + places * len(each) + each - each[0] for each in pieces])
    return rows.reshape(tile, tile, *count).transpose(2, 0, 3, 1).reshape(count[0] * tile, -1)
