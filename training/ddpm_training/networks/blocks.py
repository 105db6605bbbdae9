"""The blocks that a UNet is made of. Parameters are named as in diffusers."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpm_core.errors import require
from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.layers import Attend, Enlarge, Pool, Rescale, Scale, Shift
from ddpm_training.networks.winograd import Convolution

ACTIVATIONS = {"silu": functional.silu, "relu": torch.relu}


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, architecture: Architecture) -> None:
        super().__init__()
        self.activate = ACTIVATIONS[architecture.activation]
        self.norm1 = nn.GroupNorm(architecture.groups, inputs, architecture.eps)
        self.conv1 = Convolution(inputs, outputs)
        self.time_emb_proj = nn.Linear(architecture.condition_width, outputs)
        self.shift, self.scale_shift = Shift(), architecture.scale_shift
        if self.scale_shift:
            self.time_gain, self.scale = nn.Linear(architecture.condition_width, outputs), Scale()
        self.norm2 = nn.GroupNorm(architecture.groups, outputs, architecture.eps)
        self.dropout = nn.Dropout(architecture.dropout)
        self.conv2 = Convolution(outputs, outputs)
        self.conv_shortcut = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def resampled(self, x: Tensor, like: Tensor | None) -> Tensor:
        return x

    def forward(self, x: Tensor, condition: Tensor, like: Tensor | None = None) -> Tensor:
        h = self.conv1(self.resampled(self.activate(self.norm1(x)), like))
        shift = self.time_emb_proj(condition)
        if self.scale_shift:  # Dhariwal and Nichol 2021, section 3.1
            h = self.shift(self.scale(self.norm2(h), self.time_gain(condition)), shift)
        else:
            h = self.norm2(self.shift(h, shift))
        h = self.conv2(self.dropout(self.activate(h)))
        return self.conv_shortcut(self.resampled(x, like)) + h


class ResidualDown(Residual):
    """A block that also halves its map."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__(width, width, architecture)
        self.pool = Pool()

    def resampled(self, x: Tensor, like: Tensor | None) -> Tensor:
        return self.pool(x)


class ResidualUp(Residual):
    """A block that also doubles its map, to the size of `like`."""

    def __init__(self, width: int, architecture: Architecture) -> None:
        super().__init__(width, width, architecture)
        self.enlarge = Enlarge()

    def resampled(self, x: Tensor, like: Tensor | None) -> Tensor:
        return self.enlarge(x, like)


class SelfAttention(nn.Module):
    def __init__(self, width: int, groups: int, eps: float, head_width: int | None = None) -> None:
        super().__init__()
        head_width = head_width or width
        require(width % head_width == 0, f"{width} channels do not make heads of {head_width}")
        self.group_norm = nn.GroupNorm(groups, width, eps) if groups else nn.Identity()
        self.to_q, self.to_k, self.to_v, self.to_out = (nn.Conv2d(width, width, 1) for _ in "qkvo")
        self.attend = Attend(width // head_width)

    def forward(self, x: Tensor) -> Tensor:
        h = self.group_norm(x)
        return x + self.to_out(self.attend(self.to_q(h), self.to_k(h), self.to_v(h)))


class Level(nn.Module):
    """Residual blocks of one width; the first `attentions` of them are followed by attention."""

    def __init__(
        self,
        inputs: list[int],
        width: int,
        attentions: int,
        architecture: Architecture,
        attention_groups: int | None = None,
        gain: float = 1.0,
    ) -> None:
        super().__init__()
        groups = architecture.groups if attention_groups is None else attention_groups
        self.resnets = nn.ModuleList(Residual(each, width, architecture) for each in inputs)
        self.attentions = nn.ModuleList(
            SelfAttention(width, groups, architecture.eps, architecture.head_width)
            for _ in range(attentions)
        )
        self.rescale = nn.Identity() if gain == 1 else Rescale(gain)

    def __len__(self) -> int:
        return len(self.resnets)

    def forward(self, index: int, x: Tensor, condition: Tensor) -> Tensor:
        x = self.rescale(self.resnets[index](x, condition))
        return self.rescale(self.attentions[index](x)) if index < len(self.attentions) else x

    def through(self, x: Tensor, condition: Tensor) -> Tensor:
        """All its blocks in turn."""
        for index in range(len(self)):
            x = self(index, x, condition)
        return x
