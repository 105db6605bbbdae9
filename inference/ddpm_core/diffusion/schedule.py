"""The noise schedule, the forward process and its posterior (Ho, Jain and Abbeel 2020).

Timesteps are the paper's: t = 1…T, with ᾱ_0 = 1. Between whole steps, log σ is linear in t.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from ddpm_core import limits
from ddpm_core.arrays import Array, mix
from ddpm_core.errors import check_choice, check_number, check_whole, require

ScheduleKind = Literal["linear", "cosine", "scaled_linear", "sigmoid"]
_LARGEST_BETA = 1 - 1e-6
"""It stands in for 1, which would make the noise level infinite."""


@dataclass(frozen=True)
class Schedule:
    """β_1…β_T. The defaults are the paper's; the cosine schedule has no use for the two β."""

    kind: ScheduleKind | Literal["listed"] = "linear"
    timesteps: int = 1000
    beta_first: float = 1e-4
    beta_last: float = 0.02
    listed: tuple[float, ...] = ()
    """Every β, if the kind is "listed"."""
    zero_terminal_snr: bool = False
    """Whether √ᾱ is shifted and stretched so that it ends at 0."""

    def __post_init__(self) -> None:
        check_choice("schedule", self.kind, (*get_args(ScheduleKind), "listed"))
        check_whole("timesteps", self.timesteps, 2, limits.TIMESTEPS)
        check_number("the first beta", self.beta_first, 1e-9, 0.999)
        check_number("the last beta", self.beta_last, self.beta_first, 0.999)
        require(
            len(self.listed) == self.timesteps * (self.kind == "listed"),
            f"{len(self.listed):,} betas are listed for {self.timesteps:,} timesteps",
        )
        for beta in self.listed:
            check_number("a listed beta", beta, 1e-9, 1)
        check_number("the signal left at the last timestep", self.alpha_bars[-1] ** 0.5, 1e-15, 1)

    @cached_property
    def betas(self) -> Array:
        """β_1…β_T."""
        betas = self._curve()
        if self.zero_terminal_snr:  # Lin et al. 2024, algorithm 1
            signal = np.sqrt(np.cumprod(1 - betas))
            signal = np.append(1.0, (signal - signal[-1]) * signal[0] / (signal[0] - signal[-1]))
            betas = 1 - (signal[1:] / signal[:-1]) ** 2
        return np.minimum(betas, _LARGEST_BETA)

    def _curve(self) -> Array:
        first, last, count = self.beta_first, self.beta_last, self.timesteps
        match self.kind:
            case "linear":  # section 4
                return np.linspace(first, last, count)
            case "scaled_linear":
                return np.linspace(first**0.5, last**0.5, count) ** 2
            case "sigmoid":
                return first + (last - first) / (1 + np.exp(-np.linspace(-6, 6, count)))
            case "cosine":  # Nichol and Dhariwal 2021, eq. 17
                curve = np.cos((np.linspace(0, 1, count + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
                return np.minimum(1 - curve[1:] / curve[:-1], 0.999)
        return np.array(self.listed, float)

    @property
    def ends_abruptly(self) -> bool:
        """Whether the last step leaps to an enormous noise level, as the cosine schedule's does."""
        return self.zero_terminal_snr or (self.kind != "linear" and bool(self.betas[-1] > 0.9))

    @cached_property
    def alpha_bars(self) -> Array:
        """ᾱ_0…ᾱ_T."""
        return np.cumprod(np.append(1.0, 1 - self.betas))

    @cached_property
    def _log_levels(self) -> Array:
        return np.log(1 / self.alpha_bars[1:] - 1) / 2

    def level(self, t: ArrayLike) -> Array:
        """The noise level σ = √((1 − ᾱ_t) / ᾱ_t), the ratio of noise to signal."""
        log_level = np.interp(np.asarray(t), np.arange(1, self.timesteps + 1), self._log_levels)
        return np.where(np.equal(t, 0), 0.0, np.exp(log_level))

    def timestep(self, level: ArrayLike) -> Array:
        """The t in 1…T, perhaps fractional, that is nearest to a noise level."""
        return np.interp(np.log(level), self._log_levels, np.arange(1, self.timesteps + 1))

    def signal_scale(self, t: ArrayLike) -> Array:
        """√ᾱ_t."""
        return 1 / np.hypot(1, self.level(t))

    def noise_scale(self, t: ArrayLike) -> Array:
        """√(1 − ᾱ_t)."""
        return self.level(t) * self.signal_scale(t)

    def diffuse[ArrayOrTensor](
        self, clean: ArrayOrTensor, noise: ArrayOrTensor, t: ArrayLike
    ) -> ArrayOrTensor:
        """Draw x_t from q(x_t | x_0) in one jump (eq. 4)."""
        return mix(self.signal_scale(t), clean, self.noise_scale(t), noise)

    def beta(self, t: ArrayLike, earlier: ArrayLike) -> Array:
        """The variance of q(x_t | x_earlier), which is β_t when earlier = t − 1 (eq. 2)."""
        return 1 - (self.signal_scale(t) / self.signal_scale(earlier)) ** 2

    def posterior_mean(self, t: ArrayLike, earlier: ArrayLike) -> tuple[Array, Array]:
        """The weights of x_t and of x_0 in the mean of q(x_earlier | x_t, x_0) (eq. 7)."""
        beta, variance = self.beta(t, earlier), self.noise_scale(t) ** 2
        return (
            np.sqrt(1 - beta) * self.noise_scale(earlier) ** 2 / variance,
            self.signal_scale(earlier) * beta / variance,
        )

    def posterior_variance(self, t: ArrayLike, earlier: ArrayLike) -> Array:
        """β̃, the variance of q(x_earlier | x_t, x_0) (eq. 7)."""
        return (self.noise_scale(earlier) / self.noise_scale(t)) ** 2 * self.beta(t, earlier)
