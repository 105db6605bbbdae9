"""A codec turns what the user has into the state that the loop moves, and back.

"Pictures" are (N, C, H, W) arrays in the data's own type and units.

A standalone file is written by running these methods on a symbolic array. So they work on whole
batches, and make a new array only with NumPy's `like`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

import numpy as np

from ddpm_core.arrays import Array, Shape
from ddpm_core.errors import check_choice
from ddpm_core.images.opening import Picture
from ddpm_core.images.pixels import MODES, fits_png, to_bytes, to_values
from ddpm_core.images.reading import read_picture
from ddpm_core.network import Network

DEVIATION = 0.5
"""Of states that are scaled from the data. Pictures in −1…1 have about that, so the same noise
levels suit them all."""


def looked_up(table: Array, indices: Array) -> Array:
    """The pictures whose pixels are rows of `table`, for (N, H, W) indices."""
    return np.asarray(table, like=indices)[indices].transpose(0, 3, 1, 2)


@dataclass(frozen=True)
class Codec:
    """Bytes as −1…1. The other codecs override what they do differently."""

    kind: ClassVar[str] = "bytes"
    bound: ClassVar[float] = 1.0
    """A finished state lies within ± this."""
    casting_vote: ClassVar[float] = 0.0
    """The further weight of the first sample in a mean."""
    dtype: str = field(default="uint8", kw_only=True)
    """Of the pictures."""

    def state_shape(self, picture_shape: Shape) -> Shape:
        return picture_shape

    def picture_shape(self, state_shape: Shape) -> Shape:
        check_choice("channels", state_shape[0], MODES)
        return state_shape

    def networks(self, state_shape: Shape) -> dict[str, tuple[Shape, Shape]]:
        """The networks that it needs, each with the shapes that it takes and gives."""
        return {}

    def with_networks(self, network: Callable[[str], Network]) -> Self:
        """The codec, ready to work. `network` finds each of `networks` by its name."""
        return self

    def read(self, picture: Picture, shape: Shape) -> Array:
        """One picture, fitted to `shape`. A height and width of 0 keep its own."""
        return read_picture(picture, shape)

    def encode(self, pictures: Array) -> Array:
        return to_values(pictures)

    def decode(self, state: Array) -> Array:
        return to_bytes(state)

    def finished(self, state: Array) -> Array:
        """Like `decode`, for a state that has no noise left."""
        return self.decode(state)

    @property
    def needs_python(self) -> str | None:
        """What `finished` does that is not arithmetic on arrays, if anything."""
        return None

    def show(self, pictures: Array) -> Array:
        """As bytes for a screen, with one to four channels."""
        return pictures

    def for_png(self, pictures: Array) -> Array:
        """As they are if a PNG can hold them, or else as a screen shows them."""
        return pictures if fits_png(pictures) else self.show(pictures)

    def spread(self, deviation: Array) -> Array:
        """A standard deviation of states, in the pictures' units."""
        return to_bytes(deviation - 1)

    @property
    def of_pixels(self) -> "Codec":
        """The codec that holds the same pictures pixel by pixel, as they were read."""
        return Codec()

    def state_mask(self, mask: Array) -> Array:
        """The positions of the state that the marked pixels of a picture belong to."""
        return mask

    def to_dict(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.compare}
        inner = {name: each.to_dict() for name, each in values.items() if isinstance(each, Codec)}
        return {"kind": self.kind} | values | inner

    def _typed(self, values: Array) -> Array:
        if np.dtype(self.dtype).kind == "f":
            return values.astype(self.dtype)
        limit = np.iinfo(self.dtype)
        return np.rint(values).clip(limit.min, limit.max).astype(self.dtype)
