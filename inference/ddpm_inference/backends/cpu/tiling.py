"""How the maps of one size are cut into tiles and pieces, and which cut costs least."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ddpm_core import winograd
from ddpm_core.arrays import Array
from ddpm_inference.model.layers import Layer

# What work costs on one core, in multiply-adds of a large matrix product.
_FETCH = 16.0
"""Reading a weight from memory, which every call does once."""
_COPY = 8.0
"""Moving one value. A tile transform costs this for each value read and each written."""
_PASSES = 10
"""The copies that normalising and activating a map are worth."""
_RUINOUS_GROWTH = 340.0
"""The growth of rounding errors that doubles a tile's cost. Only a large saving buys 8×8 tiles."""
_TILES_IN_PIECE = 48
"""For each thread. With fewer, products wait for their weights; with more, they leave the cache."""
_POSITIONS_IN_PIECE = 1024
"""When a map is not tiled."""


@dataclass(frozen=True)
class Target:
    """What a graph is tuned for. It answers any number of pictures all the same."""

    batch: int
    threads: int
    lanes: int
    """The channels in a block of ONNX Runtime's blocked layout, or 1 if it has none."""


@dataclass(frozen=True)
class Tiling:
    """A map is stored by piece, then by place in the tile, then by tile.

    A row is one position, with all its pictures and channels. `Tiling((3, 6), (2, 2), pieces=2)`
    cuts a 3×6 map into the six tiles A to F. The first piece holds A, B and C, in rows 0 to 11:

        the tiles              the row of each position

        A A | B B | C C         0   3 |  1   4 |  2   5
        A A | B B | C C         6   9 |  7  10 |  8  11
        ----+-----+----        -------+--------+-------
        D D | E E | F F        12  15 | 13  16 | 14  17
        . . | . . | . .         .   . |  .   . |  .   .

    Rows 0, 1 and 2 are the top left place of each of its tiles, rows 3, 4 and 5 the top right, and
    so on. A piece is thus a matrix of places by everything else, and one product transforms all of
    its tiles. Tiles that overhang the map leave spare rows, here 18 to 23, which mean nothing.
    """

    size: tuple[int, ...]
    tile: tuple[int, ...] = (1, 1)
    pieces: int = 1

    @property
    def count(self) -> tuple[int, ...]:
        """Of tiles, down and across."""
        return tuple(-(-side // tile) for side, tile in zip(self.size, self.tile, strict=True))

    @cached_property
    def runs(self) -> list[Array]:
        """The tiles of each piece."""
        return np.array_split(np.arange(math.prod(self.count)), self.pieces)

    @cached_property
    def starts(self) -> Array:
        """The first row of each piece, and the number of rows."""
        return np.cumsum([0, *map(len, self.runs)]) * math.prod(self.tile)

    @cached_property
    def rows(self) -> Array:
        """The row of each position."""
        places, by_piece = math.prod(self.tile), self.split(np.arange(self.starts[-1]))
        by_place = np.hstack([each.reshape(places, -1) for each in by_piece])
        whole = by_place.reshape(*self.tile, *self.count).transpose(2, 0, 3, 1)
        return whole.reshape(self.count[0] * self.tile[0], -1)[: self.size[0], : self.size[1]]

    @cached_property
    def positions(self) -> list[Array]:
        """For each piece, the position in each row. A spare row repeats another's."""
        found = np.full(self.starts[-1], -1)
        found[self.rows.ravel()] = np.arange(self.rows.size)
        return [np.where(each < 0, each[0], each) for each in self.split(found)]

    def split(self, by_row: Array) -> list[Array]:
        return np.split(by_row, self.starts[1:-1])

    def transforms(self, conv: Layer) -> list[winograd.Transforms]:
        return [winograd.transforms(side, conv.settings["doubled"]) for side in self.tile]

    def costs(self, layer: Layer, batch: int) -> tuple[float, float]:
        """Of a convolution that writes this tiling: directly, and by Winograd's method."""
        outputs, inputs, *kernel = layer.weights["weight"].shape
        tiles = batch * math.prod(self.count)
        rows, lanes = tiles * math.prod(self.tile), -(-outputs // 16) * 16
        passes = rows * outputs * _PASSES * _COPY
        direct = math.prod(kernel) * inputs * (rows * (lanes + 2 * _COPY) + lanes * _FETCH)
        plain = layer.settings["stride"] == 1 and list(layer.settings["pads"]) == [1] * 4
        if self.tile == (1, 1) or kernel != [3, 3] or not plain:
            return passes + direct, math.inf
        down, across = self.transforms(layer)
        points = down.points * across.points
        products = points * inputs * lanes * (tiles + _FETCH)
        copies = points * (5 * inputs + 3 * lanes) * tiles + 2 * rows * lanes
        caution = 1 + (down.growth * across.growth / _RUINOUS_GROWTH) ** 2
        return passes + direct, passes + (products + copies * _COPY) * caution


def best_tiling(size: tuple[int, ...], convs: Sequence[Layer], target: Target) -> Tiling:
    """The cheapest for the convolutions that write maps of this size.

    Maps of one size share a tiling, so that they are added and joined piece by piece.
    """

    def cut(tile: tuple[int, ...], in_piece: int) -> Tiling:
        tiles = math.prod(Tiling(size, tile).count)
        pieces = round(tiles * target.batch / target.threads / in_piece)
        return Tiling(size, tile, int(np.clip(pieces, 1, tiles)))

    tiled = [cut(tile, _TILES_IN_PIECE) for tile in product(winograd.SIDES, repeat=2)]
    return min(
        [cut((1, 1), _POSITIONS_IN_PIECE), *tiled],
        key=lambda each: sum(min(each.costs(conv, target.batch)) for conv in convs),
    )
