"""What the engines for GPUs share: one session, and what happens when fp16 or memory gives out."""

import re
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.errors import DdpmError
from ddpm_core.network import Inputs, Network
from ddpm_core.progress import log
from ddpm_inference.backends.engine import Candidate, first_verified
from ddpm_inference.backends.runtime import Session
from ddpm_inference.backends.thread import GPU_THREAD, attempted
from ddpm_inference.model.model import StoredNetwork
from ddpm_inference.model.portable import Portable

HALF_TOLERANCE = 1e-2
_MOST_ROWS = 256
_LIVE_MAPS = 16
"""About how many of the largest map's size are in memory at once, with skips and workspace."""
_OUT_OF_MEMORY = re.compile(
    "failed to allocate|out of ?(device ?)?memory|alloc_failed|available memory of"
    "|exceeds the max buffer size",
    re.I,
)


class GpuEngine(ABC):
    """Its private methods and `open_step` run on the GPU thread, which holds its sessions."""

    def __init__(
        self, stored: StoredNetwork, device: str, place: tuple[str, int], card: str, half: bool
    ) -> None:
        """`place` is the device as ONNX Runtime names it."""
        self.stored, self.device, self.place, self.card = stored, device, place, card
        self.half = half
        self._key = object()
        weakref.finalize(self, GPU_THREAD.free, self._key)
        self.run(self._start)

    @abstractmethod
    def _select(self) -> None:
        """Get ready for a job, although the last one may have been for another card."""

    @abstractmethod
    def _memory(self) -> int:
        """The bytes that feature maps may take."""

    @abstractmethod
    def _candidates(self) -> list[Candidate]:
        """The graphs to try, the fastest first. Those in fp16 have `HALF_TOLERANCE`."""

    @abstractmethod
    def open_step(self, graph: bytes) -> Session:
        """A session for a sampler's step, whose network was written by `rules`."""

    @property
    def rules(self) -> type[Portable]:
        """Those of the graph that is in use."""
        return Portable

    def keeps_state(self, rows: int, calls: int) -> bool:
        """Whether a run of this many calls on this many rows should stay on the device."""
        return rows <= self.batch_size

    def run[Result](self, job: Callable[[], Result]) -> Result:
        def selected() -> Result:
            self._select()
            return job()

        return GPU_THREAD.run(selected)

    def _start(self) -> None:
        each = 4 * _LIVE_MAPS * max(layer.values for layer in self.stored.layers)
        fitting = int(np.clip(self._memory() // each, 1, _MOST_ROWS))
        self.batch_size = 1 << fitting.bit_length() - 1
        self._open()

    def _open(self) -> None:
        candidates = self._candidates()
        halves = {each.name for each in candidates if each.tolerance == HALF_TOLERANCE}
        allowed = [each for each in candidates if self.half or each.name not in halves]
        self._name, GPU_THREAD.held[self._key] = first_verified(
            self.stored, allowed, self.batch_size
        )
        self.half = self._name in halves

    def _answer(self, inputs: Inputs) -> Array:
        parts: list[Array] = []
        while (done := sum(map(len, parts))) < inputs.count:
            if (
                part := self._attempt(inputs.rows(slice(done, done + self.batch_size)))
            ) is not None:
                parts.append(part)
        return np.concatenate(parts)

    def _attempt(self, inputs: Inputs) -> Array | None:
        """None asks for another try. Any failure ends the session, which it may have spoilt."""
        if self._key not in GPU_THREAD.held:
            self._open()
        answer, failure = attempted(lambda: GPU_THREAD.held[self._key](inputs))
        if not failure and (not self.half or np.isfinite(answer).all()):
            return answer
        del GPU_THREAD.held[self._key]
        if not failure:
            log.warning("fp16 overflowed; repeating the step, and going on, in fp32")
            self.half = False
        elif inputs.count > 1 and _OUT_OF_MEMORY.search(failure):
            self.batch_size = 1 << (inputs.count - 1).bit_length() - 1
            log.warning(
                f"{self.device} ran out of memory; going on with {self.batch_size} at a time"
            )
        else:
            raise DdpmError(f"{self.device} failed: {failure.splitlines()[0]}")
        return None

    def network(self, rows: int) -> Network:
        return lambda inputs: self.run(lambda: self._answer(inputs))

    def describe(self, rows: int) -> str:
        return f"{self.device} ({self.card}, {self._name})"
