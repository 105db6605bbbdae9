"""The graph for the CPU: fewer multiplications than direct convolution, and few passes over memory.

Maps are [row, picture, channel], so a Gather moves long runs and every convolution is a MatMul.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ddpm_core.schedule import Array
from ddpm_core.spec import Spec
from ddpm_inference.graph.builder import CONTRIB
from ddpm_inference.graph.convolution import Method, best_method, pieces_of, tile_rows, windows
from ddpm_inference.graph.folding import fold_attention
from ddpm_inference.graph.layers import Layer
from ddpm_inference.graph.portable import Portable


@dataclass(frozen=True, eq=False)
class Map:
    """A feature map, with the work on it that can still be folded into a later layer."""

    name: str
    rows: Array
    """The row of each of the (H, W) positions. Reordering and enlarging only change this."""
    stored: int
    """How many rows there are."""
    bias: Array
    """Still to be added, for each channel."""
    shift: str | None = None
    """Still to be added, for each picture and channel."""

    @property
    def channels(self) -> int:
        return len(self.bias)


def _plain(name: str, channels: int, rows: Array) -> Map:
    return Map(name, rows, rows.size, np.zeros(channels, np.float32))


def _in_order(shape: Sequence[int]) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


class Cpu(Portable):
    def __init__(self, spec: Spec, layers: Sequence[Layer], batch: int, threads: int) -> None:
        """Any number of pictures works; methods are chosen for `batch` at a time."""
        super().__init__(spec, fold_attention(layers))
        self.batch, self.threads = batch, threads
        self._moments: dict[str, tuple[str, str]] = {}

    def write(self) -> str:
        return self._channels_first(super().write())

    def rule(self, layer: Layer, *inputs: Any) -> Any:
        if layer.op in ("patchify", "unpatchify") or len(layer.shape) == 1:
            return getattr(Portable, layer.op)(self, layer, *map(self._channels_first, inputs))
        named = zip(layer.inputs, inputs, strict=True)
        return super().rule(layer, *(self._as_map(x, self.shapes[name]) for name, x in named))

    def _as_map(self, x: Map | str, shape: tuple[int, ...]) -> Map | str:
        if isinstance(x, Map) or len(shape) == 1:
            return x
        moved = self.node("Transpose", self.node.reshape(x, 0, shape[0], -1), perm=[2, 0, 1])
        return _plain(moved, shape[0], _in_order(shape[1:]))

    def _channels_first(self, x: Map | str) -> str:
        if isinstance(x, str):
            return x
        ordered = self._settled(self._ordered(x, _in_order(x.rows.shape)))
        moved = self.node("Transpose", ordered.name, perm=[1, 2, 0])
        return self.node.reshape(moved, 0, x.channels, *x.rows.shape)

    def _ordered(self, x: Map, rows: Array | None = None) -> Map:
        """The map with one row for each position, in the order of `rows` if that is given."""
        if rows is None:
            rows = np.argsort(np.argsort(x.rows, axis=None)).reshape(x.rows.shape)
        if x.stored == rows.size and np.array_equal(x.rows, rows):
            return x
        gathered = self.node("Gather", x.name, x.rows.ravel()[np.argsort(rows, axis=None)])
        return replace(x, name=gathered, rows=rows, stored=rows.size)

    def _offset(self, x: Map) -> str | Array:
        return x.bias if x.shift is None else self.node("Add", x.shift, x.bias)

    def _settled(self, x: Map) -> Map:
        """The map with nothing left to add."""
        if x.shift is None and not x.bias.any():
            return x
        added = self.node("Add", x.name, self._offset(x))
        return replace(x, name=added, bias=np.zeros_like(x.bias), shift=None)

    def _aligned(self, maps: Sequence[Map]) -> list[Map]:
        maps = [x if x.shift is None else self._settled(x) for x in maps]
        last = self._ordered(maps[-1])
        return [*(self._ordered(x, last.rows) for x in maps[:-1]), last]

    def silu(self, layer: Layer, x: Map) -> Map:
        x = self._settled(x)
        return replace(x, name=self.node("QuickGelu", x.name, alpha=1.0, domain=CONTRIB))

    def add(self, layer: Layer, first: Map, second: Map) -> Map:
        first, second = self._aligned([first, second])
        return replace(
            first, name=self.node("Add", first.name, second.name), bias=first.bias + second.bias
        )

    def shift(self, layer: Layer, x: Map, vector: str) -> Map:
        return replace(x, shift=vector if x.shift is None else self.node("Add", x.shift, vector))

    def concat(self, layer: Layer, *maps: Map) -> Map:
        parts = self._aligned(maps[::-1])[::-1]
        joined = self.node("Concat", *(x.name for x in parts), axis=2)
        # A skip's moments are known from the way down.
        moments = zip(*map(self._channel_moments, parts), strict=True)
        mean, square = (self.node("Concat", *each, axis=1) for each in moments)
        self._moments[joined] = mean, square
        return replace(parts[0], name=joined, bias=np.concatenate([x.bias for x in parts]))

    def enlarge(self, layer: Layer, x: Map) -> Map:
        doubled = x.rows.repeat(2, axis=0).repeat(2, axis=1)
        return replace(x, rows=doubled[: layer.shape[1], : layer.shape[2]])

    def _channel_moments(self, x: Map) -> tuple[str, str]:
        """The mean and mean square of what is stored, as [picture, channel]."""
        if x.name not in self._moments:
            flat = self.node.reshape(x.name, x.stored, -1)
            average = np.full((1, x.stored), 1 / x.stored)
            mean, square = (
                self.node.reshape(self.node("MatMul", average, each), -1, x.channels)
                for each in (flat, self.node("Mul", flat, flat))
            )
            self._moments[x.name] = mean, square
        return self._moments[x.name]

    def norm(self, layer: Layer, x: Map) -> Map:
        """Statistics from each channel's moments, then one scale and one shift of the map."""
        node, x = self.node, self._ordered(x)
        width = x.channels // layer.settings["groups"]

        def group_mean(values: str) -> str:
            averaged = node(
                "MatMul", node.reshape(values, -1, width), np.full((width, width), 1 / width)
            )
            return node.reshape(averaged, -1, x.channels)

        stored_mean, square = self._channel_moments(x)
        mean = node("Add", stored_mean, self._offset(x))
        off_centre = node("Sub", mean, group_mean(mean))
        within = node("Relu", node("Sub", square, node("Mul", stored_mean, stored_mean)))
        variance = group_mean(node("Add", within, node("Mul", off_centre, off_centre)))
        spread = node("Sqrt", node("Add", variance, float(layer.settings["eps"])))
        scale = node("Div", layer.weights["weight"], spread)
        shift = node("Mul", node("Sub", off_centre, stored_mean), scale)
        return Map(node("Mul", x.name, scale), x.rows, x.stored, layer.weights["bias"], shift)

    def attend(self, layer: Layer, query: Map, key: Map, value: Map) -> Map:
        heads = layer.settings["heads"]
        width = layer.shape[0] // heads
        value = self._ordered(value)
        query, key = (self._ordered(x, value.rows) for x in (query, key))
        # Softmax ignores what is still to be added to the key, and the value's passes through.
        q, k, v = (
            self.node("Transpose", self.node.reshape(x.name, x.stored, -1, width), perm=[1, 0, 2])
            for x in (self._settled(query), key, value)
        )
        scores = self.node("FusedMatMul", q, k, transB=1, alpha=width**-0.5, domain=CONTRIB)
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=-1), v)
        back = self.node("Transpose", mixed, perm=[1, 0, 2])
        return replace(value, name=self.node.reshape(back, value.stored, -1, value.channels))

    def conv(self, layer: Layer, x: Map) -> Map:
        weight, bias = layer.weights["weight"], layer.weights["bias"]
        if weight.shape[2] == 1 and layer.settings["stride"] == 1:
            x, matrix = x if x.shift is None else self._settled(x), weight[:, :, 0, 0].T
            return replace(x, name=self.node("MatMul", x.name, matrix), bias=bias + x.bias @ matrix)
        doubled = np.array_equal(x.rows, x.rows[::2, ::2].repeat(2, axis=0).repeat(2, axis=1))
        method = best_method(layer, self.batch, doubled)
        # What a window reads outside the map; t lends it the number of pictures.
        zeros = self.node("Mul", self.node.reshape("t", 1, -1, 1), np.zeros(x.channels))
        x = replace(x, name=self.node("Concat", self._settled(x).name, zeros, axis=0))
        return self._winograd(layer, x, method) if method.tile else self._direct(layer, x)

    def _direct(self, layer: Layer, x: Map) -> Map:
        node, weight, size = self.node, layer.weights["weight"], layer.shape[1:]
        taps = windows(
            x.rows,
            x.stored,
            weight.shape[2],
            layer.settings["stride"],
            layer.settings["pads"][0],
            size,
        )
        gathered = node("Transpose", node("Gather", x.name, taps.T), perm=[0, 2, 1, 3])
        matrix = weight.transpose(2, 3, 1, 0).reshape(-1, len(weight))
        product = node("MatMul", node.reshape(gathered, 0, 0, -1), matrix)
        return Map(product, _in_order(size), math.prod(size), layer.weights["bias"])

    def _winograd(self, layer: Layer, x: Map, method: Method) -> Map:
        node, weight, tile = self.node, layer.weights["weight"], method.tile
        into, kernel, out = method.matrices()
        points, outputs = len(into) ** 2, len(weight)
        by_tap = (
            weight.reshape(-1, 9) if method.weights_first else weight.swapaxes(0, 1).reshape(-1, 9)
        )
        sides = (outputs, -1) if method.weights_first else (-1, outputs)
        kernels = node.constant(
            (np.kron(kernel, kernel).astype(np.float32) @ by_tap.T).reshape(points, *sides)
        )

        count = tuple(-(-side // tile) for side in layer.shape[1:])
        every = 2 if method.doubling else 1
        taps = windows(
            x.rows[::every, ::every], x.stored, tile // every + 2, tile // every, 1, count
        )
        pieces = pieces_of(math.prod(count), self.batch)
        results = []
        for piece in pieces:
            gathered = node("Gather", x.name, taps[:, piece])
            tiles = node.reshape(self._transform(into, gathered), points, -1, x.channels)
            if method.weights_first:
                products = node("FusedMatMul", kernels, tiles, transB=1, domain=CONTRIB)
                turned = node.reshape(self._transform(out, products), tile**2, outputs, -1)
                result = node("Transpose", turned, perm=[0, 2, 1])
            else:
                result = self._transform(out, node("MatMul", tiles, kernels))
            results.append(node.reshape(result, tile**2 * len(piece), -1, outputs))
        joined = node("Concat", *results, axis=0) if len(results) > 1 else results[0]
        rows = tile_rows(pieces, count, tile)[: layer.shape[1], : layer.shape[2]]
        return Map(joined, rows, tile**2 * math.prod(count), layer.weights["bias"])

    def _transform(self, matrix: Array, tiles: str) -> str:
        """Apply `matrix` down and across square tiles, whose positions are the first axis."""
        node, (outputs, inputs) = self.node, matrix.shape
        if self.threads > 1 or inputs < 6:
            # ONNX Runtime shares the two thin products below poorly among threads.
            return node("MatMul", np.kron(matrix, matrix), node.reshape(tiles, inputs**2, -1))
        down = node("MatMul", matrix, node.reshape(tiles, inputs, -1))
        return node("MatMul", matrix, node.reshape(down, outputs, inputs, -1))
