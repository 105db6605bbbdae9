"""Steps as CUDA graphs. Launched one by one, a step's thousands of kernels leave a card waiting."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ddpm_training.loop.objectives import TorchNetwork

_WARM_UP = 2
"""Calls that run as they are, while cuDNN chooses its kernels and optimisers make their state."""


class Replayed:
    """A function of tensors whose shapes never change. Each call overwrites the last one's result.

    Once its kernels are recorded, its Python no longer runs.
    """

    def __init__(self, function: Callable[..., Any], pool: Any = None) -> None:
        self._function, self._pool, self._calls = function, pool, 0
        self._graph = torch.cuda.CUDAGraph()

    def __call__(self, **inputs: Tensor) -> Any:
        self._calls += 1
        if self._calls == 1:
            self._inputs = {name: torch.empty_like(each) for name, each in inputs.items()}
        for name, each in inputs.items():
            self._inputs[name].copy_(each)
        if self._calls <= _WARM_UP:
            return self._function(**self._inputs)
        if self._calls == _WARM_UP + 1:
            # The thread that feeds the batches goes on using the card meanwhile.
            with torch.cuda.graph(self._graph, self._pool, capture_error_mode="thread_local"):
                self._result = self._function(**self._inputs)
        self._graph.replay()
        return self._result


class ReplayedNetwork:
    """For one call in each step. The loss stays outside the graphs, so it can be any Python."""

    def __init__(self, forward: TorchNetwork, network: nn.Module) -> None:
        self._network, pool = network, torch.cuda.graph_pool_handle()
        self._forward = Replayed(forward, pool)
        self._backward = Replayed(self._differentiate, pool)

    def __call__(self, **inputs: Tensor) -> Tensor:
        self._answer = self._forward(**inputs)
        self._given_out = self._answer.detach().requires_grad_()
        return self._given_out

    def backward(self) -> None:
        """Carry the gradient that the loss gave the answer on to the weights."""
        self._backward(gradient=self._given_out.grad)
        del self._answer  # its nodes would tie the next ones to this step's stream

    def _differentiate(self, gradient: Tensor) -> None:
        self._network.zero_grad()
        self._answer.backward(gradient)
