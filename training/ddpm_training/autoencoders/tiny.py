"""TAESD (Ollin Boer Bohan): diffusers' AutoencoderTiny.

`layers` is numbered as in diffusers. The scalings that diffusers does around it are held in
convolutions here, so that export meets no multiplication.
"""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from ddpm_training.networks.layers import Enlarge, conv3x3


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            conv3x3(width, width),
            nn.ReLU(),
            conv3x3(width, width),
            nn.ReLU(),
            conv3x3(width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.conv(x))


def factor(levels: int) -> int:
    return 2 ** (levels - 1)


def encoder(channels: int, width: int, blocks: Sequence[int]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for level, count in enumerate(blocks):
        layers.append(conv3x3(width, width, stride=2) if level else conv3x3(3, width))
        layers += [Residual(width) for _ in range(count)]
    layers.append(conv3x3(width, channels))
    return nn.Sequential(OrderedDict(to_unit=nn.Conv2d(3, 3, 1), layers=nn.Sequential(*layers)))


def decoder(channels: int, width: int, blocks: Sequence[int]) -> nn.Sequential:
    """Levels are listed in the order in which they run, coarsest first."""
    layers: list[nn.Module] = [conv3x3(channels, width), nn.ReLU()]
    for level, count in enumerate(blocks):
        layers += [Enlarge(), conv3x3(width, width)] if level else []
        layers += [Residual(width) for _ in range(count)]
    layers.append(conv3x3(width, 3))
    shrink = nn.Conv2d(channels, channels, 1)
    return nn.Sequential(OrderedDict(shrink=shrink, tanh=nn.Tanh(), layers=nn.Sequential(*layers)))
