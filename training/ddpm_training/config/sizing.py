"""The largest network, and the largest pictures, that an amount of arithmetic can learn.

`work` is the FLOP that a budget buys.
"""

import math
from dataclasses import replace

import numpy as np

from ddpm_core.arrays import Array, Shape
from ddpm_core.codecs.codec import Codec
from ddpm_core.errors import require
from ddpm_training.networks.architecture import Architecture
from ddpm_training.options import Options

LADDER = [(32, 1), (48, 1), (64, 1), (96, 1), (128, 1), (128, 2), (192, 2)]
"""First width and blocks of the networks to choose from."""
_SIDES = (32, 48, 64, 96, 128, 256)
_LATENT_SIDES = (128, 192, 256, 384, 512)
_WIDTH_FOR_LARGER_LATENTS = 96
"""More time goes to a wider network, up to this one, before it goes to larger pictures."""
_CROP = 64
_KEPT_SIDE = 64
"""Pictures up to this size are never shrunk unasked."""
_PARAMETERS = 620
"""Of a two-level network of the ladder, roughly, for each first width² and block."""
_PARAMETERS_PER_PICTURE = 10
"""A network is worth its cost once training can show it a picture for each ten parameters."""
_ROOM_TO_CARRY = 2.5
"""The channels for each value of a patch that a network needs to carry the noise through."""
_ROOM_FOR_NOISE = 4
"""With patches larger than 2 × 2, the channels for each value that predicting v needs."""
_HEAD_WIDTH = 32
_WIDEST_FOR_MINUTES = 48
"""Of the ladder's networks, the widest that minutes on a CPU can teach."""


def rung(shape: Shape, first: int, blocks: int, patch: int | None = None) -> Architecture:
    """A network with enough levels to bring the map down to 10 × 10 or less."""
    side = math.sqrt(shape[1] * shape[2])
    patch = patch or _usual_patch(shape)
    levels = max(2, math.ceil(math.log2(side / patch / 10)) + 1)
    return Architecture(
        widths=(first, *[2 * first] * (levels - 1)),
        blocks=blocks,
        down_attention=(),
        up_attention=(),
        middle_attention=first > 32,
        groups=first // 16,  # PyTorch's CPU kernel is several times slower on narrower groups
        eps=1e-5,
        dropout=0.0,
        patch=patch,
        centred_downsampling=True,
    )


def _usual_patch(shape: Shape) -> int:
    """A position with many channels, as latents have, is a patch already."""
    side = math.sqrt(shape[1] * shape[2])
    return 1 if side < 16 or shape[0] > 8 else 2 if side <= 96 or shape[0] > 4 else 4


def narrowest_width(channels: int, patch: int) -> int:
    """Of a first level. Neighbouring pixels are alike, but many channels need room to spare."""
    return (1 if channels <= 4 else 2) * channels * patch**2


def leaves_speckle(channels: int, network: Architecture) -> bool:
    """Whether it is too narrow to take the last of the noise out of a large patch.

    Such a network should predict x_0, which errs towards blur instead (Li and He 2025).
    """
    values = channels * network.patch**2
    return network.patch > 2 and network.widths[0] < _ROOM_FOR_NOISE * values


def work_to_learn(shape: Shape, network: Architecture) -> float:
    """The pictures that the network must see, times the FLOP of a training step on one."""
    positions = shape[1] * shape[2] / network.patch**2
    convolutions, per_position = 5 * network.blocks + 4, 2 * 3 * 3
    call = sum(
        convolutions * per_position * width**2 * positions / 4**level
        for level, width in enumerate(network.widths)
    )
    pictures = _PARAMETERS * network.widths[0] ** 2 * network.blocks / _PARAMETERS_PER_PICTURE
    return pictures * 3 * call  # the backward pass costs two forward ones


def choose_size(typical: tuple[int, int], work: float) -> tuple[int, int]:
    """The pictures' own size if it is small, or else the largest that `work` can learn.

    A side is within reach once a network as wide as the picture is, or else the ladder's top.
    """

    def reachable(side: int) -> bool:
        shape, fitting = (3, side, side), [each for each in LADDER if each[0] >= side]
        return work >= work_to_learn(shape, rung(shape, *(fitting or LADDER[-1:])[0]))

    side = max(filter(reachable, _SIDES), default=_SIDES[0])
    shrink = side / math.sqrt(math.prod(typical))
    if max(typical) <= _KEPT_SIDE or shrink >= 1:
        return typical
    height, width = (int(np.clip(round(each * shrink / 4) * 4, 8, 4 * side)) for each in typical)
    return height, width


