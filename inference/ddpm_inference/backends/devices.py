"""From a device's name to an engine."""

import re
import threading
import timeit
from collections.abc import Mapping
from functools import partial

from ddpm_core.errors import DdpmError, blame, check_choice
from ddpm_core.network import Network
from ddpm_core.progress import log
from ddpm_inference.backends import webgpu
from ddpm_inference.backends.cpu.engine import CpuEngine
from ddpm_inference.backends.cuda import doctor
from ddpm_inference.backends.cuda.engine import CudaEngine
from ddpm_inference.backends.engine import Engine
from ddpm_inference.backends.forks import watch_forks
from ddpm_inference.model.layers import flops
from ddpm_inference.model.model import StoredNetwork

_FLOPS_WORTH_A_RACE = 2e9
"""For a picture. With a lighter network, the CPU finishes while WebGPU compiles its shaders."""


def open_engine(stored: StoredNetwork, device: str, precision: str) -> Engine:
    """`auto` is CUDA if that works. It is quiet with no GPU, and says why it cannot use one."""
    check_choice("precision", precision, ("auto", "fp16", "fp32"))
    named = re.fullmatch(r"auto|cpu|webgpu|cuda(?::(\d{1,4}))?", str(device))
    if not named:
        raise DdpmError(f"device must be auto, cpu, cuda, cuda:N or webgpu, not {device!r}")
    if device.startswith("cuda") or (device == "auto" and doctor.gpu_present()):
        index = int(named[1] or 0)
        try:
            return CudaEngine(stored, index, doctor.usable_card(index), half=precision != "fp32")
        except DdpmError as error:
            if device != "auto":
                raise DdpmError(f"CUDA cannot run: {error}") from error
            log.warning(f"there is a GPU, but the CPU is used instead: {error}")
    if precision == "fp16":
        raise DdpmError("fp16 runs only on CUDA; leave out --precision")
    if device == "webgpu":
        with blame("WebGPU cannot run"):
            return webgpu.WebGpuEngine(stored)
    return _faster_than(CpuEngine(stored)) if device == "auto" else CpuEngine(stored)


def _faster_than(cpu: CpuEngine) -> Engine:
    """WebGPU if it has a real GPU that is measured to win, and otherwise the CPU."""
    if flops(cpu.stored.layers) < _FLOPS_WORTH_A_RACE:
        return cpu
    try:
        if webgpu.is_software(webgpu.find_adapter()):
            return cpu
    except DdpmError:
        return cpu
    try:
        gpu = webgpu.WebGpuEngine(cpu.stored)
        return gpu if _seconds(cpu.stored, gpu) < _seconds(cpu.stored, cpu) else cpu
    except DdpmError as error:
        log.warning(f"WebGPU has a GPU, but the CPU is used instead: {error}")
        return cpu


def _seconds(stored: StoredNetwork, engine: Engine) -> float:
    """For a call on two pictures, once the first has compiled what it needs."""
    call = partial(engine.network(2), stored.signature.example(0, 2))
    return min(timeit.repeat(call, number=1, repeat=2))


def examine() -> list[str]:
    """What --doctor prints."""
    try:
        state = f"ready, on {webgpu.name_of(webgpu.find_adapter())}"
    except DdpmError as error:
        state = f"cannot run: {error}"
    return [*doctor.examine(), f"WebGPU: {state}"]


class Device:
    """A model's networks on one device. Each is opened when a process first needs it."""

    def __init__(self, networks: Mapping[str, StoredNetwork], name: str, precision: str) -> None:
        self.name, self.precision, self._networks = name, precision, networks
        self._engines: dict[str, Engine] = {}
        self._opening = threading.Lock()
        watch_forks(self)

    def engine(self, network: str) -> Engine:
        with self._opening:
            if network not in self._engines:
                stored = self._networks[network]
                self._engines[network] = open_engine(stored, self.name, self.precision)
            return self._engines[network]

    def network(self, name: str) -> Network:
        """For calls of any size."""
        return lambda inputs: self.engine(name).network(inputs.count)(inputs)

    def after_fork(self) -> None:
        """The child chooses its device anew, since it cannot use a GPU that its parent opened."""
        self._engines, self._opening = {}, threading.Lock()
