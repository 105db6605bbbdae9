"""The optimiser that every stage uses, and its schedule."""

import itertools
import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ddpm_training.loop.muon import Muon

_WARMUP_STEPS = 50
_ADAM_SHARE = 0.15
_DECAY = 0.03


def schedule(peak: float, steps: int, minutes: float) -> Iterator[tuple[int, float]]:
    """Steps and their rates, which fall linearly to zero; sooner if the minutes run out first."""
    began = time.monotonic()
    for step in itertools.count(1):
        done = max((step - 1) / steps, (time.monotonic() - began) / 60 / minutes)
        if done >= 1:
            print(f"took {step - 1} steps and {time.process_time():.0f} core-seconds")
            return
        yield step, peak * min(step / _WARMUP_STEPS, 1) * (1 - done)


class Descent:
    """Muon for the convolutions and Adam for their biases."""

    def __init__(self, network: nn.Module) -> None:
        network.to(memory_format=torch.channels_last)
        self.network = network
        self.kernels = [each for each in network.parameters() if each.ndim == 4]
        biases = [each for each in network.parameters() if each.ndim < 4]
        self.muon = Muon(self.kernels, 0)
        self.adam = torch.optim.Adam(biases, 0, (0.9, 0.99), fused=True)

    def step(self, loss: Tensor, rate: float) -> None:
        self.network.zero_grad()
        loss.backward(inputs=list(self.network.parameters()))
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for optimiser, share in ((self.muon, 1), (self.adam, _ADAM_SHARE)):
            optimiser.param_groups[0]["lr"] = share * rate
            optimiser.step()
        # Nothing is normalised, so only decay keeps the activations from growing.
        with torch.no_grad():
            for kernel in self.kernels:
                kernel.mul_(1 - _DECAY * rate)
