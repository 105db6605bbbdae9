"""Our own autoencoder: convolutions only, so that it works alike at every size of picture."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from ddpm_training.networks.layers import Patchify, Unpatchify, conv3x3


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv3x3(width, width), conv3x3(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(functional.silu(self.conv1(x)))


def _level(width: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(width) for _ in range(blocks)))


def factor(levels: int) -> int:
    return 2**levels


def encoder(channels: int, widths: Sequence[int], blocks: Sequence[int]) -> nn.Sequential:
    """Each level halves the map. None works at full size, where it would cost the most."""
    layers = [Patchify(2), conv3x3(12, widths[0]), _level(widths[0], blocks[0])]
    for (finer, width), count in zip(pairwise(widths), blocks[1:], strict=True):
        layers += [conv3x3(finer, width, stride=2), _level(width, count)]
    return nn.Sequential(*layers, conv3x3(widths[-1], channels))


def decoder(channels: int, widths: Sequence[int], blocks: Sequence[int]) -> nn.Sequential:
    """Levels are listed as for the encoder, finest first. Each ends in a sub-pixel convolution."""
    layers: list[nn.Module] = [conv3x3(channels, widths[-1])]
    for (finer, width), count in reversed(list(zip(pairwise([3, *widths]), blocks, strict=True))):
        layers += [_level(width, count), conv3x3(width, 4 * finer), Unpatchify(2)]
    return nn.Sequential(*layers)
