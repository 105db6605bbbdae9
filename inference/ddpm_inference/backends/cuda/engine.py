"""The engine for an NVIDIA GPU, and the graphs that it tries."""

from ddpm_core.errors import require
from ddpm_core.network import Network
from ddpm_inference.backends.cuda import driver
from ddpm_inference.backends.cuda.graph import Cuda
from ddpm_inference.backends.cuda.replay import Replay
from ddpm_inference.backends.engine import Candidate
from ddpm_inference.backends.gpu import HALF_TOLERANCE, GpuEngine
from ddpm_inference.backends.runtime import CUDA, Session
from ddpm_inference.model.layers import flops
from ddpm_inference.model.model import StoredNetwork
from ddpm_inference.model.portable import Portable

_FLOPS_TO_HIDE_LAUNCHES = 3e11
"""In a call, by estimate. A step graph is not replayed, so in a lighter one the card would wait."""
_FLOPS_TO_REPAY_OPENING = 1e14
"""In a run, by estimate. A step graph is a second session, with the weights once more."""


def open_session(graph: Portable | bytes, index: int, half: bool, replay: bool) -> Session:
    options = {
        "device_id": index,
        "enable_cuda_graph": int(replay),
        # Without TF32, ONNX Runtime's Conv rules out the tensor cores, even for fp16.
        "use_tf32": int(half),
        "cudnn_conv_algo_search": "HEURISTIC",
    }
    session = Session(graph, 1, [(CUDA, options)])
    # When CUDA fails to start, ONNX Runtime carries on with the CPU.
    require(
        CUDA in session.inner.get_providers(),
        "ONNX Runtime could not start CUDA; see ddpm-infer --doctor",
    )
    return session


def open_network(graph: Portable | bytes, index: int, replay: bool) -> Network:
    session = open_session(graph, index, isinstance(graph, Cuda), replay)
    return Replay(session, ("cuda", index)) if replay else session


class CudaEngine(GpuEngine):
    def __init__(self, stored: StoredNetwork, index: int, card: str, half: bool) -> None:
        self.index = index
        super().__init__(stored, f"cuda:{index}", ("cuda", index), card, half)

    def _select(self) -> None:
        driver.select(self.index)

    def _memory(self) -> int:
        return driver.free_memory() // 2

    def _candidates(self) -> list[Candidate]:
        stored, index = self.stored, self.index
        return [
            Candidate(
                "fp16 graph with replay",
                lambda: open_network(Cuda(stored.signature, stored.layers), index, True),
                HALF_TOLERANCE,
            ),
            Candidate(
                "fp32 graph with replay", lambda: open_network(stored.portable_graph(), index, True)
            ),
            Candidate("fp32 graph", lambda: open_network(stored.portable_graph(), index, False)),
        ]

    def open_step(self, graph: bytes) -> Session:
        return open_session(graph, self.index, self.half, replay=False)

    @property
    def rules(self) -> type[Portable]:
        return Cuda if self.half else Portable

    def keeps_state(self, rows: int, calls: int) -> bool:
        call = rows * flops(self.stored.layers)
        heavy = call >= _FLOPS_TO_HIDE_LAUNCHES and calls * call >= _FLOPS_TO_REPAY_OPENING
        return heavy and super().keeps_state(rows, calls)
