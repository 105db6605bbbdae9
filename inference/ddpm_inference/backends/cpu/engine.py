"""Running on the CPU: a stream of small pieces on each core, or one stream on all of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ddpm_common.cores import usable_cores
from ddpm_core.arrays import Array
from ddpm_core.network import Inputs, Network
from ddpm_inference.backends.cpu.graph import Cpu
from ddpm_inference.backends.cpu.tiling import Target
from ddpm_inference.backends.engine import Candidate, first_verified
from ddpm_inference.backends.forks import never_free, watch_forks
from ddpm_inference.backends.runtime import Session, block_lanes
from ddpm_inference.model.layers import flops
from ddpm_inference.model.model import StoredNetwork

_VALUES_IN_CACHE = 2_400_000
"""A piece's largest map should hold about this many floats."""
_MOST_IN_PIECE = 16
_FLOPS_WORTH_TUNING = 8e8
"""For a core in a call. Below it, the tuned graph's many nodes cost more than they save."""
_FEW_ROWS, _CODEC_HANDICAP = 4, 100
"""A codec's network runs once for a picture, so for fewer rows only a heavy one repays tuning."""


class CpuEngine:
    def __init__(self, stored: StoredNetwork) -> None:
        self.stored, self.cores = stored, usable_cores()
        largest = max(layer.values for layer in stored.layers)
        self._piece = int(np.clip(_VALUES_IN_CACHE // largest, 1, _MOST_IN_PIECE))
        self._flops = flops(stored.layers)
        self.batch_size = self._piece * self.cores
        self._reset()
        watch_forks(self)

    def _reset(self) -> None:
        self._streams = ThreadPoolExecutor(self.cores, "ddpm-stream")
        self._graphs: dict[tuple[bool, bool], tuple[str, Network]] = {}
        self._deriving = threading.Lock()

    def after_fork(self) -> None:
        never_free(self._graphs)
        self._reset()

    def _graph(self, rows: int) -> tuple[str, Network]:
        # Streams need no waiting between layers, so they win as soon as most cores get one.
        streams = rows > max(1, self.cores // 2)
        handicap = 1 if self.stored.signature.others or rows >= _FEW_ROWS else _CODEC_HANDICAP
        tuned = min(rows / self.cores, self._piece) * self._flops >= handicap * _FLOPS_WORTH_TUNING
        if (streams, tuned) not in self._graphs:  # other calls need not wait for a new graph
            with self._deriving:
                if (streams, tuned) not in self._graphs:
                    self._graphs[streams, tuned] = self._derive(streams, tuned, rows)
        return self._graphs[streams, tuned]

    def _derive(self, streams: bool, tuned: bool, rows: int) -> tuple[str, Network]:
        stored = self.stored
        batch, threads = (min(self._piece, 4), 1) if streams else (1, self.cores)

        def opened(graph: Cpu | bytes) -> Network:
            session = Session(graph, threads, resizable=True)
            return self._in_pieces(session) if streams else session

        portable = Candidate("portable graph", lambda: opened(stored.portable_graph()))
        faster = Candidate(
            "tuned graph",
            lambda: opened(
                Cpu(stored.signature, stored.layers, Target(batch, threads, block_lanes()))
            ),
        )
        return first_verified(stored, [faster] * tuned + [portable], rows)

    def _in_pieces(self, session: Network) -> Network:
        # Holding the engine itself would make a cycle, and keep its memory after it is dropped.
        streams, cores, batch_size = self._streams, self.cores, self.batch_size

        def network(inputs: Inputs) -> Array:
            rounds = -(-inputs.count // batch_size)
            pieces = np.array_split(np.arange(inputs.count), min(inputs.count, rounds * cores))
            return np.concatenate(list(streams.map(session, map(inputs.rows, pieces))))

        return network

    def network(self, rows: int) -> Network:
        self._graph(rows)  # a damaged model is refused now, and not at the first call
        return lambda inputs: self._graph(rows)[1](inputs)  # looked up anew, in case of a fork

    def describe(self, rows: int) -> str:
        return f"cpu ({self.cores} thread{'s' * (self.cores > 1)}, {self._graph(rows)[0]})"
