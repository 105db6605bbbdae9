"""The array types that every package uses."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, int, int]
"""Channels, height and width."""


def mix[ArrayOrTensor](
    a: ArrayLike, first: ArrayOrTensor, b: ArrayLike, second: ArrayOrTensor
) -> ArrayOrTensor:
    """a · first + b · second in the batches' own type, for one a and b or one for each picture."""
    batch: Any = first
    weights = np.reshape([a, b], (2, -1, *[1] * (batch.ndim - 1)))
    scales = (
        weights.astype(batch.dtype) if isinstance(batch, np.ndarray) else batch.new_tensor(weights)
    )
    return scales[0] * first + scales[1] * second
