"""Answers for a given picture of any size, in bounded memory, and their mean and spread."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from ddpm_core.arrays import Array
from ddpm_core.codecs.codec import Codec
from ddpm_core.network import Inputs, Network
from ddpm_core.progress import Report
from ddpm_core.sampling.execution import first_state, iterates, values_of
from ddpm_core.sampling.plan import Plan
from ddpm_core.sampling.tiles import spans, tiled

BLOCK = 1024
"""The side of the largest part that is sampled in one run, which keeps a dozen states."""


def _block_side(length: int, overlap: int, stride: int) -> int:
    """The least with which the fewest blocks cover `length`, so that little is sampled twice."""
    count = len(spans(length, max(BLOCK, 4 * overlap), overlap, stride))
    return stride * math.ceil((length + (count - 1) * overlap) / count / stride)


def answers(plan: Plan, network: Network, at_once: int, report: Report) -> Iterator[Array]:
    """The values of the plan's pictures, a few at a time.

    A larger picture is sampled block by block. Blocks share their noise where they overlap, by a
    tile, so they draw nearly the same there and are blended.
    """
    assert plan.spec.given
    overlap, stride = max(plan.spec.height, plan.spec.width), plan.spec.given.factor
    sides = plan.state_shape[1:]
    block = _block_side(sides[0], overlap, stride), _block_side(sides[1], overlap, stride)
    down, across = (len(spans(*each, overlap, stride)) for each in zip(sides, block, strict=True))
    done, total = 0, plan.count * down * across * len(plan.table)

    def sampler(rows: range) -> Callable[[Inputs], Array]:
        labels = plan.labels(rows)
        own = replace(
            plan,
            settings={**plan.settings, "seed": plan.seed + rows.start},
            classes=() if labels is None else tuple(labels),
        )

        def sample(cut: Inputs) -> Array:
            nonlocal done
            part = replace(own, count=cut.count, noise=cut["x"], given=cut["given"])
            for step in iterates(part, network):
                done, state = done + cut.count, step.x
                report(done / total, "sampling")
            return values_of(part, range(cut.count), state)

        return tiled(sample, block, overlap, stride, 1)

    _, height, width = plan.picture_shape
    at_once = at_once if down == across == 1 else 1
    for start in range(0, plan.count, at_once):
        rows = range(plan.count)[start : start + at_once]
        whole = plan.spec.condition(plan.labels(rows), plan.givens(rows))
        yield sampler(rows)(Inputs(whole, x=first_state(plan, rows)))[..., :height, :width]


def mean_and_deviation(batches: Iterable[Array], codec: Codec) -> tuple[Array, Array]:
    """Over all the pictures, each as a batch of one (Welford 1962)."""
    count, mean, squares = 0, np.zeros(1, np.float32), np.zeros(1, np.float32)
    for values in (each[None] for batch in batches for each in batch):
        if not count:
            mean, squares = np.zeros_like(values), np.zeros_like(values)
        count += 1
        if codec.casting_vote:  # a sample votes with its label, however sure of it the state is
            values = codec.encode(codec.decode(values))
        change = np.clip(values, -codec.bound, codec.bound, out=values)
        if count == 1 and codec.casting_vote:
            vote = codec.casting_vote * change
        change -= mean
        mean += change / count
        squares += np.square(change, out=change) * ((count - 1) / count)
    if codec.casting_vote:
        mean = (count * mean + vote) / (count + codec.casting_vote)
    return mean, np.sqrt(squares / count, out=squares)
