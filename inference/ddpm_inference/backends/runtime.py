"""ONNX Runtime, imported with telemetry off, and sessions on our graphs."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.network import Inputs
from ddpm_inference.model.builder import BLOCKED
from ddpm_inference.model.messages import onnx
from ddpm_inference.model.portable import Portable

# Read once, as the library loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort

ort.disable_telemetry_events()

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_FLOATS = {"tensor_type": {"elem_type": onnx.TensorProto.FLOAT}}


@cache
def block_lanes() -> int:
    """The channels in a block of ONNX Runtime's blocked layout here, or 1 if it has none."""
    graph = {
        "node": [{"op_type": "ReorderInput", "domain": BLOCKED, "input": ["x"], "output": ["y"]}],
        "input": [{"name": "x", "type": _FLOATS}],
        "output": [{"name": "y", "type": _FLOATS}],
    }
    model = onnx.ModelProto(
        ir_version=8, opset_import=[{"domain": BLOCKED, "version": 1}], graph=graph
    )
    try:
        session = Session(model.SerializeToString(), 1).inner
    except Exception:  # its errors have no base of their own
        return 1
    return session.run(None, {"x": np.zeros((1, 4, 1, 1), np.float32)})[0].shape[1]


class Session:
    """A graph, ready to run. Calling it is a `Network`, and safe from several threads."""

    def __init__(
        self,
        graph: Portable | bytes,
        threads: int,
        providers: Sequence[Any] = (CPU,),
        *,
        resizable: bool = False,
        adapter: Any = None,
    ) -> None:
        """An `adapter` is a plug-in's device, and stands in for the providers.

        With `resizable`, each batch size gets a plan of memory of its own. ONNX Runtime files its
        plans under the XOR of all the inputs' sizes, in which x's and t's batch sizes cancel. So
        every size would get the first one's plan, and fall back to a shared heap, which is up to a
        third slower. An empty input that is given the batch size mends that.
        """
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures are raised too, and reported from there
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._constants, self._lent = {}, {}
        if isinstance(graph, Portable):
            # A derived graph is already as it should run, and its weights are used in place.
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            model, large = graph.graph(apart=True)
            self._constants = {
                name: ort.OrtValue.ortvalue_from_numpy(each) for name, each in large.items()
            }
            self._lent = graph.node.lent
            options.add_external_initializers(list(self._constants), list(self._constants.values()))
            for name, value in self._constants.items():
                options.add_initializer(name, value)
            graph = model.SerializeToString()
        self._resizable = resizable
        if resizable:
            # Protobuf merges messages that follow one another.
            extra = {"input": [{"name": "size", "type": _FLOATS}]}
            graph += onnx.ModelProto(graph=extra).SerializeToString()
        if adapter:
            options.add_provider_for_devices([adapter], {})
        chosen = None if adapter else list(providers)
        self.inner = ort.InferenceSession(graph, options, chosen, enable_fallback=False)

    def __call__(self, inputs: Inputs) -> Array:
        given = inputs | self._lent
        if self._resizable:
            given["size"] = np.empty((inputs.count << 16, 0), np.float32)
        return self.inner.run(None, given)[0]
