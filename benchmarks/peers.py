"""The runtimes that a user could choose instead of ours, each in every setting worth trying.

bf16 is tried where the processor has it. Elsewhere it is emulated, and far slower than fp32.
"""

import copy
import sys

import torch

from benchmarks.harness import CACHE
from ddpm_common.cores import usable_cores
from ddpm_inference.backends.runtime import Session

# OpenVINO's import reports its use over the network unless its telemetry package is missing.
sys.modules["openvino_telemetry"] = None
import openvino  # noqa: E402

HAS_BF16 = torch.cpu._is_avx512_bf16_supported()
FAITHFUL_DB = 45
"""A setting counts only if its pictures are this close to the exact ones."""


def autocast(enabled=HAS_BF16):
    return torch.autocast("cpu", torch.bfloat16, enabled)


def plain_export(name, peer, shape):
    """The file that torch.onnx.export writes of diffusers' network, as bytes."""
    path = CACHE / f"{name.replace(' ', '')}-plain.onnx"
    if not path.exists():
        example, free = (torch.zeros(2, *shape), torch.zeros(2)), {0: torch.export.Dim.DYNAMIC}
        torch.onnx.export(
            peer,
            example,
            path,
            input_names=["x", "t"],
            dynamic_shapes=(free, free),
            external_data=False,
            verbose=False,
        )
    return path.read_bytes()


def _in_torch(module, half):
    @torch.inference_mode()
    def network(inputs):
        with autocast(half):
            return module(*map(torch.from_numpy, inputs.values())).float().numpy()

    return network


def _in_openvino(graph, batch, precision):
    model = openvino.Core().read_model(graph)
    model.reshape({name: each.shape for name, each in batch.items()})  # fixed shapes are faster
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": precision})
    return lambda inputs: compiled(dict(inputs))[0]


def runtimes(graph, module, batch, compiled=False):
    """Networks for inputs like `batch`, by runtime and setting. `module` may be None."""
    # Sessions are new for each batch, since ONNX Runtime plans its memory for the first.
    found = {("ONNX Runtime", "fp32"): Session(graph, usable_cores())}
    for half in (False, True)[: 1 + HAS_BF16]:
        precision = "bf16" if half else "fp32"
        found["OpenVINO", precision] = _in_openvino(graph, batch, "bf16" if half else "f32")
        if module is not None:
            last = copy.deepcopy(module).to(memory_format=torch.channels_last)
            found["diffusers", precision] = _in_torch(module, half)
            found["diffusers", f"{precision}, channels last"] = _in_torch(last, half)
            if compiled:
                frozen = torch.compile(last, options={"freezing": True})
                found["torch.compile", precision] = _in_torch(frozen, half)
    return found
