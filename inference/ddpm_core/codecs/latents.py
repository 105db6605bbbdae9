"""The codec of a model that works on an autoencoder's latents (Rombach et al. 2022)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from ddpm_core.arrays import Array, Shape
from ddpm_core.codecs.codec import DEVIATION, Codec
from ddpm_core.errors import check_choice, check_number, check_whole, require
from ddpm_core.images.pixels import to_bytes, to_values
from ddpm_core.network import Inputs, Network

ENCODER, DECODER = "encoder", "decoder"
_PIXELS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Latents(Codec):
    """Each position of the state stands for a square of `factor` × `factor` pixels."""

    kind: ClassVar[str] = "latents"
    bound: ClassVar[float] = math.inf
    factor: int
    centre: tuple[float, ...]
    """The state is `scale` × (latents − `centre`), with one centre for each channel."""
    scale: float = 1.0
    colours: int = 3
    """The pictures' channels. The networks see grey ones as RGB."""
    margin: tuple[int, int] = (0, 0)
    """The rows and columns that pad a picture to a whole number of squares."""
    network: Callable[[str], Network] | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_whole("the autoencoder's factor", self.factor, 1, 64)
        check_choice("the pictures' channels", self.colours, (1, 3))
        check_number("the latents' scale", self.scale, 1e-9, 1e9)
        for centre in self.centre:
            check_number("the latents' centre", centre, -1e9, 1e9)
        for margin in self.margin:
            check_whole("a margin", margin, 0, self.factor - 1)

    def for_pictures(self, shape: Shape) -> Self:
        """The codec for pictures of this shape."""
        margin = -shape[1] % self.factor, -shape[2] % self.factor
        return replace(self, colours=shape[0], margin=margin)

    def normalised_on(self, pictures: Array) -> Self:
        """The codec that centres these pictures' states and gives them the usual deviation."""
        latents = replace(self, centre=(0.0,) * len(self.centre), scale=1.0).encode(pictures)
        centre = latents.mean((0, 2, 3), float)
        deviation = float((latents - centre[:, None, None]).std())
        return replace(self, centre=tuple(centre.tolist()), scale=DEVIATION / max(deviation, 1e-3))

    def state_shape(self, picture_shape: Shape) -> Shape:
        height, width = (-(-side // self.factor) for side in picture_shape[1:])
        return len(self.centre), height, width

    def picture_shape(self, state_shape: Shape) -> Shape:
        require(state_shape[0] == len(self.centre), "the latents do not fit the state")
        _, height, width = self._padded_shape(state_shape)
        return self.colours, height - self.margin[0], width - self.margin[1]

    def networks(self, state_shape: Shape) -> dict[str, tuple[Shape, Shape]]:
        padded = self._padded_shape(state_shape)
        return {ENCODER: (padded, state_shape), DECODER: (state_shape, padded)}

    def with_networks(self, network: Callable[[str], Network]) -> Self:
        return replace(self, network=network)

    def encode(self, pictures: Array) -> Array:
        values = self._padded(to_values(pictures)).repeat(3 // self.colours, axis=1)
        latents = self._run(ENCODER, values, math.prod(values.shape[2:]))
        return (latents - self._centre) * float(self.scale)

    def decode(self, state: Array) -> Array:
        _, height, width = self.picture_shape(state.shape[1:])
        values = self._run(DECODER, self.to_latents(state), height * width)
        values = values[..., :height, :width]
        return to_bytes(values if self.colours == 3 else values.mean(1, keepdims=True))

    def to_latents(self, state: Array) -> Array:
        """What the decoder takes."""
        return state / float(self.scale) + self._centre

    def state_mask(self, mask: Array) -> Array:
        padded = self._padded(mask)
        squares = padded.reshape(len(padded) // self.factor, self.factor, -1, self.factor)
        return squares.max((1, 3))

    @property
    def _centre(self) -> Array:
        return np.array(self.centre, np.float32)[:, None, None]

    def _padded_shape(self, state_shape: Shape) -> Shape:
        return 3, state_shape[1] * self.factor, state_shape[2] * self.factor

    def _padded(self, maps: Array) -> Array:
        widths = [(0, 0)] * (maps.ndim - 2) + [(0, each) for each in self.margin]
        return np.pad(maps, widths, "edge")

    def _run(self, name: str, x: Array, pixels: int) -> Array:
        """A few pictures at a time, since the networks' maps are far larger than the states."""
        assert self.network, "the codec has not been given its networks"
        network, size = self.network(name), max(1, _PIXELS_AT_ONCE // pixels)
        parts = np.array_split(np.ascontiguousarray(x, np.float32, like=x), -(-len(x) // size))
        return np.concatenate([network(Inputs(x=each)) for each in parts])
