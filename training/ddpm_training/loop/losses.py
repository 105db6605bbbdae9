"""The losses of the latest steps, read several at a time because reading waits for a GPU."""

import math
from collections.abc import Callable
from statistics import fmean

import torch
from torch import Tensor

_AVERAGED = 20


class Losses:
    def __init__(self, record: Callable[[int, float], None] | None) -> None:
        self.record = record
        self.failures = 0
        """The steps in a row, up to the last that was read, whose loss was not finite."""
        self.mean: float | None = None
        self._unread: dict[int, Tensor] = {}
        self._recent: list[float] = []

    def add(self, step: int, loss: Tensor) -> None:
        self._unread[step] = loss

    def read(self) -> None:
        unread, self._unread = self._unread, {}
        losses = torch.stack(list(unread.values())).tolist() if unread else []
        for step, loss in zip(unread, losses, strict=True):
            self.failures = 0 if math.isfinite(loss) else self.failures + 1
            self._recent += [] if self.failures else [loss]
            if len(self._recent) == _AVERAGED or (self._recent and self.mean is None):
                self.mean = fmean(self._recent)
                self._recent.clear()
                if self.record:
                    self.record(step, self.mean)
