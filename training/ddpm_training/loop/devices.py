"""Choosing the device to train on, and what can be expected of it."""

import copy
import os

import torch

from ddpm_common.gpus import card_on_bus
from ddpm_core.errors import DdpmError, blame, require
from ddpm_core.progress import log
from ddpm_core.spec import Spec
from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.unet import UNet

_HALF_PER_MULTIPROCESSOR = {
    (7, 0): 1.2e11,  # V100, T4, GeForce 20
    (8, 0): 2.5e11,  # A100
    (8, 6): 1.2e11,  # A10, L4, GeForce 30 and 40
    (9, 0): 4e11,  # H100
    (10, 0): 6e11,  # B200
    (12, 0): 1.5e11,  # GeForce 50
}
"""FLOP/s, from this compute capability on: a small share of the tensor cores' peak, by guess."""
_FULL_PER_MULTIPROCESSOR, _APPLE = 3e10, 1e12


def choose_device(asked: str) -> str:
    """The kind of device. `auto` says why it passes over a GPU."""
    if asked in ("auto", "cuda") and torch.cuda.is_available():
        return "cuda"
    remedy = "check nvidia-smi" if torch.version.cuda else "install a build of it with CUDA"
    require(asked != "cuda", f"PyTorch finds no CUDA device; {remedy}, or use --device cpu")
    if asked == "mps" or (asked == "auto" and torch.backends.mps.is_available()):
        try:
            require(torch.backends.mps.is_available(), "PyTorch finds no such device")
            check_gradients(torch.device("mps"))
            return "mps"
        except DdpmError as error:
            require(asked == "auto", f"MPS cannot train: {error}; use --device cpu")
            log.warning(f"there is a GPU, but the CPU is used instead: {error}")
    elif asked == "auto" and card_on_bus() and "CUDA_VISIBLE_DEVICES" not in os.environ:
        log.warning(f"there is an NVIDIA GPU that PyTorch cannot see, so the CPU is used; {remedy}")
    return "cpu"


def check_gradients(device: torch.device) -> None:
    """Refuse a device on which a small network's gradients are not the CPU's."""
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        network = UNet(Spec(3, 8, 12), Architecture((16, 32), 1, groups=4, dropout=0.0))
        x, t = torch.randn(2, 3, 8, 12), torch.tensor([10.0, 700.0])

    def gradients(place: torch.device) -> torch.Tensor:
        placed = copy.deepcopy(network).placed(place)
        loss = placed(x.to(place), t.to(place)).square().mean()
        found = torch.autograd.grad(loss, list(placed.parameters()))
        return torch.cat([each.cpu().flatten() for each in found])

    with blame("it fails on a small network"):
        found, expected = gradients(device), gradients(torch.device("cpu"))
    error = float((found - expected).norm() / expected.norm())
    require(error < 1e-2, f"its gradients are off from the CPU's by {error:.0e}")


def native_precision(device: torch.device) -> str:
    """The type in which it computes fastest."""
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def speed(device: torch.device, precision: str) -> float:
    """Roughly the FLOP/s that training reaches; nominal, so that a plan can be made again."""
    if device.type == "cpu":
        return (1.6e11 if precision == "bf16" else 1.2e11) * torch.get_num_threads() ** 0.8
    if device.type == "mps":
        return _APPLE
    card, each = torch.cuda.get_device_properties(device), _FULL_PER_MULTIPROCESSOR
    for first, rate in _HALF_PER_MULTIPROCESSOR.items():
        if precision != "fp32" and (card.major, card.minor) >= first:
            each = rate
    return each * card.multi_processor_count


def name_of(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    cpu = f"the CPU ({threads} thread{'s' * (threads > 1)})"
    return cpu if device.type == "cpu" else "Apple's GPU"
