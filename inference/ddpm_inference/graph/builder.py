"""Writing an ONNX graph, a node at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ddpm_core.schedule import Array
from ddpm_core.spec import Spec

OPSET = 17
CONTRIB = "com.microsoft"
"""ONNX Runtime's own operators. Only derived graphs use them."""
_INLINE_BYTES = 4096


class Builder:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}
        self._known: dict[tuple[Any, ...], str] = {}

    def constant(self, value: Any, name: str | None = None) -> str:
        """Name an array. Python's and NumPy's doubles become float32."""
        array = np.asarray(value)
        array = np.asarray(array, np.float32 if array.dtype == np.float64 else None, order="C")
        if name is None:
            name = f"constant{len(self.constants)}"
            if array.nbytes <= _INLINE_BYTES:
                name = self._known.setdefault((array.dtype, array.shape, array.tobytes()), name)
        self.constants[name] = array
        return name

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, unless it is there already, and return its result's name.

        An input that is not a name is a constant.
        """
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        key = op, *names, repr(attributes)
        if key not in self._known:
            result = self._known[key] = f"{op}{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, names, [result], result, **attributes))
        return self._known[key]

    def reshape(self, value: str, *shape: int) -> str:
        return self("Reshape", value, np.array(shape, np.int64))

    def finish(self, result: str, *, apart: bool) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model and, if asked, its large constants apart from it, which saves copying them."""
        self.nodes.append(helper.make_node("Identity", [result], ["prediction"]))
        picture: Sequence[str | int] = ["N", *self.spec.shape]
        inputs = [("x", TensorProto.FLOAT, picture), ("t", TensorProto.FLOAT, ["N"])]
        inputs += [("label", TensorProto.INT64, ["N"])] * bool(self.spec.classes)
        graph = helper.make_graph(
            self.nodes,
            "ddpm",
            [helper.make_tensor_value_info(*each) for each in inputs],
            [helper.make_tensor_value_info("prediction", TensorProto.FLOAT, picture)],
        )
        versions = {"": OPSET} | {node.domain: 1 for node in self.nodes if node.domain}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=8, producer_name="ddpm-onnx"
        )
        large = {}
        for name, array in self.constants.items():
            if apart and array.nbytes > _INLINE_BYTES:
                large[name] = array
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                stub = model.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
                stub.data_location = TensorProto.EXTERNAL
                stub.external_data.add(key="location", value="memory")
            else:
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model, large
