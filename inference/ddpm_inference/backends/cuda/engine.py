"""The engine for an NVIDIA GPU, and the graphs that it tries."""

from ddpm_core.errors import require
from ddpm_core.network import Network
from ddpm_inference.backends.cuda import driver
from ddpm_inference.backends.cuda.graph import Cuda
from ddpm_inference.backends.cuda.replay import Replay
from ddpm_inference.backends.engine import Candidate
from ddpm_inference.backends.gpu import HALF_TOLERANCE, GpuEngine
from ddpm_inference.backends.runtime import CUDA, Session
from ddpm_inference.model.model import StoredNetwork
from ddpm_inference.model.portable import Portable


def open_network(graph: Portable | bytes, index: int, replay: bool) -> Network:
    options = {
        "device_id": index,
        "enable_cuda_graph": int(replay),
        # Without TF32, ONNX Runtime's Conv rules out the tensor cores, even for fp16.
        "use_tf32": int(isinstance(graph, Cuda)),
        "cudnn_conv_algo_search": "HEURISTIC",
    }
    session = Session(graph, 1, [(CUDA, options)])
    # When CUDA fails to start, ONNX Runtime carries on with the CPU.
    require(
        CUDA in session.inner.get_providers(),
        "ONNX Runtime could not start CUDA; see ddpm-infer --doctor",
    )
    return Replay(session, ("cuda", index)) if replay else session


class CudaEngine(GpuEngine):
    def __init__(self, stored: StoredNetwork, index: int, card: str, half: bool) -> None:
        self.index = index
        super().__init__(stored, f"cuda:{index}", card, half)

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
