"""Everything about a model, other than its network, that sampling needs."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from ddpm_core import limits
from ddpm_core.arrays import Array, Shape
from ddpm_core.classes import find_label
from ddpm_core.codecs.codec import Codec
from ddpm_core.codecs.given import Given
from ddpm_core.codecs.stored import codec_from_dict
from ddpm_core.diffusion.prediction import Prediction
from ddpm_core.diffusion.schedule import Schedule
from ddpm_core.diffusion.variance import Variance
from ddpm_core.errors import DdpmError, check_choice, check_number, check_whole, require
from ddpm_core.formats import as_tuples
from ddpm_core.network import Condition

Route = tuple[tuple[float, float], ...]
"""For each jump down to 0: the t that it starts from, and the t that the network is told."""


@dataclass(frozen=True)
class Spec:
    channels: int
    """This, the height and the width are the state's. `picture_shape` has the pictures'."""
    height: int
    width: int
    schedule: Schedule = field(default_factory=Schedule)
    prediction: Prediction = "epsilon"
    classes: tuple[str, ...] = ()
    class_counts: tuple[int, ...] = ()
    """Training pictures in each class; samples with no class given follow these."""
    guidance: float | None = None
    """The default guidance, or None if the network has no answer to be guided away from."""
    clip: bool = True
    """Whether x̂_0 is clipped to the pixel range by default."""
    variance: Variance = "posterior"
    """σ_t² in Algorithm 2 over all T steps. If it is learned, the network answers with it too."""
    distilled: tuple[Route, ...] = ()
    """The routes that a distilled network has learnt. Other samplers do not apply to it."""
    codec: Codec = field(default_factory=Codec)
    guided_levels: tuple[float, float] | None = None
    """The lowest and highest noise level at which guidance acts; None for all levels."""
    held_out: float | None = None
    """The ticket below which training set pictures aside; None if that is not known."""
    given: Given | None = None
    """For a model that answers a picture. Its height and width are then those of a tile."""
    clip_range: float | None = None
    """Clipping keeps x̂_0 within ± this; None leaves that to the codec."""
    autoguided: bool = False
    """Whether the network also gives a rough answer. Guidance then leads away from that one, and
    not from the answer for "no class"."""

    def __post_init__(self) -> None:
        check_whole("channels", self.channels, 1, limits.CHANNELS)
        for _, height, width in (self.state_shape, self.picture_shape):
            check_whole("height", height, 1, limits.SIDE)
            check_whole("width", width, 1, limits.SIDE)
        check_choice("prediction", self.prediction, get_args(Prediction))
        check_choice("variance", self.variance, get_args(Variance))
        check_whole("the number of classes", len(self.classes), 0, limits.CLASSES)
        named = isinstance(self.classes, tuple) and all(isinstance(n, str) for n in self.classes)
        require(named, "class names must be text")
        require(len(self.class_counts) == len(self.classes), "each class needs one count")
        for count in self.class_counts:
            check_whole("a class count", count, 0, 2**40)
        require(not self.classes or any(self.class_counts), "every class is empty")
        if self.guidance is not None:
            require(self.classes or self.autoguided, "guidance needs classes")
            check_number("guidance", self.guidance, self.least_guidance, limits.GUIDANCE)
        require(
            not self.autoguided or (self.guidance is not None and self.variance != "learned"),
            "a rough answer needs a default guidance, and leaves no room for a learned variance",
        )
        for level in self.guided_levels or ():
            check_number("a guided level", level, 0, 1e9)
        check_number("the held-out share", self.held_out or 0, 0, 1)
        if self.clip_range is not None:
            check_number("the range to clip to", self.clip_range, 1e-9, 1e9)
        if self.given:
            fits = self.state_shape[1:] == self.picture_shape[1:]
            whole = self.height % self.given.factor == self.width % self.given.factor == 0
            require(fits and whole, f"the size must be a multiple of {self.given.factor}")
        for route in self.distilled:
            check_whole("a route's steps", len(route), 1, limits.TABLE_STEPS)
            for start, name in route:
                check_number("a route's timestep", start, 1, self.schedule.timesteps)
                check_number("a route's timestep", name, 1, self.schedule.timesteps)

    def to_dict(self) -> dict[str, Any]:
        given = self.given and self.given.to_dict()
        return asdict(self) | {"codec": self.codec.to_dict(), "given": given}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undo `to_dict` and a trip through JSON."""
        plain = {name: as_tuples(value) for name, value in fields.items()}
        schedule = Schedule(**{name: as_tuples(each) for name, each in fields["schedule"].items()})
        codec = codec_from_dict(fields["codec"])
        given = fields["given"] and Given.from_dict(fields["given"])
        plain.update(schedule=schedule, codec=codec, given=given)
        return cls(**plain)

    @property
    def state_shape(self) -> Shape:
        return self.channels, self.height, self.width

    def state_shape_for(self, given: Array | None) -> Shape:
        """Its own or, for a given picture, as large as that and at least a tile."""
        height, width = (0, 0) if given is None else given.shape[2:]
        return self.channels, max(self.height, height), max(self.width, width)

    @property
    def answer_shape(self) -> Shape:
        """Of the network's answer: the prediction, then any learned variance or rough answer."""
        parts = 2 if self.variance == "learned" or self.autoguided else 1
        return self.channels * parts, self.height, self.width

    @property
    def least_guidance(self) -> int:
        """Less than 1 ignores a class, but would lead towards a rough answer."""
        return int(self.autoguided)

    @property
    def picture_shape(self) -> Shape:
        return self.codec.picture_shape(self.state_shape)

    @property
    def bound(self) -> float:
        """A finished state lies within ± this."""
        residual = self.given and self.given.residual
        return self.clip_range or (np.inf if residual else self.codec.bound)

    @property
    def clippings(self) -> tuple[bool, ...]:
        """The settings of `clip` that apply, the default first."""
        return (self.clip, not self.clip) if np.isfinite(self.bound) else (False,)

    @property
    def fixed_steps(self) -> tuple[int, ...]:
        """The only numbers of steps that the model can take; empty if it can take any."""
        return tuple(map(len, self.distilled))

    def require_denoiser(self, purpose: str) -> None:
        """A distilled network answers with its own jumps, and not with a guess at any t."""
        require(not self.distilled, f"a distilled model cannot {purpose}; use its teacher")

    def require_given(self) -> Given:
        if not self.given:
            raise DdpmError("this model was not trained on pairs; --image varies a picture")
        return self.given

    def condition(self, labels: ArrayLike | None, given: Any = None) -> Condition:
        """What the network is told of pictures with these labels and these given pictures."""
        told = {"label": np.asarray(labels, np.int64)} if self.classes else {}
        return Condition(told | ({"given": given} if self.given else {}))

    @property
    def no_class(self) -> int:
        """The label that stands for "no class" in classifier-free guidance."""
        return len(self.classes)

    @property
    def needs_class(self) -> bool:
        """Whether the network has classes, and was never taught to answer for "no class"."""
        return bool(self.classes) and self.guidance is None and not self.distilled

    @property
    def learnt(self) -> list[int]:
        """The labels of the classes that had training pictures."""
        return [label for label, count in enumerate(self.class_counts) if count]

    def with_guidance(self, guidance: float | None) -> Self:
        """The spec with another default guidance, if one is given."""
        require(guidance is None or self.guidance is not None, "this model takes no guidance")
        return self if guidance is None else replace(self, guidance=guidance)

    def label(self, name: object) -> int:
        """The label for a class's name or index."""
        return find_label(self.classes, name)

    def name_of(self, label: int) -> str:
        """The label's name or, if an earlier class has that name too, its index."""
        name = self.classes[label]
        return name if self.classes.index(name) == label else str(label)
