"""The one sampling loop, and the table that tells it which sampler to be."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.errors import require

Denoiser = Callable[[Array, float], Array]
"""From a batch x_t and its t to the guess x̂_0."""


@dataclass(frozen=True, eq=False)
class Table:
    """A sampler, in float64. Step k calls the denoiser at `t[k]` and moves to `t[k + 1]`:

    x ← state[k] · x + Σ_j guesses[k, j] · (the x̂_0 of step k − j) + noise[k] · z
    """

    name: str
    t: Array
    state: Array
    guesses: Array
    noise: Array

    def __post_init__(self) -> None:
        steps = len(self.t) - 1
        shapes = self.t.shape, self.state.shape, self.noise.shape, self.guesses.shape[:-1]
        fits = shapes == ((steps + 1,), (steps,), (steps,), (steps,))
        require(fits and self.guesses.size, "a sampler table's columns differ in length")
        columns = self.t, self.state, self.guesses, self.noise
        require(all(np.isfinite(each).all() for each in columns), "a sampler table is not finite")

    def __len__(self) -> int:
        return len(self.state)


@dataclass(frozen=True, eq=False)
class Iterate:
    """What one call of the denoiser led to. Arrays are states, (N, C, H, W)."""

    number: int
    """1 for the first step."""
    total: int
    t: float
    """Where the step arrived; 0 when the pictures are finished."""
    x: Array
    """The state x_t."""
    x0: Array
    """The guess x̂_0 that the step followed."""


def run(table: Table, denoiser: Denoiser, x: Array, noise: Iterator[Array]) -> Iterator[Iterate]:
    """Run any sampler from the state `x`, yielding each step."""
    guesses: deque[Array] = deque(maxlen=table.guesses.shape[1])
    for k in range(len(table)):
        guesses.appendleft(denoiser(x, float(table.t[k])))
        # Python floats, because a NumPy float64 would promote the state.
        x = float(table.state[k]) * x
        for weight, guess in zip(table.guesses[k].tolist(), guesses, strict=False):
            x += weight * guess
        if table.noise[k]:
            x += float(table.noise[k]) * next(noise)
        require(
            np.isfinite(x).all(),
            f"the pictures overflowed at t = {table.t[k]:g}: the model or the noise is damaged",
        )
        yield Iterate(k + 1, len(table), float(table.t[k + 1]), x, guesses[0])


class _HasState(Protocol):
    @property
    def x(self) -> Array: ...


def finish(steps: Iterable[_HasState]) -> Array:
    """The state after the last step."""
    return deque(steps, maxlen=1)[0].x
