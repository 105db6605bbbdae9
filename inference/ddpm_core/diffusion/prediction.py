"""What a network predicts: the noise ε, the velocity v or the picture x_0."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ddpm_core.arrays import Array, mix
from ddpm_core.diffusion.schedule import Schedule

Prediction = Literal["epsilon", "v", "x0"]


def _mixture(kind: Prediction, schedule: Schedule, t: ArrayLike) -> tuple[Array, Array]:
    """The weights of x_0 and ε in the prediction; v is from Salimans and Ho 2022, section 4."""
    signal, spread = schedule.signal_scale(t), schedule.noise_scale(t)
    zero, one = np.zeros_like(signal), np.ones_like(signal)
    return {"epsilon": (zero, one), "v": (-spread, signal), "x0": (one, zero)}[kind]


def target[ArrayOrTensor](
    kind: Prediction, schedule: Schedule, clean: ArrayOrTensor, noise: ArrayOrTensor, t: ArrayLike
) -> ArrayOrTensor:
    """What the network should answer to x_t."""
    of_clean, of_noise = _mixture(kind, schedule, t)
    return mix(of_clean, clean, of_noise, noise)


def to_clean[ArrayOrTensor](
    kind: Prediction, schedule: Schedule, x: ArrayOrTensor, answer: ArrayOrTensor, t: ArrayLike
) -> ArrayOrTensor:
    """x̂_0 from x_t and the network's answer (for ε, Ho et al. 2020, eq. 15)."""
    signal, spread = schedule.signal_scale(t), schedule.noise_scale(t)
    of_clean, of_noise = _mixture(kind, schedule, t)
    determinant = signal * of_noise - spread * of_clean
    return mix(of_noise / determinant, x, -spread / determinant, answer)
