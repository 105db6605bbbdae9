"""The graph for CUDA: maps in fp16 and channels last, with ONNX Runtime's fused operators.

Vectors (the time embedding), normalisation statistics and the graph's ends stay in fp32.
"""

from collections.abc import Sequence

import numpy as np

from ddpm_inference.backends import passes
from ddpm_inference.backends.tuned import Tuned, pooled_pairs
from ddpm_inference.model.builder import CONTRIB
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.messages import onnx
from ddpm_inference.model.signature import Signature

_WIDEST_GROUP = 512
"""GroupNorm's kernel takes channels in pairs, and a group must fit one block of threads."""


def _lacks_kernel(layer: Layer) -> bool:
    if layer.op != "norm":
        return False
    width = layer.shape[0] // layer.settings["groups"]
    return width % 2 == 1 or width > _WIDEST_GROUP


class Cuda(Tuned):
    def __init__(self, signature: Signature, layers: Sequence[Layer]) -> None:
        layers = passes.mark_portable(passes.fold_attention(layers), _lacks_kernel)
        super().__init__(signature, passes.fuse_silu_into_norm(passes.fuse_shift_into_norm(layers)))

    def from_portable(self, x: str, shape: tuple[int, ...]) -> str:
        half = self.node("Cast", x, to=onnx.TensorProto.FLOAT16)
        return half if len(shape) == 1 else self.node("Transpose", half, perm=[0, 2, 3, 1])

    def to_portable(self, x: str) -> str:
        moved = self.node("Transpose", x, perm=[0, 3, 1, 2])
        return self.node("Cast", moved, to=onnx.TensorProto.FLOAT)

    def shift(self, layer: Layer, x: str, vector: str) -> str:
        return self.node("Add", x, self.node.reshape(vector, 0, 1, 1, -1))

    def scale(self, layer: Layer, x: str, vector: str) -> str:
        return self.node("Mul", x, self.node.reshape(vector, 0, 1, 1, -1))

    def pool(self, layer: Layer, x: str) -> str:
        # AveragePool wants the channels first.
        for axis, side in enumerate(self.shapes[layer.inputs[0]][1:], 1):
            pair = (self.node("Gather", x, places, axis=axis) for places in pooled_pairs(side))
            x = self.node("Add", *pair)
        return self.node("Mul", x, np.float16(0.25))

    def norm(self, layer: Layer, x: str, *shift: str) -> str:
        return self.node(
            "SkipGroupNorm" if shift else "GroupNorm",
            *(x, self.weight(layer, "weight"), self.weight(layer, "bias"), *shift),
            groups=layer.settings["groups"],
            epsilon=float(layer.settings["eps"]),
            activation=int(layer.settings["silu"]),
            domain=CONTRIB,
        )

    def concat(self, layer: Layer, *maps: str) -> str:
        return self.node("Concat", *maps, axis=3)

    def conv(self, layer: Layer, x: str) -> str:
        x, window = self.window(layer, x, [1, 2])
        top, left, bottom, right = window["pads"]
        if (top, left) != (bottom, right):  # cuDNN pads both sides alike
            x = self.node("Pad", x, [0, top, left, 0, 0, bottom, right, 0])
            window["pads"] = [0] * 4
        with np.errstate(over="ignore"):  # the probe catches weights that fp16 cannot hold
            weight = layer.weights["weight"].transpose(0, 2, 3, 1).astype(np.float16)
            bias = layer.weights["bias"].astype(np.float16)
        return self.node("NhwcConv", x, weight, bias, **window, domain=CONTRIB)

    def attend(self, layer: Layer, *inputs: str) -> str:
        channels, height, width = layer.shape
        rows = (self.node.reshape(each, 0, -1, channels) for each in inputs)
        mixed = self.node(
            "MultiHeadAttention", *rows, num_heads=layer.settings["heads"], domain=CONTRIB
        )
        return self.node.reshape(mixed, 0, height, width, channels)

    def enlarge(self, layer: Layer, x: str) -> str:
        return self.doubled(layer, x, [1, 2])
