"""The objective that teaches a network to cover its teacher's trajectories in a few jumps.

This is trajectory regression (Luhman and Luhman 2021; in segments, Zhou et al. 2024). The teacher
solves from fresh noise at each step, so no pictures are needed, and its guidance is folded in.
"""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddpm_core.arrays import mix
from ddpm_core.diffusion.prediction import to_clean
from ddpm_core.diffusion.schedule import Schedule
from ddpm_core.errors import require
from ddpm_core.sampling import samplers
from ddpm_core.sampling.execution import denoiser_for
from ddpm_core.sampling.loop import Table, run
from ddpm_core.sampling.resolution import resolve
from ddpm_core.spec import Spec
from ddpm_training.data.batches import Batch
from ddpm_training.loop.hardware import Hardware
from ddpm_training.loop.objectives import Objective, TorchNetwork, predict
from ddpm_training.networks.adapter import OnDevice, resident_network
from ddpm_training.networks.unet import UNet

_ROUTES = (((0, 1.0),), ((0, 0.5), (8, 1.0)), ((0, 0.25), (4, 1.0), (7, 1.0), (9, 1.0)))
"""Each jump's first teacher step, and a factor on that step's noise level.

The network has no input for the number of steps, so the first jumps are told apart by their t.
"""


def _teachers_table(schedule: Schedule) -> Table:
    """Stored students go on learning against this, so it never changes."""
    return samplers.multistep(schedule, samplers.solver_timesteps(schedule, 12))


def student_spec(teacher: Spec) -> Spec:
    teacher.require_denoiser("be distilled again")
    require(not teacher.given, "a model of pairs cannot be distilled; it takes few steps as it is")
    require(teacher.schedule.timesteps >= 50, "a model needs at least 50 timesteps to be distilled")
    schedule, t = teacher.schedule, _teachers_table(teacher.schedule).t
    # x̂_0 from ε multiplies the network's error by the level that it is told.
    highest = 12.0 if teacher.prediction == "epsilon" else np.inf

    def name(step: int, factor: float) -> float:
        level = factor * float(schedule.level(t[step]))
        return float(schedule.timestep(level if step else min(level, highest * (1 + factor))))

    routes = tuple(
        tuple((float(t[step]), name(step, factor)) for step, factor in route) for route in _ROUTES
    )
    return replace(teacher, guidance=None, autoguided=False, distilled=routes)


def trajectory_regression(teacher: UNet, student: Spec, hardware: Hardware) -> Objective:
    schedule, network = student.schedule, resident_network(teacher)
    # x̂_0 from ε needs more digits than half precision has.
    precision = nullcontext if student.prediction == "epsilon" else hardware.autocast
    solving = replace(resolve(teacher.spec, {}), table=_teachers_table(schedule))
    tables = [samplers.distilled(schedule, route) for route in student.distilled]
    named, of_state, of_guess = (
        np.concatenate(column)
        for column in zip(
            *((each.t[:-1], each.state, each.guesses[:, 0]) for each in tables), strict=True
        )
    )
    firsts = [step for route in _ROUTES for step, _ in route]
    lasts = [step for route in _ROUTES for step, _ in (*route[1:], (-1, 0))]

    def loss(learning: TorchNetwork, batch: Batch) -> Tensor:
        plan = replace(solving, count=len(batch), classes=tuple(batch.labels))
        noise: Any = batch.noise.as_subclass(OnDevice)
        with precision():
            steps: Any = run(
                plan.table, denoiser_for(plan, network, range(len(batch))), noise, iter(())
            )
            states = torch.stack([noise, *(step.x for step in steps)]).as_subclass(Tensor)
        x, goal = states[firsts].flatten(0, 1), states[lasts].flatten(0, 1)
        t, state, guess = (each.repeat(len(batch)) for each in (named, of_state, of_guess))
        answer = predict(learning, x, t, student.condition(np.tile(batch.labels, len(firsts))))
        # The guess that would make the jump land on the teacher's state.
        exact = mix(1 / guess, goal, -state / guess, x)
        return (to_clean(student.prediction, schedule, x, answer, t) - exact).abs().mean()

    return loss
