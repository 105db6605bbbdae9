"""Convolution as Gather and matrix products, a piece at a time."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from ddpm_core.arrays import Array
from ddpm_inference.backends.cpu.maps import OUTSIDE, Map
from ddpm_inference.backends.cpu.tiling import Target, Tiling
from ddpm_inference.model.builder import BLOCKED, Builder
from ddpm_inference.model.layers import Layer

_MOST_PLACES_AT_ONCE = 20
"""A tile this small is transformed faster by one product than by one for each side."""


class _Products:
    """Vectors of channels times a layer's weights, with a matrix of its own for each point.

    Where it can, this is one grouped convolution in ONNX Runtime's blocked layout, which reads
    both operands where they lie. A batched MatMul repacks the weights on every call.
    """

    def __init__(self, node: Builder, weight: Array, kernel: Array, lanes: int) -> None:
        """`kernel` is [point, tap, place]: how each matrix mixes the weight's places."""
        self.node, self.lanes, (self.points, self.taps, places) = node, lanes, kernel.shape
        self.outputs, self.inputs = weight.shape[:2]
        self.blocked = lanes > 1 and self.inputs % lanes == 0
        block = lanes if self.blocked else self.outputs
        self.padded = self.outputs + -self.outputs % block
        if self.blocked:
            shape = self.points * self.padded, lanes, self.taps, self.inputs // lanes
            self.matrices, values = node.lend(*shape)
        else:
            self.matrices, values = node.lend(self.points, self.taps * self.inputs, self.outputs)
        whole = np.pad(weight, [(0, self.padded - self.outputs), (0, 0), (0, 0), (0, 0)])
        by_place = whole.reshape(-1, block, self.inputs, places).transpose(0, 3, 2, 1)
        # Only one of points and taps is over 1, so this is a view and the product lands in place.
        by_block = values.reshape(self.points, len(by_place), self.taps, -1).swapaxes(0, 1)
        np.matmul(
            kernel.reshape(-1, places).astype(np.float32),
            by_place.reshape(len(by_place), places, -1),
            out=by_block.squeeze(1 if self.points == 1 else 2),
        )

    def __call__(self, vectors: str) -> str:
        """From [point, tap, vector, channel] to [point, ...], in a layout that `rows` undoes."""
        node = self.node
        if self.blocked:
            # A vector's channels pass for a window of blocks, so they need no reordering.
            row = node.reshape(vectors, 1, self.points * self.lanes, self.taps, -1)
            strides = [1, self.inputs // self.lanes]
            return node(
                "Conv", row, self.matrices, group=self.points, strides=strides, domain=BLOCKED
            )
        if self.taps > 1:
            by_tap = node.reshape(vectors, self.taps, -1, self.inputs)
            vectors = node("Transpose", by_tap, perm=[1, 0, 2])
        flat = node.reshape(vectors, self.points, -1, self.taps * self.inputs)
        return node("MatMul", flat, self.matrices)

    def rows(self, products: str, places: int, tiles: int) -> str:
        """A piece of a map, from products or sums of them that have `places` first."""
        node = self.node
        if self.blocked:
            blocks = node.reshape(products, places, self.padded, 1, -1)
            products = node(
                "ReorderOutput", blocks, channels=self.outputs, channels_last=1, domain=BLOCKED
            )
        return node.reshape(products, places * tiles, -1, self.outputs)


def _windows(
    layer: Layer, rows: Array, size: Sequence[int], stride: Sequence[int], count: Sequence[int]
) -> Array:
    """The rows in each window, as (places, windows), with the layer's padding."""
    widths = layer.settings["pads"][0], max(size) + max(stride)
    if layer.settings.get("wraps"):
        padded = np.pad(rows, widths, "wrap")
    else:
        padded = np.pad(rows, widths, constant_values=OUTSIDE)
    views = np.lib.stride_tricks.sliding_window_view(padded, tuple(size))
    kept = views[:: stride[0], :: stride[1]][: count[0], : count[1]]
    return kept.reshape(-1, math.prod(size)).T


def direct(node: Builder, layer: Layer, x: Map, tiling: Tiling, target: Target) -> list[str]:
    """Each position's window, times all the weights."""
    weight = layer.weights["weight"]
    taps = _windows(layer, x.rows, weight.shape[2:], [layer.settings["stride"]] * 2, tiling.size)
    products = _Products(node, weight, np.eye(len(taps))[None], target.lanes)
    return [
        products.rows(products(x.take(node, taps[:, each])), 1, len(each))
        for each in tiling.positions
    ]


def winograd(node: Builder, layer: Layer, x: Map, tiling: Tiling, target: Target) -> list[str]:
    """Transform each tile, multiply each of its points by a matrix, and transform back."""
    down, across = tiling.transforms(layer)
    kernel = np.kron(down.kernel, across.kernel)
    products = _Products(node, layer.weights["weight"], kernel[:, None], target.lanes)
    taps = _windows(
        layer,
        x.rows[:: down.repeats, :: across.repeats],
        [each.into.shape[1] for each in (down, across)],
        [len(each.out) // each.repeats for each in (down, across)],
        tiling.count,
    )
    pieces, transform = [], partial(_transform, node, target.threads)
    for run in tiling.runs:
        points = transform(down.into, across.into, x.take(node, taps[:, run]))
        places = transform(down.out, across.out, products(points))
        pieces.append(products.rows(places, math.prod(tiling.tile), len(run)))
    return pieces


def _transform(node: Builder, threads: int, down: Array, across: Array, tiles: str) -> str:
    """Apply a matrix along each side of the tiles, whose places come first."""
    # Threads would share the two products in different ways, and pass each value between cores.
    if threads > 1 or down.shape[1] * across.shape[1] <= _MOST_PLACES_AT_ONCE:
        both = np.kron(down, across)
        return node("MatMul", both, node.reshape(tiles, both.shape[1], -1))
    half = node("MatMul", down, node.reshape(tiles, down.shape[1], -1))
    return node("MatMul", across, node.reshape(half, len(down), across.shape[1], -1))
