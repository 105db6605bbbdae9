"""Which sampler tables a model gets: the search for their levels, and the check on fresh noises."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.network import Inputs, Network
from ddpm_core.progress import Report
from ddpm_core.sampling import samplers
from ddpm_core.sampling.execution import denoiser_for, first_state
from ddpm_core.sampling.fitted import CONVERGED_DB, Fitted
from ddpm_core.sampling.loop import Table
from ddpm_core.sampling.resolution import resolve
from ddpm_core.sampling.settings import Settings
from ddpm_core.spec import Spec
from ddpm_export.regression import Trajectories, fit_table

STEP_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)
_LONGEST_SEARCHED = 10
"""A longer table comes close enough with the levels that were found for a shorter one."""
AIM, PATIENCE = 60.0, 330.0
"""The seconds that fitting aims for unasked, and those past which it must be asked for."""
_SEED = 2**40
"""Far from the seeds that people pick, so that their pictures are fresh to the tables."""
_MOVES = np.log([1.4, 1.25, 1.5, 1.3, 1.6])
"""The search's stride in the first level, last level, centre, crowding and understatement."""


@dataclass(frozen=True)
class Effort:
    noises: int
    """To fit to. A third as many again are for the check."""
    trials: int
    """Further sets of levels that are tried for each table."""
    brief: bool = False
    """Whether to stop at the first table whose pictures have converged."""

    @property
    def fine_steps(self) -> int:
        """Of the solution that tables are fitted to, which must be far closer than they come."""
        return 36 if self.brief else 56

    def calls(self, spec: Spec) -> int:
        """Of the denoiser on one picture. Levels are searched for only the first clipping."""
        short = sum(each for each in STEP_COUNTS if each <= _LONGEST_SEARCHED)
        steps = short if self.brief else sum(STEP_COUNTS)
        solving, checking = self.fine_steps + steps, (self.fine_steps + 2 * steps) // 3
        return self.noises * (len(spec.clippings) * (solving + checking) + self.trials * short)


_EFFORTS = [
    *(Effort(*each) for each in ((48, 8), (24, 8), (24, 5), (24, 2), (18, 0), (12, 0))),
    Effort(12, 0, brief=True),
]
"""More noises gain more than a search does, and with under twelve the short tables suffer."""


def choose_effort(
    network: Network, spec: Spec, givens: Array | None, rows: int, seconds: float
) -> tuple[Effort, float]:
    """The most effort that fits in `seconds`, or else the least, and the time that it takes."""
    plan = resolve(spec, Settings(seed=_SEED), rows, given=givens)
    denoiser, x, times = (
        denoiser_for(plan, network, range(rows)),
        first_state(plan, range(rows)),
        [],
    )
    for _ in range(3):
        began = time.perf_counter()
        denoiser(x, spec.schedule.timesteps / 2)
        times.append((time.perf_counter() - began) / rows)
    costs = {each: each.calls(spec) * min(times) for each in _EFFORTS}
    effort = next((each for each in _EFFORTS if costs[each] <= seconds), _EFFORTS[-1])
    return effort, costs[effort]


def _fit_with(fine: Trajectories, steps: int, offsets: Array) -> tuple[Table, float]:
    """The starting point was found on google/ddpm-cifar10-32; `offsets` move it, in log space.

    A short table starts below T: x_t is still nearly x_T there, and a call at T tells little.
    """
    start = [11 * steps**0.8, min(22 / steps**2.6, 3), 3, 0.55, min(2 / steps**2.5, 0.2)]
    top, bottom, centre, crowding, understated = start * np.exp(offsets)
    highest, lowest = fine.schedule.level(fine.t[[0, -2]])
    top = min(top, highest)
    levels = samplers.spaced_levels(top, np.clip(bottom, lowest, top), steps, centre, crowding)
    return fit_table(fine, levels, 1 - min(understated, 0.5))


def _search(fine: Trajectories, trials: int, found: dict[int, Array]) -> Iterator[Table]:
    """Each table, by one coordinate search that runs through them all.

    `found` keeps the offsets for each number of steps, and those in it are not searched again.
    """
    offsets, moves = np.zeros(len(_MOVES)), np.diag(_MOVES)
    order = itertools.cycle(range(len(_MOVES)))
    for steps in (each for each in STEP_COUNTS if 2 * each <= fine.schedule.timesteps):
        searched = steps <= _LONGEST_SEARCHED and steps not in found
        offsets = found.get(steps, offsets / 2)
        table, best = _fit_with(fine, steps, offsets)
        for axis in itertools.islice(order, trials * searched):
            tried, closeness = _fit_with(fine, steps, offsets + moves[axis])
            if closeness > best:
                table, best, offsets = tried, closeness, offsets + moves[axis]
            else:
                moves[axis] *= -1
        found[steps] = offsets
        yield table


def _counted(network: Network, tell: Callable[[int], None]) -> Network:
    def counting(inputs: Inputs) -> Array:
        tell(inputs.count)
        return network(inputs)

    return counting


def fit_samplers(
    network: Network, spec: Spec, givens: Array | None, effort: Effort, report: Report
) -> list[Fitted]:
    """Tables for the default guidance, with and without clipping, that beat the general solver."""
    done, kept = 0, []
    found: dict[int, Array] = {}

    def tell(rows: int) -> None:
        nonlocal done
        done += rows // plan.rows_per_picture
        report(min(done / effort.calls(spec), 1), "fitting samplers")

    for clip in spec.clippings:
        plan = resolve(spec, Settings(seed=_SEED, clip=clip), effort.noises * 4 // 3, given=givens)
        fine, fresh = (
            Trajectories.solve(
                spec.schedule,
                denoiser_for(plan, _counted(network, tell), rows),
                first_state(plan, rows),
                effort.fine_steps,
            )
            for rows in (range(effort.noises), range(effort.noises, plan.count))
        )
        for table in _search(fine, effort.trials, found):
            general = samplers.multistep(
                spec.schedule, samplers.solver_timesteps(spec.schedule, len(table))
            )
            if (closeness := fresh.closeness(table)) > fresh.closeness(general):
                kept.append(Fitted(table, spec.guidance, clip, round(closeness, 2)))
                if effort.brief and closeness >= CONVERGED_DB:
                    break
    return kept
