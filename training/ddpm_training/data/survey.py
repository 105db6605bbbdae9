"""What a few of a set's pictures say about it, before a size is chosen and all are read."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from ddpm_core.errors import DdpmError, require
from ddpm_core.images.opening import Picture, load, picture_size
from ddpm_core.images.reading import without_enlargement
from ddpm_training.data.sources.source import Source

_MEASURED, _LOOKED_AT = 200, 16
_FEW_COLOURS = 64


@dataclass(frozen=True)
class Survey:
    size: tuple[int, int]
    """The typical height and width, less any enlargement."""
    photographic: bool = True
    """Whether the pictures have 8 bits and many colours, as an autoencoder expects."""
    enlarged: bool = False
    clear: float = 0.0
    """The share of pixels that are transparent."""


def _some[Found](source: Source, read: Callable[[Picture], Found], count: int) -> list[Found]:
    found, failure = [], ""
    for index in np.random.RandomState(0).permutation(len(source)).tolist():
        try:
            found.append(read(source.picture(index)))
        except DdpmError as error:
            failure = str(error)
        if len(found) == count:
            break
    require(found, f"none of the pictures in {source.location} can be read; {failure}")
    return found


def _typical(sizes: list[tuple[int, int]]) -> tuple[int, int]:
    """The most common height and width if half the pictures have them, or else the medians."""
    height, width = np.quantile(sizes, 0.5, axis=0, method="lower").astype(int).tolist()
    if sizes.count((height, width)) * 2 > len(sizes):
        return height, width
    # A mix of portrait and landscape comes out square.
    aspect = float(np.exp(np.mean(np.log([h / w for h, w in sizes]))))
    return (min(height, width),) * 2 if 0.85 < aspect < 1 / 0.85 else (height, width)


def _look_at(picture: Picture) -> Survey:
    image = load(picture, 128)
    if not isinstance(image, Image.Image):
        return Survey((image.height, image.width), photographic=False)
    few = image.getcolors(_FEW_COLOURS) is not None
    original = without_enlargement(image) if image.getcolors(4096) else image
    clear = np.mean(np.asarray(image.getchannel("A")) < 128) if image.mode == "RGBA" else 0
    return Survey(original.size[::-1], not few, original.size != image.size, float(clear))


def survey(source: Source) -> Survey:
    looks = _some(source, _look_at, _LOOKED_AT)
    enlarged = [each.size for each in looks if each.enlarged]
    mostly_enlarged = 2 * len(enlarged) > len(looks)
    return Survey(
        _typical(enlarged if mostly_enlarged else _some(source, picture_size, _MEASURED)),
        not mostly_enlarged and 2 * sum(each.photographic for each in looks) > len(looks),
        mostly_enlarged,
        float(np.mean([each.clear for each in looks])),
    )
