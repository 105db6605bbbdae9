"""Reading a mask, in the several ways that people draw one."""

import numpy as np
from PIL import Image, ImageOps

from ddpm_core.arrays import Array, Shape
from ddpm_core.errors import require
from ddpm_core.images.opening import Picture, picture_size
from ddpm_core.images.reading import read_picture

_DARK, _LIGHT = 64, 191
_SAME = 6
"""The mean difference, in levels, that saving a picture again may leave."""
_ADVICE = "save it as white where you want change and black elsewhere"


def _marked_when_opaque(colours: Array) -> Array:
    """White, or whatever stands out from black: the 1 of a 0 and 1 mask, or red."""
    brightest, dullest = colours.max(axis=0), colours.min(axis=0)
    white, coloured = dullest > _LIGHT, brightest - dullest > 127
    require(
        not (coloured.any() and white.any() and brightest.min() > _DARK),
        f"the mask is colour on white, and either could be the part to repaint; {_ADVICE}",
    )
    peak = int(brightest.max())
    if peak < _DARK and not np.isin(brightest, (0, peak)).all():
        return np.zeros_like(white)  # black, with the noise of a lossy format
    return brightest > peak // 2


def _marked_on_a_layer(colours: Array, painted: Array, picture: Array) -> Array:
    """For a mask with clear parts. `picture` is RGBA, at the mask's size."""
    paint, mostly_painted = colours[:, painted], painted.mean() > 0.5
    varied = np.ptp(paint, axis=1).max() > _DARK
    if (varied or mostly_painted) and np.abs(paint - picture[:3, painted]).mean() < _SAME:
        return ~painted & (picture[3] > 127)  # a hole, erased in a copy of the picture
    dark, light = paint.max(axis=0) < _DARK, paint.max(axis=0) > _LIGHT
    if dark.any() and light.any() and (dark | light).mean() > 0.8:
        return painted & (colours.max(axis=0) > 127)  # black has the last word, as on paper
    require(
        not (mostly_painted and (varied or dark.all())),
        f"either the mask's clear part or its painted part could be the one to repaint; {_ADVICE}",
    )
    return painted


def read_mask(mask: Picture, picture: Picture, shape: Shape) -> Array:
    """Where to repaint `picture`, as (H, W) booleans for pictures of this shape."""
    size, (height, width) = picture_size(mask), picture_size(picture)
    require(
        abs(size[1] * height - size[0] * width) <= max(height, width),
        f"the mask is {size[0]}x{size[1]} and the picture is {height}x{width}; "
        "give them the same proportions",
    )
    layer = read_picture(mask, (4, *size)).astype(np.int16, order="C")
    colours, alpha = layer[:3], layer[3]
    marked = painted = alpha > alpha.max() // 2
    if painted.all():
        marked = _marked_when_opaque(colours)
    elif painted.any():
        marked = _marked_on_a_layer(colours, painted, read_picture(picture, (4, *size)))
    # A pixel that a stroke touches at all is repainted, so that thin strokes survive shrinking.
    share = ImageOps.fit(
        Image.fromarray(marked.astype(np.float32)), shape[:0:-1], Image.Resampling.BOX
    )
    repaint = np.asarray(share) > 0
    require(
        repaint.any(), "the mask marks nothing to repaint: paint it white where you want change"
    )
    return repaint
