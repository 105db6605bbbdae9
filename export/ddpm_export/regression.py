"""Fitting one sampler table to finely solved trajectories, by least squares."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.diffusion.schedule import Schedule
from ddpm_core.images.pixels import psnr
from ddpm_core.sampling import samplers
from ddpm_core.sampling.loop import Denoiser, Table, finish, run


@dataclass(frozen=True, eq=False)
class Trajectories:
    """The sampling ODE, solved finely from a batch of noises."""

    schedule: Schedule
    denoiser: Denoiser
    t: Array
    states: Array
    guesses: Array

    @classmethod
    def solve(cls, schedule: Schedule, denoiser: Denoiser, noise: Array, count: int) -> Self:
        t = samplers.solver_timesteps(schedule, min(count, schedule.timesteps))
        steps = list(run(samplers.multistep(schedule, t), denoiser, noise, iter(())))
        states, guesses = [noise, *(step.x for step in steps)], [step.x0 for step in steps]
        return cls(schedule, denoiser, t, np.array(states), np.array(guesses))

    def state(self, level: float) -> Array:
        """x at any level above the last: a cubic through x / √ᾱ, whose slope is ε."""
        levels = self.schedule.level(self.t[:-1])
        i = int(np.clip(np.searchsorted(-levels, -level), 1, len(levels) - 1))
        ends = levels[i - 1 : i + 1].tolist()
        width = ends[1] - ends[0]
        first, last = (self.states[i - 1 + n] * (1 + ends[n] ** 2) ** 0.5 for n in (0, 1))
        leaving, arriving = (
            (first - self.guesses[i - 1]) / ends[0],
            (last - self.guesses[i]) / ends[1],
        )
        u, chord = (level - ends[0]) / width, (last - first) / width
        bend = (1 - u) * (leaving - chord) - u * (arriving - chord)
        return (first + width * u * (chord + (1 - u) * bend)) / (1 + level**2) ** 0.5

    def closeness(self, table: Table) -> float:
        """The mean PSNR of a table's pictures against the converged ones."""
        return float(
            psnr(
                finish(run(table, self.denoiser, self.states[0], iter(()))), self.states[-1]
            ).mean()
        )


def fit_table(fine: Trajectories, levels: Array, told: float) -> tuple[Table, float]:
    """The table that passes nearest to `fine` at `levels`, and its closeness there.

    Each row is fitted as the loop reaches it, so it makes up for the errors of the rows before.
    A fitted state is a little smoother than a true one, so after the first step the network is
    told `told` times the level.
    """
    steps = len(levels)
    t = np.append(fine.schedule.timestep(levels * np.where(np.arange(steps), told, 1)), 0)
    table = Table("fitted", t, np.zeros(steps), np.zeros((steps, steps)), np.zeros(steps))
    power = np.mean(np.abs(np.fft.rfft2(fine.states[-1], norm="ortho")) ** 2, axis=(0, 1)) + 1e-9
    spectra: list[Array] = []

    def fitting(x: Array, now: float) -> Array:
        k, guess = len(spectra), fine.denoiser(x, now)
        spectra.insert(0, np.fft.rfft2(guess))
        level = float(levels[k + 1]) if k + 1 < steps else 0.0
        goal = fine.state(level) if level else fine.states[-1]
        # An error matters as far as its frequency stands out of the noise still to be removed.
        matters = np.sqrt(power / (power + level**2)).astype(np.float32)
        rows = (np.array([np.fft.rfft2(x), *spectra, np.fft.rfft2(goal)]) * matters).view(
            np.float32
        )
        rows = rows.reshape(k + 3, -1).astype(np.float64)
        gram = np.einsum("ia,ja->ij", rows, rows)
        # The ridge keeps weights small enough for float32.
        ridged = gram[:-1, :-1] + np.diag(np.diag(gram)[:-1] * 1e-10 + 1e-20)
        weights = np.linalg.solve(ridged, gram[:-1, -1])
        table.state[k], table.guesses[k, : k + 1] = weights[0], weights[1:]
        return guess

    pictures = finish(run(table, fitting, fine.states[0], iter(())))
    return table, float(psnr(pictures, fine.states[-1]).mean())
