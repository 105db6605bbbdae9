"""Encoding frames as an animation."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from ddpm_core.errors import require
from ddpm_core.images.pixels import SIGNATURE, enlarged, on_white, to_image, to_pixels

MAX_FRAMES = 60
_SIGNED = PngInfo()
_SIGNED.add_text("Comment", SIGNATURE)
_FORMATS: dict[str, dict[str, Any]] = {
    ".gif": {"format": "GIF", "comment": SIGNATURE},
    ".webp": {"format": "WEBP", "lossless": True, "method": 0, "xmp": SIGNATURE},
    ".png": {"format": "PNG", "pnginfo": _SIGNED},
    ".apng": {"format": "PNG", "pnginfo": _SIGNED},
}
_MILLISECONDS, _LAST_MILLISECONDS, _SMALLEST_WIDTH = 4000, 1500, 384


def check_animation_name(path: Path) -> None:
    require(path.suffix.lower() in _FORMATS, f"{path} must end in one of {', '.join(_FORMATS)}")


def encode_animation(
    suffix: str, images: Sequence[Image.Image], shares: Sequence[float] | None = None
) -> bytes:
    """Loop over `images`, enlarged if small. All but the last get their share of the time."""
    weights = np.ones(len(images) - 1) if shares is None else np.add(shares, 1e-9)
    # Browsers slow down a GIF whose frames are much shorter than this.
    durations = np.clip(_MILLISECONDS * weights / (weights.sum() or 1), 30, 800).round(-1)
    frames = [
        to_image(enlarged(on_white(to_pixels(image)[None])[0], _SMALLEST_WIDTH)) for image in images
    ]
    buffer, times = io.BytesIO(), [*durations.astype(int).tolist(), _LAST_MILLISECONDS]
    options, large = _FORMATS[suffix.lower()], images[0].width >= _SMALLEST_WIDTH
    if large and "lossless" in options:
        options = options | {"lossless": False, "quality": 85}  # noise does not compress
    if large and options["format"] == "GIF" and frames[0].mode == "RGB":
        # The default, median cut, is a little truer and fifty times slower. The last frame gets it.
        frames[:-1] = [each.quantize(method=Image.Quantize.FASTOCTREE) for each in frames[:-1]]
    frames[0].save(
        buffer, save_all=True, append_images=frames[1:], duration=times, loop=0, **options
    )
    return buffer.getvalue()
