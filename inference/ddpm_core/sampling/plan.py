"""A plan: a request for pictures with every choice made, as plain data."""

import math
from dataclasses import dataclass

import numpy as np

from ddpm_core.arrays import Array, Shape
from ddpm_core.diffusion.noise import draw_labels
from ddpm_core.sampling.loop import Table
from ddpm_core.sampling.settings import Settings
from ddpm_core.spec import Spec


@dataclass(frozen=True, eq=False)
class Edit:
    """A picture to vary or, with a mask, to fill in."""

    picture: Array
    state: Array
    """The picture, encoded."""
    repaint: Array | None = None
    """(H, W) booleans. The picture's other pixels are kept exactly."""


@dataclass(frozen=True, eq=False)
class Plan:
    spec: Spec
    count: int
    table: Table
    settings: Settings
    """With every default filled in. Resolving them again gives the same plan."""
    classes: tuple[int, ...] = ()
    """The labels that the pictures take in turn. With none, each seed draws its own."""
    towards: int | None = None
    """A label that the pictures' class gives way to, from the first picture to the last."""
    noise: Array | None = None
    """x_T, if it does not come from the seeds."""
    edit: Edit | None = None
    given: Array | None = None
    """What the pictures answer, in turn, as the network sees it but at any size."""
    antithetic: bool = False
    """Whether every second picture starts from the negated noise of the one before it. Much of
    their randomness then cancels in their mean."""

    @property
    def state_shape(self) -> Shape:
        return self.spec.state_shape_for(self.given)

    @property
    def picture_shape(self) -> Shape:
        own = self.spec.picture_shape
        return own if self.given is None else (own[0], self.given.shape[2], self.given.shape[3])

    @property
    def tiles(self) -> int:
        """About how many times the network's size fits into the state."""
        return math.ceil(math.prod(self.state_shape) / math.prod(self.spec.state_shape))

    @property
    def seed(self) -> int:
        return self.settings["seed"] or 0

    @property
    def guidance(self) -> float:
        guidance = self.settings.get("guidance")
        return 1 if guidance is None else guidance

    def guidance_at(self, t: float) -> float:
        """A model may keep guidance to the middle noise levels (Kynkäänniemi et al. 2024)."""
        low, high = self.spec.guided_levels or (-math.inf, math.inf)
        rests = self.guidance > 1 and not low < self.spec.schedule.level(t) < high
        return 1 if rests else self.guidance

    @property
    def follows_learned_variance(self) -> bool:
        variance = self.settings.get("variance") or self.spec.variance
        return self.table.name == "ddpm" and variance == "learned"

    @property
    def rows_per_picture(self) -> int:
        """In a step's calls of the network. Guidance may ask with the class and without."""
        return self.tiles * (1 if self.guidance == 1 or self.spec.autoguided else 2)

    def seeds(self, rows: range) -> range:
        return range(self.seed + rows.start, self.seed + rows.stop)

    def givens(self, rows: range) -> Array | None:
        """At the size of the state."""
        if self.given is None:
            return None
        given = self.given if len(self.given) == 1 else self.given[np.array(rows) % len(self.given)]
        extra = np.subtract(self.state_shape[1:], given.shape[2:])
        if extra.any():
            given = np.pad(given, [(0, 0), (0, 0), (0, extra[0]), (0, extra[1])], "symmetric")
        return np.broadcast_to(given, (len(rows), *given.shape[1:]))

    def labels(self, rows: range) -> Array | None:
        if self.classes:
            return np.array([self.classes[row % len(self.classes)] for row in rows], np.int64)
        return draw_labels(self.seeds(rows), self.spec.class_counts)
