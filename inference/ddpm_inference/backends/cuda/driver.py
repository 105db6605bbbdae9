"""What NVIDIA's driver says, asked through its own library so that no package is needed."""

import ctypes
import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from ddpm_core.errors import DdpmError, require

_NO_DEVICE = 100
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    """NVIDIA's compute capability, which says what compiled code the card runs."""

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.capability[0]}.{self.capability[1]})"


@dataclass(frozen=True)
class Driver:
    version: tuple[int, int]
    """The newest CUDA that it runs."""
    cards: tuple[Card, ...]
    """Those that CUDA_VISIBLE_DEVICES leaves."""


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        raise DdpmError(f"NVIDIA's driver answered {name} with error {status}; check nvidia-smi")


@cache
def _first_process() -> int:
    """The one that started the driver. A fork copies this, and leaves the driver unusable."""
    return os.getpid()


def find_driver() -> Driver | None:
    """None if there is no driver."""
    try:
        started = _library().cuInit(0)
    except OSError:
        return None
    require(
        _first_process() == os.getpid(),
        "this process was forked from one that had started CUDA; start workers with spawn",
    )
    version, count = ctypes.c_int(), ctypes.c_int()
    _call("cuDriverGetVersion", ctypes.byref(version))
    if started != _NO_DEVICE:
        _call("cuInit", 0)
        _call("cuDeviceGetCount", ctypes.byref(count))
    cards = tuple(_card(_device(index)) for index in range(count.value))
    return Driver((version.value // 1000, version.value % 1000 // 10), cards)


def _card(device: ctypes.c_int) -> Card:
    name, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int()
    _call("cuDeviceGetName", name, len(name), device)
    _call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
    _call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Card(name.value.decode(), (major.value, minor.value))


def _device(index: int) -> ctypes.c_int:
    device = ctypes.c_int()
    _call("cuDeviceGet", ctypes.byref(device), index)
    return device


@cache
def _context(index: int) -> ctypes.c_void_p:
    """The one that ONNX Runtime goes on to use."""
    context = ctypes.c_void_p()
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), _device(index))
    return context


def select(index: int) -> None:
    """Direct this thread's calls to a card."""
    _call("cuCtxSetCurrent", _context(index))


def free_memory() -> int:
    """Of the selected card, in bytes."""
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value
