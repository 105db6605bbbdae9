"""The training loop: steps until the budget is spent or a signal comes, saving on the way."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ddpm_common.console import stop_signals
from ddpm_core.errors import require
from ddpm_core.progress import Report, log
from ddpm_training.data.batches import Batch, batches, draw_batch
from ddpm_training.loop.copying import CopyWatch
from ddpm_training.loop.losses import Losses
from ddpm_training.loop.monitor import Monitor
from ddpm_training.loop.objectives import Task
from ddpm_training.loop.optimisation import Optimisation
from ddpm_training.runs import run_folder
from ddpm_training.runs.checkpoint import GIVENS, Config, write_checkpoint

_FAILURES_ALLOWED = 10
"""Steps in a row whose loss is not finite."""
_GIVENS_KEPT = 72
"""Crops in a checkpoint, for export to fit samplers on."""
_EXIT_SECONDS = 1.0
"""Kept back from the budget for the time-lapse and for Python to exit."""


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect the signals that ask us to stop, and act on them after the block."""
    caught: list[int] = []
    wanted = stop_signals() if threading.current_thread() is threading.main_thread() else []
    before = {each: signal.signal(each, lambda number, _: caught.append(number)) for each in wanted}
    try:
        yield caught
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    if caught:
        signal.raise_signal(caught[0])


@dataclass
class _Chore:
    """Something done every so often, but never for more than a fortieth of the time."""

    work: Callable[[], None]
    interval: float
    due: float
    cost: float = 0.0

    def do(self) -> None:
        began = time.monotonic()
        self.work()
        self.cost = time.monotonic() - began
        self.due = began + max(self.interval, 40 * self.cost)


def train_loop(
    run: Path,
    config: Config,
    optimisation: Optimisation,
    task: Task,
    watch: CopyWatch,
    started: float,
    report: Report,
) -> Config:
    """Go on from `config.step`. `started` is when this session began, by `time.monotonic`."""
    hardware, recipe = optimisation.hardware, config.recipe
    accelerator = hardware.accelerator
    budget, step = config.budget, config.step
    monitor = Monitor(run, task, hardware, step) if accelerator.is_main_process else None
    at_once = max(1, recipe.batch_size // optimisation.accumulate)
    givens = {}
    if config.spec.given:
        some = draw_batch(task.examples, _GIVENS_KEPT, 0, 0, accelerator.device)
        givens[GIVENS] = torch.tensor(some.given)

    def draw(done: int) -> Batch:
        own = slice(accelerator.process_index, None, accelerator.num_processes)
        return draw_batch(task.examples, recipe.batch_size, recipe.seed, done, hardware.device, own)

    def seconds() -> float:
        return config.seconds + time.monotonic() - started

    def save(spent: float = 0) -> Config:
        reached = watch.noted_in(replace(config, step=step, seconds=max(seconds(), spent)))
        if monitor:
            path = run_folder.checkpoint_path(run, step)
            write_checkpoint(
                path, reached, optimisation.state() | watch.state() | givens, task.autoencoder
            )
            run_folder.prune(run)
        return reached

    def look() -> None:
        if monitor:
            monitor.look(step, optimisation.average, at_once)

    now, whole = time.monotonic(), 60 * (budget.minutes or 10)
    chores = _Chore(save, min(60, whole / 5), now + 5), _Chore(look, min(600, whole / 20), now + 1)  # type: ignore[arg-type]
    losses, finished, stopped = Losses(monitor.record_loss if monitor else None), False, False
    # A thread that feeds the CPU would only take its cores, and MPS must be used from one thread.
    feed = batches(draw, step, ahead=hardware.device.type == "cuda")
    with _deferred_signals() as signals, closing(feed):
        while not (finished or stopped):
            step += 1
            losses.add(step, optimisation.descend(task.objective, next(feed), step))
            reserve = _EXIT_SECONDS + watch.seconds + sum(chore.cost for chore in chores)
            used = budget.used(step, seconds() + reserve)
            finished, stopped = hardware.anywhere(used >= 1, bool(signals))
            if finished or stopped or step % _FAILURES_ALLOWED == 0:
                losses.read()
                require(
                    losses.failures < (1 if finished or stopped else _FAILURES_ALLOWED),
                    f"the loss is not finite at step {step:,}; no checkpoint holds that. "
                    "Try a lower --learning-rate or --precision fp32",
                )
            shown = "" if losses.mean is None else f", loss {losses.mean:.4f}"
            report(min(used, 1), f"step {step:,}{shown}")
            if monitor:
                with hardware.autocast():
                    watch.after_step(step, optimisation.average, at_once, finished)
            for chore in chores:
                if time.monotonic() >= chore.due and not (finished or stopped):
                    losses.read()
                    if not losses.failures:
                        chore.do()

        reached = save(60 * (budget.minutes or 0) if finished else 0)
        if monitor:
            if finished:
                look()
            monitor.close()
            ending = "finished" if finished else "stopped; the same command resumes it"
            log.info(f"{run} is saved at step {step:,} and {ending}")
            if reached.copying:
                log.warning(
                    f"it has begun to copy its pictures, so the weights of step "
                    f"{reached.kept_step:,} will be exported; add pictures for better results"
                )
    return reached
