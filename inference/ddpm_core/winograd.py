"""The matrices of Winograd's convolution F(m, 3) (Lavin and Gray 2016), from their points."""

from dataclasses import dataclass
from functools import cache, cached_property
from math import inf

import numpy as np

from ddpm_core.arrays import Array

# Found by minimising `growth`. Even sides keep the point −1, which doubled signals need.
_POINTS = {
    2: (0, 1, -1, inf),
    3: (0.38, -0.38, 1.28, -1.28, inf),
    4: (0.32, -0.32, 1, -1, 3.1, -3.1),
    5: (0.29, -0.29, 0.85, -0.85, 1.77, -1.77, inf),
    6: (0, 0.5, -0.5, 1, -1, 2, -2, inf),
    8: (0.21, -0.21, 0.62, -0.62, 1, -1, 1.62, -1.62, 4.7, -4.7),
}
SIDES = tuple(_POINTS)


@dataclass(frozen=True, eq=False)
class Transforms:
    """Bᵀ, G and Aᵀ, such that Aᵀ[(G g) · (Bᵀ d)] slides g over the values d, along one axis."""

    into: Array
    kernel: Array
    out: Array
    repeats: int = 1
    """How often each value of d stands in the signal."""

    @property
    def points(self) -> int:
        return len(self.into)

    @cached_property
    def growth(self) -> float:
        """The rounding error, as a multiple of direct convolution's."""
        products = (self.into**2).sum(axis=1) * (self.kernel**2).sum(axis=1)
        return float(np.sqrt((self.out**2 @ products).mean() / 3))


@cache
def transforms(side: int, doubled: bool = False) -> Transforms:
    """For `side` outputs. A signal whose values each come twice is read before it is doubled.

    Such a signal's transform is zero at the point −1, so that point's products are left out.
    """

    def evaluation(terms: int) -> Array:
        """A polynomial's values from its coefficients, scaled to stay finite at infinity."""
        angles, powers = np.arctan(_POINTS[side])[:, None], np.arange(terms)
        return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]

    into, kernel, out = np.linalg.inv(evaluation(side + 2)).T, evaluation(3), evaluation(side).T
    if not doubled or side % 2:
        return Transforms(into, kernel, out)
    into = into @ np.eye(side // 2 + 2)[(np.arange(side + 2) + 1) // 2]
    needed = np.abs(into).max(axis=1) > 1e-9
    return Transforms(into[needed], kernel[needed], out[:, needed], repeats=2)
