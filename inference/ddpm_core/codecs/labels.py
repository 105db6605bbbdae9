"""The codec of masks and label maps, whose few values are names and not amounts."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ddpm_core.arrays import Array, Shape
from ddpm_core.codecs.codec import Codec, looked_up
from ddpm_core.errors import check_whole, require
from ddpm_core.images.opening import Picture
from ddpm_core.images.reading import stretched

MOST_LABELS = 32


@dataclass(frozen=True)
class Labels(Codec):
    """A channel for each label, which is 1 where a pixel has it and −1 elsewhere.

    Of two labels only the second gets a channel.
    """

    kind: ClassVar[str] = "labels"
    casting_vote: ClassVar[float] = 0.5
    """Rounding would otherwise settle an even vote, differently for each pixel."""
    values: tuple[tuple[float, ...], ...]
    """The pixel that stands for each label."""
    reader: Codec = field(default_factory=Codec)
    """The codec that reads such pixels from files."""

    def __post_init__(self) -> None:
        check_whole("the number of labels", len(self.values), 2, MOST_LABELS)

    def state_shape(self, picture_shape: Shape) -> Shape:
        return len(self.values) if len(self.values) > 2 else 1, *picture_shape[1:]

    def picture_shape(self, state_shape: Shape) -> Shape:
        require(state_shape == self.state_shape(state_shape), "the labels do not fit the state")
        return len(self.values[0]), *state_shape[1:]

    def read(self, picture: Picture, shape: Shape) -> Array:
        return self.reader.read(picture, shape)

    def indices(self, pictures: Array) -> Array:
        """The nearest label of each pixel, as (N, H, W)."""
        values = np.array(self.values, np.float32)[:, :, None, None]
        return np.stack([np.abs(pictures - each).sum(1) for each in values], axis=1).argmin(1)

    def encode(self, pictures: Array) -> Array:
        labels = np.arange(len(self.values))[len(self.values) == 2 :, None, None]
        return np.where(self.indices(pictures)[:, None] == labels, 1, -1).astype(np.float32)

    def decode(self, state: Array) -> Array:
        indices = state.argmax(1) if len(self.values) > 2 else (state[:, 0] > 0).astype(np.uint8)
        return looked_up(np.array(self.values, self.reader.dtype), indices)

    def spread(self, deviation: Array) -> Array:
        """Black where all samples agree, and white where they split evenly."""
        return stretched(deviation.max(1, keepdims=True), (0, 1))

    def show(self, pictures: Array) -> Array:
        shown = pictures if pictures.shape[1] == 3 else pictures[:, :1]
        return stretched(shown, (float(np.min(self.values)), float(np.max(self.values))))

    @property
    def of_pixels(self) -> Codec:
        return self.reader
