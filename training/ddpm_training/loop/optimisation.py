"""A network with its optimisers and its average, and one step of descent."""

import copy
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException

from ddpm_core.errors import require
from ddpm_core.progress import log
from ddpm_training.data.batches import Batch
from ddpm_training.loop.hardware import Hardware
from ddpm_training.loop.muon import Muon
from ddpm_training.loop.objectives import Objective, TorchNetwork
from ddpm_training.loop.replay import Replayed, ReplayedNetwork
from ddpm_training.networks.unet import UNet
from ddpm_training.recipe import Recipe

_ADAM_SHARE = 0.25
"""Adam's learning rate beside Muon's."""


class Optimisation:
    def __init__(
        self,
        network: UNet,
        recipe: Recipe,
        hardware: Hardware,
        accumulate: int = 1,
        compiled: bool = False,
    ) -> None:
        self.recipe, self.hardware, self.accumulate = recipe, hardware, accumulate
        accelerator = hardware.accelerator
        parts = accelerator.num_processes * accumulate
        require(
            recipe.batch_size >= parts,
            f"a batch of {recipe.batch_size} cannot be cut into {parts} parts; raise --batch-size",
        )
        self.network = network.placed(accelerator.device).train()
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._weights: list[Tensor] = list(network.parameters())
        self._averages: list[Tensor] = list(self.average.parameters())
        self._eager = accelerator.prepare(network)
        self._replays = hardware.replays and accumulate == 1
        self._use(torch.compile(self._eager) if compiled else self._eager)
        self._move = Replayed(self._update) if self._replays else self._update
        # Small gradients vanish in fp16 unless the loss is scaled up.
        self._scaler = torch.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")

        self._optimisers: dict[str, torch.optim.Optimizer] = {}
        rest, betas = self._weights, (0.9, 0.999)
        if recipe.optimiser == "muon":
            ends, named = ("conv_in.weight", "conv_out.weight"), network.named_parameters()
            hidden = {id(w): w for name, w in named if w.ndim == 4 and not name.endswith(ends)}
            rest, betas = [w for w in self._weights if id(w) not in hidden], (0.9, 0.99)
            self._optimisers["muon"] = Muon(hidden.values(), 0)
        self._optimisers["adam"] = torch.optim.Adam(
            rest, 0, betas, fused=True, capturable=self._replays
        )

    def _use(self, module: TorchNetwork) -> None:
        def answer(**inputs: Tensor) -> Tensor:
            with self.hardware.autocast():
                return module(**inputs)

        self._answer = ReplayedNetwork(answer, self.network) if self._replays else answer

    def descend(self, objective: Objective, batch: Batch, step: int) -> Tensor:
        """Take step number `step`, from 1, on this process's rows of its batch.

        Returns the loss without waiting for it. If that is NaN, nothing moved.
        """
        try:
            loss = self._differentiate(objective, batch, step)
        except TorchDynamoException as error:
            cause = str(error).strip().partition("\n")[0]
            log.warning(f"torch.compile failed, so training goes on without it: {cause}")
            self._use(self._eager)
            loss = self._differentiate(objective, batch, step)
        scale = self._scaler.scale(torch.ones_like(loss))
        skipped = self._move(rate=loss.new_full((), self.recipe.rate(step)))
        with torch.no_grad():
            torch._foreach_lerp_(self._averages, self._weights, 1 - self.recipe.ema_decay(step))
        # While the scale can still come down, an overflow is no failure.
        return loss.masked_fill(skipped & (scale <= 1), torch.nan)

    def _differentiate(self, objective: Objective, batch: Batch, step: int) -> Tensor:
        accelerator = self.hardware.accelerator
        torch.manual_seed(hash((self.recipe.seed, step, accelerator.process_index)))  # for dropout
        if not self._replays:
            self.network.zero_grad()
        loss = batch.clean.new_zeros(())
        for index in range(self.accumulate):
            part, last = batch.part(index, self.accumulate), index == self.accumulate - 1
            with nullcontext() if last else accelerator.no_sync(self._eager):
                portion = accelerator.num_processes * len(part) / self.recipe.batch_size
                share = objective(self._answer, part) * portion
                self._scaler.scale(share).backward()
            loss += share.detach()
        if isinstance(self._answer, ReplayedNetwork):
            self._answer.backward()
        return loss

    @torch.no_grad()
    def _update(self, rate: Tensor) -> Tensor:
        """Returns whether it skipped the step. The device decides that, so the host never waits."""
        for optimiser in self._optimisers.values():
            self._scaler.unscale_(optimiser)
        # Gradients are the same in every process, so all agree to skip a step.
        norm = torch.nn.utils.clip_grad_norm_(self._weights, self.recipe.gradient_clip)
        skipped = ~norm.isfinite()
        for weight in self._weights:
            if weight.grad is not None:
                weight.grad.nan_to_num_(0, 0, 0)
        for name, optimiser in self._optimisers.items():
            share = _ADAM_SHARE if name != self.recipe.optimiser else 1
            optimiser.param_groups[0]["lr"] = share * rate
            optimiser.found_inf = skipped.float()  # type: ignore[attr-defined]
            optimiser.step()
        self._scaler.update()
        return skipped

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
