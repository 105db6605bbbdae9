"""From a picture back to the noise that a deterministic sampler turns into it."""

import numpy as np

from ddpm_core import samplers
from ddpm_core.loop import Denoiser, Table, finish, run
from ddpm_core.pixels import psnr
from ddpm_core.progress import Report, silent
from ddpm_core.schedule import Array, Schedule

_STEPS = 40
_ROUNDS = 6
_ENOUGH_DB = 40.0


def invert(
    schedule: Schedule, table: Table, denoiser: Denoiser, picture: Array, report: Report = silent
) -> Array:
    """The x_T from which `table` comes closest to `picture`, a batch of one.

    The sampling ODE is solved upwards. What the way back then misses is added to the picture
    that the next round aims at.
    """
    t = samplers.solver_timesteps(schedule, min(_STEPS, schedule.timesteps))[-2::-1]
    upwards = samplers.multistep(schedule, t)
    aim = picture
    rounds: list[tuple[float, Array]] = []
    while len(rounds) < _ROUNDS:
        report(len(rounds) / _ROUNDS, "inverting")
        start = float(schedule.signal_scale(t[0])) * aim
        noise = finish(run(upwards, denoiser, start, iter(())))
        back = finish(run(table, denoiser, noise, iter(())))
        rounds.append((float(psnr(np.clip(back, -1, 1), picture)[0]), noise))
        if rounds[-1][0] >= _ENOUGH_DB:
            break
        aim = aim + (picture - back)
    return max(rounds, key=lambda each: each[0])[1]
