"""What a user can ask of sampling. Whatever is left out, or None, is the model's own default."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

import numpy as np

from ddpm_core import limits
from ddpm_core.arrays import Array
from ddpm_core.diffusion.variance import Variance
from ddpm_core.options import Option

Sampler = Literal["fitted", "multistep", "ddim", "ddpm", "repaint", "distilled"]
Whole = int | np.integer
ClassName = str | Whole

STEPS = 20
GIVEN_STEPS = 8
"""A given picture leaves less to decide."""
INPAINTING_STEPS = 100
DISTILLED_STEPS = 2
STRENGTH = 0.4


def _each_time(names: list[str]) -> list[str] | None:
    return names or None


class Settings(TypedDict, total=False):
    """A dictionary, so that a function can take its keys as typed keywords."""

    seed: Annotated[
        int | None, Option("Picture i uses seed + i. Default: random.", (0, limits.SEED))
    ]
    sampler: Annotated[Sampler | None, Option("Default: the model's best for the steps.")]
    steps: Annotated[
        int | None, Option("Calls of the network. ddpm's default is all T.", (1, limits.TIMESTEPS))
    ]
    eta: Annotated[float | None, Option("ddim's fresh noise, from 0 (none) to 1.", (0, 1))]
    variance: Annotated[Variance | None, Option("The variance of ddpm's fresh noise.")]
    clip: Annotated[bool | None, Option("Keep the model's guesses in the pixel range.")]
    class_: Annotated[
        ClassName | Sequence[ClassName] | Array | None,
        Option(
            "A class's name or index. Several are drawn in turn.",
            flags=("--class",),
            parse=_each_time,
        ),
    ]
    guidance: Annotated[
        float | None,
        Option("Higher gives clearer and less varied pictures; 1 is plain.", (0, limits.GUIDANCE)),
    ]
    strength: Annotated[
        float | None, Option(f"How far to vary the image, 0 to 1. Default: {STRENGTH}.", (0, 1))
    ]
    start: Annotated[
        int | None, Option("Start at this t, with the noise as x_t.", (1, limits.TIMESTEPS))
    ]
