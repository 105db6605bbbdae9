"""Whether fields wrap round at their edges, as those of many simulations do."""

import numpy as np

from ddpm_core.arrays import Array

_SMALLEST_SIDE = 8


def _wraps_along(lines: Array) -> bool:
    """The first and last lines must differ as neighbours do, and less than lines further apart."""

    def gap(first: int, second: int) -> float:
        return float(np.mean(np.square(lines[first] - lines[second])))

    beside, further = ((gap(0, apart) + gap(-1, -1 - apart)) / 2 for apart in (1, 2))
    return further > 1.1 * beside and beside / 2 < gap(0, -1) < (beside + further) / 2


def is_periodic(states: Array) -> bool:
    """Along both axes of (N, C, H, W) states."""
    large = min(states.shape[2:]) >= _SMALLEST_SIDE
    return large and all(_wraps_along(np.moveaxis(states, axis, 0)) for axis in (2, 3))
