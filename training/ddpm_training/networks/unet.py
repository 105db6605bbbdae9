"""The UNet of Ho et al. 2020, appendix B. Parameters are named as in diffusers' UNet2DModel."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ddpm_core.spec import Spec
from ddpm_training.networks.architecture import Architecture
from ddpm_training.networks.blocks import ACTIVATIONS, Level, ResidualDown, ResidualUp
from ddpm_training.networks.layers import (
    Downsample,
    Enlarge,
    Patchify,
    Rescale,
    Scale,
    Sinusoid,
    Unpatchify,
)
from ddpm_training.networks.lean import LeanLevels
from ddpm_training.networks.weights import check_parameters, filled
from ddpm_training.networks.winograd import Convolution

_ALTERATION_GAIN = 2
"""Lets an embedding that starts at zero grow as large as a class's within a hundred steps."""


class AlterationEmbedding(nn.Module):
    """What the network is told of an altered picture. It is zero for a picture as it is."""

    def __init__(self, spec: Spec, architecture: Architecture) -> None:
        super().__init__()
        shape = architecture.alterations, architecture.condition_width
        self.shared = nn.Parameter(torch.zeros(shape))
        # An alteration may turn one class into another, as a mirror does left into right.
        self.by_class = nn.Parameter(torch.zeros(spec.no_class + 1, *shape))

    def forward(self, alterations: Tensor, label: Tensor | None) -> Tensor:
        table = self.shared + (self.by_class if label is None else self.by_class[label])
        return _ALTERATION_GAIN * (alterations[:, : len(self.shared), None] * table).sum(1)


class RoughAnswer(nn.Module):
    """A prediction from the first level alone, which sees each place but not the whole picture."""

    def __init__(self, spec: Spec, architecture: Architecture) -> None:
        super().__init__()
        first, patch = architecture.widths[0], architecture.patch
        self.norm = nn.GroupNorm(architecture.groups, first, architecture.eps)
        self.conv_out = nn.Conv2d(first, spec.channels * patch**2, 1)
        self.bypass_gain = nn.Linear(architecture.condition_width, spec.channels)
        self.unpatchify, self.scale = Unpatchify(patch), Scale()

    def forward(self, x: Tensor, h: Tensor, condition: Tensor) -> Tensor:
        if self.training:  # it learns from the network and leaves that as it is
            h, condition = h.detach(), condition.detach()
        answer = self.unpatchify(self.conv_out(functional.silu(self.norm(h))), x)
        return answer + self.scale(x, self.bypass_gain(condition))


