"""The autoencoder of latent diffusion (Rombach et al. 2022): diffusers' AutoencoderKL.

Parameters are named as in diffusers, but each half holds its own quantisation convolution, and the
encoder gives only the posterior's mean.
"""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from ddpm_training.networks.blocks import SelfAttention
from ddpm_training.networks.layers import Downsample, Enlarge, conv3x3

_EPS = 1e-6


def _chain(**layers: nn.Module | None) -> nn.Sequential:
    present = {name: layer for name, layer in layers.items() if layer is not None}
    return nn.Sequential(OrderedDict(present))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, groups: int) -> None:
        super().__init__()
        self.norm1, self.conv1 = nn.GroupNorm(groups, inputs, _EPS), conv3x3(inputs, outputs)
        self.norm2, self.conv2 = nn.GroupNorm(groups, outputs, _EPS), conv3x3(outputs, outputs)
        self.conv_shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        h = self.conv1(functional.silu(self.norm1(x)))
        h = self.conv2(functional.silu(self.norm2(h)))
        return (x if self.conv_shortcut is None else self.conv_shortcut(x)) + h


def _residuals(inputs: int, width: int, blocks: int, groups: int) -> nn.Sequential:
    entering = [inputs] + [width] * (blocks - 1)
    return nn.Sequential(*(Residual(each, width, groups) for each in entering))


def _middle(width: int, groups: int, attention: bool) -> nn.Sequential:
    return _chain(
        before=Residual(width, width, groups),
        attention=SelfAttention(width, groups, _EPS) if attention else None,
        after=Residual(width, width, groups),
    )


def factor(levels: int) -> int:
    return 2 ** (levels - 1)


def encoder(
    channels: int,
    widths: Sequence[int],
    blocks: Sequence[int],
    groups: int,
    attention: bool,
    quant_conv: bool,
) -> nn.Sequential:
    levels = [
        _chain(
            resnets=_residuals(widths[max(level - 1, 0)], width, blocks[level], groups),
            downsampler=Downsample(width, centred=False) if level < len(widths) - 1 else None,
        )
        for level, width in enumerate(widths)
    ]
    return _chain(
        conv_in=conv3x3(3, widths[0]),
        down_blocks=nn.Sequential(*levels),
        mid_block=_middle(widths[-1], groups, attention),
        conv_norm_out=nn.GroupNorm(groups, widths[-1], _EPS),
        conv_act=nn.SiLU(),
        conv_out=conv3x3(widths[-1], 2 * channels if quant_conv else channels),
        quant_conv=nn.Conv2d(2 * channels, channels, 1) if quant_conv else None,
    )


def decoder(
    channels: int,
    widths: Sequence[int],
    blocks: Sequence[int],
    groups: int,
    attention: bool,
    quant_conv: bool,
) -> nn.Sequential:
    """Levels are listed in the order in which they run, coarsest first."""
    levels = [
        _chain(
            resnets=_residuals(widths[max(level - 1, 0)], width, blocks[level], groups),
            enlarge=Enlarge() if level < len(widths) - 1 else None,
            upsampler=conv3x3(width, width) if level < len(widths) - 1 else None,
        )
        for level, width in enumerate(widths)
    ]
    return _chain(
        post_quant_conv=nn.Conv2d(channels, channels, 1) if quant_conv else None,
        conv_in=conv3x3(channels, widths[0]),
        mid_block=_middle(widths[0], groups, attention),
        up_blocks=nn.Sequential(*levels),
        conv_norm_out=nn.GroupNorm(groups, widths[-1], _EPS),
        conv_act=nn.SiLU(),
        conv_out=conv3x3(widths[-1], 3),
    )
