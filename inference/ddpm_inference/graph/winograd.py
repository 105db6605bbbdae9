"""The matrices of Winograd's convolution F(m, 3) (Lavin and Gray 2016), from their points."""

from functools import cache

import numpy as np

from ddpm_core.schedule import Array

# Larger tiles than these lose too many of fp32's digits.
_POINTS = {
    2: (0, 1, -1),
    3: (0, 1, -1, 2),
    4: (0, 1, -1, 2, -2),
    5: (0, 1, -1, 2, -0.5, 0.5),
    6: (0, 1, -1, 2, -2, 0.5, -0.5),
}
TILES = tuple(_POINTS)


@cache
def transforms(tile: int) -> tuple[Array, Array, Array]:
    """Bᵀ, G and Aᵀ, such that Aᵀ[(G g) · (Bᵀ d)] slides g over the tile + 2 values of d."""

    def evaluation(terms: int) -> Array:
        """A polynomial's values at the points and at infinity, from its coefficients."""
        return np.vstack([np.vander(_POINTS[tile], terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T


@cache
def doubling_transforms(tile: int) -> tuple[Array, Array, Array]:
    """The same for a signal whose values each come twice, read before it is doubled.

    Such a signal's transform is zero at the point −1, so that point's products are left out.
    """
    into, kernel, out = transforms(tile)
    into = into @ np.eye(tile // 2 + 2)[(np.arange(tile + 2) + 1) // 2]
    needed = np.abs(into).max(axis=1) > 1e-9
    return into[needed], kernel[needed], out[:, needed]