class UNet(nn.Module):
    """From x_t, t − 1 and perhaps a label and a given picture to the spec's prediction."""

    def __init__(self, spec: Spec, architecture: Architecture) -> None:
        super().__init__()
        self.spec, self.architecture = spec, architecture
        first = architecture.widths[0]
        pixels, told = spec.channels * architecture.patch**2, architecture.condition_width

        self.sinusoid = Sinusoid(first, architecture.frequency_shift, architecture.cosine_first)
        self.time_embedding = nn.Sequential(
            nn.Linear(first, told), nn.SiLU(), nn.Linear(told, told)
        )
        if spec.classes:
            self.class_embedding = nn.Embedding(spec.no_class + 1, told)
        self.patchify, self.unpatchify = (
            Patchify(architecture.patch),
            Unpatchify(architecture.patch),
        )
        given = spec.given.network_channels * architecture.patch**2 if spec.given else 0
        self.recentre = Rescale(2, -1) if architecture.recentred else nn.Identity()
        self.conv_in = nn.Conv2d(pixels + given, first, 3, padding=1)
        if architecture.lean:
            self.levels = LeanLevels(architecture)
        else:
            self._add_paper_levels(architecture)
        self.conv_norm_out = nn.GroupNorm(architecture.groups, first, architecture.eps)
        self.conv_out = nn.Conv2d(first, pixels * (1 + (spec.variance == "learned")), 3, padding=1)
        if architecture.bypass:
            self.bypass_gain, self.scale = nn.Linear(told, spec.channels), Scale()
        if architecture.alterations:
            self.alteration_embedding = AlterationEmbedding(spec, architecture)
        if spec.autoguided:
            self.rough = RoughAnswer(spec, architecture)
        for layer in self.modules() if architecture.periodic else ():
            # The first layer's zeros still show where the edges are, and so where each place is.
            if isinstance(layer, nn.Conv2d) and any(layer.padding) and layer is not self.conv_in:
                layer.padding_mode = "circular"

    def _add_paper_levels(self, architecture: Architecture) -> None:
        first, last = architecture.widths[0], architecture.widths[-1]
        down, skips = [], [first]
        for level, width in enumerate(architecture.widths):
            inputs = [skips[-1]] + [width] * (architecture.blocks - 1)
            down.append(
                Level(
                    inputs,
                    width,
                    len(inputs) * (level in architecture.down_attention),
                    architecture,
                )
            )
            skips += [width] * (architecture.blocks + (level < len(architecture.widths) - 1))
        self.down_blocks = nn.ModuleList(down)
        self.downsamplers = nn.ModuleList(
            ResidualDown(width, architecture)
            if level in architecture.residual_down
            else Downsample(width, architecture.centred_downsampling)
            for level, width in enumerate(architecture.widths[:-1])
        )
        self.mid_block = Level(
            [last, last] * architecture.middle,
            last,
            int(architecture.middle and architecture.middle_attention),
            architecture,
            architecture.middle_groups,
            architecture.middle_gain,
        )

        up, below = [], last
        for level, width in reversed(list(enumerate(architecture.widths))):
            inputs = [each + skips.pop() for each in [below] + [width] * architecture.blocks]
            up.append(
                Level(
                    inputs, width, len(inputs) * (level in architecture.up_attention), architecture
                )
            )
            below = width
        self.up_blocks = nn.ModuleList(up)
        self.enlarge = Enlarge()
        self.upsamplers = nn.ModuleList(
            ResidualUp(width, architecture)
            if level in architecture.residual_up
            else Convolution(width, width)
            for level, width in list(enumerate(architecture.widths))[:0:-1]
        )

    def _paper_levels(self, h: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """The last map, and the one that leaves the first level on the way down."""
        skips = [h]
        level: Any
        for depth, level in enumerate(self.down_blocks):
            for index in range(len(level)):
                h = level(index, h, condition)
                skips.append(h)
            if depth < len(self.downsamplers):
                halve = self.downsamplers[depth]
                h = halve(h, condition) if isinstance(halve, ResidualDown) else halve(h)
                skips.append(h)
        shallow = skips[self.architecture.blocks]
        h = self.mid_block.through(h, condition)
        for depth, level in enumerate(self.up_blocks):
            for index in range(len(level)):
                h = level(index, torch.cat([h, skips.pop()], 1), condition)
            if depth < len(self.upsamplers):
                if isinstance(double := self.upsamplers[depth], ResidualUp):
                    h = double(h, condition, skips[-1])
                else:
                    h = double(self.enlarge(h, skips[-1]))
        return h, shallow

    def forward(
        self,
        x: Tensor,
        t: Tensor,
        label: Tensor | None = None,
        given: Tensor | None = None,
        alterations: Tensor | None = None,
    ) -> Tensor:
        condition = self.time_embedding(self.sinusoid(t))
        if self.spec.classes:
            condition = condition + self.class_embedding(label)
        if self.architecture.alterations and alterations is not None:
            condition = condition + self.alteration_embedding(alterations, label)
        condition = ACTIVATIONS[self.architecture.activation](condition)

        seen = torch.cat([x, given], 1) if self.spec.given and given is not None else x
        h = self.conv_in(self.patchify(self.recentre(seen)))
        h, shallow = (self.levels if self.architecture.lean else self._paper_levels)(h, condition)
        answer = self.unpatchify(self.conv_out(functional.silu(self.conv_norm_out(h))), x)
        if self.architecture.bypass:
            # Much of v or ε is the noise in x, which a narrow network could not carry through.
            answer = answer + self.scale(x, self.bypass_gain(condition))
        if self.spec.autoguided:
            answer = torch.cat([answer, self.rough(x, shallow, condition)], 1)
        return answer

    def placed(self, device: torch.device) -> Self:
        """On a device, with the channels last, where convolutions are fastest."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def for_sampling(self) -> "UNet":
        """The same weights, less those that only altered pictures use."""
        weights = {k: v for k, v in self.state_dict().items() if not k.startswith("alteration_")}
        return with_weights(self.spec, replace(self.architecture, alterations=0), weights)

    def without_variance(self) -> "UNet":
        """The same prediction with no learned variance, which no objective here would keep true."""
        if self.spec.variance != "learned":
            return self
        weights = self.state_dict()
        for name in ("conv_out.weight", "conv_out.bias"):
            weights[name] = weights[name].chunk(2)[0].clone()
        return with_weights(replace(self.spec, variance="posterior"), self.architecture, weights)

    def initialise(self, as_paper: bool) -> None:
        """Start each branch's last layer at zero. The paper also scales the rest by fan average."""
        for name, module in self.named_modules():
            last = name.endswith(("conv2", "to_out", "conv_out", "bypass_gain"))
            if isinstance(module, nn.Conv2d | nn.Linear) and (last or as_paper):
                assert module.bias is not None
                nn.init.xavier_uniform_(module.weight, gain=1e-5 if last else 1)
                nn.init.zeros_(module.bias)
        if self.architecture.alterations and self.spec.classes:
            # If left mirrored is right, neither tells anything alone, and zeros would stay stuck.
            nn.init.normal_(self.alteration_embedding.by_class[:, 0], std=1 / _ALTERATION_GAIN)

    @torch.no_grad()
    def inherit(self, base: "UNet") -> None:
        """Start from another's weights. Classes that it lacks start as its "no class"."""
        weights = base.for_sampling().state_dict()
        known = weights.pop(
            "class_embedding.weight", torch.zeros(1, self.architecture.condition_width)
        )
        # An alpha channel that it lacks comes after its colours, and starts with no weight.
        for name, own in self.state_dict().items():
            if name.startswith(("conv_in", "conv_out", "bypass_gain")):
                grown = torch.zeros_like(own)
                grown[tuple(map(slice, weights[name].shape))] = weights[name]
                weights[name] = grown
        self.load_state_dict(weights, strict=False)
        if self.spec.classes:
            rows = {name: row for row, name in enumerate(base.spec.classes)}
            self.class_embedding.weight.copy_(
                known[[rows.get(n, -1) for n in self.spec.classes] + [-1]]
            )
        else:
            self.get_parameter("time_embedding.2.bias").add_(known[-1])


def outline(spec: Spec, architecture: Architecture) -> UNet:
    """The network without memory for its weights, refused if it is too large to export."""
    with torch.device("meta"):
        unet = UNet(spec, architecture)
    check_parameters(unet, "network")
    return unet


def with_weights(spec: Spec, architecture: Architecture, weights: dict[str, Tensor]) -> UNet:
    """The network with stored weights, ready to answer."""
    return filled(outline(spec, architecture), weights)
