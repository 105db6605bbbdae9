"""The shape of a UNet, and the limits on it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from ddpm_core import limits
from ddpm_core.errors import check_choice, check_number, check_whole, require

Activation = Literal["silu", "relu"]


@dataclass(frozen=True)
class Architecture:
    """The defaults are the paper's network for CIFAR-10."""

    widths: tuple[int, ...] = (128, 256, 256, 256)
    blocks: int = 2
    down_attention: tuple[int, ...] = (1,)
    """The levels, from 0 at full size, that have attention on the way down."""
    up_attention: tuple[int, ...] = (1,)
    middle_attention: bool = True
    head_width: int | None = None
    """Channels in an attention head; None for one head."""
    groups: int = 32
    eps: float = 1e-6
    dropout: float = 0.1
    patch: int = 1
    """The network sees each patch × patch square of pixels as one position."""
    centred_downsampling: bool = False
    cosine_first: bool = False
    frequency_shift: float = 1.0
    bypass: bool = False
    """Whether x, scaled by a function of t, is added to the answer."""
    alterations: int = 0
    """The numbers that tell it how a training picture was altered; the first means mirrored."""
    periodic: bool = False
    """Whether its maps wrap round at their edges."""
    lean: bool = False
    """Whether its levels are those of `lean.py`, or the paper's."""
    scale_shift: bool = False
    """Whether t scales and shifts a block's map after its second norm, or shifts it before."""
    embedding_width: int | None = None
    """None for four times the first width."""
    # The rest describe networks that were trained elsewhere.
    residual_down: tuple[int, ...] = ()
    """The levels that are left through a residual block, and not a convolution, on the way down."""
    residual_up: tuple[int, ...] = ()
    activation: Activation = "silu"
    """Inside residual blocks."""
    recentred: bool = False
    """Whether the network first turns its input x into 2x − 1."""
    middle: bool = True
    """Whether there are blocks between the way down and the way up."""
    middle_gain: float = 1.0
    """On the result of each of those blocks."""
    middle_groups: int | None = None
    """In the norm of their attention: None for `groups`, and 0 for no norm."""

    def __post_init__(self) -> None:
        check_whole("the number of levels", len(self.widths), 1, 10)
        check_whole("blocks", self.blocks, 1, 16)
        check_whole("groups", self.groups, 1, 4096)
        check_whole("patch", self.patch, 1, 16)
        check_whole("alterations", self.alterations, 0, 64)
        check_number("dropout", self.dropout, 0, 0.9)
        check_choice("the activation", self.activation, get_args(Activation))
        check_whole("the embedding's width", self.embedding_width or 1, 1, 16384)
        check_number("the middle block's gain", self.middle_gain, 1e-3, 1e3)
        for width in self.widths:
            check_whole("a width", width, 4, 4096)
            step = math.lcm(2, self.groups)
            require(width % step == 0, f"a width must be a multiple of {step}, not {width}")
        for level in self.down_attention + self.up_attention:
            check_whole("an attention level", level, 0, len(self.widths) - 1)

    @property
    def condition_width(self) -> int:
        """Of the vector that tells each block the timestep and the class."""
        return self.embedding_width or 4 * self.widths[0]

    def check_maps(self, height: int, width: int) -> None:
        """Refuse a network that could be trained at this size but not exported."""
        last = len(self.widths) - 1
        attending = {*self.down_attention, *self.up_attention, *[last] * self.middle_attention}
        for level, channels in enumerate(self.widths):
            positions = math.prod(-(-side // (self.patch << level)) for side in (height, width))
            joined = channels + max(self.widths[max(level - 1, 0) : level + 2])
            heads = channels // (self.head_width or channels) * (level in attending)
            require(
                max(joined, heads * positions) * positions <= limits.MAP_VALUES,
                f"level {level} of the network needs over {limits.MAP_VALUES:,} values for one "
                "picture; lower --size, raise --patch, or move --attention to a later level",
            )

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Self:
        """Undo `dataclasses.asdict` and a trip through JSON."""
        tuples: dict[str, Any] = {k: tuple(v) for k, v in fields.items() if isinstance(v, list)}
        return cls(**fields | tuples)
