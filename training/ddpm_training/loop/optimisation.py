"""A network with its optimisers and its average, and one step of descent."""

import copy
import math
from contextlib import nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor

from ddpm_core.errors import require
from ddpm_training.data.batches import Batch
from ddpm_training.loop.muon import Muon
from ddpm_training.loop.objectives import Objective
from ddpm_training.networks.unet import UNet
from ddpm_training.recipe import Recipe

_ADAM_SHARE = 0.25
"""Adam's learning rate beside Muon's."""


class Optimisation:
    def __init__(
        self,
        network: UNet,
        recipe: Recipe,
        accelerator: Accelerator,
        accumulate: int = 1,
        compiled: bool = False,
    ) -> None:
        self.recipe, self.accelerator, self.accumulate = recipe, accelerator, accumulate
        parts = accelerator.num_processes * accumulate
        require(
            recipe.batch_size >= parts,
            f"a batch of {recipe.batch_size} cannot be cut into {parts} parts; raise --batch-size",
        )
        self.network = network.placed(accelerator.device).train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._weights: list[Tensor] = list(network.parameters())
        self._averages: list[Tensor] = list(self.average.parameters())
        self._forward = accelerator.prepare(network)
        if compiled:
            self._forward = torch.compile(self._forward)

        self._optimisers: dict[str, torch.optim.Optimizer] = {}
        rest, betas = self._weights, (0.9, 0.999)
        if recipe.optimiser == "muon":
            ends, named = ("conv_in.weight", "conv_out.weight"), network.named_parameters()
            hidden = {id(w): w for name, w in named if w.ndim == 4 and not name.endswith(ends)}
            rest, betas = [w for w in self._weights if id(w) not in hidden], (0.9, 0.99)
            self._optimisers["muon"] = Muon(hidden.values(), 0)
        self._optimisers["adam"] = torch.optim.Adam(rest, 0, betas, fused=True)

    def descend(self, objective: Objective, batch: Batch, step: int) -> float:
        """Take step number `step`, from 1, and return its loss. If that is NaN, nothing moved."""
        processes, rank = self.accelerator.num_processes, self.accelerator.process_index
        torch.manual_seed(hash((self.recipe.seed, step, rank)))  # for dropout
        loss = batch.clean.new_zeros(())
        for index in range(self.accumulate):
            part = batch.part(rank * self.accumulate + index, processes * self.accumulate)
            last = index == self.accumulate - 1
            with nullcontext() if last else self.accelerator.no_sync(self._forward):
                share = objective(self._forward, part) * (processes * len(part) / len(batch))
                share.backward()
            loss += share.detach()
        # Gradients are the same in every process, so all agree to skip a step.
        norm = torch.nn.utils.clip_grad_norm_(
            self._weights, self.recipe.gradient_clip, foreach=True
        )
        finite = math.isfinite(norm)
        if finite:
            for name, optimiser in self._optimisers.items():
                scale = _ADAM_SHARE if name != self.recipe.optimiser else 1
                optimiser.param_groups[0]["lr"] = scale * self.recipe.rate(step)
                optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(self._averages, self._weights, 1 - self.recipe.ema_decay(step))
        for weight in self._weights:
            weight.grad = None
        return loss.item() if finite else math.nan

    def state(self) -> dict[str, Tensor]:
        """All that resuming needs, by name."""
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        tensors |= {f"average.{name}": value for name, value in self.average.state_dict().items()}
        for owner, optimiser in self._optimisers.items():
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"{owner}.{index}.{slot}": value for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: dict[str, Tensor]) -> None:
        owned: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            owner, _, name = key.partition(".")
            owned.setdefault(owner, {})[name] = value
        self.network.load_state_dict(owned["network"])
        self.average.load_state_dict(owned["average"])
        for owner, optimiser in self._optimisers.items():
            state: dict[int, Any] = {}
            for key, value in owned.get(owner, {}).items():
                index, _, slot = key.partition(".")
                weight = optimiser.param_groups[0]["params"][int(index)]
                if value.shape == weight.shape:
                    # Fused Adam needs its moments laid out as their weight is.
                    value = torch.empty_like(weight).copy_(value)
                state.setdefault(int(index), {})[slot] = value
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