def choose_latent_size(typical: tuple[int, int], codec: Codec, work: float) -> tuple[int, int]:
    """Like `choose_size`, for the shorter side of pictures that are learnt through latents."""

    def reachable(side: int) -> bool:
        shape = codec.state_shape((3, side, side))
        return work >= work_to_learn(shape, rung(shape, _WIDTH_FOR_LARGER_LATENTS, 1))

    side = max(filter(reachable, _LATENT_SIDES), default=_LATENT_SIDES[0])
    shrink = min(1, side / min(typical))
    height, width = (min(int(each * shrink + 0.5), 2 * side) for each in typical)
    return (
        (height, width)
        if (height, width) == typical
        else (height // 16 * 16 or height, width // 16 * 16 or width)
    )


def choose_crop(sizes: Array, work: float) -> tuple[int, int]:
    """For pairs of these (N, 2) sizes: all of a small picture, and a tile of a large one."""
    shape = 3, 2 * _CROP, 2 * _CROP
    side = _CROP * (1 + (work >= work_to_learn(shape, rung(shape, 128, 1, 2))))
    height, width = (-(-int(each) // 4) * 4 for each in np.median(sizes, axis=0).clip(4, side))
    return height, width


def sized_network(shape: Shape, options: Options, work: float) -> Architecture:
    """The largest that `work` can teach, among those wide enough for their patches."""
    channels, patch = shape[0], options.patch or _usual_patch(shape)
    widest = options.widths[0] if options.widths else LADDER[-1][0]
    while not options.patch and patch > 1 and narrowest_width(channels, patch) > widest:
        patch //= 2
    able = [
        each for each in LADDER if options.widths or each[0] >= narrowest_width(channels, patch)
    ]
    require(able, f"patches of {patch} need a wider network; lower --patch or give --widths")
    ladder = [rung(shape, *each, patch) for each in able]
    return ([each for each in ladder if work >= work_to_learn(shape, each)] or ladder[:1])[-1]


def _made_lean(network: Architecture) -> Architecture:
    """Half as wide again, which takes about the same time."""
    widths = tuple(3 * width // 2 for width in network.widths)
    return replace(network, widths=widths, lean=True, scale_shift=True, embedding_width=256)


def for_minutes(shape: Shape, options: Options, work: float) -> bool:
    """Whether the network is ours to choose, and the time allows only a narrow one."""
    described = options.given_for(Architecture).keys() - {"dropout"}
    if described or options.preset == "paper":
        return False
    return sized_network(shape, options, work).widths[0] <= _WIDEST_FOR_MINUTES


def made_quick(network: Architecture) -> Architecture:
    """Lean, which doubles the steps, and a level deeper, which shows it the whole picture."""
    widths = *network.widths, network.widths[-1]
    return replace(network, widths=widths, lean=True, scale_shift=True)


def choose_architecture(
    shape: Shape,
    options: Options,
    work: float,
    base: Architecture | None,
    given: int = 0,
    lean: bool = False,
) -> Architecture:
    """For a state of this shape, and `given` more channels. `base` is a model's to fine-tune."""
    changes = options.given_for(Architecture)
    if base:
        return replace(base, **changes)
    paper = options.preset == "paper"
    network = Architecture() if paper else sized_network(shape, options, work)
    if lean and not paper:
        network = _made_lean(network)
    widths, attention = changes.get("widths", network.widths), options.attention
    if paper:
        # A group of one channel would normalise the time embedding away.
        changes["groups"] = math.gcd(network.groups, *(width // 4 for width in widths))
        if attention is None:  # at 16 × 16, or the level nearest to that
            attention = (int(np.clip(round(math.log2(shape[1] / 16)), 0, len(widths) - 1)),)
    else:
        changes["groups"] = math.gcd(max(1, min(widths, default=1) // 16), *widths)
    if network.lean and not any(width % _HEAD_WIDTH for width in widths):
        changes["head_width"] = _HEAD_WIDTH
    network = replace(
        network, down_attention=attention or (), up_attention=attention or (), **changes
    )
    values = shape[0] * network.patch**2
    require(
        network.widths[0] >= values,
        f"a first width of {network.widths[0]} cannot carry the {values} values of a patch; "
        "raise --widths or lower --patch",
    )
    # Colour speckle stays long even in a wide network. With grey, a bypass only slows learning.
    crowded = network.widths[0] < _ROOM_TO_CARRY * (values + given * network.patch**2)
    return replace(network, bypass=(crowded or shape[0] >= 3) and not paper)
