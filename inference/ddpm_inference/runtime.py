"""ONNX Runtime, imported with telemetry off, and sessions on our graphs."""

import os
from collections.abc import Sequence
from typing import Any

from ddpm_core.schedule import Array
from ddpm_inference.graph.portable import Portable

# Read once, as the library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

ort.disable_telemetry_events()

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


def feeds(x: Array, t: Array, labels: Array | None) -> dict[str, Array]:
    return {"x": x, "t": t} | ({} if labels is None else {"label": labels})


class Session:
    """A graph, ready to run. Calling it is a `Network`, and safe from several threads."""

    def __init__(
        self, graph: Portable | bytes, threads: int, providers: Sequence[Any] = (CPU,)
    ) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures are raised too, and reported from there
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._constants = {}
        if isinstance(graph, Portable):
            # A derived graph is already as it should run, and its weights are used in place.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            model, large = graph.node.finish(graph.write(), apart=True)
            self._constants = {
                name: ort.OrtValue.ortvalue_from_numpy(each) for name, each in large.items()
            }
            options.add_external_initializers(list(self._constants), list(self._constants.values()))
            for name, value in self._constants.items():
                options.add_initializer(name, value)
            graph = model.SerializeToString()
        self.inner = ort.InferenceSession(graph, options, list(providers), enable_fallback=False)

    def __call__(self, x: Array, t: Array, labels: Array | None) -> Array:
        return self.inner.run(None, feeds(x, t, labels))[0]
