"""What the tuned graphs share: a form of their own for maps, and the way into and out of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ddpm_core.arrays import Array
from ddpm_inference.model.layers import Layer
from ddpm_inference.model.portable import Portable
from ddpm_inference.model.signature import Signature


def pooled_pairs(side: int) -> Array:
    """The two places along a side that `pool` averages, as (2, halved side)."""
    return np.minimum(np.arange(0, side, 2) + np.array([[0], [1]]), side - 1)


class Tuned(Portable, ABC):
    """Its layers have been through `passes.mark_portable`.

    The graph's inputs and the results of the marked layers are in the portable form, and all other
    results in the backend's own. A value is converted where a layer of the other kind reads it.
    """

    def __init__(self, signature: Signature, layers: Sequence[Layer]) -> None:
        super().__init__(signature, layers)
        self._own = {layer.name for layer in layers if not layer.settings["portable"]}

    @abstractmethod
    def from_portable(self, x: str, shape: tuple[int, ...]) -> Any:
        """A map or a vector as this graph's rules take it."""

    @abstractmethod
    def to_portable(self, x: Any) -> str:
        """A map in fp32 and channels first."""

    @cached_property
    def _portable(self) -> Portable:
        return Portable(self.signature, self.layers, self.node)

    def _in_form(self, name: str, x: Any, *, own: bool) -> Any:
        if own == (name in self._own):
            return x
        return self.from_portable(x, self.shapes[name]) if own else self.to_portable(x)

    def write(self, inputs: Mapping[str, str] | None = None) -> str:
        return self._in_form(self.layers[-1].name, super().write(inputs), own=False)

    def rule(self, layer: Layer, *inputs: Any) -> Any:
        own, named = layer.name in self._own, zip(layer.inputs, inputs, strict=True)
        converted = [self._in_form(name, x, own=own) for name, x in named]
        return super().rule(layer, *converted) if own else self._portable.rule(layer, *converted)
