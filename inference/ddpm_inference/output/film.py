"""Choosing the frames that show a denoising run."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.images.animation import MAX_FRAMES, encode_animation
from ddpm_core.images.pixels import grid, to_image, to_pixels
from ddpm_core.sampling.execution import Step
from ddpm_core.spec import Spec

_MOST_PICTURES, _MOST_PIXELS = 16, 2**20
"""A frame shows the first pictures of a run, within both limits."""


@dataclass(frozen=True, eq=False)
class Frame:
    step: Step
    noisiness: float

    @cached_property
    def sheets(self) -> tuple[Array, Array]:
        """x_t and x̂_0 as bytes. A frame that is dropped unseen is never decoded."""
        x, x0 = (
            grid(np.stack([to_pixels(image) for image in images]), gap=1)
            for images in (self.step.images, self.step.guesses)
        )
        return x, x0

    def change(self, other: "Frame") -> float:
        """What the eye sees change: the guess, and the amount of noise but not its grain."""
        first, second = (np.clip(each.step.x0, -1, 1) for each in (self, other))
        return 2 * float(np.abs(first - second).mean()) + abs(self.noisiness - other.noisiness)


class Film:
    """At most MAX_FRAMES frames of a run of any length, about equally different from each other."""

    def __init__(self, spec: Spec) -> None:
        self.frames: list[Frame] = []
        self._schedule = spec.schedule
        self._shown = min(_MOST_PICTURES, _MOST_PIXELS // math.prod(spec.picture_shape[1:]))
        self._changes: list[float] = []

    def add(self, step: Step) -> Frame:
        frame = Frame(step.of_first(self._shown), float(self._schedule.noise_scale(step.t)))
        self._changes += [frame.change(last) for last in self.frames[-1:]]
        self.frames.append(frame)
        if len(self.frames) > MAX_FRAMES:
            i = int(np.argmin(np.add(self._changes[:-1], self._changes[1:])))
            del self.frames[i + 1]
            self._changes[i : i + 2] = [self.frames[i].change(self.frames[i + 1])]
        return frame

    def encode(self, suffix: str) -> bytes:
        """The animation of x_t beside x̂_0."""
        pairs = [to_image(grid(np.stack(each.sheets), columns=2, gap=6)) for each in self.frames]
        return encode_animation(suffix, pairs, self._changes)
