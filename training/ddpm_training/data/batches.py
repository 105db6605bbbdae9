"""A step's batch is a function of the seed and the step's number, so resuming needs no state."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ddpm_core.arrays import Array
from ddpm_training.data.examples import Examples

_ALL = slice(None)


@dataclass(frozen=True)
class Batch:
    """Each draw is a uniform number for each picture, which the objective turns into a choice."""

    clean: Tensor
    noise: Tensor
    labels: Array
    alterations: Array
    level_draw: Array
    timestep_draw: Array
    label_dropout_draw: Array
    mixture_draw: Array
    given: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def part(self, index: int, parts: int) -> Self:
        present = {name: each for name, each in vars(self).items() if each is not None}
        return type(self)(**{name: each[index::parts] for name, each in present.items()})


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> Array:
    return np.random.default_rng([seed, 1, epoch]).permutation(count)


def draw_batch(
    examples: Examples, size: int, seed: int, step: int, device: torch.device, rows: slice = _ALL
) -> Batch:
    """The next `size` pictures of an endless run of shuffled epochs, or some `rows` of them."""
    among = examples.training
    epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), len(among))
    chosen = among[
        [_order(seed, e, len(among))[p] for e, p in zip(epochs.tolist(), places, strict=True)]
    ]
    random = np.random.default_rng([seed, 2, step])
    version = examples.versions.draw(random, epochs)
    level_draw, timestep_draw, label_dropout_draw, mixture_draw = random.random((size, 4)).T
    # One in each stratum: still uniform for every picture, and a steadier gradient (Kingma et
    # al. 2021, appendix I.1).
    level_draw = (random.permutation(size) + level_draw) / size
    chosen, version = chosen[rows], version[rows]
    states, given = examples.draw(chosen, version, random.random((size, 2))[rows])
    clean = torch.from_numpy(states).to(device)
    generator = torch.Generator(device).manual_seed(int(random.integers(2**63)))
    noise = torch.randn((size, *clean.shape[1:]), generator=generator, device=device)[rows]
    alterations = examples.versions.alterations(chosen, version)
    draws = level_draw[rows], timestep_draw[rows], label_dropout_draw[rows], mixture_draw[rows]
    return Batch(clean, noise, examples.labels[chosen], alterations, *draws, given)


def batches(draw: Callable[[int], Batch], first: int, ahead: bool) -> Generator[Batch, None, None]:
    """Those of each step from `first` on. `ahead` draws the next while the last is in use."""
    if not ahead:
        yield from map(draw, count(first))
    with ThreadPoolExecutor(1, "ddpm-feed") as feeder:
        coming = feeder.submit(draw, first)
        for step in count(first + 1):
            ready, coming = coming, feeder.submit(draw, step)
            yield ready.result()
