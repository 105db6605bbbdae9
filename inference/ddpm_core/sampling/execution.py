"""Running a plan in Python, on all of its pictures or on some rows of them."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.diffusion.noise import start_noise, step_noise
from ddpm_core.diffusion.variance import widened
from ddpm_core.images.pixels import Images
from ddpm_core.network import Network
from ddpm_core.sampling import denoisers
from ddpm_core.sampling.loop import Denoiser, Iterate, run
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.tiles import tiled

_TILES_AT_ONCE = 256


def denoiser_for(
    plan: Plan, network: Network, rows: range, keep_variance: Callable[[Array], None] | None = None
) -> Denoiser:
    spec = plan.spec
    if spec.given:
        size = spec.height, spec.width
        network = tiled(network, size, min(size) // 8, spec.given.factor, _TILES_AT_ONCE)
    if spec.variance == "learned":
        network = denoisers.predicting(network, spec.channels, keep_variance)
    condition = spec.condition(plan.labels(rows), plan.givens(rows))

    def steered(x: Array, t: float) -> Array:
        if spec.autoguided:
            guided = denoisers.autoguided(network, plan.guidance_at(t), spec.channels)
        else:
            guided = denoisers.guided(network, plan.guidance_at(t), spec.no_class)
        if plan.towards is not None:
            guided = denoisers.blended(guided, plan.towards, np.array(rows) / (plan.count - 1))
        return denoisers.denoiser_of(guided, spec, condition)(x, t)

    denoiser: Denoiser = steered
    if plan.settings["clip"]:
        denoiser = denoisers.clipped(denoiser, spec.bound)
    if plan.edit and plan.edit.repaint is not None:
        repaint = spec.codec.state_mask(plan.edit.repaint)
        denoiser = denoisers.masked(denoiser, plan.edit.state, repaint)
    return denoiser


def first_state(plan: Plan, rows: range) -> Array:
    if plan.noise is None:
        negated = [plan.antithetic and row % 2 == 1 for row in rows]
        seeds = [seed - back for seed, back in zip(plan.seeds(rows), negated, strict=True)]
        x = start_noise(seeds, plan.state_shape)
        x[negated] *= -1
    else:
        x = np.array(plan.noise[rows.start : rows.stop], np.float32, order="C")
    if plan.edit and "strength" in plan.settings:
        x = plan.spec.schedule.diffuse(plan.edit.state, x, plan.table.t[0])
    return x


def iterates(plan: Plan, network: Network, rows: range | None = None) -> Iterator[Iterate]:
    rows = rows or range(plan.count)
    fresh = step_noise(plan.seeds(rows), plan.state_shape)
    latest: deque[Array] = deque(maxlen=1)
    denoiser = denoiser_for(plan, network, rows, latest.append)
    if plan.follows_learned_variance:
        # A step draws its noise after its call. Under guidance, the rows with a class come first.
        fresh = (
            widened(noise, latest[0][: len(noise)], plan.spec.schedule, *jump)
            for noise, jump in zip(fresh, itertools.pairwise(plan.table.t), strict=False)
        )
    return run(plan.table, denoiser, first_state(plan, rows), fresh)


def values_of(plan: Plan, rows: range, state: Array) -> Array:
    """What the codec decodes: the state or, for a given picture, the answer that it stands for."""
    if not plan.spec.given or (given := plan.givens(rows[: len(state)])) is None:
        return state
    _, height, width = plan.picture_shape
    return plan.spec.given.to_values(state, given)[..., :height, :width]


def finished_pictures(plan: Plan, codec: Codec, values: Array) -> Array:
    """In the data's own type and units. A codec may lose detail, so kept pixels are put back."""
    pictures = codec.finished(values)
    if plan.edit and plan.edit.repaint is not None:
        return np.where(plan.edit.repaint, pictures, plan.edit.picture)
    return pictures


class Step:
    """One step of a run. Its states are fetched and decoded only if they are asked for."""

    def __init__(self, iterate: Iterate, plan: Plan, rows: range, codec: Codec) -> None:
        self.number, self.total, self.t = iterate.number, iterate.total, iterate.t
        self.plan, self.rows, self.codec, self._iterate = plan, rows, codec, iterate

    def __repr__(self) -> str:
        return f"Step(number={self.number}, total={self.total}, t={self.t:g})"

    @cached_property
    def x(self) -> Array:
        """The state x_t."""
        return np.asarray(self._iterate.x)

    @cached_property
    def x0(self) -> Array:
        """The guess x̂_0 that the step followed."""
        return np.asarray(self._iterate.x0)

    @property
    def pictures(self) -> Array:
        """x_t, as (N, C, H, W) in the data's own type and units."""
        if self.t:
            return self.codec.decode(values_of(self.plan, self.rows, self.x))
        return self._finished(self.x)

    @property
    def images(self) -> Images:
        """x_t. After the last step, these are the finished pictures."""
        return Images.of(self.codec.show(self.pictures))

    @property
    def guesses(self) -> Images:
        """x̂_0, the model's guess at the finished pictures."""
        return Images.of(self.codec.show(self._finished(self.x0)))

    def of_first(self, count: int) -> "Step":
        """The step of its first pictures alone, which holds no memory of the others."""
        x, x0 = self.x[:count].copy(), self.x0[:count].copy()
        return Step(replace(self._iterate, x=x, x0=x0), self.plan, self.rows, self.codec)

    def _finished(self, state: Array) -> Array:
        return finished_pictures(self.plan, self.codec, values_of(self.plan, self.rows, state))
