"""The graph in the model file: standard operators, channels first, for any ONNX runtime.

The tuned graphs inherit the rules that they have no better way for.
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from ddpm_core.arrays import Array
from ddpm_inference.model.builder import Builder
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.messages import onnx
from ddpm_inference.model.signature import Signature


class Portable:
    """Each method named after an operation writes a layer of that kind."""

    def __init__(
        self, signature: Signature, layers: Sequence[Layer], node: Builder | None = None
    ) -> None:
        """With `node`, it writes into a graph that another has begun."""
        self.signature, self.layers, self._prefix = signature, layers, ""
        self.node = node or Builder(signature)
        self.shapes = {name: shape for name, (_, shape) in signature.inputs.items()}
        self.shapes |= {layer.name: layer.shape for layer in layers}

    def write(self, inputs: Mapping[str, str] | None = None) -> str:
        """Write every layer and return the name of the answer. `inputs` may rename the inputs."""
        values: dict[str, Any] = dict(inputs or {name: name for name in self.signature.inputs})
        for layer in self.layers:
            values[layer.name] = self.rule(layer, *(values[name] for name in layer.inputs))
        return values[self.layers[-1].name]

    def graph(self, *, apart: bool = False) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The whole graph and, if asked, its large constants apart from it."""
        return self.node.finish(self.write(), apart=apart)

    def inlined(self, graph: Any, name: str, inputs: Mapping[str, str]) -> str:
        """Write it as a part of a larger graph, where its weights' names begin with `name`."""
        self.node, self._prefix = graph, f"{name}."
        return self.write(inputs)

    def rule(self, layer: Layer, *inputs: Any) -> Any:
        return getattr(self, layer.op)(layer, *inputs)

    def weight(self, layer: Layer, role: str) -> str:
        return self.node.constant(layer.weights[role], f"{self._prefix}{layer.name}.{role}")

    def sinusoid(self, layer: Layer, t: str) -> str:
        angles = self.node("Mul", self.node.reshape(t, -1, 1), self.weight(layer, "frequencies"))
        waves = ("Cos", "Sin") if layer.settings["cosine_first"] else ("Sin", "Cos")
        return self.node("Concat", *(self.node(wave, angles) for wave in waves), axis=1)

    def lookup(self, layer: Layer, label: str) -> str:
        return self.node("Gather", self.weight(layer, "weight"), label)

    def linear(self, layer: Layer, x: str) -> str:
        return self.node(
            "Gemm", x, self.weight(layer, "weight"), self.weight(layer, "bias"), transB=1
        )

    def silu(self, layer: Layer, x: Any) -> Any:
        return self.node("Mul", x, self.node("Sigmoid", x))

    def relu(self, layer: Layer, x: Any) -> Any:
        return self.node("Relu", x)

    def tanh(self, layer: Layer, x: Any) -> Any:
        return self.node("Tanh", x)

    def add(self, layer: Layer, first: Any, second: Any) -> Any:
        return self.node("Add", first, second)

    def shift(self, layer: Layer, x: Any, vector: str) -> Any:
        return self.node("Add", x, self.node.reshape(vector, 0, -1, 1, 1))

    def scale(self, layer: Layer, x: Any, vector: str) -> Any:
        return self.node("Mul", x, self.node.reshape(vector, 0, -1, 1, 1))

    def concat(self, layer: Layer, *maps: Any) -> Any:
        return self.node("Concat", *maps, axis=1)

    def conv(self, layer: Layer, x: Any) -> Any:
        weights = self.weight(layer, "weight"), self.weight(layer, "bias")
        x, window = self.window(layer, x, [2, 3])
        return self.node("Conv", x, *weights, **window)

    def window(self, layer: Layer, x: str, axes: list[int]) -> tuple[str, dict[str, Any]]:
        """A convolution's input and attributes. A map that wraps round gets its padding here."""
        pads = layer.settings["pads"]
        if layer.settings.get("wraps"):
            sides = self.shapes[layer.inputs[0]][1:]
            for axis, side, before, after in zip(axes, sides, pads[:2], pads[2:], strict=True):
                x = self.node("Gather", x, np.arange(-before, side + after) % side, axis=axis)
            pads = [0] * 4
        kernel, strides = layer.weights["weight"].shape[2:], [layer.settings["stride"]] * 2
        return x, {"kernel_shape": kernel, "strides": strides, "pads": pads}

    def norm(self, layer: Layer, x: Any) -> Any:
        # Few runtimes have a kernel for GroupNormalization; all have this one.
        groups = layer.settings["groups"]
        normal = self.node(
            "InstanceNormalization",
            self.node.reshape(x, 0, groups, -1),
            np.ones(groups),
            np.zeros(groups),
            epsilon=float(layer.settings["eps"]),
        )
        scale, bias = (
            self.node.reshape(self.weight(layer, role), -1, 1, 1) for role in ("weight", "bias")
        )
        scaled = self.node("Mul", self.node.reshape(normal, 0, *layer.shape), scale)
        return self.node("Add", scaled, bias)

    def attend(self, layer: Layer, *inputs: Any) -> Any:
        heads = layer.settings["heads"]
        width = layer.shape[0] // heads
        query, key, value = (self.node.reshape(each, 0, heads, width, -1) for each in inputs)
        query = self.node("Transpose", self.node("Mul", query, width**-0.5), perm=[0, 1, 3, 2])
        shares = self.node("Softmax", self.node("MatMul", query, key), axis=-1)
        mixed = self.node("MatMul", value, self.node("Transpose", shares, perm=[0, 1, 3, 2]))
        return self.node.reshape(mixed, 0, *layer.shape)

    def enlarge(self, layer: Layer, x: Any) -> Any:
        return self.doubled(layer, x, [2, 3])

    def doubled(self, layer: Layer, x: str, axes: list[int]) -> str:
        doubled = self.node(
            "Resize",
            x,
            "",
            [1.0 + (axis in axes) for axis in range(4)],
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )
        return self._cropped(layer, doubled, 2, axes)

    def pool(self, layer: Layer, x: Any) -> Any:
        pads = [0, 0, *(side % 2 for side in self.shapes[layer.inputs[0]][1:])]
        return self.node("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2], pads=pads)

    def quantise(self, layer: Layer, x: str) -> str:
        """Channel by channel, which every runtime rounds alike, so near ties fall alike too."""
        node, channels, codebook = self.node, layer.shape[0], self.weight(layer, "codebook")
        both = node.reshape(x, 0, channels, -1, 1), codebook
        gaps = [
            node("Sub", *(node("Gather", each, channel, axis=1) for each in both))
            for channel in range(channels)
        ]
        distances = reduce(partial(node, "Add"), (node("Mul", gap, gap) for gap in gaps))
        nearest = node("Gather", codebook, node("ArgMin", distances, axis=2, keepdims=0))
        return node.reshape(node("Transpose", nearest, perm=[0, 2, 1]), 0, *layer.shape)

    def patchify(self, layer: Layer, x: Any) -> Any:
        if (patch := layer.settings["patch"]) == 1:
            return x
        channels, height, width = self.shapes[layer.inputs[0]]
        if height % patch or width % patch:
            x = self.node("Pad", x, [0] * 6 + [-height % patch, -width % patch])
        squares = self.node.reshape(x, 0, channels, layer.shape[1], patch, layer.shape[2], patch)
        moved = self.node("Transpose", squares, perm=[0, 1, 3, 5, 2, 4])
        return self.node.reshape(moved, 0, *layer.shape)

    def unpatchify(self, layer: Layer, x: Any) -> Any:
        if (patch := layer.settings["patch"]) == 1:
            return x
        pixels = self.node("DepthToSpace", x, blocksize=patch, mode="CRD")
        return self._cropped(layer, pixels, patch, [2, 3])

    def _cropped(self, layer: Layer, x: str, multiple: int, axes: list[int]) -> str:
        if any(side % multiple for side in layer.shape[1:]):
            return self.node("Slice", x, [0, 0], list(layer.shape[1:]), axes)
        return x
