"""One session of a run, new or resumed: all that training and distillation have in common."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ddpm_core.errors import DdpmError, require
from ddpm_core.progress import Report, log
from ddpm_training.loop.copying import CopyWatch
from ddpm_training.loop.hardware import Hardware, start_hardware
from ddpm_training.loop.objectives import Task
from ddpm_training.loop.optimisation import Optimisation
from ddpm_training.loop.steps import train_loop
from ddpm_training.networks.unet import UNet
from ddpm_training.options import Budget, Machine
from ddpm_training.runs import run_folder
from ddpm_training.runs.checkpoint import (
    KEPT,
    Config,
    latest_config,
    read_average,
    read_tensors,
)

_NOMINAL_MINUTES = 10
"""The time that a run with --steps is sized for, so that its network does not depend on them."""


@dataclass(frozen=True)
class Start:
    config: Config
    task: Task
    fresh: UNet | None = None
    """The network at step 0. Without it, the saved one goes on from where it stands."""


@dataclass(frozen=True)
class TrainingSession:
    run: Path
    machine: Machine
    hardware: Hardware
    budget: Budget
    started: float
    saved: Config | None
    """Where the run stands, unless it is new."""

    @property
    def work(self) -> float:
        """The FLOP that the budget buys."""
        return self.hardware.speed * 60 * (self.budget.minutes or _NOMINAL_MINUTES)

    def check_same(
        self, options: dict[str, Any], fingerprint: str, changes: Callable[[], str] = str
    ) -> None:
        """Refuse to go on with a run that other options or data began. `changes` says how."""
        if self.saved:
            advice = "repeat its command to resume it, or choose another folder with -o"
            for name, value in json.loads(json.dumps(options)).items():
                before = self.saved.options.get(name)
                was, now = (f"no {name}" if x is None else f"{name} {x}" for x in (before, value))
                require(
                    before == value, f"{self.run} was begun with {was}, and now has {now}; {advice}"
                )
            if self.saved.fingerprint != fingerprint:
                raise DdpmError(
                    f"{self.run} was begun from other data or another teacher "
                    f"({changes() or f'then at {self.saved.data}'}); {advice}"
                )

    def finished(self) -> bool:
        done = self.saved is not None and self.budget.used(self.saved.step, self.saved.seconds) >= 1
        if done:
            log.info(f"{self.run} has had its {self.budget}; a larger budget trains it further")
        return done

    def learn(self, start: Start, report: Report) -> Config:
        """Train until the budget is spent or a signal comes."""
        config, fresh = start.config, start.fresh
        checkpoint = run_folder.checkpoint_path(self.run, config.step)
        long = (self.budget.minutes or 0) >= 20 or (self.budget.steps or 0) >= 20_000
        compiled = self.machine.compile
        if compiled is None:
            compiled = long and self.hardware.compiling_pays
        network = fresh or read_average(checkpoint, latest=True)
        optimisation = Optimisation(
            network, config.recipe, self.hardware, self.machine.accumulate, compiled
        )
        if not fresh:
            optimisation.restore(read_tensors(checkpoint))
        size = sum(weight.numel() for weight in network.parameters()) / 1e6
        log.info(
            f"{f'resuming at step {config.step:,}:' if config.step else 'training'} "
            f"{size:.2f}M parameters, up to {self.budget}, on {self.hardware}"
        )
        config = replace(config, budget=self.budget)
        watch = CopyWatch(start.task, config, {} if fresh else read_tensors(checkpoint, KEPT))
        try:
            return train_loop(
                self.run, config, optimisation, start.task, watch, self.started, report
            )
        except RuntimeError as error:
            # Only for CUDA does PyTorch have a class of error for it.
            if not any(sign in str(error) for sign in ("out of memory", "DefaultCPUAllocator")):
                raise
            more = 2 * self.machine.accumulate
            raise DdpmError(f"memory ran out; go on with --accumulate {more}") from error


@contextmanager
def training_session(
    run: Path, budget: Budget, default: Budget, machine: Machine, started: float | None
) -> Iterator[TrainingSession]:
    """Claim the run. With no budget, a saved run keeps its own and a new one gets `default`."""
    started = started or time.monotonic()
    hardware = start_hardware(machine.device, machine.precision)
    accelerator = hardware.accelerator
    log.disabled = not accelerator.is_main_process
    with run_folder.claim(run) if accelerator.is_main_process else nullcontext():
        accelerator.wait_for_everyone()
        saved = latest_config(run)
        yield TrainingSession(
            run,
            machine,
            hardware,
            budget or (saved.budget if saved else default),
            started,
            saved,
        )
        accelerator.end_training()
