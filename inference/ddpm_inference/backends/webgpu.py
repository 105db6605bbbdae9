"""The engine for any GPU that WebGPU reaches, through ONNX Runtime's plug-in."""

import importlib.util
import os
from functools import cache
from typing import Any

from ddpm_core.errors import blame, require
from ddpm_inference.backends.engine import Candidate
from ddpm_inference.backends.gpu import GpuEngine
from ddpm_inference.backends.runtime import Session, ort
from ddpm_inference.model.model import StoredNetwork

DEVICE, _PLUG_IN = "webgpu", "onnxruntime_ep_webgpu"
_MEMORY = 2**30
"""WebGPU does not tell how much there is. This keeps each map under its least limit on a buffer."""


def installed() -> bool:
    return importlib.util.find_spec(_PLUG_IN) is not None


@cache
def _registered() -> tuple[int, list[Any]]:
    """The process that loaded the plug-in, and the devices that it offers."""
    plug_in = importlib.import_module(_PLUG_IN)
    with blame("its plug-in does not load"):
        ort.register_execution_provider_library(DEVICE, plug_in.get_library_path())
    offered = [each for each in ort.get_ep_devices() if each.ep_name == plug_in.get_ep_name()]
    return os.getpid(), offered


def find_adapter() -> Any:
    """Raises, with the remedy, if there is none."""
    require(installed(), "its plug-in is not installed; run pip install onnxruntime-ep-webgpu")
    process, offered = _registered()
    require(offered, "it finds no GPU; on Linux it needs a Vulkan driver and libvulkan.so.1")
    require(
        process == os.getpid(),
        "this process was forked from one that had started WebGPU; start workers with spawn",
    )
    return offered[0]


def is_software(adapter: Any) -> bool:
    return adapter.device.type == ort.OrtHardwareDeviceType.CPU


def name_of(adapter: Any) -> str:
    return "a software adapter" if is_software(adapter) else f"{adapter.device.vendor} GPU".strip()


class WebGpuEngine(GpuEngine):
    def __init__(self, stored: StoredNetwork) -> None:
        super().__init__(stored, DEVICE, (DEVICE, 0), name_of(find_adapter()), half=False)

    def _select(self) -> None:
        """There is only one adapter in a process."""

    def _memory(self) -> int:
        return _MEMORY

    def _candidates(self) -> list[Candidate]:
        return [Candidate("fp32 graph", lambda: self.open_step(self.stored.portable_graph()))]

    def open_step(self, graph: bytes) -> Session:
        return Session(graph, 1, adapter=find_adapter())
