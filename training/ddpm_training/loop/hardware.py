"""The processes that train together, each on its device."""

import ctypes
import importlib.util
import platform
import shutil
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import InitProcessGroupKwargs, parse_flag_from_env

from ddpm_common.cores import usable_cores
from ddpm_core.errors import require
from ddpm_training.loop import devices

_PATIENCE = timedelta(hours=12)
"""The other processes wait while the first reads the pictures; NCCL allows ten minutes unasked."""


def _keep_freed_memory() -> None:
    """Stop glibc from giving each step's memory back, which costs a fifth of the step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)


@dataclass(frozen=True)
class Hardware:
    accelerator: Accelerator
    precision: str
    hosts: torch.distributed.ProcessGroup | None = None
    """The processes as they talk among themselves, without waiting for their GPUs."""

    @property
    def device(self) -> torch.device:
        return self.accelerator.device

    @property
    def speed(self) -> float:
        return devices.speed(self.device, self.precision) * self.accelerator.num_processes

    @property
    def compiling_pays(self) -> bool:
        """On the CPU, convolutions take the time and torch.compile gains nothing."""
        tools = importlib.util.find_spec("triton") and shutil.which("cc")
        return self.device.type == "cuda" and bool(tools)

    @property
    def replays(self) -> bool:
        """Whether steps can be CUDA graphs. Those would hide the gradients from other processes."""
        return self.device.type == "cuda" and self.accelerator.num_processes == 1

    def autocast(self) -> torch.autocast:
        half = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, half, enabled=self.precision != "fp32")

    def anywhere(self, *flags: bool) -> list[bool]:
        """For each flag, whether any process has it set."""
        votes = torch.tensor(flags, dtype=torch.int32)
        if self.hosts:
            torch.distributed.all_reduce(votes, group=self.hosts)
        return votes.bool().tolist()

    def __str__(self) -> str:
        processes = self.accelerator.num_processes
        several = f" in {processes} processes" * (processes > 1)
        return f"{devices.name_of(self.device)}{several}, {self.precision}"


def start_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    """Join the launcher's processes, if any."""
    for sharding in ("DEEPSPEED", "FSDP", "MEGATRON_LM"):
        require(
            not parse_flag_from_env(f"ACCELERATE_USE_{sharding}"),
            f"Accelerate's config asks for {sharding}, which is not supported; use torchrun",
        )
    on_cpu = device == "auto" and parse_flag_from_env("ACCELERATE_USE_CPU")
    kind = devices.choose_device("cpu" if on_cpu else device)
    if kind == "cpu":
        _keep_freed_memory()
    torch.backends.cudnn.benchmark = kind == "cuda"
    # Accelerate keeps its first settings for the life of the process.
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator(
        cpu=kind == "cpu",
        mixed_precision="no",
        dynamo_backend="no",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PATIENCE)],
    )
    torch.set_num_threads(usable_cores())
    hosts: Any = None
    if accelerator.num_processes > 1:
        hosts = torch.distributed.new_group(timeout=_PATIENCE, backend="gloo")
    return Hardware(
        accelerator,
        devices.native_precision(accelerator.device) if precision == "auto" else precision,
        hosts,
    )
